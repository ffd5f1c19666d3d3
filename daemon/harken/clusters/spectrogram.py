"""The recent band powers of one channel, from which units are cut."""

import functools
from collections.abc import Sequence

import numpy as np

from harken.arrays import Floats
from harken.clusters.description import N_SLICES, excess_power, slice_powers
from harken.clusters.segmenter import Span
from harken.features import Frames, FrontEndSettings, band_edges_hz

# A band emptied by a codec or a resampler holds only their artefacts. No floor is taken to lie
# more than 50 dB under the mean floor, which keeps those from counting as sound.
_FLOOR_DEPTH = 1e-5
# Noise is steadier in a wide band, so a band's weight is its width in FFT bins, within limits.
_WEIGHT_LIMITS = (1, 8)
_MAX_SQUARED_LEVEL = 1e30


@functools.lru_cache(maxsize=16)
def _root_weights(settings: FrontEndSettings) -> Floats:
    edges = band_edges_hz(settings) * settings.frame_samples / settings.rate_hz
    weights = (edges[2:] - edges[:-2]).clip(*_WEIGHT_LIMITS)
    return np.sqrt(weights / weights.sum()).astype(np.float32)


class BandPowers:
    """Holds the frames from the last `forget_before` to the last `push`."""

    def __init__(self, settings: FrontEndSettings) -> None:
        self._hop_frames = settings.hop_frames
        self._first_frame = self._first_hop_frame = 0
        self._root_weights = _root_weights(settings)
        self._power = np.empty((0, settings.n_bands), np.float32)
        self._floors = np.empty((0, settings.n_bands), np.float32)  # one row a hop

    @property
    def end_frame(self) -> int:
        return self._first_frame + len(self._power)

    def push(self, frames: Frames) -> Floats:
        """Take whole hops, or the last of the audio. Return each frame's level.

        The level is the root mean square, over bands, of power divided by floor. A plain mean
        would lose a faint whistle among the bands that hold only noise.
        """
        n_frames, n_bands = frames.log_bands.shape
        floors = np.exp(frames.floor[:: self._hop_frames])
        np.maximum(floors, floors.sum(axis=1, keepdims=True) * (_FLOOR_DEPTH / n_bands), out=floors)
        self._floors = np.concatenate([self._floors, floors])

        n_held = len(self._power)
        power = np.empty((n_held + len(floors) * self._hop_frames, n_bands), np.float32)
        power[:n_held] = self._power
        np.exp(frames.log_bands, out=power[n_held : n_held + n_frames])
        power[n_held + n_frames :] = 0
        self._power = power[: n_held + n_frames]
        hops = power[n_held:].reshape(len(floors), self._hop_frames, n_bands)
        ratios = (hops * (self._root_weights / floors)[:, None]).reshape(-1, n_bands)[:n_frames]
        # Sound after digital silence can overflow, of which einsum does not complain.
        return np.sqrt(np.minimum(np.einsum("fb,fb->f", ratios, ratios), _MAX_SQUARED_LEVEL))

    def latest_ratios(self, n_frames: int) -> Floats:
        """Each band's power divided by its floor, in the frames of the last `push`."""
        n_hops = -(-n_frames // self._hop_frames)
        floors = self._floors[-n_hops:].repeat(self._hop_frames, axis=0)[:n_frames]
        return self._power[-n_frames:] / floors

    def excess(self, spans: Sequence[Span]) -> Floats:
        """The power that each span adds to the floor at its start: (spans, slices, bands)."""
        slices = np.empty((len(spans), N_SLICES, self._power.shape[1]), np.float32)
        for row, (first, stop) in enumerate(spans):
            slices[row] = slice_powers(
                self._power[first - self._first_frame : stop - self._first_frame]
            )
        hops = [(first - self._first_hop_frame) // self._hop_frames for first, _ in spans]
        return excess_power(slices, self._floors[hops])

    def forget_before(self, frame: int) -> None:
        frame = min(frame, self.end_frame)
        n_hops = (frame - self._first_hop_frame) // self._hop_frames
        self._power = self._power[frame - self._first_frame :]
        self._floors = self._floors[n_hops:]
        self._first_frame = frame
        self._first_hop_frame += n_hops * self._hop_frames
