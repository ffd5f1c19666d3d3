"""How often a class's detections are right at each score, and the threshold for a chosen precision.

The chance that a detection is right is a logistic curve in the logit of its score, between a floor
and a ceiling: a model can be sure and wrong. The posterior of the curve is a fixed set of draws
from the prior, weighted by the answers. Scores count in hundredths.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from harken.arrays import Doubles, Floats, Integers

N_BINS = 100
MIN_ANSWERS = 30
INTERVAL = 0.95
_N_CURVES = 24_000
# The power of the likelihood. Real curves are not quite logistic, so answers count for less.
_TRUST = 0.65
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
    return np.minimum(np.floor(scores * N_BINS + 1e-6).astype(np.int64), N_BINS - 1)


class PrecisionFit:
    """`population` counts all detections in each bin. The answers must be for a random sample of
    them, in which the chance of being drawn depends on nothing but the score.
    """

    def __init__(self, population: Doubles, scores: Doubles, is_right: np.ndarray) -> None:
        bins = score_bins(scores)
        right, wrong = (np.bincount(bins[each], minlength=N_BINS) for each in (is_right, ~is_right))
        curves, log_right, log_wrong = _prior()
        fits = log_right @ right.astype(np.float32) + log_wrong @ wrong.astype(np.float32)
        weights = np.exp(_TRUST * (fits - fits.max()))
        self._curves, self._weights = (
            curves[weights > _LEAST_WEIGHT],
            weights[weights > _LEAST_WEIGHT],
        )
        self._population = population
        self.first_bin, self.last_bin = np.flatnonzero(population)[[0, -1]].tolist()
        # Shaped (curves, bins): the precision of the detections in each bin and above it.
        kept = _sums_from_top(population)[: self.last_bin + 1]
        self._precisions = _sums_from_top(self._curves * population)[:, : len(kept)] / kept

    def chance_right(self, score_bin: int) -> Estimate:
        """For one detection with this score."""
        return self._estimate(self._curves[:, score_bin])

    def precision(self, threshold: float) -> Estimate:
        """Of all the detections with this score or more."""
        score_bin = min(int(score_bins(np.array(threshold))), self.last_bin)
        return self._estimate(self._precisions[:, score_bin])

    def threshold(self, precision: float) -> Estimate:
        """The lowest that gives `precision`. A value of 1 means that none does."""
        reached = self._precisions[:, self.first_bin :] >= precision
        bins = np.where(reached.any(axis=1), self.first_bin + reached.argmax(axis=1), N_BINS)
        return self._estimate(bins / N_BINS)

    def propose(self, precision: float) -> Proposal | None:
        """None if probably no threshold gives `precision`."""
        threshold = self.threshold(precision)
        if threshold.middle == 1:
            return None
        under = slice(round(threshold.middle * N_BINS))
        n_right = self._estimate(self._curves[:, under] @ self._population[under]).middle
        n_discarded = round(self._population[under].sum())
        return Proposal(threshold, self.precision(threshold.middle), n_discarded, round(n_right))

    def _estimate(self, values: np.ndarray) -> Estimate:
        found = np.quantile(values, _QUANTILES, weights=self._weights, method="inverted_cdf")
        return Estimate(*found.astype(float).round(4).tolist())


def _sums_from_top(values: np.ndarray) -> Doubles:
    return np.cumsum(values[..., ::-1], axis=-1)[..., ::-1]


@cache
def _prior() -> tuple[Floats, Floats, Floats]:
    """Curves shaped (curves, bins), with the logarithms of each value and of its complement."""
    random, shape = np.random.default_rng(0), (_N_CURVES, 1)
    centres = (np.arange(N_BINS) + 0.5) / N_BINS
    middle = random.normal(0, 2, shape)  # in logits: anywhere among the scores, or beyond them
    width = np.exp(random.uniform(np.log(0.02), np.log(3), shape))
    # Both are usually near their limits, and now and then far from them.
    floor, ceiling = random.beta(0.6, 1.5, shape), 1 - random.beta(0.3, 2.5, shape)
    floor *= ceiling
    rise = 0.5 + 0.5 * np.tanh((np.log(centres / (1 - centres)) - middle) / (2 * width))
    curves = (floor + (ceiling - floor) * rise).clip(1e-4, 1 - 1e-4).astype(np.float32)
    return curves, np.log(curves), np.log1p(-curves)
