"""Decidecade bands (base-ten third octaves), numbered from the one at 10 Hz."""

import numpy as np

from harken.arrays import Doubles

# The nominal centres and the exact edges are those of IEC 61260-1.
_NOMINAL_DECADE_HZ = (10, 12.5, 16, 20, 25, 31.5, 40, 50, 63, 80)
MAX_BANDS = 47  # up to 400 kHz, the last band under the highest rate's Nyquist frequency
NOMINAL_HZ = tuple(float(_NOMINAL_DECADE_HZ[n % 10] * 10 ** (n // 10)) for n in range(MAX_BANDS))
EDGES_HZ: Doubles = 10 ** (1 + (np.arange(MAX_BANDS + 1) - 0.5) / 10)


def n_bands_at(rate_hz: int) -> int:
    """How many bands lie wholly under half the rate."""
    return int(np.count_nonzero(EDGES_HZ[1:] <= rate_hz / 2))
