"""Tell which files hold one recording, as a card and its copy do."""

from collections import defaultdict
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from harken.audio.files import AudioFile
from harken.audio.fingerprint import read_fingerprint, read_head
from harken.audio.start_time import StartTime, may_be_same_time
from harken.errors import AudioError
from harken.store.matching import read_probe


class _File(NamedTuple):
    path: Path
    rate_hz: int
    start_time: StartTime | None


class Copies:
    """As in a store, a recording is a file's samples and start time, whatever its path."""

    def __init__(self) -> None:
        self._by_head: dict[bytes, list[_File]] = defaultdict(list)
        self._fingerprint = cache(read_fingerprint)
        self.first_copy = cache(self._find_first_copy)

    def _find_first_copy(self, path: Path) -> Path:
        """Of the files that were asked about, the first that holds this one's recording."""
        with suppress(AudioError, OSError):  # whatever reads its audio will report it
            with AudioFile(path) as audio:
                file = _File(path, audio.header_rate_hz, audio.start_time)
            alike = self._by_head[read_head(path)]
            for other in alike:
                if self._is_copy(file, other):
                    return other.path
            alike.append(file)
        return path

    def _is_copy(self, *files: _File) -> bool:
        times = [each.start_time for each in files]
        if not may_be_same_time(*times):
            return False
        # A whole archive may have been copied, and decoding it twice would take hours.
        if all(times) and len({read_probe(f.path, f.path.stat().st_size) for f in files}) == 1:
            return True
        own, theirs = (self._fingerprint(each.path, rate_hz=each.rate_hz) for each in files)
        return own.extent(theirs) is not None
