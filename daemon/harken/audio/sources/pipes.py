"""Wait on pipes with a timeout, so that a silent writer cannot keep its reader from stopping."""

import os
import queue
import select
import threading
from collections.abc import Iterator
from contextlib import suppress

PIPE_BYTES = 1 << 19
WAIT_S = 0.25
_CHUNK_BYTES = 1 << 16
_MAX_QUEUED_CHUNKS = 64


class Pipes:
    """Reads file descriptors. The end of each is given once, as empty bytes."""

    def __init__(self, *descriptors: int) -> None:
        self.unfinished = set(descriptors)
        self._poller = select.poll() if hasattr(select, "poll") else None
        self._chunks: queue.Queue[tuple[int, bytes]] = queue.Queue(_MAX_QUEUED_CHUNKS)
        self._is_closed = False
        for descriptor in descriptors:
            if self._poller:
                self._poller.register(descriptor, select.POLLIN)
            else:  # Windows cannot poll a pipe, so a thread waits on each
                arguments = (descriptor, os.dup(descriptor))
                threading.Thread(target=self._copy, args=arguments, daemon=True).start()

    def read(self) -> list[tuple[int, bytes]]:
        """What has arrived, by descriptor; nothing if `WAIT_S` passes first."""
        if self._poller:
            chunks = [(fd, os.read(fd, PIPE_BYTES)) for fd, _ in self._poller.poll(1000 * WAIT_S)]
        else:
            chunks = list(self._queued())
        for descriptor in (descriptor for descriptor, data in chunks if not data):
            self.unfinished.remove(descriptor)
            if self._poller:
                self._poller.unregister(descriptor)
        return chunks

    def close(self) -> None:
        """The descriptors themselves stay open."""
        self._is_closed = True

    def _queued(self) -> Iterator[tuple[int, bytes]]:
        with suppress(queue.Empty):
            yield self._chunks.get(timeout=WAIT_S)
            for _ in range(self._chunks.qsize()):
                yield self._chunks.get_nowait()

    def _copy(self, descriptor: int, duplicate: int) -> None:
        """Reads a duplicate, since the owner may close the original and its number be reused."""
        with open(duplicate, "rb", buffering=0) as pipe:
            while not self._is_closed:
                try:
                    data = pipe.read(_CHUNK_BYTES)
                except OSError:
                    data = b""
                self._enqueue(descriptor, data)
                if not data:
                    break

    def _enqueue(self, descriptor: int, data: bytes) -> None:
        while not self._is_closed:
            with suppress(queue.Full):
                self._chunks.put((descriptor, data), timeout=WAIT_S)
                break
