"""The results of a search, and the answers that rerank them."""

import itertools
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import msgspec
import numpy as np

from harken.audio.copies import Copies
from harken.audio.recording import Recording, path_text
from harken.errors import HarkenError
from harken.paths import shared_ending
from harken.retrieval.answers import HitAnswer
from harken.retrieval.ranking import MAX_ANSWERS, Ranker

DEFAULT_TOP, MAX_TOP = 50, 20_000
_LEAST_POOL = 3000
_ROUNDING_S = 0.02  # by which a spreadsheet may have changed a hit's times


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
    """`path` is where the file is now; a store's `recording.file` is what it was called then."""

    recording: Recording
    duration_s: float
    path: Path | None = None


def pool_size(top: int) -> int:
    """How many candidates a search keeps, so that answers can still bring others up."""
    if top > MAX_TOP:
        raise HarkenError(f"a search gives at most {MAX_TOP} hits")
    return max(_LEAST_POOL, 2 * top)


@dataclass
class Search:
    """A finished scan. `describe` takes a candidate's source and a time in it.

    `unheard` are hits whose audio is gone. They come from sketches alone, so an answer to one
    moves no other hit.
    """

    ranker: Ranker
    describe: Callable[[int, float], Searched]
    problems: list[str] = field(default_factory=list)
    unheard: list[Hit] = field(default_factory=list)
    answers: dict[int, bool] = field(default_factory=dict)  # by candidate
    unheard_answers: dict[int, bool] = field(default_factory=dict)  # by place in `unheard`
    durations_s: dict[str | None, float] = field(default_factory=dict)  # of the hits' files
    _copies: Copies = field(default_factory=Copies)

    def hits(self, top: int) -> list[Hit]:
        best = itertools.islice(self.ranker.best(self.answers), top)
        hits = [self.hit(row, score) for row, score in best]
        for index, hit in enumerate(self.unheard):
            if (is_match := self.unheard_answers.get(index)) is not False:
                hits.append(msgspec.structs.replace(hit, score=1.0) if is_match else hit)
        return sorted(hits, key=lambda each: -each.score)[:top]

    def hit(self, row: int, score: float) -> Hit:
        candidates, half_s = self.ranker.candidates, self.ranker.query.pattern.duration_s / 2
        centre_s = float(candidates.centre_s[row])
        place = (int(candidates.source[row]), int(candidates.channel[row]))
        return self.hit_at(*place, (centre_s - half_s, centre_s + half_s), score)

    def hit_at(self, source: int, channel: int, span_s: tuple[float, float], score: float) -> Hit:
        recording, duration_s, path = self.describe(source, span_s[0])
        file = recording.file
        if (
            path
            and _real_path(file) != _real_path(path_text(path))
            and not self._is_copy(file, path)
        ):
            file = path_text(path)  # the store's name for it holds only in another folder
        self.durations_s[file] = duration_s
        start_s, (low_hz, high_hz) = round(max(0, span_s[0]), 4), self.ranker.query.band_hz
        return Hit(
            file=file,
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
        """Attach each answer to its hit; a later one replaces an earlier.

        Returns how many fit no hit.
        """
        candidates, n_unplaced = self.ranker.candidates, 0
        sources: dict[str | None, list[int]] = {}
        paths: dict[int, Path] = {}
        for source in np.unique(candidates.source).tolist():
            recording, _, path = self.describe(source, 0)
            if path:
                paths[source] = path
            for name in {_name(recording), _real_path(path_text(path) if path else None)} - {None}:
                sources.setdefault(name, []).append(source)
            if not recording.file:  # for an answer that does not name its live source
                sources.setdefault(None, []).append(source)
        namesakes_of = cache(lambda file: _namesakes(file, paths, self._is_copy))
        for answer in answers:
            own, reach_s = sources.get(_name(answer), []), (answer.end_s - answer.start_s) / 2
            if answer.file and not own:
                own, is_certain = namesakes_of(answer.file)
                # Another site's path may end alike, but seldom has a hit at the very same time.
                reach_s = reach_s if is_certain else min(reach_s, _ROUNDING_S / 2)
            # Hits without audio come first, since a reused card gives their names to other files.
            if (index := self._unheard_index(answer)) is not None:
                self.unheard_answers[index] = answer.is_match
            elif (row := self._nearest_row(answer, own, reach_s)) is not None:
                self.answers[row] = answer.is_match
            else:
                n_unplaced += 1
            if len(self.answers) > MAX_ANSWERS:
                raise HarkenError(f"a search takes at most {MAX_ANSWERS} answers")
        return n_unplaced

    def _is_copy(self, file: str | None, path: Path) -> bool:
        """Whether a file of this name is there, with the samples of `path`."""
        if not (file and os.path.isfile(file)):  # noqa: PTH113 (Path.is_file can raise)
            return False
        return self._copies.first_copy(Path(file)) == self._copies.first_copy(path)

    def _nearest_row(self, answer: HitAnswer, sources: list[int], reach_s: float) -> int | None:
        """The candidate nearest the middle of the answer's span, on its channel if one is there."""
        candidates = self.ranker.candidates
        gaps_s = np.abs(candidates.centre_s - (answer.start_s + answer.end_s) / 2)
        rows = np.flatnonzero((gaps_s <= reach_s) & np.isin(candidates.source, sources)).tolist()
        return min(
            rows,
            key=lambda row: (candidates.channel[row] != answer.channel, gaps_s[row]),
            default=None,
        )

    def _unheard_index(self, answer: HitAnswer) -> int | None:
        for index, hit in enumerate(self.unheard):
            gap_s = abs(hit.start_s - answer.start_s) + abs(hit.end_s - answer.end_s)
            if gap_s < _ROUNDING_S and _name(answer) in (_name(hit), hit.file):
                return index
        return None


def _namesakes(
    file: str, paths: dict[int, Path], is_copy: Callable[[str, Path], bool]
) -> tuple[list[int], bool]:
    """The sources that may hold the audio of a file that was not searched, and whether they do.

    A file that is still there is compared with them. One that has moved is taken for the one whose
    path ends most like its own, if their folders have the same name too.
    """
    if os.path.isfile(file := file.removeprefix("'")):  # noqa: PTH113 (Path.is_file can raise)
        return [source for source, path in paths.items() if is_copy(file, path)], True
    written = PureWindowsPath(file)  # a table from Windows has the other slash
    alike = {source: path for source, path in paths.items() if path.stem == written.stem}
    depths = {source: shared_ending(path.parts, written.parts) for source, path in alike.items()}
    needed = max([min(2, len(written.parts)), *depths.values()])
    deepest = [source for source, depth in depths.items() if depth == needed]
    return (deepest if len(deepest) == 1 else []), False


def _name(place: HitAnswer | Hit | Recording) -> str | None:
    """What tells its audio from others': the real path of its file, or else its live source."""
    return _real_path(place.file) or (place.source and place.source.removeprefix("'"))


def _real_path(file: str | None) -> str | None:
    """The real path, without the quote that guards a name from being read as a formula."""
    return file and os.path.realpath(file.removeprefix("'"))
