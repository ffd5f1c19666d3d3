"""Send detections, named sounds, levels and health to an MQTT broker; see docs/integrations.md."""

import os
import queue
import socket
import threading
import time
from collections.abc import Sequence
from math import inf
from typing import Any

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from harken.config import MqttConfig
from harken.errors import HarkenError
from harken.messages import Cluster, Detection, Level, Message, Status, encode
from harken.outputs.base import Output
from harken.outputs.home_assistant import Topics, discovery

MAX_WAITING_MESSAGES = 5_000
_CONGESTED_MESSAGES = 1_000
_KEEP_ALIVE_S = 15
_ANSWER_TIMEOUT_S = 3.0
_STATUS_EVERY_S = 30.0
_SAME_SOUND_EVERY_S = 10.0


def _make_client(config: MqttConfig) -> Client:
    """It connects once its loop is started."""
    client = Client(CallbackAPIVersion.VERSION2, f"harken-{os.urandom(6).hex()}")
    client.reconnect_delay_set(1, 15)
    client.username_pw_set(config.username, config.password)
    uses_tls = config.tls or config.ca_file
    try:
        config.host.encode("idna")  # an invalid name would end paho's thread
        if uses_tls:
            client.tls_set(str(config.ca_file) if config.ca_file else None)
    except (OSError, UnicodeError) as error:
        raise HarkenError(f"mqtt: {config.ca_file or config.host}: {error}") from error
    client.connect_async(config.host, config.port or (8883 if uses_tls else 1883), _KEEP_ALIVE_S)
    return client


def _refusal_of(reason: ReasonCode) -> str | None:
    return f"the broker refuses: {reason}" if reason.is_failure else None


def _silence_of(client: Client) -> str:
    return f"no answer from {client.host}:{client.port}"


def broker_problem(config: MqttConfig) -> str | None:
    """Sign in and out again, and say why that failed. Nothing is published."""
    client = _make_client(config)
    answers: queue.SimpleQueue[ReasonCode] = queue.SimpleQueue()
    client.on_connect = lambda _, __, ___, reason, ____: answers.put(reason)
    client.loop_start()
    try:
        return _refusal_of(answers.get(timeout=_ANSWER_TIMEOUT_S))
    except queue.Empty:
        return _silence_of(client)
    finally:
        client.disconnect()


class Mqtt(Output):
    """paho's thread does all the waiting. Events are held, up to a limit, until the broker acks."""

    def __init__(self, config: MqttConfig, sources: Sequence[str]) -> None:
        super().__init__("mqtt")
        station = config.station or socket.gethostname()
        self._config = config
        self._topics = Topics(config, station)
        expiry_s = round(3 * _STATUS_EVERY_S)
        entities = discovery(config, station, sources, expire_after_s=expiry_s)
        self._discovery = list(entities) if config.discovery_prefix else []
        self._counting = threading.Lock()
        self._n_waiting = 0
        self._last_answer = time.monotonic()
        self._refusal: str | None = None
        self._health: object = None
        self._next_status = 0.0
        self._last_sounds: dict[tuple[str, str], float] = {}
        self._disconnected = threading.Event()

        client = self._client = _make_client(config)
        client.on_connect, client.on_message = self._on_connect, self._on_message
        client.on_publish = lambda *_: self._count(-1)
        client.on_disconnect = lambda *_: self._disconnected.set()
        client.will_set(self._topics.availability, "offline", qos=1, retain=True)
        client.loop_start()

    def send(self, message: Message) -> None:
        if isinstance(message, Status):
            self._send_status(message)
        elif isinstance(message, Detection | Level) or (
            isinstance(message, Cluster) and self._is_due(message)
        ):
            if self._n_waiting >= MAX_WAITING_MESSAGES:
                self.status.dropped += 1
            else:
                self._publish(self._topics.of(message.source, message.type), encode(message))
                if isinstance(message, Detection) and message.first in ("ever", "year"):
                    self._publish(self._topics.of(message.source, "first"), encode(message))

    def congested(self) -> bool:
        return self._n_waiting > _CONGESTED_MESSAGES and self.busy()

    def busy(self) -> bool:
        return self._n_waiting > 0 and time.monotonic() - self._last_answer < _ANSWER_TIMEOUT_S

    def close(self, timeout_s: float) -> None:
        deadline = time.monotonic() + min(timeout_s, 1.0)
        if self._client.is_connected():
            self._publish(self._topics.availability, b"offline", retain=True)
            while self._n_waiting and time.monotonic() < deadline:
                time.sleep(0.01)
            if not self._n_waiting:  # otherwise the process's end sets off the last will
                self._disconnected.clear()
                self._client.disconnect()
                self._disconnected.wait(max(0.0, deadline - time.monotonic()))
        if self._n_waiting:
            self.notice(f"{self._n_waiting} messages did not reach the broker")

    def _is_due(self, unit: Cluster) -> bool:
        """Whether to send a unit. A song has many, so a name is sent only every few seconds."""
        if not unit.name:
            return False
        key = (unit.source, unit.name)
        now = unit.time.timestamp() if unit.time else time.monotonic()
        if abs(now - self._last_sounds.get(key, -inf)) < _SAME_SOUND_EVERY_S:
            return False
        self._last_sounds[key] = now
        return True

    def _send_status(self, status: Status) -> None:
        now, connected = time.monotonic(), self._client.is_connected()
        if (self._n_waiting or not connected) and now - self._last_answer > _ANSWER_TIMEOUT_S:
            return self._report(self._refusal or _silence_of(self._client))
        self._report(None)
        health = (status.state, [(each.state, each.problem) for each in status.sources])
        if connected and (health != self._health or now >= self._next_status):
            self._health, self._next_status = health, now + _STATUS_EVERY_S
            # Repeated, since the broker may send an earlier run's last will after we connect.
            self._publish(self._topics.availability, b"online", retain=True)
            self._publish(self._topics.status, encode(status))
            for source in status.sources:
                self._publish(self._topics.of(source.source, "status"), encode(source))
        return None

    def _on_connect(self, client: Client, _: Any, __: Any, reason: ReasonCode, ___: Any) -> None:
        self._refusal = _refusal_of(reason)
        if not self._refusal:
            self._last_answer = time.monotonic()
            if self._discovery:
                client.subscribe(f"{self._config.discovery_prefix}/status")
            self._announce()

    def _on_message(self, _: Client, __: Any, message: MQTTMessage) -> None:
        if message.payload == b"online" and not message.retain:  # Home Assistant has started
            self._announce()

    def _announce(self) -> None:
        if self._n_waiting < MAX_WAITING_MESSAGES + len(self._discovery):
            for topic, entity in self._discovery:
                self._publish(topic, encode(entity), retain=True)
            self._publish(self._topics.availability, b"online", retain=True)
        self._next_status = 0.0

    def _publish(self, topic: str, payload: bytes, *, retain: bool = False) -> None:
        self._count(1)
        self._client.publish(topic, payload, qos=1, retain=retain)

    def _count(self, change: int) -> None:
        with self._counting:
            # The wait for an answer starts when there is something to answer.
            if change < 0 or (not self._n_waiting and self._client.is_connected()):
                self._last_answer = time.monotonic()
            self._n_waiting += change
