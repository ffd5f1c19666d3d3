"""Find the known recording that a new or changed file holds.

The cheapest evidence that will do is used. A file that has only moved has the size, the time of
last change and the probe of a known file. Any other is read whole, but only if its head (a digest
of its first sound) is that of a known recording.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from harken.audio.files import AudioFile
from harken.audio.fingerprint import Extent, Fingerprint, read_fingerprint, read_probe
from harken.audio.start_time import StartTime, may_be_same_time
from harken.store.claims import PendingClaims
from harken.store.format_1_files import Format1Files
from harken.store.known import KnownFile, KnownRecording, KnownRecordings


class FileMatch(NamedTuple):
    """A file's recording. `extent` says whether the file has less of it than is known, or more."""

    known: KnownRecording
    extent: Extent
    n_filled: int | None  # of the file
    fingerprint: Fingerprint | None = None
    n_samples: int = 0  # by its header, if it has been opened
    renamed: KnownFile | None = None  # as it was before a rename that corrected its clock


Accepts = Callable[[KnownRecording], bool]  # whether the file may be of that recording


def match_of(file: KnownFile) -> FileMatch:
    is_short = (file.n_filled or 0) < (file.known.n_filled or 0)
    return FileMatch(file.known, "shorter" if is_short else "same", file.n_filled)


def match_moved(
    stored: KnownRecordings,
    probe: bytes,
    modified_ns: int,
    clock: StartTime | None,
    accepts: Accepts,
) -> FileMatch | None:
    """For a file that has been moved, renamed or linked. Its audio is not read."""
    for each in stored.files_like(probe, modified_ns, clock):
        if not accepts(each.known):
            continue
        if may_be_same_time(clock, each.known.clock):
            return match_of(each)
        if each.path.parent.is_dir() and not _has_probe(each.path, probe):
            # It was renamed in its folder to correct the recorder's clock, so the old time goes.
            each.known.clock = None
            each.known.recording = replace(each.known.recording, start_time=None)
            return match_of(each)._replace(renamed=each)
    return None


def _has_probe(path: Path, probe: bytes) -> bool:
    """When a series of files is renamed by an hour, each takes the name that another had."""
    with suppress(OSError):
        return read_probe(path, path.stat().st_size) == probe
    return False


def match_samples(
    stored: KnownRecordings | None,
    claims: PendingClaims,
    audio: AudioFile,
    head: bytes,
    accepts: Accepts,
) -> FileMatch | None:
    """Compare a file's fingerprint with that of each recording which begins as it does."""
    fingerprint_at, unsure = cache(partial(read_fingerprint, audio.path)), None
    for known, theirs in _candidates(stored, claims, head, audio.start_time):
        if not accepts(known):
            continue
        fingerprint = fingerprint_at(rate_hz=known.recording.rate_hz)
        if theirs is None:  # its analysis was interrupted, or it comes from format 1
            extent = _extent(audio.n_samples, known.n_filled)
            n_filled = known.n_filled if extent == "same" else fingerprint.n_filled
            unsure = unsure or FileMatch(known, extent, n_filled, fingerprint)
        elif found := fingerprint.extent(theirs):
            return FileMatch(known, found, fingerprint.n_filled, fingerprint)
    return unsure


def match_format_1(
    stored: KnownRecordings, files: Format1Files, audio: AudioFile, stamp: tuple[int, int]
) -> FileMatch | None:
    if not (known := files.find(stored, audio, stamp)):
        return None
    is_rewritten = any(each.path == audio.path.absolute() for each in stored.files_of(known))
    extent = _extent(audio.n_samples, known.n_filled)
    return FileMatch(
        known, "longer" if is_rewritten and extent == "same" else extent, audio.n_samples
    )


def _candidates(
    stored: KnownRecordings | None, claims: PendingClaims, head: bytes, clock: StartTime | None
) -> Iterator[tuple[KnownRecording, Fingerprint | None]]:
    for claim in claims.beginning_with(head, clock):
        yield claim.known, claim.read_fingerprint()
    if stored:
        for known in stored.with_head(head, clock):
            if known.key not in claims and may_be_same_time(clock, known.clock):
                yield known, stored.fingerprint(known)


def _extent(n_samples: int, n_known: int | None) -> Extent:
    if n_known is None or n_samples == n_known:
        return "same"
    return "longer" if n_samples > n_known else "shorter"
