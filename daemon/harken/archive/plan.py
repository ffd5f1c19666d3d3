"""Put the files that need analysing in time order, and cut the long ones into sections.

A file is cut in the same places however many workers there are, so their number changes nothing.
"""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from harken.audio.flaws import UNKNOWN_LENGTH
from harken.audio.recording import Recording, path_text, source_name
from harken.audio.scanning import find_audio
from harken.audio.sites import distinct_names
from harken.errors import AudioError
from harken.paths import absolute
from harken.pipeline.selection import Place
from harken.species.detections import MAX_STRETCH_S
from harken.store.claims import Claim
from harken.store.entries import Entry
from harken.store.known import KnownRecording
from harken.store.ledger import Decision, Ledger, SettingsAt

# Detections never cross a multiple of MAX_STRETCH_S, so none crosses between sections.
SECTION_S = 10 * MAX_STRETCH_S
# No real section compresses to less, so a false header cannot make years of empty sections.
_MIN_SECTION_BYTES = 1024


class PlannedFile(NamedTuple):
    """What a worker needs to know of a file. `clock_time` may lack a zone."""

    path: Path
    recording: Recording
    n_bytes: int = 0
    modified_ns: int = 0
    duration_s: float = 0.0
    has_known_length: bool = False  # or else `duration_s` is a guess from its size
    n_sections: int = 0
    clock_time: datetime | None = None
    place: Place | None = None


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


@dataclass
class Plan:
    """What a run will do. `files` are to be analysed, and each has an entry in `claims`.

    The other inputs have been analysed before, are `copies`, are `passed_over` or have `problems`.
    """

    files: list[PlannedFile] = field(default_factory=list)
    claims: dict[Path, Claim] = field(default_factory=dict)
    recordings: list[KnownRecording] = field(default_factory=list)  # of all inputs, in time order
    copies: list[str] = field(default_factory=list)
    passed_over: dict[str, str] = field(default_factory=dict)  # the reason for each file
    problems: list[str] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)  # what the store learns from the files alone
    n_replaced: int = 0  # recordings whose results from other settings will count no longer


def plan_files(paths: Sequence[Path], ledger: Ledger, settings_at: SettingsAt) -> Plan:
    """Files with a start time come first, earliest first; the rest keep the order given."""
    plan, inputs = Plan(), {}
    for path in paths:
        try:
            inputs[path] = find_audio([path], plan.problems.append, plan.passed_over.__setitem__)
        except AudioError as error:
            plan.problems.append(str(error))
    ledger.name_sites(inputs)
    folder_names = distinct_names({absolute(path) for path in inputs if path.is_dir()})
    decisions: dict[str, Decision] = {}
    for path, files in inputs.items():
        source = folder_names.get(absolute(path)) or source_name(path)
        for file in files:
            if (full_path := os.path.abspath(file)) not in decisions:  # noqa: PTH100 (keeps links)
                try:
                    decisions[full_path] = ledger.examine(
                        file, source=source, settings_at=settings_at
                    )
                except AudioError as error:
                    plan.problems.append(str(error))
    plan.entries = ledger.news_of_sites()

    recordings = {}
    for full_path, (known, claim, entries, is_copy, problem, *_) in decisions.items():
        recordings[known.key] = known
        plan.entries += entries
        plan.problems += filter(None, [problem])
        if claim and not claim.is_withdrawn:
            plan.claims[claim.path.absolute()] = claim
        elif claim or is_copy:
            plan.copies.append(path_text(full_path))
    plan.n_replaced = len({each.known.key for each in decisions.values() if each.replaces_results})
    plan.problems = list(dict.fromkeys(plan.problems))
    plan.recordings = sorted(recordings.values(), key=_time_order)
    claims = sorted(plan.claims.values(), key=lambda claim: _time_order(claim.known))
    plan.files = list(map(_plan_file, claims))
    return plan


def _plan_file(claim: Claim) -> PlannedFile:
    known, n_bytes = claim.known, claim.seen.n_bytes
    known_length = claim.n_samples < UNKNOWN_LENGTH
    duration_s = (claim.n_samples if known_length else n_bytes) / known.recording.rate_hz
    n_sections = min(round(duration_s / SECTION_S), n_bytes // _MIN_SECTION_BYTES)
    return PlannedFile(
        claim.path.absolute(),
        known.recording,
        n_bytes=n_bytes,
        modified_ns=claim.seen.modified_ns,
        duration_s=duration_s,
        has_known_length=known_length,
        n_sections=max(1, n_sections if known_length else 1),
        clock_time=known.clock.time if known.clock else None,
        place=claim.place,
    )


def _time_order(known: KnownRecording) -> float:
    time = known.recording.start_time or (known.clock and known.clock.time)
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp() if time else math.inf


def sections_of(files: Sequence[PlannedFile]) -> Iterator[Section]:
    return (Section(file, number) for file in files for number in range(file.n_sections))
