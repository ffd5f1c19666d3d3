"""Put the files that need analysing in time order, and cut the long ones into sections.

A file is cut in the same places however many workers there are, so their number changes nothing.
"""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from harken.audio.files import UNKNOWN_LENGTH, find_audio
from harken.audio.recording import Recording, path_text, source_name
from harken.audio.sites import absolute, site_names
from harken.errors import AudioError
from harken.species.detections import MAX_STRETCH_S
from harken.store.entries import Entry, Settings, SiteFolder
from harken.store.known import KnownRecording
from harken.store.ledger import Answer, Claim, Ledger

# Detections never cross a multiple of MAX_STRETCH_S, so none crosses between sections.
SECTION_S = 10 * MAX_STRETCH_S
# No real section compresses to less. This stops a false header from claiming years.
_MIN_SECTION_BYTES = 1024


class PlannedFile(NamedTuple):
    """What a worker needs to know of a file. `clock_time` may lack a zone."""

    path: Path
    recording: Recording
    n_bytes: int = 0
    modified_ns: int = 0
    duration_s: float = 0.0
    n_sections: int = 0
    clock_time: datetime | None = None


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
    """`files` have `claims`, and the others have been analysed before or are `copies`."""

    files: list[PlannedFile] = field(default_factory=list)
    claims: dict[Path, Claim] = field(default_factory=dict)
    recordings: list[KnownRecording] = field(default_factory=list)  # of all inputs, in time order
    copies: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)  # what the store learns from the files alone


def plan_files(paths: Sequence[Path], ledger: Ledger, settings: Settings) -> Plan:
    """Files with a start time come first, earliest first; the rest keep the order given."""
    plan, known_sites = Plan(), ledger.site_folders()
    answers: dict[str, Answer] = {}
    for path, site in site_names(paths, known=known_sites).items():
        found: dict[str, Answer] = {}
        try:
            files = find_audio([path], plan.problems.append)
        except AudioError as error:
            plan.problems.append(str(error))
            continue
        for file in files:
            if (place := os.path.abspath(file)) not in answers:  # noqa: PTH100 (keeps links)
                try:
                    found[place] = ledger.examine(file, source=site, settings=settings)
                except AudioError as error:
                    plan.problems.append(str(error))
        answers |= found
        if path.is_dir():
            site = site if site in known_sites else _site_after_move(path, site, found)
            plan.entries += [SiteFolder(site, os.fsencode(absolute(path)))]
        plan.entries += ledger.date_undated(site)

    recordings = {}
    for place, (known, claim, entries, is_copy, problem) in answers.items():
        recordings[known.key] = known
        plan.entries += entries
        plan.problems += filter(None, [problem])
        if claim and not claim.is_withdrawn:
            plan.claims[claim.path.absolute()] = claim
        elif claim or is_copy:
            plan.copies.append(path_text(place))
    plan.problems = list(dict.fromkeys(plan.problems))
    plan.recordings = sorted(recordings.values(), key=_time_order)
    claims = sorted(plan.claims.values(), key=lambda claim: _time_order(claim.known))
    plan.files = list(map(_plan_file, claims))
    return plan


def _site_after_move(folder: Path, site: str, found: dict[str, Answer]) -> str:
    """A folder that holds a site's recordings, under that site's name, is that site's."""
    stored = {each.known.recording.source for each in found.values() if each.known.id}
    earlier = [each for each in stored if each.rpartition("/")[2] == source_name(folder)]
    if len(earlier) != 1:
        return site
    for each in found.values():
        if each.known.recording.source == site:
            each.known.recording = replace(each.known.recording, source=earlier[0])
    return earlier[0]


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
        n_sections=max(1, n_sections if known_length else 1),
        clock_time=known.clock.time if known.clock else None,
    )


def _time_order(known: KnownRecording) -> float:
    time = known.recording.start_time or (known.clock and known.clock.time)
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp() if time else math.inf


def sections_of(files: Sequence[PlannedFile]) -> Iterator[Section]:
    return (Section(file, number) for file in files for number in range(file.n_sections))
