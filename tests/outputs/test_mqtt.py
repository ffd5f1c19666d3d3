"""MQTT against a real mosquitto."""

import json
import re
import signal
import socket
import subprocess
import time
from datetime import UTC, datetime

import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from harken.config import MqttConfig
from harken.messages import Cluster, Detection, Status
from harken.outputs import mqtt
from harken.outputs.home_assistant import slug
from tests.levels.test_levels import write_hum
from tests.support import free_port, require_program, run_harken, wait_until

WHERE = {"source": "mic", "file": None, "channel": 1, "time_source": None, "model": "m"}


class Broker:
    """A private mosquitto, and a client that keeps everything published to it."""

    def __init__(self, folder):
        self.port, self._config = free_port(), folder / "mosquitto.conf"
        self.received = []

    def start(self, *, anonymous=True):
        allow = str(anonymous).lower()
        self._config.write_text(f"listener {self.port} 127.0.0.1\nallow_anonymous {allow}\n")
        command = [require_program("mosquitto"), "-c", self._config]
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        wait_until(self._is_listening)
        self.client = Client(CallbackAPIVersion.VERSION2)
        if anonymous:
            subscribed = []
            self.client.on_message = lambda _, __, each: self.received.append(each)
            self.client.on_subscribe = lambda *_: subscribed.append(True)
            self.client.connect("127.0.0.1", self.port)
            self.client.subscribe("#", qos=1)
            self.client.loop_start()
            wait_until(lambda: subscribed)

    def _is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def stop(self):
        self.client.disconnect()
        self.process.kill()
        self.process.wait()
        self.received = []

    def payloads(self, pattern):
        return [each.payload for each in self.received if re.fullmatch(pattern, each.topic)]


@pytest.fixture
def broker(tmp_path):
    broker = Broker(tmp_path)
    broker.start()
    yield broker
    broker.stop()


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(mqtt, "_ANSWER_TIMEOUT_S", 0.2)


def output_to(port):
    return mqtt.Mqtt(MqttConfig(host="127.0.0.1", port=port, station="s"), ["mic"])


def detection(seq):
    names = {"label": "a", "scientific_name": None, "common_name": None}
    span = {"start_s": 0, "end_s": 1, "peak_start_s": 0, "peak_end_s": 1, "time": None}
    return Detection(**WHERE, **names, **span, seq=seq, score=1)


def problem_of(output):
    output.send(Status(time=datetime.now(UTC), state="ok", sources=[]))
    return output.status.problem


def test_a_daemon_announces_itself_and_delivers_every_detection(
    broker, start_daemon, chorus_file, tmp_path
):
    (tmp_path / "harken.toml").write_text(
        f'[mqtt]\nhost = "127.0.0.1"\nport = {broker.port}\nstation = "Prairie #1"\n'
        f'[[sources]]\ninput = "{chorus_file}"\nname = "mare/+ {{{{x}}}}"\n'
    )
    daemon = start_daemon("--config", tmp_path / "harken.toml", "--state", tmp_path / "state")
    assert daemon.process.wait(60) == 0
    wait_until(lambda: broker.payloads(".*/availability")[-1:] == [b"offline"])
    entities = {
        each.topic: json.loads(each.payload)
        for each in broker.received
        if each.topic.endswith("/config")
    }
    assert len({each["unique_id"] for each in entities.values()}) == 5
    for topic, entity in entities.items():
        assert re.fullmatch(r"homeassistant/\w+/[\w-]+/[\w-]+/config", topic, re.ASCII)
        assert broker.payloads(entity["availability_topic"])[0] == b"online"
        if "named sound" not in entity["name"]:
            state = json.loads(broker.payloads(entity["state_topic"])[-1])
            assert set(re.findall(r"value_json\.(\w+)", entity["value_template"])) <= set(state)
    delivered = [json.loads(each) for each in broker.payloads("harken/[^/]+/[^/]+/detection")]
    assert delivered == daemon.messages("detection") != []
    firsts = [json.loads(each) for each in broker.payloads("harken/[^/]+/[^/]+/first")]
    assert firsts == [each for each in delivered if each["first"] == "ever"]
    assert len(firsts) == len({each["scientific_name"] or each["label"] for each in delivered})


def test_the_last_will_and_home_assistants_restart(broker, start_daemon):
    daemon = start_daemon("--demo", "--mqtt", f"127.0.0.1:{broker.port}")
    wait_until(lambda: broker.payloads("harken/[^/]+/status"))
    broker.client.publish("homeassistant/status", "online")
    wait_until(lambda: len(broker.payloads("homeassistant/.*/problem/config")) == 2)
    assert set(broker.payloads(".*/availability")) == {b"online"}
    daemon.process.kill()
    wait_until(lambda: broker.payloads(".*/availability")[-1] == b"offline")


def test_what_is_heard_while_the_broker_is_down_arrives_after_its_restart(broker, impatient):
    output = output_to(broker.port)
    wait_until(lambda: broker.payloads(".*/availability"))
    broker.stop()
    assert "no answer" in wait_until(lambda: problem_of(output))
    for seq in range(50):
        output.send(detection(seq))
    # Held, so that the output cannot reconnect before the test has subscribed.
    with output._client._in_callback_mutex:
        broker.start()
    wait_until(lambda: len(broker.payloads(".*/detection")) == 50)
    assert [json.loads(each)["seq"] for each in broker.payloads(".*/detection")] == list(range(50))
    wait_until(lambda: len(broker.payloads(".*/config")) == 5 and not problem_of(output))
    assert broker.payloads(".*/availability")[-1] == b"online" and output.status.dropped == 0
    output.close(1)


def test_a_frozen_broker_costs_counted_drops_and_no_wait(broker, impatient):
    output = output_to(broker.port)
    wait_until(lambda: broker.payloads(".*/availability") and not output.busy())
    broker.process.send_signal(signal.SIGSTOP)
    for seq in range(mqtt.MAX_WAITING_MESSAGES + 100):
        output.send(detection(seq))
    assert output.status.dropped >= 100
    assert "no answer" in wait_until(lambda: problem_of(output))
    assert not (output.busy() or output.congested())
    output.close(0.1)


def test_a_broker_that_never_answers_delays_nothing(start_daemon):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        daemon = start_daemon("--demo", "--mqtt", f"127.0.0.1:{mute.getsockname()[1]}")
        status = daemon.wait_for("status", lambda each: each["state"] == "degraded")
        assert "no answer" in status["outputs"][-1]["problem"]
        daemon.wait_for("ranking", after=status["seq"])
        assert daemon.stop() == 0


def test_a_refusal_is_named(broker, impatient):
    broker.stop()
    broker.start(anonymous=False)
    output = output_to(broker.port)
    wait_until(lambda: "Not authorized" in (problem_of(output) or ""))


def test_a_named_sound_is_sent_once_for_a_song(broker):
    output = output_to(broker.port)
    unit = {"mixture": "x", "cluster": 1, "probability": 1, "new": False, "low_hz": 0, "high_hz": 1}
    now = time.time()
    for at_s, name in [(0, None), (1, "Wren"), (2, "Wren"), (3, "Robin"), (20, "Wren")]:
        when = datetime.fromtimestamp(now + at_s, UTC)
        output.send(Cluster(**WHERE, **unit, start_s=at_s, end_s=at_s, time=when, name=name))
    output.send(detection(1))
    wait_until(lambda: broker.payloads(".*/detection"))
    assert [json.loads(each)["start_s"] for each in broker.payloads(".*/cluster")] == [1, 3, 20]
    output.close(1)


def test_different_names_get_different_topics():
    names = ["mic 1", "mic-1", "mic_1", "mic/1", "池", "森", "a" * 70, "a" * 71]
    assert len(set(map(slug, names))) == len(names)


@pytest.mark.parametrize(
    ("lines", "complaint"),
    [
        ('host = "127.0.0.1:1883"', "port is its own key"),
        ('host = "127.0.0.1"\ntopic = "a/#"', "cannot be empty, or hold"),
        ('host = "127.0.0.1"\nca_file = "absent.pem"', "absent.pem"),
        ('hots = "127.0.0.1"', "did you mean 'host'"),
    ],
)
def test_a_mistake_is_named(tmp_path, lines, complaint):
    (tmp_path / "harken.toml").write_text(f'bind = "tcp://127.0.0.1:*"\n[mqtt]\n{lines}')
    result = run_harken("listen", "--demo", "--config", tmp_path / "harken.toml", timeout=60)
    assert result.returncode == 1 and complaint in result.stderr


def test_levels_are_delivered(broker, start_daemon, tmp_path):
    hum = write_hum(tmp_path / "hum.wav", 70)
    options = ("--levels", "--sensitivity", 170, "--mqtt", f"127.0.0.1:{broker.port}")
    daemon = start_daemon(hum, "--model", "humpback", *options)
    assert daemon.process.wait(60) == 0
    wait_until(lambda: broker.payloads(".*/availability")[-1:] == [b"offline"])
    delivered = [json.loads(each) for each in broker.payloads("harken/[^/]+/[^/]+/level")]
    assert delivered == daemon.messages("level")
    assert [each["broadband_db"] for each in delivered] == [146.99, 146.99]
