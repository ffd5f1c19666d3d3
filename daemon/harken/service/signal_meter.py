"""Tell real sound from the constant samples of a dead input."""

import math

import numpy as np

from harken.arrays import Floats
from harken.audio.resample import finite_samples

NO_SIGNAL_AFTER_S = 3.0


class SignalMeter:
    def __init__(self, channels: int) -> None:
        self.constant_s = [0.0] * channels
        self.level_db: float | None = None

    def measure(self, samples: Floats, duration_s: float) -> bool:
        """Return whether any channel of this block carried a signal."""
        for channel in range(len(self.constant_s)):
            constant = _is_constant(samples[:, channel])
            self.constant_s[channel] = self.constant_s[channel] + duration_s if constant else 0.0
        latest = finite_samples(samples[-8192:])
        power = float(np.vdot(latest, latest)) / latest.size
        self.level_db = round(10 * math.log10(power), 1) if power else None
        return min(self.constant_s) == 0

    def dead_channels(self) -> list[int]:
        return [
            index + 1 for index, each in enumerate(self.constant_s) if each >= NO_SIGNAL_AFTER_S
        ]


def _is_constant(samples: Floats) -> bool:
    # Real sound shows itself in the first few samples, which spares a pass over the rest.
    return not any(np.ptp(finite_samples(part)) for part in (samples[:32], samples))
