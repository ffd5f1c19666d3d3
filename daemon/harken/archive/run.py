"""Share a plan's sections among workers, and take their results in order."""

import itertools
import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from harken.archive.journal import Journal
from harken.archive.plan import SECTION_S, PlannedFile, Section, sections_of
from harken.archive.section import SectionResult, decode_result
from harken.archive.workers import Pending, Workers
from harken.audio.fingerprint import Fingerprint
from harken.audio.signal_meter import no_signal_problem
from harken.pipeline.analysis import Finding

_MAX_BATCH_SECTIONS = 100
_MAX_RETRIES = 3
# Smaller batches near the end keep every worker busy to the last.
_BATCHES_LEFT_PER_SLOT = 2

OnBatch = Callable[[Iterable[Finding]], object]

log = logging.getLogger(__name__)


@dataclass
class FileOutcome:
    file: PlannedFile
    duration_s: float = 0.0
    heard_s: list[tuple[float, float]] = field(default_factory=list)
    warnings: dict[str, None] = field(default_factory=dict)  # an ordered set
    fingerprint: Fingerprint = field(default_factory=Fingerprint)  # up to the first damage
    damage: str | None = None

    @property
    def problem(self) -> str | None:
        return self.damage or (
            None if self.heard_s else no_signal_problem(self.file.path, self.file.recording.name)
        )


class ArchiveRun:
    def __init__(
        self,
        files: Sequence[PlannedFile],
        *,
        workers: Workers,
        journal: Journal | None,
        on_progress: Callable[[float], object],
        on_batch: OnBatch | None = None,
    ) -> None:
        """`on_batch` gets the findings of each batch of sections, before any of them is yielded."""
        self.n_resumed = 0
        self._files = files
        self._workers = workers
        self._journal = journal
        self._on_progress = on_progress
        self._on_batch = on_batch

    def __iter__(self) -> Iterator[tuple[FileOutcome, Iterator[SectionResult]]]:
        """Each file with its sections. Its outcome is complete once they have been read."""
        results = self._results()
        for file in self._files:
            outcome = FileOutcome(file)
            yield outcome, self._summed(outcome, itertools.islice(results, file.n_sections))

    def _summed(
        self, outcome: FileOutcome, results: Iterable[SectionResult]
    ) -> Iterator[SectionResult]:
        for number, result in enumerate(results):
            outcome.duration_s = max(outcome.duration_s, result.end_s)
            outcome.heard_s += result.heard_s
            outcome.warnings |= dict.fromkeys(result.warnings)
            if not outcome.damage:
                first_s = int(number * SECTION_S)
                outcome.fingerprint = outcome.fingerprint.followed_by(
                    result.fingerprint, first_s=first_s
                )
            outcome.damage = outcome.damage or result.problem
            yield result

    def _results(self) -> Iterator[SectionResult]:
        """In the plan's order, with a bounded number of batches under way."""
        n_slots = self._workers.batches_in_flight()
        under_way: deque[tuple[list[Section], Pending | None]] = deque()
        for batch, is_done in self._batches(n_slots):
            under_way.append((batch, None if is_done else self._workers.submit(batch)))
            if len(under_way) >= n_slots:
                yield from self._collect(*under_way.popleft())
                n_slots = self._workers.batches_in_flight()  # a cluster may grow or shrink
        while under_way:
            yield from self._collect(*under_way.popleft())

    def _batches(self, n_slots: int) -> Iterator[tuple[list[Section], bool]]:
        """Each batch, and whether the journal has its result. Short files share a batch."""
        left_s = sum(section.audio_s for section in sections_of(self._files))
        batch: list[Section] = []
        batch_s = 0.0
        for section in sections_of(self._files):
            if self._journal is not None and section in self._journal:
                yield from [(batch, False)] * bool(batch) + [([section], True)]
                batch, batch_s, left_s = [], 0.0, left_s - batch_s - section.audio_s
                continue
            batch.append(section)
            batch_s += section.audio_s
            enough_s = min(SECTION_S, left_s / (_BATCHES_LEFT_PER_SLOT * n_slots))
            if batch_s >= enough_s or len(batch) >= _MAX_BATCH_SECTIONS:
                yield batch, False
                batch, batch_s, left_s = [], 0.0, left_s - batch_s
        if batch:
            yield batch, False

    def _collect(self, batch: list[Section], pending: Pending | None) -> list[SectionResult]:
        results = list(self._receive(batch, pending))
        if self._on_batch:
            self._on_batch(finding for each in results for finding in each.findings)
        return results

    def _receive(self, batch: list[Section], pending: Pending | None) -> Iterator[SectionResult]:
        if pending is None:
            assert self._journal is not None
            self.n_resumed += 1
            self._on_progress(batch[0].audio_s)
            yield decode_result(self._journal.get(batch[0]))
            return
        try:
            encoded: Iterable[bytes | None] = pending.result()
        except self._workers.crash_errors:
            encoded = map(self._retry, batch)
        for section, data in zip(batch, encoded, strict=True):
            crash = f"{section.file.recording.name}: reading it crashed the worker"
            result = decode_result(data) if data else SectionResult(problem=crash)
            if (
                self._journal is not None and data and not result.problem
            ):  # a problem may be gone next time
                self._journal.put(section, data)
            self._on_progress(section.audio_s)
            yield result

    def _retry(self, section: Section) -> bytes | None:
        """Run a section alone, since a crash also fails sections that did not cause it."""
        for _ in range(_MAX_RETRIES):
            try:
                return self._workers.submit([section]).result()[0]
            except self._workers.crash_errors:
                continue
        return None
