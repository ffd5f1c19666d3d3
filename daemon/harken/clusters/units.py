"""Find the sound units in the frames of one channel, and measure them. `discover` does the same."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from harken.arrays import Doubles, Floats
from harken.clusters.calls import Call, CallFinder, CallSettings
from harken.clusters.description import describe
from harken.clusters.segmenter import Segmenter, SegmenterSettings, Span
from harken.clusters.spectrogram import BandPowers
from harken.features import Frames, FrontEndSettings, band_edges_hz
from harken.runtime.interleaving import pause

# The share of a unit's power that may lie below its low edge, and above its high edge.
_BAND_TAIL = 0.05


class MeasuredUnits(NamedTuple):
    """Some units, with a row for each."""

    spans: Sequence[Span]
    frequencies_hz: Doubles  # (units, 3): low, high and peak
    descriptions: Floats


class UnitFinder:
    """It has a finite memory, and gives the same units for any block size."""

    def __init__(
        self, front_end: FrontEndSettings, settings: SegmenterSettings | CallSettings
    ) -> None:
        self._spectrogram = BandPowers(front_end)
        self._edges_hz = band_edges_hz(front_end)
        self._finder = (
            CallFinder(settings, self._edges_hz[1:-1], hop_frames=front_end.hop_frames)
            if isinstance(settings, CallSettings)
            else Segmenter(settings)
        )

    def push(self, frames: Frames, *, last: bool = False) -> MeasuredUnits | None:
        """Take some frames, and return the units that are now complete, if any are."""
        levels = self._spectrogram.push(frames)
        if isinstance(self._finder, CallFinder):
            calls = self._finder.push(self._spectrogram.latest_ratios(len(frames)))
            units = self._measured(calls + self._finder.finish() if last else calls)
        else:
            units = self._measured(self._finder.push(levels, last=last))
        self._spectrogram.forget_before(self._finder.open_frame)
        return units

    def finish(self) -> MeasuredUnits | None:
        """Return the units that the end of the audio completes."""
        return self._measured(self._finder.finish())

    def _measured(self, found: Sequence[Span | Call]) -> MeasuredUnits | None:
        pause()
        if not found:
            return None
        spans = [(each[0], each[1]) for each in found]
        bands = np.array(found)[:, 2:] if isinstance(self._finder, CallFinder) else None
        return measure(self._spectrogram.excess(spans), spans, self._edges_hz, bands)


def measure(
    excess: Floats, spans: Sequence[Span], edges_hz: Doubles, bands: np.ndarray | None = None
) -> MeasuredUnits:
    """`bands` has each unit's lowest and highest band, if known. Other sound is then left out."""
    if bands is not None:
        numbers = np.arange(excess.shape[2])
        is_own = (bands[:, :1] <= numbers) & (numbers <= bands[:, 1:])
        excess = np.where(is_own[:, None], excess, excess.min(axis=(1, 2), keepdims=True))
    densities = excess.sum(axis=1)
    powers = densities * (edges_hz[2:] - edges_hz[:-2])
    if bands is None:
        running = powers.cumsum(axis=1)
        low = (running > _BAND_TAIL * running[:, -1:]).argmax(axis=1)
        high = (running >= (1 - _BAND_TAIL) * running[:, -1:]).argmax(axis=1)
        low_hz, high_hz = edges_hz[low], edges_hz[high + 2]
    else:  # a ridge shows in every band that it touches, so the limits lie halfway down the slopes
        (low, high), halfway_hz = bands.T, (edges_hz[:-1] + edges_hz[1:]) / 2
        low_hz, high_hz = halfway_hz[low], halfway_hz[high + 1]
    peak_hz = _peak_hz(densities, powers, edges_hz[1:-1], low, high).clip(low_hz, high_hz)
    descriptions = describe(excess, [stop - first for first, stop in spans])
    return MeasuredUnits(spans, np.column_stack([low_hz, high_hz, peak_hz]), descriptions)


def _peak_hz(
    densities: Floats, powers: Doubles, centres_hz: Doubles, low: np.ndarray, high: np.ndarray
) -> Doubles:
    """The centroid of the densest band and its neighbours, which is exact for a steady tone."""
    numbers = np.arange(len(centres_hz))
    densest = (densities * ((low[:, None] <= numbers) & (numbers <= high[:, None]))).argmax(axis=1)
    weights = powers * (np.abs(numbers - densest[:, None]) <= 1)
    return (weights * centres_hz).sum(axis=1) / weights.sum(axis=1)
