"""Put files in time order and cut the long ones into sections.

A file is cut in the same places however many workers there are, so their number changes nothing.
"""

import math
import os
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from typing import NamedTuple

from harken.audio.files import UNKNOWN_LENGTH, AudioFile, find_audio
from harken.audio.recording import Recording, source_name
from harken.errors import AudioError
from harken.species.detections import MAX_STRETCH_S

# Detections never cross a multiple of MAX_STRETCH_S, so none crosses between sections.
SECTION_S = 10 * MAX_STRETCH_S
# No real section compresses to less. This stops a false header from claiming years.
_MIN_SECTION_BYTES = 1024


class PlannedFile(NamedTuple):
    """`problem` says why the file cannot be read at all. `clock_time` may lack a zone."""

    path: Path
    recording: Recording
    n_bytes: int = 0
    modified_ns: int = 0
    duration_s: float = 0.0
    n_sections: int = 0
    clock_time: datetime | None = None
    problem: str | None = None


class Section(NamedTuple):
    file: PlannedFile
    number: int

    @property
    def is_last(self) -> bool:
        return self.number == self.file.n_sections - 1

    @property
    def audio_s(self) -> float:
        """An estimate, for sharing out work and showing progress."""
        return min(SECTION_S * (1 + self.is_last), self.file.duration_s - self.number * SECTION_S)


def plan_files(paths: Sequence[Path], *, timezone: tzinfo | None) -> list[PlannedFile]:
    """Files with a start time come first, earliest first; the rest keep the order given."""
    planned: dict[object, PlannedFile] = {}
    for path in paths:
        source = source_name(path)
        problems: list[str] = []
        try:
            for file in find_audio([path], problems.append):
                identity = os.path.abspath(file)  # noqa: PTH100
                if identity not in planned:
                    planned[identity] = _plan_file(file, source, timezone)
        except AudioError as error:
            problems.append(str(error))
        planned |= {problem: _unreadable(path, source, problem) for problem in problems}
    return sorted(planned.values(), key=_time_order)


def _plan_file(path: Path, source: str, timezone: tzinfo | None) -> PlannedFile:
    try:
        with AudioFile(path) as audio:
            recording, status = audio.recording(source, timezone=timezone), path.stat()
    except (AudioError, OSError) as error:
        return _unreadable(path, source, str(error))
    known_length = audio.n_samples < UNKNOWN_LENGTH
    duration_s = (audio.n_samples if known_length else status.st_size) / audio.rate_hz
    n_sections = min(round(duration_s / SECTION_S), status.st_size // _MIN_SECTION_BYTES)
    return PlannedFile(
        path.absolute(),
        recording,
        n_bytes=status.st_size,
        modified_ns=status.st_mtime_ns,
        duration_s=duration_s,
        n_sections=max(1, n_sections if known_length else 1),
        clock_time=audio.start_time.time if audio.start_time else None,
    )


def _unreadable(path: Path, source: str, problem: str) -> PlannedFile:
    recording = Recording.of_file(path, source=source, revision=None)
    return PlannedFile(path, recording, problem=problem)


def _time_order(file: PlannedFile) -> float:
    time = file.recording.start_time or file.clock_time
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp() if time else math.inf


def sections_of(files: Sequence[PlannedFile]) -> Iterator[Section]:
    return (Section(file, number) for file in files for number in range(file.n_sections))
