"""What the dashboard hears from the daemon: its health for every page, and streams for Live."""

import asyncio
import logging
import math
import threading
import time
from collections import Counter, deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import zmq
import zmq.asyncio

from harken.errors import HarkenError
from harken.messages import AnyMessage, Cluster, Detection, Status, companion_endpoint, source_topic
from harken.subscriber import RECONNECT_AFTER_S, connect, subscribe

# Two missed statuses and some slack.
SILENT_AFTER_S = 5.0
MAX_STREAMS = 32
_RECENT = 12
_POLL_MS = 500

log = logging.getLogger(__name__)


class Station:
    """Follows the daemon from a thread, for as long as the process lives.

    While `holds_archive()`, no daemon is expected, and so its absence is no fault.
    """

    def __init__(
        self, endpoint: str, *, keys: Path | None, holds_archive: Callable[[], bool]
    ) -> None:
        self.endpoint = endpoint
        self._holds_archive = holds_archive
        self.status: Status | None = None
        self.n_streams = 0
        self.detections: Counter[tuple[str, str]] = Counter()  # by source and label
        self.units: Counter[tuple[str, str]] = Counter()  # by source and name
        self.recent: deque[Detection] = deque(maxlen=_RECENT)
        self.notices: deque[tuple[float, str]] = deque(maxlen=_RECENT)
        self._heard = -math.inf
        self._n_reconnections = 0
        self._keys = keys
        self._context = zmq.asyncio.Context()
        self._connect().close()  # a bad endpoint or key is refused now
        threading.Thread(target=self._follow, name="subscriber", daemon=True).start()

    @property
    def state(self) -> str:
        """The daemon's own; `silent` if it is down, stuck or out of reach; or else `archive`."""
        if not self.status and self._holds_archive():
            return "archive"
        if self.status and self.status.state == "stopped":
            return "stopped"
        fresh = self.status and time.monotonic() - self._heard < SILENT_AFTER_S
        return self.status.state if self.status and fresh else "silent"

    @property
    def refusal(self) -> str | None:
        """Why no further stream may be opened. A browser is not told why its own failed."""
        is_full = self.n_streams >= MAX_STREAMS
        return f"{MAX_STREAMS} live views are open already" if is_full else None

    async def stream(
        self, source: str, channel: int, *, closing: Callable[[], bool]
    ) -> AsyncIterator[bytes]:
        """Server-sent events of one source. The daemon draws only while one of these lasts."""
        self.n_streams += 1
        try:
            yield b"retry: 2000\n\n"
            while not closing():
                # What made the follower need a new socket has spoilt this one too.
                n_reconnections, pictures = self._n_reconnections, None
                with self._connect() as socket:
                    for family in ("ranking", "detection", "cluster"):
                        socket.subscribe(source_topic(family, source))
                    socket.subscribe(f"{source_topic('spectrogram', source)}{channel}/")
                    while not closing() and n_reconnections == self._n_reconnections:
                        pictures = self._follow_spectrograms(socket, connected=pictures)
                        yield await _next_event(socket)
        finally:
            self.n_streams -= 1

    def _follow_spectrograms(self, socket: zmq.asyncio.Socket, connected: str | None) -> str | None:
        """Keep to the endpoint that the daemon offers, which changes when it restarts."""
        if (offered := self._spectrogram_endpoint()) != connected:
            if connected:
                with suppress(zmq.ZMQError):  # ZeroMQ forgets an endpoint that has refused it
                    socket.disconnect(connected)
            if offered:
                socket.connect(offered)
        return offered

    def _spectrogram_endpoint(self) -> str | None:
        offered = self.status and self.state in ("ok", "degraded") and self.status.spectrograms
        if not offered:
            return None
        return companion_endpoint(self.endpoint, "spectrograms", offered.rpartition(":")[2])

    def _connect(self) -> zmq.asyncio.Socket:
        socket = connect(cast(Any, self._context), zmq.SUB, self.endpoint, keys=self._keys)
        return cast(zmq.asyncio.Socket, socket)

    def _follow(self) -> None:
        while True:
            try:
                for message in self._messages():
                    if isinstance(message, Status):
                        self._n_reconnections += time.monotonic() - self._heard > RECONNECT_AFTER_S
                        self.status, self._heard = message, time.monotonic()
                        self.notices += [(message.time.timestamp(), n) for n in message.notices]
                    elif isinstance(message, Detection):
                        self.detections[message.source, message.label] += 1
                        self.recent.appendleft(message)
                    elif isinstance(message, Cluster):
                        self.units[message.source, message.name or ""] += 1
            except HarkenError as error:
                log.warning("%s", error)
                time.sleep(SILENT_AFTER_S)

    def _messages(self) -> Iterator[AnyMessage]:
        # A long wait is logged as a fault, so an archive's dashboard waits in short turns.
        while self.state == "archive":
            with suppress(TimeoutError):
                yield from subscribe(self.endpoint, keys=self._keys, timeout_s=SILENT_AFTER_S)
        yield from subscribe(self.endpoint, keys=self._keys)


async def _next_event(socket: zmq.asyncio.Socket) -> bytes:
    await asyncio.sleep(0)  # a flood must not starve the other requests
    if not await socket.poll(_POLL_MS):
        return b":\n\n"  # so that a browser which has gone is noticed
    return b"data: %b\n\n" % (await socket.recv_multipart())[-1].replace(b"\n", b" ")
