"""Merge the windows in which a class passes its threshold into one stretch of singing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from harken.arrays import Doubles, Floats
from harken.messages import Detection

# A singer that never pauses is still reported while it sings: stretches end at each multiple
# of this time. That also bounds the memory of this stage.
MAX_STRETCH_S = 60.0

_Seconds = TypeVar("_Seconds", float, Doubles)
_UNSET_THRESHOLD = 0.5  # of a class that nobody has calibrated, as all of an imported model's are
_BIRDNET_ANALYZER_THRESHOLD = 0.25  # the default of its --min_conf


def minute_of(end_s: _Seconds) -> _Seconds:
    """Windows that end in different minutes of the recording are never one stretch."""
    return (end_s - 1e-6) // MAX_STRETCH_S


def window_threshold(own: float) -> float:
    """A class's threshold in a table with a row for each window, unless the user gives one."""
    return _BIRDNET_ANALYZER_THRESHOLD if own == _UNSET_THRESHOLD else own


@dataclass(slots=True)
class Stretch:
    """A detection in the making: consecutive windows in which one class passes its threshold."""

    class_index: int
    start_s: float
    end_s: float
    score: float
    peak_span_s: tuple[float, float]  # the window that gave the score

    def detection(
        self, names: tuple[str, str | None, str | None], where: dict[str, Any]
    ) -> Detection:
        """`where` holds the fields of `messages.Sound`."""
        label, scientific_name, common_name = names
        return Detection(
            **where,
            label=label,
            scientific_name=scientific_name,
            common_name=common_name,
            score=round(self.score, 4),
            peak_start_s=self.peak_span_s[0],
            peak_end_s=self.peak_span_s[1],
        )


class Detector:
    """Windows of one class that overlap or touch are one stretch, with their peak score.

    With `each_window`, every window is a stretch of its own.
    """

    def __init__(self, thresholds: Sequence[float] | Floats, *, each_window: bool = False) -> None:
        self._each_window = each_window
        self._thresholds = np.asarray(thresholds, np.float32)
        self._open: dict[int, Stretch] = {}
        self._period = 0

    def push(self, start_s: float, end_s: float, scores: Floats) -> list[Stretch]:
        """Take the next window and return the stretches that can grow no more."""
        if self._each_window:
            passed = (scores >= self._thresholds).nonzero()[0].tolist()
            span_s = (start_s, end_s)
            return [Stretch(index, *span_s, float(scores[index]), span_s) for index in passed]
        period = int(minute_of(end_s))
        ended = self.finish() if period != self._period else []
        self._period = period
        for index, stretch in list(self._open.items()):
            if stretch.end_s < start_s:
                ended.append(self._open.pop(index))
        for index in (scores >= self._thresholds).nonzero()[0].tolist():
            score, window_s = float(scores[index]), (start_s, end_s)
            opening = Stretch(index, max(start_s, period * MAX_STRETCH_S), end_s, score, window_s)
            stretch = self._open.setdefault(index, opening)
            stretch.end_s = end_s
            if score > stretch.score:
                stretch.score, stretch.peak_span_s = score, window_s
        return ended

    def open_peaks_s(self) -> list[tuple[float, float]]:
        """The best window so far of each stretch that may still grow."""
        return [stretch.peak_span_s for stretch in self._open.values()]

    def finish(self) -> list[Stretch]:
        ended = list(self._open.values())
        self._open.clear()
        return ended
