"""Whether a cluster's examples hardly stand out from the sound around them."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from statistics import median

import numpy as np

from harken.errors import AudioError
from harken.store.sounds import StoredClip

_N_EXAMPLES = 3
_FAINT_DB = 6.0  # steady noise alone rises about 3 dB above its quietest frames
_FRAME_S, _LEAST_FRAME_SAMPLES = 0.02, 16
# The background is the quietest frames, and not the clip's mean: in a dense song a clear note is no
# louder than its neighbours.
_QUIET_SHARE = 0.1


def is_faint(examples: Sequence[StoredClip]) -> bool:
    """False if too few have clips of their own, since an original file may be slow to open."""
    rises_db = []
    for clip in [each for each in examples if each.path and not each.is_original][:_N_EXAMPLES]:
        with suppress(AudioError):
            rises_db.append(_rise_db(clip))
    return len(rises_db) == _N_EXAMPLES and median(rises_db) < _FAINT_DB


@lru_cache(maxsize=4096)
def _rise_db(clip: StoredClip) -> float:
    """The level of a unit over that of the background, in the unit's own band."""
    samples, rate_hz = clip.read(keep_speech=True)
    frame_s = min(_FRAME_S, (clip.end_s - clip.start_s) / 2)
    size = min(len(samples), max(_LEAST_FRAME_SAMPLES, round(frame_s * rate_hz)))
    frames = samples[: len(samples) // size * size].reshape(-1, size)
    bins_hz, step_hz = np.fft.rfftfreq(size, 1 / rate_hz), rate_hz / size
    in_band = (bins_hz > (clip.low_hz or 0) - step_hz) & (bins_hz < (clip.high_hz or 0) + step_hz)
    powers = np.square(np.abs(np.fft.rfft(frames * np.hanning(size))[:, in_band])).sum(axis=1)
    powers += 1e-20
    first = min(int(clip.start_s * step_hz), len(powers) - 1)
    unit = powers[first : int(clip.end_s * step_hz) + 1]
    return float(10 * np.log10(unit.mean() / np.quantile(powers, _QUIET_SHARE)))
