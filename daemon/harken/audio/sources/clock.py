"""Tie a capture's sample count to UTC."""

import math
import time

# Differences smaller than this are jitter.
TOLERANCE_S = 1.0
DRIFT_PERIOD_S = 60.0
# No sound card is this fast. Audio that comes faster is a replay, and keeps its own clock.
_MAX_FAST_DRIFT = 0.002


class CaptureClock:
    """Keeps `start_time`, the Unix time of second 0, true as clocks step and drift."""

    def __init__(self, *, captured_s: float) -> None:
        self.start_time = time.time() - captured_s
        self._wall_minus_monotonic_s = time.time() - time.monotonic()
        self._period_start = time.monotonic()
        self._least_lateness_s = math.inf

    def observe(self, captured_s: float) -> float:
        """Note that `captured_s` of audio has arrived. Returns the system clock's step, or 0."""
        wall, monotonic = time.time(), time.monotonic()
        step_s = wall - monotonic - self._wall_minus_monotonic_s
        self._wall_minus_monotonic_s += step_s
        if abs(step_s) < TOLERANCE_S:
            step_s = 0.0
        self.start_time += step_s

        # Any block may be delayed, but the least late of a whole period shows the real offset.
        self._least_lateness_s = min(self._least_lateness_s, wall - self.start_time - captured_s)
        if monotonic - self._period_start >= DRIFT_PERIOD_S:
            if abs(self._least_lateness_s) > TOLERANCE_S:
                self.start_time += max(self._least_lateness_s, -_MAX_FAST_DRIFT * DRIFT_PERIOD_S)
            self._period_start, self._least_lateness_s = monotonic, math.inf
        return step_s
