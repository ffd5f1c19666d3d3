"""Cut echolocation calls by following each one's ridge through the spectrogram.

A bat's call is followed by reverberation that lasts several times as long and often holds another
bat's calls, so the level over all bands cannot tell where one ends. The calls that end in a hop are
found from that hop and a fixed margin around it, so block size and starting point change nothing.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from harken.arrays import Doubles, Floats

MAX_CALL_FRAMES = 10_000
# The rules below were chosen on the bat recordings of docs/figures/clusters.md.
_MAX_PEAKS = 2000  # tried for one hop, the strongest first; this bounds the time that rain takes
_MAX_GAP_SHARE = 0.25  # of the length so far: a long call may fade and come back
_BEND_BANDS = 2  # a ridge moves at most this much further than in the frame before
_ONSET_FRAMES = 4  # a peak's own rise, which is no echo
_OVER_ECHOES = 2.0  # a ridge must have this many times the power of the echoes in its band
_HARMONIC_RATIOS = np.array([1 / 3, 1 / 2, 2 / 3, 3 / 2, 2, 3])
_HARMONIC_TOLERANCE = 0.1


class CallSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Lengths are in frames. Levels are of a band's power over its floor, in a mean of 3 frames."""

    edge_db: tuple[float, ...]  # for each band: a ridge ends below this
    peak_db: tuple[float, ...]  # and must somewhere reach this
    rise_db: float  # a ridge starts at most this far below its peak
    fall_db: float  # and ends this far below it, where the echoes take over
    echo_frames: int  # for this long after a stronger call,
    onset_db: float  # a peak must stand this far over the mean of its band
    onset_frames: int  # in so many frames before it
    slope_bands: int  # how far a ridge can move in one frame
    shortest_frames: int
    longest_frames: int

    def __post_init__(self) -> None:
        lengths = (self.echo_frames, self.onset_frames, self.slope_bands, self.shortest_frames)
        if min(lengths) < 1 or not max(lengths) <= self.longest_frames <= MAX_CALL_FRAMES:
            raise ValueError(f"1 <= lengths <= longest_frames <= {MAX_CALL_FRAMES} must hold")

    @property
    def margin_frames(self) -> int:
        """How many frames on each side of a hop are looked at with it."""
        return self.longest_frames + self.echo_frames + 2


class Call(NamedTuple):
    """`stop` is the frame after the last, and `high_band` is the highest band itself."""

    first: int
    stop: int
    low_band: int
    high_band: int


class CallFinder:
    """Finds the calls of one channel. `centres_hz` are those of the bands."""

    def __init__(self, settings: CallSettings, centres_hz: Doubles, *, hop_frames: int) -> None:
        self._settings, self._centres_hz, self._hop_frames = settings, centres_hz, hop_frames
        self._hop_start = 0
        # From a margin before the next hop. Silence is taken to surround the audio.
        self._ratios = np.zeros((settings.margin_frames, len(centres_hz)), np.float32)

    @property
    def open_frame(self) -> int:
        """No call still to come starts before this frame."""
        return max(0, self._hop_start - self._settings.margin_frames)

    def push(self, ratios: Floats) -> list[Call]:
        """Take each band's power over its floor, and return the calls of the hops now complete."""
        self._ratios = np.concatenate([self._ratios, ratios])
        margin, calls = self._settings.margin_frames, []
        while len(self._ratios) >= self._hop_frames + 2 * margin:
            window = _Window(self._ratios[: self._hop_frames + 2 * margin], self._settings)
            shift = self._hop_start - margin
            calls += [
                call._replace(first=call.first + shift, stop=call.stop + shift)
                for call in window.calls(self._centres_hz)
                if margin < call.stop <= margin + self._hop_frames
            ]
            self._ratios = self._ratios[self._hop_frames :]
            self._hop_start += self._hop_frames
        return calls

    def finish(self) -> list[Call]:
        """Return the calls that the end of the audio completes."""
        margin, (n_held, n_bands) = self._settings.margin_frames, self._ratios.shape
        n_hops = math.ceil((n_held - margin) / self._hop_frames)
        n_silent = n_hops * self._hop_frames + 2 * margin - n_held
        return self.push(np.zeros((n_silent, n_bands), np.float32))


def smoothed_ratios(ratios: Floats) -> Floats:
    """The mean of three frames. It does not spill into the silence around the audio."""
    smooth = np.zeros_like(ratios)
    smooth[1:-1] = (ratios[:-2] + ratios[1:-1] + ratios[2:]) * (ratios[1:-1] > 0) / 3
    return smooth


def _power(decibels: float | tuple[float, ...]) -> Floats:
    return np.power(10, np.divide(decibels, 10)).astype(np.float32)


class _Window:
    """Takes the peaks of some frames, the strongest first, and follows the ridge through each."""

    def __init__(self, ratios: Floats, settings: CallSettings) -> None:
        self._settings = settings
        self._levels = levels = smoothed_ratios(ratios)
        self._least_peak = _power(settings.peak_db)
        self._rise, self._fall, self._onset = _power(
            (settings.rise_db, settings.fall_db, settings.onset_db)
        )
        # What no call has taken yet, and is loud enough to be part of one.
        self._free = levels * (levels > _power(settings.edge_db))
        self._may_echo = np.zeros(len(levels), np.bool_)  # the frames soon after a call
        self._ridges: list[tuple[int, list[int]]] = []  # each call's first frame and its bands

    def calls(self, centres_hz: Doubles) -> list[Call]:
        """The calls in these frames, in order of their ends."""
        settings, calls = self._settings, []
        for frame, band in self._peaks():
            if not (peak := self._free[frame, band]):
                continue
            least = np.full(len(centres_hz), peak / self._rise)
            if self._may_echo[frame]:
                earlier = self._levels[: max(1, frame - _ONSET_FRAMES)][-settings.onset_frames :]
                echoes = earlier.mean(axis=0)
                if peak < self._onset * echoes[band]:
                    continue
                least = np.maximum(least, _OVER_ECHOES * echoes)
            ridge = [*self._follow(frame, band, -1, least.copy())[::-1], band]
            first = frame + 1 - len(ridge)
            ridge += self._follow(frame, band, 1, least.copy(), crossed=ridge)
            call = self._take(first, ridge, least)
            has_length = settings.shortest_frames <= len(ridge) <= settings.longest_frames
            if has_length and not self._is_harmonic(frame, band, centres_hz):
                calls.append(call)
                self._ridges.append((first, ridge))
                self._may_echo[frame : call.stop + settings.echo_frames] = True
        return sorted(calls, key=lambda call: (call.stop, call))

    def _peaks(self) -> list[list[int]]:
        """The frame and band of each local maximum that is high enough."""
        levels = self._levels
        is_peak = levels > self._least_peak
        is_peak[1:-1] &= (levels[1:-1] >= levels[:-2]) & (levels[1:-1] > levels[2:])
        is_peak[:, 1:] &= levels[:, 1:] >= levels[:, :-1]
        is_peak[:, :-1] &= levels[:, :-1] > levels[:, 1:]
        strongest = np.argsort(-levels[is_peak], kind="stable")[:_MAX_PEAKS]
        return np.argwhere(is_peak)[strongest].tolist()

    def _follow(
        self, frame: int, band: int, step: int, least: Floats, crossed: Sequence[int] = ()
    ) -> list[int]:
        """The ridge's band in each frame beyond this peak, forwards or backwards.

        Echoes lie only in the bands that the call has `crossed`, so there it must be louder.
        """
        over_echoes = self._free[frame, band] / self._fall
        low, high = min(crossed, default=band), max(crossed, default=band) + 1
        ridge: list[int] = []
        n_heard, reach = 0, self._settings.slope_bands
        while 0 <= (frame := frame + step) < len(self._free):
            if crossed:
                low, high = min(low, band), max(high, band + 1)
                np.maximum(least[low:high], over_echoes, out=least[low:high])
            near = slice(max(0, band - reach), band + reach + 1)
            levels = self._free[frame, near]
            levels = levels * (levels > least[near])
            best = near.start + int(levels.argmax())
            # After a gap, the ridge must be as loud as a new call's peak to go on.
            if levels[best - near.start] > (self._least_peak[best] if n_heard < len(ridge) else 0):
                reach = min(self._settings.slope_bands, abs(best - band) + _BEND_BANDS)
                band, n_heard = best, len(ridge) + 1
            elif len(ridge) - n_heard >= int(_MAX_GAP_SHARE * n_heard):
                break
            ridge.append(band)
        return ridge[:n_heard]

    def _take(self, first: int, ridge: list[int], least: Floats) -> Call:
        """The box around a ridge and its slopes. It is cleared, so no other call can use it."""
        stop, low, high = first + len(ridge), min(ridge), max(ridge)
        is_loud = (self._free[first:stop].max(axis=0) > least).tolist()
        lowest, highest = max(0, low - _BEND_BANDS), min(len(least) - 1, high + _BEND_BANDS)
        while low > lowest and is_loud[low - 1]:
            low -= 1
        while high < highest and is_loud[high + 1]:
            high += 1
        self._free[first:stop, low : high + 1] = 0
        return Call(first, stop, low, high)

    def _is_harmonic(self, frame: int, band: int, centres_hz: Doubles) -> bool:
        for first, ridge in self._ridges:
            if first - 1 <= frame <= first + len(ridge):
                own = ridge[min(max(0, frame - first), len(ridge) - 1)]
                errors = centres_hz[band] / centres_hz[own] / _HARMONIC_RATIOS - 1
                if np.abs(errors).min() < _HARMONIC_TOLERANCE:
                    return True
        return False
