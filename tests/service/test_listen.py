"""The daemon as a process, over real sockets."""

import json
import os
import signal
import socket
import subprocess
import tempfile
import time
from collections import Counter

import pytest
import soundfile
import zmq
from msgspec.structs import replace

from harken.config import Config, SourceConfig
from harken.messages import Ranking
from harken.model.file import save_model
from harken.outputs.base import Output
from harken.service.daemon import Daemon
from tests.support import (
    HARKEN,
    content,
    events_of,
    exported,
    free_port,
    json_lines,
    run_harken,
    started,
    wait_until,
)


@pytest.mark.parametrize(
    ("model", "file"),
    [
        ("birds", "nips4b/audio/nips4b_birds_trainfile002.flac"),
        ("humpback", "humpback-song/SanctSound_HI01_01_humpbackwhale_20190216T045823Z.wav"),
    ],
)
def test_a_plain_client_receives_each_kind(start_daemon, shared_data, model, file):
    daemon = start_daemon(shared_data / file, "--model", model, "--realtime")
    with zmq.Context() as context, context.socket(zmq.SUB) as client:
        client.linger, client.rcvtimeo = 0, 60_000
        client.subscribe(b"")
        client.connect(daemon.endpoint)
        topics = {}
        while not {"ranking", "cluster", "status"} <= topics.keys():
            topic, payload = client.recv_multipart()
            topics[json.loads(payload)["type"]] = topic.decode()
    name = file.rpartition("/")[2]
    assert (topics["ranking"], topics["cluster"]) == (f"ranking/{name}/", f"cluster/{name}/")
    assert topics["status"] == "status/"


def test_listen_gives_what_analyze_gives_and_numbers_it(start_daemon, chorus_file):
    daemon = start_daemon(chorus_file)
    assert daemon.process.wait(60) == 0
    messages = daemon.messages()
    analysed = [json.loads(line) for line in run_harken("analyze", chorus_file).stdout.splitlines()]
    assert content(m for m in messages if m["type"] != "status") == content(analysed)
    assert [each["seq"] for each in messages] == list(range(1, len(messages) + 1))
    rankings = daemon.messages("ranking")
    assert [each["topic_seq"] for each in rankings] == list(range(1, len(rankings) + 1))
    assert messages[-1]["state"] == "stopped"


def test_sources_that_are_due_together_keep_their_own_rankings(start_daemon, chorus, tmp_path):
    paths = [tmp_path / f"{number}.wav" for number in range(6)]
    for number, path in enumerate(paths):
        soundfile.write(path, chorus[number * 150_000 :][:140_000], 44_100)
    config = tmp_path / "six.toml"
    config.write_text("".join(f"[[sources]]\ninput = '{path}'\n" for path in paths))
    daemon = start_daemon("--config", config)
    assert daemon.process.wait(60) == 0
    analysed = json_lines(run_harken("analyze", *paths).stdout, "ranking")
    heard = sorted(daemon.messages("ranking"), key=lambda each: each["source"])
    assert content(heard) == content(analysed) and len(heard) == 24


def test_bad_files_are_named_and_the_rest_are_heard(start_daemon, clip, tmp_path):
    folder = tmp_path / "card"
    folder.mkdir()
    for name, data in {"a.wav": b"", "b.wav": b"text", "._c.flac": b"\0\5"}.items():
        (folder / name).write_bytes(data)
    (folder / "c.FLAC").write_bytes(clip.read_bytes())
    daemon = start_daemon(folder)
    assert daemon.process.wait(60) == 1
    assert {each["file"] for each in daemon.messages("ranking")} == {str(folder / "c.FLAC")}
    assert daemon.log().count("a.wav") == daemon.log().count("b.wav") == 1
    assert "._c" not in daemon.log()


def test_raw_pcm_on_standard_input_equals_the_file(start_daemon, chorus, chorus_file):
    daemon = start_daemon("-", "--rate", 44_100, stdin=subprocess.PIPE)
    daemon.process.communicate(chorus.tobytes(), timeout=60)
    expected = map(json.loads, run_harken("analyze", chorus_file).stdout.splitlines())
    assert [(m["end_s"], m["species"][0]["label"]) for m in daemon.messages("ranking")] == [
        (m["end_s"], m["species"][0]["label"]) for m in expected if m["type"] == "ranking"
    ]
    assert daemon.messages("ranking")[0]["time_source"] == "clock"


def test_constant_samples_are_no_signal_and_no_effort(start_daemon, chorus, tmp_path):
    daemon = start_daemon("-", "--rate", 44_100, "--state", tmp_path / "s", stdin=subprocess.PIPE)
    for samples, state in [
        (chorus[:132_300], "listening"),
        (0 * chorus[:441_000] + 9, "no_signal"),
    ]:
        for block in samples.reshape(-1, 44_100):
            daemon.process.stdin.write(block.tobytes())
        daemon.process.stdin.flush()
        daemon.wait_for_source(state)
    daemon.wait_for_source("stalled")
    assert daemon.stop() == 0
    (effort,) = exported(tmp_path / "s", "--type", "effort")
    assert effort["start_s"] == 0 and 3 <= effort["end_s"] < 7


def test_reload_swaps_the_model_and_loses_no_audio(start_daemon, birds, tmp_path):
    model = tmp_path / "model.harken"
    save_model(birds, model)
    daemon = start_daemon("--demo", "--model", model)
    daemon.wait_for("ranking")
    model.write_bytes(b"half a model")
    daemon.process.send_signal(signal.SIGHUP)
    refusal = daemon.wait_for("status", lambda each: each["notices"])
    assert "the old model stays" in refusal["notices"][0]
    assert daemon.wait_for("ranking", after=refusal["seq"])["model"] == "birds"

    save_model(replace(birds, name="second"), model)
    daemon.process.send_signal(signal.SIGHUP)
    first_new = daemon.wait_for("ranking", lambda each: each["model"] == "second")
    last_old = [each for each in daemon.messages("ranking") if each["model"] == "birds"][-1]
    assert first_new["start_s"] == pytest.approx(last_old["end_s"], abs=0.03)


def test_a_reload_leaves_a_new_position_for_the_restart(start_daemon, birdnet, tmp_path):
    config = tmp_path / "harken.toml"
    text = '[[sources]]\ninput = "demo:"\nlatitude = {}\nlongitude = {}'
    config.write_text(text.format(43, 5))
    daemon = start_daemon("--config", config, "--model", birdnet, "--top", 10_000)
    in_france = {each["label"] for each in daemon.wait_for("ranking")["species"]}
    config.write_text(text.format(-33, 151))
    daemon.process.send_signal(signal.SIGHUP)
    reloaded = daemon.wait_for("status", lambda each: "reloaded" in str(each["notices"]))
    later = daemon.wait_for("ranking", after=reloaded["seq"])
    assert {each["label"] for each in later["species"]} == in_france


def test_a_reload_does_not_queue_behind_sources_that_are_always_due(chorus, tmp_path):
    for source in range(6):
        (tmp_path / str(source)).mkdir()
        for number in range(40):
            samples = chorus[(40 * source + number) * 1000 :][:200_000]
            soundfile.write(tmp_path / f"{source}/{number}.wav", samples, 44_100)
    sources = tuple(SourceConfig(input=str(folder)) for folder in tmp_path.iterdir())
    rankings, read_at = [], []

    class Reloader(Output):
        def send(self, message):
            if isinstance(message, Ranking):
                rankings.append(message)
                time.sleep(0.001)  # so that the sources stay ahead of the analysis
                if len(rankings) == 500:
                    daemon.request_reload()

        def close(self, timeout_s):
            pass

    def read_config():
        read_at.append(len(rankings))
        return Config(sources=sources, bind="tcp://127.0.0.1:*")

    daemon = Daemon(read_config, [Reloader("reloader")])
    assert daemon.run() and len(rankings) == 6 * 40 * 5
    assert 500 <= read_at[1] <= 500 + 6 * 2 * 5  # a feed holds two files at most


def test_a_second_daemon_on_the_same_state_or_port_is_refused(start_daemon, tmp_path):
    first = start_daemon("--demo", "--state", tmp_path / "state")
    first.wait_for("status")
    elsewhere = f"tcp://127.0.0.1:{free_port()}"
    same_state = run_harken("listen", "--demo", "--state", tmp_path / "state", "--bind", elsewhere)
    assert same_state.returncode == 1 and "another harken daemon" in same_state.stderr
    same_port = run_harken("listen", "--demo", "--bind", first.endpoint)
    assert same_port.returncode == 1 and "already in use" in same_port.stderr


def test_a_dead_console_stops_nothing(start_daemon, tmp_path):
    daemon = start_daemon("--demo", "--state", tmp_path / "state", stdout=subprocess.PIPE)
    daemon.process.stdout.close()
    command = [*HARKEN, "subscribe", daemon.endpoint, "--json"]
    with started(command, stdout=subprocess.PIPE) as subscriber:
        seen = Counter()
        for message in map(json.loads, subscriber.stdout):
            problems = [each["problem"] for each in message.get("outputs", ()) if each["problem"]]
            seen.update([message["type"], *problems])
            if seen["cluster"] and seen["cannot write to standard output: Broken pipe"]:
                break
    assert daemon.stop() == 0
    assert events_of(exported(tmp_path / "state"))


def test_systemd_hears_of_start_progress_reload_and_stop(start_daemon, sound_server):
    with (
        tempfile.TemporaryDirectory() as folder,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd,
    ):
        systemd.bind(f"{folder}/notify")
        systemd.settimeout(60)
        settings = {"NOTIFY_SOCKET": f"{folder}/notify", "WATCHDOG_USEC": "900000"}
        daemon = start_daemon("mic:no such device", env=sound_server.environment | settings)

        def expect(text):
            wait_until(lambda: text in systemd.recv(4096).decode())

        for text in ("READY=1", "mic:no such device absent", "WATCHDOG=1", "WATCHDOG=1"):
            expect(text)
        daemon.process.send_signal(signal.SIGHUP)
        expect("RELOADING=1\nMONOTONIC_USEC=")
        expect("READY=1")
        daemon.process.terminate()
        expect("STOPPING=1")
        assert daemon.process.wait(30) == 0


def test_watchdog_pings_stop_when_the_analysis_freezes(start_daemon, tmp_path):
    config = tmp_path / "harken.toml"
    config.write_text("")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        name = f"harken-test-{os.getpid()}"
        systemd.bind(f"\0{name}")
        systemd.settimeout(60)
        environment = os.environ | {"NOTIFY_SOCKET": f"@{name}", "WATCHDOG_USEC": "300000"}
        daemon = start_daemon("--demo", "--config", config, env=environment)
        wait_until(lambda: systemd.recv(4096) == b"WATCHDOG=1")
        # Reading a pipe that nobody writes freezes the analysis loop; the other threads run on.
        config.unlink()
        os.mkfifo(config)
        daemon.process.send_signal(signal.SIGHUP)
        wait_until(lambda: systemd.recv(4096).startswith(b"RELOADING"))
        systemd.settimeout(1.5)
        with pytest.raises(TimeoutError):
            systemd.recv(4096)
        assert daemon.process.poll() is None
