"""A sketch of each window, which a store keeps so that a search knows which audio to read.

A sketch has a code, which is the signs of 256 fixed random projections of the window's embedding
(SimHash), and the peak level in each of 32 bands since the window before. One peak for each band
and hop is far too little to recover speech from.
"""

import functools
import hashlib
from collections.abc import Sequence
from typing import Self

import msgspec
import numpy as np

from harken.arrays import Doubles, Floats
from harken.features import FrontEnd, FrontEndSettings
from harken.features.mel import band_centres_hz
from harken.species.embedder import FramesBySettings, Scored
from harken.species.stage import AnySpecies

N_BITS, N_BANDS = 256, 32
RECORD = np.dtype([("end_s", "<f8"), ("code", "<u8", N_BITS // 64), ("peaks", "u1", N_BANDS)])
STEPS_PER_LOG = 16  # of a peak, which is a natural log of power above the band's floor
_SMOOTHED_FRAMES = 8  # are averaged first, so that a spike of noise does not make a peak
_HOPS_HELD = 3  # of levels, for windows that are finished after their frames have come


class SketchSpace(msgspec.Struct, frozen=True):
    """Codes can be compared only if their `embedding` is the same, and peaks if `front_end` is."""

    embedding: str
    front_end: FrontEndSettings
    hop_s: float

    @classmethod
    def of(cls, part: AnySpecies) -> Self:
        needs = part.base.needs
        own = needs.front_ends or (_plain_front_end(needs.rate_hz, needs.band_hz),)
        return cls(part.base.space.id, own[0], needs.hop_s)

    @classmethod
    def from_json(cls, text: str) -> Self:
        return msgspec.json.decode(text, type=cls)

    def as_json(self) -> str:
        return msgspec.json.encode(self).decode()

    def centres_hz(self) -> Doubles:
        centres_hz, firsts = band_centres_hz(self.front_end), _first_bands(self.front_end.n_bands)
        return (centres_hz[firsts] + np.maximum.reduceat(centres_hz, firsts)) / 2


def codes_of(embeddings: Floats) -> np.ndarray:
    """The share of bits in which two codes differ estimates the angle between their embeddings."""
    signs = embeddings @ _projection(embeddings.shape[1]) > 0
    return np.packbits(signs, axis=1).view("<u8")


def peaks_of(levels: Floats) -> Floats:
    """The peak of each band of a sketch, from levels above the floor shaped (frames, bands)."""
    if not len(levels):
        return np.zeros(N_BANDS, np.float32)
    peaks = (_smoothing(len(levels)) @ levels).max(axis=0)
    return np.maximum.reduceat(peaks, _first_bands(len(peaks))).clip(0, 255 / STEPS_PER_LOG)


class Sketcher:
    """For one channel. A model that takes waveforms has no frames, so it gets a front end here."""

    def __init__(self, part: AnySpecies, rate_hz: int) -> None:
        self._space = space = SketchSpace.of(part)
        self._width = part.base.space.width - part.base.space.background_width
        settings, self._own, self._lag_s = space.front_end, None, 0.0
        if not part.base.needs.front_ends:
            self._own = FrontEnd(settings, source_rate_hz=rate_hz)
            self._lag_s = 2 * settings.hop_s  # frames this old exist whatever the block size
        self._levels = np.empty((0, settings.n_bands), np.float32)
        self._first_frame = 0
        self._is_over = False

    def push(self, samples: Floats, frames: FramesBySettings, *, last: bool) -> None:
        settings, self._is_over = self._space.front_end, last
        if self._own:
            new = self._own.finish() if last else self._own.push(samples)
        else:
            new = frames[settings]
        if len(new):
            held = self._levels[-settings.seconds_to_frames(_HOPS_HELD * self._space.hop_s) :]
            self._levels = np.concatenate([held, new.log_bands - new.floor])
            self._first_frame = new.first_frame - len(held)

    def sketches(self, windows: Scored, ends_s: Sequence[float]) -> list[bytes]:
        """Of the windows of the latest push. `ends_s` are their ends in the whole recording."""
        records = np.zeros(len(ends_s), RECORD)
        records["end_s"], records["code"] = ends_s, codes_of(windows.features[:, : self._width])
        to_frames, peaks = self._space.front_end.seconds_to_frames, records["peaks"]
        for number, (_, end_s) in enumerate(windows.spans_s):
            first, stop = (
                max(0, to_frames(time_s - self._lag_s) - self._first_frame)
                for time_s in (end_s - self._space.hop_s, end_s)
            )
            is_final = self._is_over and number == len(ends_s) - 1
            levels = self._levels[
                max(0, first - _SMOOTHED_FRAMES // 2) : None if is_final else stop
            ]
            peaks[number] = STEPS_PER_LOG * peaks_of(levels)
        content, size = records.tobytes(), RECORD.itemsize
        return [content[first : first + size] for first in range(0, len(content), size)]


def _plain_front_end(rate_hz: int, band_hz: tuple[float, float]) -> FrontEndSettings:
    return FrontEndSettings(
        rate_hz=rate_hz,
        frame_samples=768,
        step_samples=640,
        hop_frames=32,
        n_bands=2 * N_BANDS,
        low_hz=band_hz[0],
        high_hz=min(band_hz[1], rate_hz / 2),
    )


@functools.cache
def _first_bands(n_bands: int) -> np.ndarray:
    return np.arange(N_BANDS) * n_bands // N_BANDS


@functools.lru_cache(maxsize=64)
def _smoothing(n_frames: int) -> Floats:
    """Each row takes the mean of some frames, and half of them are the next row's too."""
    firsts = np.arange(0, max(1, n_frames - _SMOOTHED_FRAMES + 1), _SMOOTHED_FRAMES // 2)[:, None]
    inside = (firsts <= np.arange(n_frames)) & (np.arange(n_frames) < firsts + _SMOOTHED_FRAMES)
    return (inside / inside.sum(axis=1, keepdims=True)).astype(np.float32)


@functools.cache
def _projection(width: int) -> Floats:
    """A random matrix, made from a hash since a library's random numbers may change.

    Its columns sum to zero, so it ignores the positive offset that all rectified embeddings share.
    """
    content = hashlib.shake_128(b"harken sketch").digest(width * N_BITS // 8)
    bits = np.unpackbits(np.frombuffer(content, np.uint8)).reshape(width, N_BITS)
    return (bits - bits.sum(axis=0) / max(width, 1)).astype(np.float32)
