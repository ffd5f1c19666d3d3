"""The results of a search, and the answers that rerank them."""

import itertools
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

import msgspec
import numpy as np

from harken.audio.recording import Recording
from harken.errors import HarkenError
from harken.retrieval.answers import HitAnswer
from harken.retrieval.ranking import MAX_ANSWERS, Ranker

DEFAULT_TOP, MAX_TOP = 50, 20_000
_LEAST_POOL = 3000


class Hit(msgspec.Struct, frozen=True, kw_only=True):
    """`file` is None for live audio, and `time` for a recording whose start is unknown."""

    file: str | None
    channel: int
    start_s: float
    end_s: float
    time: datetime | None
    site: str
    score: float
    low_hz: float
    high_hz: float
    source: str


HIT_COLUMNS = Hit.__struct_fields__


class Searched(NamedTuple):
    recording: Recording
    duration_s: float


def pool_size(top: int) -> int:
    """How many candidates a search keeps, so that answers can still bring others up."""
    if top > MAX_TOP:
        raise HarkenError(f"a search gives at most {MAX_TOP} hits")
    return max(_LEAST_POOL, 2 * top)


@dataclass
class Search:
    """A finished scan. `describe` takes a candidate's source and a time in it.

    `unheard` are hits whose audio is gone. They come from sketches alone, and ignore answers.
    """

    ranker: Ranker
    describe: Callable[[int, float], Searched]
    problems: list[str] = field(default_factory=list)
    unheard: list[Hit] = field(default_factory=list)
    answers: dict[int, bool] = field(default_factory=dict)  # by candidate
    durations_s: dict[str | None, float] = field(default_factory=dict)  # of the hits' files

    def hits(self, top: int) -> list[Hit]:
        best = itertools.islice(self.ranker.best(self.answers), top)
        hits = [self.hit(row, score) for row, score in best] + self.unheard
        return sorted(hits, key=lambda each: -each.score)[:top]

    def hit(self, row: int, score: float) -> Hit:
        candidates, half_s = self.ranker.candidates, self.ranker.query.pattern.duration_s / 2
        centre_s = float(candidates.centre_s[row])
        place = (int(candidates.source[row]), int(candidates.channel[row]))
        return self.hit_at(*place, (centre_s - half_s, centre_s + half_s), score)

    def hit_at(self, source: int, channel: int, span_s: tuple[float, float], score: float) -> Hit:
        recording, duration_s = self.describe(source, span_s[0])
        self.durations_s[recording.file] = duration_s
        start_s, (low_hz, high_hz) = round(max(0, span_s[0]), 4), self.ranker.query.band_hz
        return Hit(
            file=recording.file,
            channel=channel,
            start_s=start_s,
            end_s=round(min(span_s[1], duration_s) if duration_s > start_s else span_s[1], 4),
            time=recording.start_time and recording.start_time + timedelta(seconds=start_s),
            site=recording.site,
            score=score,
            low_hz=round(low_hz, 1),
            high_hz=round(min(high_hz, recording.rate_hz / 2), 1),
            source=recording.source,
        )

    def answer(self, answers: Iterable[HitAnswer]) -> int:
        """Attach each answer to the best candidate in its span. Returns how many fit none."""
        candidates, n_unplaced = self.ranker.candidates, 0
        sources: dict[str | None, list[int]] = {}
        for source in np.unique(candidates.source).tolist():
            sources.setdefault(_real_path(self.describe(source, 0).recording.file), []).append(
                source
            )
        correlations = self.ranker.query.correlations(candidates)
        for file, start_s, end_s, answer in answers:
            is_inside = (start_s <= candidates.centre_s) & (candidates.centre_s <= end_s)
            rows = np.flatnonzero(
                is_inside & np.isin(candidates.source, sources.get(_real_path(file), []))
            )
            if len(rows):
                self.answers[int(rows[correlations[rows].argmax()])] = answer
            n_unplaced += not len(rows)
            if len(self.answers) > MAX_ANSWERS:
                raise HarkenError(f"a search takes at most {MAX_ANSWERS} answers")
        return n_unplaced


def _real_path(file: str | None) -> str | None:
    """The real path, without the quote that guards a name from being read as a formula."""
    return file and os.path.realpath(file.removeprefix("'"))
