"""Turn the frames of one channel into the vectors that a model's mixture clusters."""

import math
from typing import NamedTuple

import numpy as np

from harken.arrays import Floats
from harken.clusters.part import ClusterPart, UnitSpace
from harken.clusters.segmenter import Span
from harken.clusters.units import MeasuredUnits, UnitFinder
from harken.features import Frames, FrontEndSettings
from harken.features.noise_floor import MIN_POWER

_SILENT_LOG_ENERGY = math.log(MIN_POWER) + 1
# Fewer frames than this are only the step at the edge of a constant signal.
_MIN_AUDIBLE_FRAMES = 5


class Unit(NamedTuple):
    """A sound unit and its vector.

    A model of frames has no units. It gets consecutive frames instead, as the rows of a
    two-dimensional `vector`, for a `RunJoiner`; no rows mean that the sound has stopped.
    """

    start_s: float
    end_s: float
    low_hz: float
    high_hz: float
    vector: Floats
    peak_hz: float | None = None  # frames have none


def frame_start_s(settings: FrontEndSettings, frame: int) -> float:
    """Frames overlap, so each stands for the one step of time at its centre."""
    return settings.frames_to_seconds(frame + centre_lag_frames(settings))


def centre_lag_frames(settings: FrontEndSettings) -> float:
    return (settings.frame_samples / settings.step_samples - 1) / 2


def project(descriptions: Floats, space: UnitSpace) -> Floats:
    # One product for each unit, since a single product's rounding depends on the number of units.
    return (descriptions[:, None] @ space.projection)[:, 0] + space.offset


def audible_stretches(hop_mfcc: Floats) -> list[Span]:
    """The frames of a hop that hold sound: neither silence nor a constant."""
    audible = np.zeros(len(hop_mfcc) + 2, np.bool_)
    audible[1:-1] = hop_mfcc[:, 0] > _SILENT_LOG_ENERGY
    changes = (hop_mfcc[1:, :2] != hop_mfcc[:-1, :2]).any(axis=1)
    audible[1:-2] &= changes
    audible[2:-1] &= changes
    edges = (audible[1:] != audible[:-1]).nonzero()[0]
    return [
        (first, stop)
        for first, stop in edges.reshape(-1, 2).tolist()
        if stop - first >= _MIN_AUDIBLE_FRAMES
    ]


class UnitCutter:
    """One for each channel. It has a finite memory and gives the same units for any block size."""

    def __init__(self, part: ClusterPart) -> None:
        self._settings = part.front_end
        self._space = part.units
        self._finder = UnitFinder(part.front_end, part.units.cutting) if part.units else None
        self._n_frames = 0

    def push(self, frames: Frames, *, last: bool = False) -> list[Unit]:
        """Take the front end's next frames and return the units that are now complete.

        `last` gives those of `finish` too, in one pass.
        """
        if not len(frames):
            return self.finish() if last else []
        self._n_frames += len(frames)
        if self._finder is None:
            return self._frame_stretches(frames.mfcc) + (self.finish() if last else [])
        return self._units(self._finder.push(frames, last=last))

    def finish(self) -> list[Unit]:
        """Return the units that the end of the audio completes."""
        if self._finder is None:
            return [self._stretch(self._n_frames, np.empty((0, self._settings.n_mfcc), np.float32))]
        return self._units(self._finder.finish())

    def _units(self, found: MeasuredUnits | None) -> list[Unit]:
        if found is None or self._space is None:
            return []
        vectors = project(found.descriptions, self._space)
        origin_s, step_s = frame_start_s(self._settings, 0), self._settings.frames_to_seconds(1)
        return [
            Unit(origin_s + first * step_s, origin_s + stop * step_s, low, high, vector, peak)
            for (first, stop), (low, high, peak), vector in zip(
                found.spans, found.frequencies_hz.tolist(), vectors, strict=True
            )
        ]

    def _frame_stretches(self, mfcc: Floats) -> list[Unit]:
        stretches, hop_frames = [], self._settings.hop_frames
        for row in range(0, len(mfcc), hop_frames):
            hop, hop_frame = mfcc[row : row + hop_frames], self._n_frames - len(mfcc) + row
            for first, stop in audible_stretches(hop) or [(0, 0)]:
                stretches.append(self._stretch(hop_frame + first, hop[first:stop]))
        return stretches

    def _stretch(self, first_frame: int, mfcc: Floats) -> Unit:
        settings = self._settings
        start_s = frame_start_s(settings, first_frame)
        end_s = frame_start_s(settings, first_frame + len(mfcc))
        return Unit(start_s, end_s, settings.low_hz, settings.high_hz, mfcc)
