"""Print messages from a thread, so that a paused terminal or a slow pipe stalls nothing."""

import queue
import sys
import threading

from harken.formats.lines import LineFormat
from harken.messages import Message
from harken.outputs.base import Output

_CONGESTED_LINES = 1_000
_MAX_LINES = 20_000


class Console(Output):
    def __init__(self, *, json: bool) -> None:
        super().__init__("console")
        self._format = LineFormat(json=json)
        self._lines: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._write, name="console", daemon=True)
        self._thread.start()

    def send(self, message: Message) -> None:
        if not self._thread.is_alive():
            self.status.dropped += 1
        elif self._lines.qsize() >= _MAX_LINES:
            self.status.dropped += 1
            self._report("standard output is not being read")
        elif line := self._format(message):
            self._report(None)
            self._lines.put(line)

    def congested(self) -> bool:
        return self._lines.qsize() > _CONGESTED_LINES and self._thread.is_alive()

    def busy(self) -> bool:
        return not self._lines.empty() and self._thread.is_alive()

    def close(self, timeout_s: float) -> None:
        self._lines.put(None)
        self._thread.join(timeout_s)

    def _write(self) -> None:
        try:
            # Its own buffer: Python flushes sys.stdout at exit, and would hang if this were stuck.
            with open(sys.stdout.fileno(), "wb", closefd=False) as out:
                while line := self._lines.get():
                    out.write(line)
                    if self._lines.empty():
                        out.flush()
        except OSError as error:
            self._report(f"cannot write to standard output: {error.strerror}")
