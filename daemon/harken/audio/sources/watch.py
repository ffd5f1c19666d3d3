"""A folder that a recorder or rsync fills. Each file is analysed whole, and once."""

import fcntl
import os
import signal
import time
import zlib
from contextlib import suppress
from datetime import tzinfo
from pathlib import Path
from typing import NamedTuple, Protocol, Self

from harken.audio.files import scan_folder
from harken.audio.recording import path_text
from harken.audio.sources.feed import Feed
from harken.audio.sources.playback import play_file
from harken.messages import SourceState

_SCAN_EVERY_S = 0.5
# Scanning a season's files may take at most this share of the time.
_MAX_SCAN_SHARE = 0.02
# A writer corrects the header when it closes a file, so checksums start after it.
_HEADER_BYTES = 4096
_READ_BYTES = 1 << 20


class Ledger(Protocol):
    """Remembers across restarts which revision of each file is done."""

    def finished_files(self) -> dict[str, str] | None:
        """None while that cannot be read."""

    def forget(self, file: str, revision: str) -> None: ...


class Revision(NamedTuple):
    size: int
    modified_ns: int
    filled_size: int  # without the zeros at its end, which may be room made for audio to come
    checksum: int  # of the filled part

    def __str__(self) -> str:
        return ":".join(map(str, self))

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(*map(int, text.split(":")))


class WatchSource:
    live = False

    def __init__(
        self,
        folder: Path,
        *,
        settle_s: float,
        realtime: bool,
        timezone: tzinfo | None,
        ledger: Ledger | None,
    ) -> None:
        self._folder = folder.absolute()
        self._settle_s = settle_s
        self._realtime = realtime
        self._timezone = timezone
        self._ledger = ledger
        self._done: dict[str, Revision] = {}
        self._contents: set[tuple[str, int, int]] = set()
        self._still_since: dict[Path, tuple[tuple[int, int], float]] = {}
        self._unreadable: set[Path] = set()

    def run(self, feed: Feed) -> None:
        while (finished := self._ledger.finished_files() if self._ledger else {}) is None:
            feed.report("waiting", "the store cannot say which files are done")
            if feed.stop.wait(1):
                return
        self._done = {file: Revision.parse(text) for file, text in finished.items()}
        self._contents = {_content(*each) for each in self._done.items()}
        while not feed.stop.is_set():
            started = time.thread_time()
            problems: list[str] = []
            ready = self._ready_files(scan_folder(self._folder, problems.append))
            pause_s = max(_SCAN_EVERY_S, (time.thread_time() - started) / _MAX_SCAN_SHARE)
            for path in ready:
                if not feed.stop.is_set():
                    self._take(path, feed)
            state: SourceState = "waiting" if os.access(self._folder, os.R_OK) else "absent"
            feed.report(state, min(problems, default=None))
            feed.stop.wait(pause_s)

    def _ready_files(self, files: list[Path]) -> list[Path]:
        """New or changed files that have stood still for `settle_s`."""
        now, before, self._still_since = time.monotonic(), self._still_since, {}
        for path in files:
            with suppress(OSError):
                stamp, done = _stamp(path), self._done.get(path_text(path))
                if done is None or done[:2] != stamp:
                    unchanged = path in before and before[path][0] == stamp
                    self._still_since[path] = before[path] if unchanged else (stamp, now)
        return [
            path for path, (_, since) in self._still_since.items() if now - since >= self._settle_s
        ]

    def _take(self, path: Path, feed: Feed) -> None:
        file, stamp = path_text(path), self._still_since[path][0]
        earlier = self._done.get(file)
        try:
            if _stamp(path) != stamp or _open_for_writing(path):
                return
            filled_size = _filled_size(path, stamp[0])
            revision = Revision(*stamp, filled_size, _checksum(path, filled_size))
            continues = earlier and _checksum(path, earlier.filled_size) == earlier.checksum
        except OSError as error:  # tried again at each scan, but reported once
            if path not in self._unreadable:
                self._unreadable.add(path)
                feed.fail(f"{file}: {error.strerror}")
            return
        self._done[file] = revision
        if _content(file, revision) in self._contents and not earlier:
            return  # only moved to another folder
        self._contents.add(_content(file, revision))
        if earlier and continues and earlier.size > _HEADER_BYTES:
            if (revision.size, filled_size) == (earlier.size, earlier.filled_size):
                return  # only touched, or copied again
            feed.notice(f"{file}: has grown, so its results are replaced by those of the whole")
            if self._ledger:
                self._ledger.forget(file, str(earlier))
        feed.report("listening")
        play_file(
            path, feed, realtime=self._realtime, timezone=self._timezone, revision=str(revision)
        )


def _content(file: str, revision: Revision) -> tuple[str, int, int]:
    return Path(file).name, revision.size, revision.checksum


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _filled_size(path: Path, size: int) -> int:
    with path.open("rb") as file:
        for stop in range(size, 0, -_READ_BYTES):
            start = file.seek(max(0, stop - _READ_BYTES))
            if filled := file.read(stop - start).rstrip(b"\0"):
                return start + len(filled)
    return 0


def _checksum(path: Path, size: int) -> int:
    checksum = 0
    with path.open("rb") as file:
        file.seek(_HEADER_BYTES)
        while data := file.read(max(0, min(_READ_BYTES, size - file.tell()))):
            checksum = zlib.crc32(data, checksum)
    return checksum


def _open_for_writing(path: Path) -> bool:
    """Linux refuses a read lease on a file that is open for writing. Elsewhere we cannot tell."""
    with path.open("rb") as file, suppress(OSError, AttributeError):
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # the default would end the daemon
        try:
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except BlockingIOError:
            return True
    return False
