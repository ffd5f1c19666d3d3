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

# More files than this begin alike only if they begin with silence or a test tone. Decoding them all
# would take hours, so among the rest only exact copies are found.
_MOST_COMPARED = 4


class _File(NamedTuple):
    path: Path
    rate_hz: int
    start_time: StartTime | None
    probe: bytes


class Copies:
    """As in a store, a recording is a file's samples and start time, whatever its path."""

    def __init__(self) -> None:
        self._by_head: dict[bytes, list[_File]] = defaultdict(list)
        self._by_probe: dict[tuple[bytes, StartTime | None], _File] = {}
        self._fingerprint = cache(read_fingerprint)
        self.first_copy = cache(self._find_first_copy)

    def _find_first_copy(self, path: Path) -> Path:
        """Of the files that were asked about, the first that holds this one's recording."""
        with suppress(AudioError, OSError):  # whatever reads its audio will report it
            with AudioFile(path) as audio:
                probe = read_probe(path, path.stat().st_size)
                file = _File(path, audio.header_rate_hz, audio.start_time, probe)
            alike = self._by_head[read_head(path)]
            twin = self._by_probe.setdefault((file.probe, file.start_time), file)
            for other in [twin] * (twin is not file) + alike * (len(alike) < _MOST_COMPARED):
                if self._is_copy(file, other):
                    return self.first_copy(other.path)
            alike.append(file)
        return path

    def _is_copy(self, *files: _File) -> bool:
        times = [each.start_time for each in files]
        if not may_be_same_time(*times):
            return False
        # A whole archive may have been copied, and decoding it twice would take hours.
        if all(times) and len({each.probe for each in files}) == 1:
            return True
        own, theirs = (self._fingerprint(each.path, rate_hz=each.rate_hz) for each in files)
        return own.extent(theirs) is not None
