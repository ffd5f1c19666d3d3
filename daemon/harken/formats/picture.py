"""Spectrograms for people to look at, the same live and in a clip."""

import math

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from harken.arrays import Floats
from harken.features import FrontEndSettings
from harken.features.mel import band_edges_hz

RANGE_DB = 30
_DB_PER_LOG = 10 / math.log(10)
_N_BANDS = 112
_HOP_S = 0.25
_FLOOR_S = 8
# From silence to loud: darkness through violet and orange to cream.
_PALETTE_STOPS = [(12, 14, 28), (52, 22, 92), (150, 44, 108), (234, 104, 62), (252, 240, 176)]
# Red, green and blue for each of the 256 shades.
PALETTE = bytes(
    round(np.interp(shade, np.linspace(0, 255, len(stops)), stops))
    for shade in range(256)
    for stops in zip(*_PALETTE_STOPS, strict=True)
)


def picture_settings(
    rate_hz: int, band_hz: tuple[float, float], *, columns_per_s: float
) -> FrontEndSettings:
    """Mel bands over `band_hz`, from frames just long enough to tell the lowest ones apart."""
    high_hz = min(band_hz[1], rate_hz / 2)
    step = max(1, round(rate_hz / columns_per_s))
    settings = FrontEndSettings(
        rate_hz=rate_hz,
        frame_samples=step,
        step_samples=step,
        hop_frames=max(1, round(_HOP_S * columns_per_s)),
        n_bands=_N_BANDS,
        low_hz=min(band_hz[0], high_hz / 2),
        high_hz=high_hz,
        floor_hops=round(_FLOOR_S / _HOP_S),
    )
    narrowest_hz = np.diff(band_edges_hz(settings))[0]
    n_samples = max(step, rate_hz / (1.75 * narrowest_hz))
    return replace(settings, frame_samples=1 << min(15, math.ceil(math.log2(n_samples))))


def shades(above_floor: Floats, *, top: float = RANGE_DB / _DB_PER_LOG) -> NDArray[np.uint8]:
    """Natural logs of power above the noise, as 0 for none to 255 for `top` or more."""
    return (above_floor * (255 / top)).clip(0, 255).astype(np.uint8)
