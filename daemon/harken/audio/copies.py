"""Tell which files hold the same samples, whatever their names, formats or start times."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from harken.audio.files import AudioFile
from harken.audio.fingerprint import read_fingerprint, read_head, read_probe, silent_head
from harken.audio.start_time import StartTime
from harken.errors import AudioError

# More files than this begin alike only if they begin with a test tone. Decoding them all could take
# hours, so among the rest only copies of the same bytes are found.
_MOST_COMPARED = 8


class Copies:
    """Only files that begin alike are read whole. A silent or unreadable file is no copy."""

    def __init__(self) -> None:
        self._by_probe: dict[tuple[bytes, bytes, StartTime | None], Path] = {}
        self._by_head: dict[tuple[bytes, int], list[Path]] = defaultdict(list)
        self._fingerprint = cache(read_fingerprint)
        self.first_copy = cache(self._find_first_copy)

    def _find_first_copy(self, path: Path) -> Path:
        """Of the files that were asked about, the first that has this one's samples."""
        with suppress(AudioError, OSError):  # whatever needs its audio will report it
            with AudioFile(path) as audio:
                rate_hz, n_samples, clock = audio.header_rate_hz, audio.n_samples, audio.start_time
            if (head := read_head(path)) == silent_head(rate_hz):
                return path
            probe = read_probe(path, path.stat().st_size)
            twin = self._by_probe.setdefault((head, probe, clock), path)
            if twin != path and clock:  # a whole archive may have been copied
                return self.first_copy(twin)
            alike = self._by_head[head, n_samples]
            compared = [] if twin == path else [twin]
            if len(alike) < _MOST_COMPARED:
                compared += alike
            for other in compared:
                own, theirs = (self._fingerprint(each, rate_hz=rate_hz) for each in (path, other))
                if own == theirs:
                    return self.first_copy(other)
            alike.append(path)
        return path


def first_copies(paths: Iterable[Path]) -> dict[Path, Path]:
    """For each file, the first of them that has its samples, which is mostly the file itself."""
    first_copy = Copies().first_copy
    return {path: first_copy(path) for path in paths}
