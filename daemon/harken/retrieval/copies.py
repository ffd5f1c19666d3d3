"""Tell which files hold the same samples, whatever their names, formats or start times."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from harken.audio.files import AudioFile
from harken.audio.fingerprint import Fingerprint, read_fingerprint, read_head
from harken.errors import AudioError


def first_copies(paths: Iterable[Path]) -> dict[Path, Path]:
    """For each file, the first of them that has its samples, which is mostly the file itself.

    Only files that begin alike are read whole. A silent or unreadable file is no copy.
    """
    firsts = {path: path for path in paths}
    by_head = defaultdict(list)
    for path in firsts:
        with suppress(AudioError):  # whatever needs its audio will report it
            by_head[read_head(path)].append(path)
    for alike in by_head.values():
        first_with: dict[tuple[int, Fingerprint], Path] = {}
        for path in alike if len(alike) > 1 else ():
            with suppress(AudioError), AudioFile(path) as audio:
                fingerprint = read_fingerprint(path, rate_hz=audio.header_rate_hz)
                if fingerprint.n_filled:
                    firsts[path] = first_with.setdefault((audio.n_samples, fingerprint), path)
    return firsts
