"""Follow a daemon. Gaps in its detections and clusters are filled from its store."""

import logging
import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import zmq

from harken.access import Socket, present_key
from harken.errors import HarkenError
from harken.messages import (
    DEFAULT_ENDPOINT,
    AnyMessage,
    HistoryReply,
    HistoryRequest,
    Position,
    Status,
    companion_endpoint,
    decode,
    encode,
)

BEGINNING = Position("", 0)
# A running daemon sends its status every 2 s.
RECONNECT_AFTER_S = 5.0
_HISTORY_TIMEOUT_MS = 10_000
_HISTORY_ATTEMPTS = 3
_MAX_HELD_MESSAGES = 10_000
_WARN_SILENT_AFTER_S = 10

log = logging.getLogger(__name__)


def subscribe(
    endpoint: str = DEFAULT_ENDPOINT,
    *,
    topics: str | Iterable[str] = (),
    since: datetime | None = None,
    after: Position | None = None,
    keys: Path | str | None = None,
    timeout_s: float | None = None,
) -> Generator[AnyMessage, None, None]:
    """Yield the daemon's messages in order, through restarts and lost connections.

    Parameters
    ----------
    endpoint : str
        The address on which the daemon publishes.
    topics : str or several, optional
        Yield only topics with these prefixes, such as "detection/". The default is all.
    since : datetime with a time zone, optional
        Start with the stored events from this time.
    after : Position, optional
        Start with the stored events after this message: `Position(message.run, message.seq)`.
    keys : path, optional
        This subscriber's folder from `harken keys`.
    timeout_s : float, optional
        Raise `TimeoutError` after this long with no message at all. A running daemon sends its
        status every few seconds. The default is to wait for ever.

    Examples
    --------
    >>> for message in harken.subscribe("tcp://127.0.0.1:5556", topics="ranking/"):
    ...     best = message.species[0]
    ...     break
    """
    if since and since.utcoffset() is None:
        raise HarkenError("`since` needs a time zone")
    prefixes = (topics,) if isinstance(topics, str) else tuple(topics) or ("",)
    with zmq.Context() as context:
        follower = _Follower(context, endpoint, Path(keys) if keys else None)
        follower.position = after or (BEGINNING if since else None)
        follower.since = since and since.astimezone(UTC)
        for message in follower.messages(timeout_s):
            if message.topic.startswith(prefixes):
                yield message


class _Follower:
    """Receives every topic, so that a jump in `seq` shows a loss, and fetches what was lost."""

    def __init__(self, context: zmq.Context[Socket], endpoint: str, keys: Path | None) -> None:
        self.position: Position | None = None
        self.since: datetime | None = None
        self._context = context
        self._endpoint = endpoint
        self._keys = keys
        self._status: Status | None = None
        self._n_failed_attempts = 0

    def messages(self, timeout_s: float | None) -> Iterator[AnyMessage]:
        held: deque[tuple[Position, AnyMessage | None]] = deque(maxlen=_MAX_HELD_MESSAGES)
        for position, message in self._live(timeout_s):
            held.append((position, message))
            if isinstance(message, Status):
                self._status = message
            while held:
                position, message = held[0]
                if self.position not in (None, Position(position.run, position.seq - 1)):
                    if self._status is None or self._status.run != held[-1][0].run:
                        break  # the next status will say where to ask
                    # Ask the daemon that runs now, about everything before its first message.
                    while held[0][0].run != self._status.run:
                        held.popleft()
                    position, message = held[0]
                    if not (yield from self._fill_gap(self._status.history, before=position)):
                        self._status = None
                        break
                held.popleft()
                self.position, self.since = position, None
                if message:
                    yield message

    def _live(self, timeout_s: float | None) -> Iterator[tuple[Position, AnyMessage | None]]:
        for payload in self._payloads(timeout_s):
            try:
                yield msgspec.json.decode(payload, type=Position), decode(payload)
            except msgspec.DecodeError as error:
                raise HarkenError(f"{self._endpoint} is not a harken daemon") from error

    def _payloads(self, timeout_s: float | None) -> Iterator[bytes]:
        """The raw messages. After a silence this connects with a new socket.

        ZeroMQ never retries a refused handshake, and is slow to notice that the other end of a
        connection has lost its power.
        """
        waiting_since, warned = time.monotonic(), False
        while True:
            with connect(self._context, zmq.SUB, self._endpoint, keys=self._keys) as socket:
                socket.subscribe(b"")
                connected = time.monotonic()
                while True:
                    if socket.poll(100):
                        yield socket.recv_multipart()[-1]
                        waiting_since, warned = time.monotonic(), False
                    elif timeout_s is not None and time.monotonic() - waiting_since >= timeout_s:
                        raise TimeoutError(f"nothing from {self._endpoint} for {timeout_s:g} s")
                    elif time.monotonic() - max(connected, waiting_since) >= RECONNECT_AFTER_S:
                        break
            if time.monotonic() - waiting_since >= _WARN_SILENT_AFTER_S and not warned:
                warned = True
                log.warning(
                    "nothing from %s: is it running, and does it need keys?", self._endpoint
                )

    def _fill_gap(
        self, history: str | None, *, before: Position
    ) -> Generator[AnyMessage, None, bool]:
        """Yield the stored events that precede `before`. False asks for another attempt."""
        if history is None:
            log.warning("earlier messages cannot be fetched: the daemon runs without --state")
            return True
        try:
            for position, event in self._stored(history):
                if position.run == before.run and position.seq >= before.seq:
                    break
                self.position = position
                if event:
                    yield event
        except ConnectionError as error:
            self._n_failed_attempts += 1
            if self._n_failed_attempts < _HISTORY_ATTEMPTS:
                return False
            log.warning("missed messages could not be fetched, and are skipped: %s", error)
        self._n_failed_attempts = 0
        return True

    def _stored(self, history: str) -> Iterator[tuple[Position, AnyMessage | None]]:
        # The daemon does not know by which address we reach it.
        history = companion_endpoint(self._endpoint, "history", history.rpartition(":")[2])
        with connect(self._context, zmq.REQ, history, keys=self._keys) as socket:
            reply = HistoryReply(more=True)
            while reply.more:
                socket.send(encode(HistoryRequest(after=self.position, since=self.since)))
                if not socket.poll(_HISTORY_TIMEOUT_MS):
                    raise ConnectionError(f"no answer from {history}")
                header, *payloads = socket.recv_multipart()
                reply = msgspec.json.decode(header, type=HistoryReply)
                if reply.problem:
                    raise ConnectionError(reply.problem)
                for payload in payloads:
                    yield msgspec.json.decode(payload, type=Position), decode(payload)


def connect(context: zmq.Context[Socket], kind: int, endpoint: str, *, keys: Path | None) -> Socket:
    socket = context.socket(kind)
    socket.linger = 0
    socket.ipv6 = "[" in endpoint
    try:
        if keys:
            present_key(socket, keys)
        socket.connect(endpoint)
    except zmq.ZMQError as error:
        socket.close()
        raise HarkenError(f"{endpoint!r} is not an endpoint like {DEFAULT_ENDPOINT}") from error
    except HarkenError:
        socket.close()
        raise
    return socket
