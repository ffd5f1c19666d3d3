"""Bring one channel to the model's rate, and make its samples safe to compute with."""

import numpy as np
import soxr

from harken.arrays import Floats

# Float files may exceed full scale. Past this, their power would overflow float32.
MAX_AMPLITUDE = 1e6
_PIECE_SAMPLES = 1 << 16  # soxr keeps buffers several times as long as its longest input


def finite_samples(samples: Floats) -> Floats:
    """Turn NaN and infinity into silence. All audio passes through here before any arithmetic."""
    if np.vdot(samples, samples) <= MAX_AMPLITUDE**2:  # one quick pass, which NaN fails too
        return samples
    return np.nan_to_num(samples, posinf=0, neginf=0).clip(-MAX_AMPLITUDE, MAX_AMPLITUDE)


def without_offset(samples: Floats) -> Floats:
    """Finite samples less their mean. A recorder's DC offset would click where padding meets it."""
    samples = finite_samples(samples)
    return samples - samples.mean() if len(samples) else samples


def mean_power(samples: Floats) -> float:
    """The mean square of finite samples, or 0 if there are none."""
    return float(np.vdot(samples, samples)) / max(1, samples.size)


class Resampler:
    """A streaming resampler; equal rates pass through untouched."""

    def __init__(self, *, from_hz: int, to_hz: int) -> None:
        self._stream = None if from_hz == to_hz else soxr.ResampleStream(from_hz, to_hz, 1)

    def push(self, samples: Floats, *, last: bool = False) -> Floats:
        samples = finite_samples(samples)
        if self._stream is None:
            return samples
        samples, stream = np.ascontiguousarray(samples), self._stream
        if len(samples) <= _PIECE_SAMPLES:
            return stream.resample_chunk(samples, last=last)
        *pieces, final = np.array_split(samples, len(samples) // _PIECE_SAMPLES + 1)
        return np.concatenate(
            [*map(stream.resample_chunk, pieces), stream.resample_chunk(final, last=last)]
        )

    def held_samples(self) -> float:
        """How many output samples are still inside the filter."""
        return self._stream.delay() if self._stream else 0
