"""Stream the observations of a track, units or frames, through the daemon's own stages."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from harken.arrays import Doubles, Floats
from harken.clusters.calls import CallSettings
from harken.clusters.cutter import audible_stretches, frame_start_s
from harken.clusters.segmenter import SegmenterSettings, Span
from harken.clusters.spectrogram import BandPowers
from harken.clusters.units import MeasuredUnits, UnitFinder, measure
from harken.features import FrontEndSettings, band_edges_hz
from harken_offline.discovery.tracks import Track, spans_in_frames


@dataclass(frozen=True, slots=True)
class Observations:
    """Some units with their descriptions, or some frames with their MFCCs."""

    boxes: Doubles  # (n, 5): start_s, end_s, low_hz, high_hz, and peak_hz or NaN
    rows: Floats


def unit_observations(
    track: Track, front_end: FrontEndSettings, cutting: SegmenterSettings | CallSettings
) -> Iterator[Observations]:
    """The units at the track's given boundaries, or else those that the daemon would cut."""
    if track.spans_s is None:
        for units in filter(None, _cut_units(track, front_end, UnitFinder(front_end, cutting))):
            yield _observations(units, _times_s(np.array(units.spans), front_end))
        return
    spectrogram, edges_hz, n_done = BandPowers(front_end), band_edges_hz(front_end), 0
    for spans in filter(None, _given_spans(track, front_end, spectrogram)):
        units = measure(spectrogram.excess(spans), spans, edges_hz)
        yield _observations(units, np.array(track.spans_s[n_done : n_done + len(spans)]))
        n_done += len(spans)


def _observations(units: MeasuredUnits, times_s: Doubles) -> Observations:
    return Observations(np.column_stack([times_s, units.frequencies_hz]), units.descriptions)


def frame_observations(track: Track, front_end: FrontEndSettings) -> Iterator[Observations]:
    """The frames that hold sound; with given boundaries, only those inside them."""
    given = track.spans_s and np.array(spans_in_frames(track.spans_s, front_end))
    for frames in track.frames(front_end):
        audible = np.zeros(len(frames), np.bool_)
        for row in range(0, len(frames), front_end.hop_frames):
            for first, stop in audible_stretches(frames.mfcc[row : row + front_end.hop_frames]):
                audible[row + first : row + stop] = True
        numbers = frames.first_frame + np.arange(len(frames))
        if isinstance(given, np.ndarray):
            n_started = given[:, 0].searchsorted(numbers, side="right")
            audible &= n_started > np.sort(given[:, 1]).searchsorted(numbers, side="right")
        if audible.any():
            boxes = np.empty((np.count_nonzero(audible), 5))
            boxes[:, :2] = _times_s(np.add.outer(numbers[audible], [0, 1]), front_end)
            boxes[:, 2:] = front_end.low_hz, front_end.high_hz, np.nan
            yield Observations(boxes, frames.mfcc[audible])


def _times_s(frames: np.ndarray, front_end: FrontEndSettings) -> Doubles:
    return frame_start_s(front_end, 0) + frames * front_end.frames_to_seconds(1)


def _cut_units(
    track: Track, front_end: FrontEndSettings, finder: UnitFinder
) -> Iterator[MeasuredUnits | None]:
    yield from map(finder.push, track.frames(front_end))
    yield finder.finish()


def _given_spans(
    track: Track, front_end: FrontEndSettings, spectrogram: BandPowers
) -> Iterator[list[Span]]:
    waiting = deque(spans_in_frames(track.spans_s or [], front_end))
    for frames in track.frames(front_end):
        spectrogram.push(frames)
        ready = []
        while waiting and waiting[0][1] <= spectrogram.end_frame:
            ready.append(waiting.popleft())
        yield ready
        if not waiting:
            return
        spectrogram.forget_before(min(waiting[0][0], spectrogram.end_frame - 1))
    # Frames stop a little short of the samples. A unit further out was lost to damage.
    end = spectrogram.end_frame
    reach = end + front_end.frame_samples / front_end.step_samples
    yield [
        (min(first, end - 1), min(stop, end)) for first, stop in waiting if end and first < reach
    ]
