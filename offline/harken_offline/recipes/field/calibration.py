"""Held-out evidence into probabilities, and probabilities into a threshold for each class."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from harken.arrays import Booleans, Doubles

# Weights of the class's sound, its memory and any sound; they stand where nothing can be held out.
USUAL_WEIGHTS = np.array([1.0, 8.0, 0.3])
_USUAL_BIAS = -3.0
_WEIGHT_SD, _BIAS_SD = 1.5, 4.0
_CLASS_GAIN_SD, _CLASS_BIAS_SD = 0.1, 0.2

THRESHOLDS = np.arange(30, 100) / 100
MAX_FALSE_ALARM_SHARE = 0.01
_PRECISION_BETA = 0.5
_BORROWED_CLASSES = 3.0
_NOISE_MARGIN = 1.0  # in log odds


@dataclass(frozen=True)
class Calibration:
    """Log odds = the class's gain x the weighted evidence + the class's bias."""

    weights: Doubles
    gains: Doubles
    biases: Doubles

    def __call__(self, evidence: Doubles) -> Doubles:
        """(rows, classes, kinds of evidence) to probabilities."""
        return expit(self.gains * (evidence @ self.weights) + self.biases)

    @classmethod
    def fit(cls, evidence: Doubles, targets: Booleans, *, known: Booleans) -> "Calibration":
        """Logistic regression on the `known` pairs of row and class.

        Weights stay positive, and a class departs from the rest only as far as its data insist.
        """
        n_kinds, n_classes = len(USUAL_WEIGHTS), targets.shape[1]
        sizes = [n_kinds, 1, n_classes, n_classes]
        deviations = np.repeat([_WEIGHT_SD, _BIAS_SD, _CLASS_GAIN_SD, _CLASS_BIAS_SD], sizes)

        def build(standard: Doubles) -> "Calibration":
            weights, bias, gains, biases = np.split(standard * deviations, np.cumsum(sizes)[:-1])
            return cls(USUAL_WEIGHTS * np.exp(weights), np.exp(gains), _USUAL_BIAS + bias + biases)

        def cost(standard: Doubles) -> tuple[float, Doubles]:
            model = build(standard)
            weighted = model.gains * (evidence @ model.weights)
            odds = weighted + model.biases
            errors = (expit(odds) - targets) * known
            slopes = [
                model.weights * np.tensordot(errors * model.gains, evidence, 2),
                [errors.sum()],
                (errors * weighted).sum(axis=0),
                errors.sum(axis=0),
            ]
            loss = ((np.logaddexp(0, odds) - targets * odds) * known).sum()
            return loss + standard @ standard / 2, np.concatenate(slopes) * deviations + standard

        bounds = [(-6, 6)] * len(deviations)
        return build(minimize(cost, np.zeros(len(deviations)), jac=True, bounds=bounds).x)


def choose_thresholds(
    scores: Doubles, targets: Booleans, *, is_empty: Booleans, noise_scores: Doubles
) -> Doubles:
    """From the held-out peak scores of clips, shaped (clips, classes), and of synthetic noise.

    Each class gets the threshold of best F0.5, with some counts borrowed from the average class.
    None is so low that noise, or more than one empty clip in a hundred, gives a detection.
    """
    detected = scores[:, :, None] >= THRESHOLDS
    counts = [(detected & targets[:, :, None]).sum(0), detected.sum(0), targets.sum(0)[:, None]]
    n_right, n_detected, n_present = (each + _BORROWED_CLASSES * each.mean(0) for each in counts)
    merit = n_right / (_PRECISION_BETA**2 * n_present + n_detected + 1e-9)

    n_alarms = detected[is_empty].any(axis=1).sum(axis=0)
    is_allowed = (n_alarms <= MAX_FALSE_ALARM_SHARE * is_empty.sum()) | (THRESHOLDS > 0.9)
    merit = np.where(is_allowed, merit, -1)
    is_best = merit >= merit.max(axis=1, keepdims=True) - 1e-9
    # Of equally good thresholds, that nearest to even odds.
    best = THRESHOLDS[np.where(is_best, np.abs(THRESHOLDS - 0.5), 1).argmin(axis=1)]
    over_noise = expit(logit(noise_scores.max(axis=0)) + _NOISE_MARGIN)
    return np.maximum(best, np.minimum(over_noise, 0.999)).round(3)
