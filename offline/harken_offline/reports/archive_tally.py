"""Count an archive's results as they pass, in memory that does not grow with their number."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta, tzinfo
from pathlib import Path
from typing import NamedTuple

from harken.archive.plan import PlannedFile
from harken.archive.run import FileOutcome
from harken.messages import Cluster, Detection, Sound

N_TIME_BINS = 120
N_EXAMPLES = 4

Slot = tuple[date, int]  # a day and an hour


class Candidate(NamedTuple):
    merit: float
    path: Path
    channel: int
    start_s: float
    end_s: float
    rate_hz: int


class Tally:
    """Files must pass in the order of `files`. Times are on the clock of `zone`, or as recorded."""

    def __init__(self, files: Sequence[PlannedFile], *, zone: tzinfo | None) -> None:
        self.effort_s: dict[Slot, float] = defaultdict(float)
        self.heard_s = 0.0
        self.n_undated = 0
        self.totals: Counter[str] = Counter()
        self.names: dict[str, tuple[str | None, str | None]] = {}
        self.detections: dict[str, Counter[Slot]] = defaultdict(Counter)
        # Clusters are counted along the audio itself, so gaps between files take no room.
        self.bin_s = max(1.0, sum(file.duration_s for file in files) / N_TIME_BINS)
        self.bin_times: dict[int, datetime] = {}
        self.units: dict[int, Counter[int]] = defaultdict(Counter)
        self.best: dict[str | int, list[Candidate]] = defaultdict(list)
        self._zone = zone
        self._elapsed_s = 0.0

    def add(self, file: PlannedFile, messages: Sequence[Sound]) -> None:
        start = self._start(file)
        for each in messages:
            if isinstance(each, Detection):
                self.totals[each.label] += 1
                self.names[each.label] = (each.common_name, each.scientific_name)
                if start:
                    self.detections[each.label][self._slot(start, each.start_s)] += 1
                span = (each.channel, each.peak_start_s, each.peak_end_s, file.recording.rate_hz)
                self._offer(each.label, Candidate(each.score, file.path, *span))
            elif isinstance(each, Cluster):
                self.units[each.cluster][int((self._elapsed_s + each.start_s) / self.bin_s)] += 1
                span = (each.channel, each.start_s, each.end_s, file.recording.rate_hz)
                self._offer(each.cluster, Candidate(each.probability, file.path, *span))

    def end_file(self, outcome: FileOutcome) -> None:
        start = self._start(outcome.file)
        self.heard_s += sum(end_s - start_s for start_s, end_s in outcome.heard_s)
        if start is None:
            self.n_undated += 1
        else:
            for start_s, end_s in outcome.heard_s:
                self._add_effort(start, start_s, end_s)
            for index in range(int(-(-self._elapsed_s // self.bin_s)), N_TIME_BINS + 1):
                if (offset_s := index * self.bin_s - self._elapsed_s) >= outcome.duration_s:
                    break
                self.bin_times[index] = self._clock(start, offset_s)
        self._elapsed_s += outcome.duration_s

    def _add_effort(self, start: datetime, start_s: float, end_s: float) -> None:
        while start_s < end_s:
            clock = self._clock(start, start_s)
            to_next_hour_s = 3600 - 60 * clock.minute - clock.second - clock.microsecond / 1e6
            step_s = min(end_s - start_s, to_next_hour_s)
            self.effort_s[clock.date(), clock.hour] += step_s
            start_s += max(step_s, 1e-6)

    def _offer(self, subject: str | int, candidate: Candidate) -> None:
        best = self.best[subject]
        if len(best) < N_EXAMPLES:
            heapq.heappush(best, candidate)
        elif candidate.merit > best[0].merit:
            heapq.heapreplace(best, candidate)

    def _start(self, file: PlannedFile) -> datetime | None:
        return file.recording.start_time or file.clock_time

    def _clock(self, start: datetime, offset_s: float) -> datetime:
        time = start + timedelta(seconds=offset_s)
        return time.astimezone(self._zone or UTC) if time.tzinfo else time

    def _slot(self, start: datetime, offset_s: float) -> Slot:
        clock = self._clock(start, offset_s)
        return clock.date(), clock.hour
