"""Surveys whose truth is known, checked as a person would: for the tests and the benchmark."""

from typing import NamedTuple

import numpy as np

from harken.survey.precision import SCORE_EDGES, PrecisionFit, score_bins
from harken.survey.sample import sample_order

N_DETECTIONS, N_SITES = 20_000, 12
TARGET = 0.9


class Outcome(NamedTuple):
    threshold_covered: bool
    precision_covered: bool  # at the proposed threshold, or with none if none was proposed
    true_precision: float | None  # at the proposed threshold


def _logistic(scores, random):
    steepness, middle = random.uniform(1, 3), random.uniform(-1, 1.5)
    return 1 / (1 + np.exp(-steepness * (np.log(scores / (1 - scores)) - middle)))


# Only the first is the kind of curve that is fitted.
CURVES = {
    "logistic": _logistic,
    "straight": lambda scores, random: np.interp(scores, [0.1, 1], [random.uniform(0, 0.7), 1]),
    "sure and wrong": lambda scores, random: random.uniform(0.7, 0.97) * _logistic(scores, random),
    "a step": lambda scores, random: np.where(scores > random.uniform(0.3, 0.8), 0.97, 0.3),
}


def simulate(curve, n_answers, random, *, least_score=0.1):
    """Sites differ in their number of detections, and in how often those are right.

    Another `least_score` is a model whose odds are all higher or lower by one factor.
    """
    scores = (
        0.1 + 0.899 * random.beta(*random.uniform([0.6, 0.8], [1.5, 2.5]), N_DETECTIONS)
    ).round(4)
    sites = np.sort(random.choice(N_SITES, N_DETECTIONS, p=random.dirichlet(np.ones(N_SITES))))
    chances = CURVES[curve](scores, random) ** np.exp(random.normal(0, 0.5, N_SITES))[sites]
    odds = scores / (1 - scores) * least_score / (1 - least_score) * 9
    scores = (odds / (1 + odds)).round(4)
    is_right = random.random(N_DETECTIONS) < chances
    bins, asked = score_bins(scores), sample_order(scores, random)[:n_answers]
    population = np.bincount(bins)
    fit = PrecisionFit(population.astype(float), scores[asked], is_right[asked])

    def true_precision(threshold):
        return chances[scores >= threshold].mean()

    candidates = SCORE_EDGES[bins.min() : bins.max() + 1]
    true_threshold = next((each for each in candidates if true_precision(each) >= TARGET), 1)
    proposal, threshold = fit.propose(TARGET), fit.threshold(TARGET)
    at = proposal.threshold.middle if proposal else 0
    low, _, high = fit.precision(at)
    return Outcome(
        threshold.low <= true_threshold <= threshold.high,
        low <= true_precision(at) <= high,
        proposal and true_precision(at),
    )
