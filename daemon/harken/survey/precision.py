"""How often a class's detections are right at each score, and the threshold for a chosen precision.

The chance that a detection is right is a logistic curve in the logit of its score, between a floor
and a ceiling: a model can be sure and wrong. The posterior of the curve is a fixed set of draws
from the prior, weighted by the answers. Scores count in bins, which are narrowest near 0 and 1.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from harken.arrays import Doubles, Floats, Integers

# Where the bins start, and then 1. Each is a round number that can be proposed as a threshold.
SCORE_EDGES = (
    np.r_[0:200:10, 200:8000:100, 8000:9500:50, 9500:9800:20, 9800:9950:10, 9950:9990:5, 9990:10001]
    / 10_000
)
MIN_ANSWERS = 30
INTERVAL = 0.95
_N_CURVES = 24_000
# The values below and those of `_prior` were tuned on simulated surveys, whose coverage is in
# docs/figures/survey.md.
# The power of the likelihood. Real curves are not quite logistic, so answers count for less,
# and for half of that once there are so many that the misfit outweighs their noise.
_TRUST, _HALF_TRUST_ANSWERS = 0.65, 1500
# Detections turn from wrong to right about this many logits above the least score that was kept.
_TURN_ABOVE_LEAST = 2.2
_QUANTILES = np.array([(1 - INTERVAL) / 2, 0.5, (1 + INTERVAL) / 2])
_LEAST_WEIGHT = 1e-4  # of the likeliest curve's; leaving out the rest saves most of the time


class Estimate(NamedTuple):
    low: float
    middle: float
    high: float


class Proposal(NamedTuple):
    """`threshold.high` is 1 if the precision may be out of reach at any threshold."""

    threshold: Estimate
    precision: Estimate  # of the detections that `threshold.middle` keeps
    n_discarded: int
    n_right_discarded: int


def score_bins(scores: Doubles) -> Integers:
    return np.searchsorted(SCORE_EDGES[1:-1], scores + 1e-8, side="right")


class PrecisionFit:
    """`population` counts all detections in each bin. The answers must be for a random sample of
    them, in which the chance of being drawn depends on nothing but the score.
    """

    def __init__(self, population: Doubles, scores: Doubles, is_right: np.ndarray) -> None:
        self._first_bin, last_bin = np.flatnonzero(population)[[0, -1]].tolist()
        self._population = population[self._first_bin : last_bin + 1]
        # The thresholds that there are to choose from.
        self.thresholds = SCORE_EDGES[self._first_bin : last_bin + 1]
        right, wrong = (
            np.bincount(self._columns(scores[each]), minlength=len(self.thresholds))
            for each in (is_right, ~is_right)
        )
        curves, log_right, log_wrong = (each[:, : len(right)] for each in _prior(self._first_bin))
        fits = log_right @ right.astype(np.float32) + log_wrong @ wrong.astype(np.float32)
        trust = _TRUST / (1 + len(scores) / _HALF_TRUST_ANSWERS)
        weights = np.exp(trust * (fits - fits.max()))
        self._curves, self._weights = (
            curves[weights > _LEAST_WEIGHT],
            weights[weights > _LEAST_WEIGHT],
        )
        # Shaped (curves, bins): the precision of the detections in each bin and above it.
        kept = _sums_from_top(self._population)
        self._precisions = _sums_from_top(self._curves * self._population) / kept

    def chance_right(self, score: float) -> Estimate:
        """For one detection with this score."""
        return self._estimate(self._curves[:, self._columns(np.array(score))])

    def precision(self, threshold: float) -> Estimate:
        """Of all the detections with this score or more."""
        return self._estimate(self._precisions[:, self._columns(np.array(threshold))])

    def threshold(self, precision: float) -> Estimate:
        """The lowest that gives `precision`. A value of 1 means that none does."""
        reached = self._precisions >= precision
        return self._estimate(
            np.where(reached.any(axis=1), self.thresholds[reached.argmax(axis=1)], 1)
        )

    def propose(self, precision: float) -> Proposal | None:
        """None if probably no threshold gives `precision`."""
        threshold = self.threshold(precision)
        if threshold.middle == 1:
            return None
        under = slice(self._columns(np.array(threshold.middle)))
        n_right = self._estimate(self._curves[:, under] @ self._population[under]).middle
        n_discarded = round(self._population[under].sum())
        return Proposal(threshold, self.precision(threshold.middle), n_discarded, round(n_right))

    def spaced_thresholds(self, count: int) -> list[float]:
        """At most so many, from the first to the last, for drawing a curve."""
        indices = np.linspace(0, len(self.thresholds) - 1, count).round().astype(int)
        return self.thresholds[np.unique(indices)].tolist()

    def _columns(self, scores: Doubles) -> Integers:
        return np.clip(score_bins(scores) - self._first_bin, 0, len(self.thresholds) - 1)

    def _estimate(self, values: np.ndarray) -> Estimate:
        found = np.quantile(values, _QUANTILES, weights=self._weights, method="inverted_cdf")
        return Estimate(*found.astype(float).round(4).tolist())


def _sums_from_top(values: np.ndarray) -> Doubles:
    return np.cumsum(values[..., ::-1], axis=-1)[..., ::-1]


@lru_cache(maxsize=1)
def _prior(first_bin: int) -> tuple[Floats, Floats, Floats]:
    """Curves shaped (curves, bins from the first), with the logarithms of p and of 1 - p."""
    random, shape = np.random.default_rng(0), (_N_CURVES, 1)
    centres = ((SCORE_EDGES[:-1] + SCORE_EDGES[1:]) / 2)[first_bin:]
    logits = np.log(centres / (1 - centres))
    # In logits: anywhere among the scores, or beyond them.
    middle = random.normal(max(0, logits[0] + _TURN_ABOVE_LEAST), 2, shape)
    width = np.exp(random.uniform(np.log(0.02), np.log(3), shape))
    # Both are usually near their limits, and now and then far from them.
    floor, ceiling = random.beta(0.6, 1.5, shape), 1 - random.beta(0.3, 2.5, shape)
    floor *= ceiling
    rise = 0.5 + 0.5 * np.tanh((logits - middle) / (2 * width), dtype=np.float32)
    curves = (floor + (ceiling - floor) * rise).astype(np.float32).clip(1e-4, 1 - 1e-4)
    return curves, np.log(curves), np.log1p(-curves)
