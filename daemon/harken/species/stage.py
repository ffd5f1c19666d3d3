"""The species stage of one channel: a part's embedder, and then its heads."""

from collections import deque

import numpy as np

from harken.arrays import Floats
from harken.features import signal_frames
from harken.species.embedder import ALWAYS, NOTHING, FramesBySettings, Span, Stage
from harken.species.embedder import Scored as Scored
from harken.species.extended import ExtendedPart
from harken.species.part import SpeciesPart
from harken.species.waveform import WaveformPart

# Each has `classes`, `needs`, `space`, `base` (its embedder), `joined` and `heads`.
AnySpecies = SpeciesPart | WaveformPart | ExtendedPart


def with_heads(part: AnySpecies) -> ExtendedPart:
    """Any part in the form that takes heads."""
    return ExtendedPart(classes=part.classes, base=part.base, heads=part.heads, joined=part.joined)


def without_heads(part: AnySpecies) -> ExtendedPart:
    """It gives the features and scores that the part's heads take."""
    return ExtendedPart(classes=part.base.classes, base=part.base, heads=(), joined=part.joined)


def open_stage(
    part: AnySpecies, *, source_rate_hz: int, embed: bool = False, wanted_s: Span = ALWAYS
) -> Stage:
    """With `embed`, the features of each window are its embedding in `part.space`.

    Windows that end outside `wanted_s` may be left out.
    """
    stage = part.base.open(
        source_rate_hz=source_rate_hz, embed=embed or bool(part.heads), wanted_s=wanted_s
    )
    if part.joined:
        joined = part.joined.open(source_rate_hz=source_rate_hz, embed=True)
        stage = _JoinedStage(stage, joined, part.joined.needs.hop_s)
    return stage if part is part.base else _HeadStage(stage, with_heads(part))


def score_signal(part: AnySpecies, samples: Floats, *, rate_hz: int) -> Scored:
    """The scores and embedding of every window of a mono signal, as the daemon would give them."""
    front_ends = set(part.needs.front_ends)
    frames = {each: signal_frames(samples, each, rate_hz=rate_hz) for each in front_ends}
    return open_stage(part, source_rate_hz=rate_hz, embed=True).push(samples, frames, last=True)


class _HeadStage:
    def __init__(self, embedder: Stage, part: ExtendedPart) -> None:
        self._embedder = embedder
        self._part = part
        self._columns = part.columns()

    def push(self, samples: Floats, frames: FramesBySettings, *, last: bool) -> Scored:
        windows = self._embedder.push(samples, frames, last=last)
        if not windows.spans_s:
            return NOTHING
        scores = self._part.all_scores(windows.features, windows.scores)
        return windows._replace(scores=scores[:, self._columns])

    def seconds_to_next_window(self) -> float:
        return self._embedder.seconds_to_next_window()


class _JoinedStage:
    """Each window of the base waits for the joined window that ends nearest to it."""

    def __init__(self, base: Stage, joined: Stage, joined_hop_s: float) -> None:
        self._stages = (base, joined)
        self._joined_hop_s = joined_hop_s
        self._waiting: deque[tuple[tuple[float, float], Floats, Floats]] = deque()
        self._joined: deque[tuple[float, Floats]] = deque()

    def push(self, samples: Floats, frames: FramesBySettings, *, last: bool) -> Scored:
        base, joined = (stage.push(samples, frames, last=last) for stage in self._stages)
        self._joined += zip([end_s for _, end_s in joined.spans_s], joined.features, strict=True)
        self._waiting += zip(*base, strict=True)
        ready = []
        while self._waiting and self._joined:
            span_s, scores, features = self._waiting[0]
            earliest_s = span_s[1] - self._joined_hop_s / 2
            while len(self._joined) > 1 and self._joined[0][0] < earliest_s:
                self._joined.popleft()
            if self._joined[0][0] < earliest_s and not last:
                break
            self._waiting.popleft()
            ready.append((span_s, scores, np.concatenate([features, self._joined[0][1]])))
        if not ready:
            return NOTHING
        spans, all_scores, all_features = zip(*ready, strict=True)
        return Scored(list(spans), np.array(all_scores), np.array(all_features))

    def seconds_to_next_window(self) -> float:
        return self._stages[0].seconds_to_next_window()
