"""A folder that a recorder or rsync fills. Each file is analysed whole, and once."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from harken.audio.recording import path_text
from harken.audio.scanning import scan_folder
from harken.audio.sources.feed import Feed
from harken.audio.sources.playback import Player, arrived_ns
from harken.messages import SourceState

_SCAN_EVERY_S = 0.5
# Scanning a season's files may take at most this share of the time.
_MAX_SCAN_SHARE = 0.02

Stamp = tuple[int, int]  # a file's size, and the time of its last change


class WatchSource:
    """Offers each file to the player when it is new or has changed. The player knows the rest."""

    live = False

    def __init__(self, folder: Path, player: Player, *, settle_s: float) -> None:
        self._folder = folder.absolute()
        self._player = player
        self._settle_s = settle_s
        self._offered: dict[Path, Stamp] = {}
        self._still_since: dict[Path, tuple[Stamp, float]] = {}
        self._unreadable: set[Path] = set()

    def run(self, feed: Feed) -> None:
        while not feed.stop.is_set():
            started = time.thread_time()
            problems: list[str] = []
            ready = self._ready_files(scan_folder(self._folder, problems.append))
            pause_s = max(_SCAN_EVERY_S, (time.thread_time() - started) / _MAX_SCAN_SHARE)
            feed.folder_problem = min(problems, default=None)
            self._player.play(self._closed_files(ready, feed), feed)
            state: SourceState = "waiting" if os.access(self._folder, os.R_OK) else "absent"
            feed.report(state, for_s=pause_s)
            feed.stop.wait(pause_s)

    def _ready_files(self, files: list[Path]) -> list[Path]:
        """New or changed files that have stood still for `settle_s`."""
        now, before, self._still_since = time.monotonic(), self._still_since, {}
        offered, self._offered = self._offered, {}
        for path in files:
            with suppress(OSError):
                if offered.get(path) == (stamp := _stamp(path)):
                    self._offered[path] = stamp
                else:
                    unchanged = path in before and before[path][0] == stamp
                    self._still_since[path] = before[path] if unchanged else (stamp, now)
        return [
            path for path, (_, since) in self._still_since.items() if now - since >= self._settle_s
        ]

    def _closed_files(self, paths: list[Path], feed: Feed) -> Iterator[Path]:
        """Each is checked just before it is played, which may be long after the scan."""
        for path in paths:
            stamp = self._still_since[path][0]
            try:
                if _stamp(path) != stamp or _open_for_writing(path):
                    continue
            except FileNotFoundError:  # it has been moved, and the next scan finds it
                continue
            except OSError as error:  # tried again at each scan, but reported once
                if path not in self._unreadable:
                    self._unreadable.add(path)
                    feed.fail(problem := f"{path_text(path)}: {error.strerror}")
                    feed.note_file(arrived_ns(path), problem)
                continue
            self._offered[path] = stamp
            yield path


def _stamp(path: Path) -> Stamp:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _open_for_writing(path: Path) -> bool:
    """Linux refuses a read lease on a file that is open for writing. Elsewhere we cannot tell."""
    with path.open("rb") as file, suppress(OSError, AttributeError, ImportError):
        import fcntl

        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # the default would end the daemon
        try:
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except BlockingIOError:
            return True
    return False
