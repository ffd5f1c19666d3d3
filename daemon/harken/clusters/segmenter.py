"""Cut sound units out of a changing noise floor.

A frame's level says how far it stands above the floor. Whether a frame is inside a unit
depends only on the levels near it, so any block size and any starting point give the same cuts.
"""

import math

import msgspec
import numpy as np

from harken.arrays import Floats

MAX_UNIT_FRAMES = 100_000
Span = tuple[int, int]  # the first frame, and the one after the last


class SegmenterSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Lengths are in frames. Decibels are of the level, except where they are differences."""

    smooth_frames: int  # the level is averaged over this many frames on each side
    reach_frames: int  # how far a frame looks for louder ones
    gap_frames: int  # gaps up to this long do not end a unit
    shortest_frames: int
    longest_frames: int  # anything longer is a change of background
    edge_db: float  # a unit ends below this
    peak_db: float  # and must somewhere reach this
    range_db: float  # it also ends this far below a nearby peak, which leaves out echoes
    valley_db: float  # and in a dip this far below the peaks on both sides

    def __post_init__(self) -> None:
        lengths = (self.smooth_frames, self.reach_frames, self.gap_frames, self.shortest_frames)
        if min(lengths) < 0 or not max(lengths) <= self.longest_frames <= MAX_UNIT_FRAMES:
            raise ValueError(f"0 <= lengths <= longest_frames <= {MAX_UNIT_FRAMES} must hold")

    @property
    def context_frames(self) -> int:
        """How many frames on each side bear on whether a frame is in a unit."""
        return self.smooth_frames + self.reach_frames

    @property
    def memory_frames(self) -> int:
        """How far before its end a unit can depend on the level."""
        return self.longest_frames + 2 * self.gap_frames + self.context_frames + 2


class Segmenter:
    """Finds the units of one channel. Each is reported a fixed number of frames after its end."""

    def __init__(self, settings: SegmenterSettings) -> None:
        self._settings = settings
        self._edge, self._peak, self._range, self._valley = (
            math.pow(10, decibels / 10)
            for decibels in (
                settings.edge_db,
                settings.peak_db,
                -settings.range_db,
                -settings.valley_db,
            )
        )
        # No unit still to come starts before this frame. `_levels` starts a context earlier.
        self.open_frame = 0
        self._levels = np.zeros(settings.context_frames, np.float32)

    def push(self, levels: Floats, *, last: bool = False) -> list[Span]:
        """Take the next frames' levels, as power ratios, and return the units now complete."""
        settings = self._settings
        n_silent = settings.context_frames + settings.gap_frames + 1 if last else 0
        self._levels = np.concatenate([self._levels, levels, np.zeros(n_silent, np.float32)])
        n_decided = len(self._levels) - 2 * settings.context_frames
        if n_decided <= 0:
            return []
        spans, n_closed = [], n_decided
        for first, stop, peak in self._stretches(n_decided):
            if stop + settings.gap_frames >= n_decided:
                # Of a stretch that is already too long, keep just enough to show that it is.
                n_closed = max(first, stop - settings.longest_frames - settings.gap_frames - 1)
            elif (
                settings.shortest_frames <= stop - first <= settings.longest_frames
                and peak >= self._peak
            ):
                spans.append((self.open_frame + first, self.open_frame + stop))
        self.open_frame += n_closed
        self._levels = self._levels[n_closed:]
        return spans

    def finish(self) -> list[Span]:
        """Return the units that the end of the audio completes."""
        return self.push(np.zeros(0, np.float32), last=True)

    def _stretches(self, n_frames: int) -> list[tuple[int, int, float]]:
        """The start, stop and peak of each stretch of sound, joined across short gaps."""
        settings, reach = self._settings, self._settings.reach_frames
        if self._levels.max() <= self._edge:
            return []
        smooth = smoothed(self._levels, settings.smooth_frames)
        peaks = _running_max(smooth, reach + 1)
        before, after, level = peaks[:n_frames], peaks[reach:], smooth[reach : reach + n_frames]
        threshold = np.maximum(
            np.maximum(before, after) * self._range, np.minimum(before, after) * self._valley
        )
        inside = np.zeros(n_frames + 2, np.bool_)
        np.greater(level, np.maximum(threshold, self._edge), out=inside[1:-1])
        # Smoothing must not carry a unit into the silence that is taken to surround the audio.
        inside[1:-1] &= self._levels[settings.context_frames :][:n_frames] > 0
        edges = (inside[1:] != inside[:-1]).nonzero()[0]
        highest = np.maximum.reduceat(level * inside[1:-1], edges[::2]).tolist()
        stretches: list[tuple[int, int, float]] = []
        for (first, stop), peak in zip(edges.reshape(-1, 2).tolist(), highest, strict=True):
            if stretches and first - stretches[-1][1] <= settings.gap_frames:
                first, _, earlier_peak = stretches.pop()
                peak = max(peak, earlier_peak)
            stretches.append((first, stop, peak))
        return stretches


def smoothed(levels: Floats, side_frames: int) -> Floats:
    """The running mean, for the frames that have `side_frames` on each side."""
    width = 2 * side_frames + 1
    return np.correlate(levels, np.full(width, 1 / width, np.float32)) if side_frames else levels


def _running_max(values: Floats, width: int) -> Floats:
    """The maximum of every `width` consecutive values, by doubling the span covered."""
    covered = 1
    while covered < width:
        step = min(covered, width - covered)
        values = np.maximum(values[:-step], values[step:])
        covered += step
    return values
