"""A detection threshold for each class, from held-out scores."""

import numpy as np
from msgspec.structs import replace
from scipy.special import expit, logit

from harken.arrays import Booleans, Doubles
from harken.species import SpeciesPart

_THRESHOLDS = np.arange(30, 100) / 100
_PRECISION_BETA = 0.5
_BORROWED_CLASSES = 3.0  # each class's counts gain so many times the mean class's, as a prior
_FALSE_ALARM_SHARE = 0.015
# Empty clips that score higher than this are more likely mislabelled than empty.
_HIGHEST_ALARM_THRESHOLD = 0.8
_NOISE_MARGIN = 1.0  # in log odds


def choose_thresholds(
    scores: Doubles, targets: Booleans, *, is_empty: Booleans, noise_scores: Doubles
) -> Doubles:
    """From the held-out peak scores of clips, shaped (clips, classes), and of synthetic noise.

    Each class gets the threshold of best F0.5, with some counts borrowed from the average class.
    None is so low that the noise, or more than a few empty clips, would give a detection.
    """
    hits = (scores >= threshold for threshold in _THRESHOLDS)
    counts = np.array([[(hit & targets).sum(0), hit.sum(0), targets.sum(0)] for hit in hits])
    borrowed = _BORROWED_CLASSES * counts.mean(axis=2, keepdims=True)
    n_right, n_detected, n_present = (counts + borrowed).transpose(1, 2, 0)
    merit = n_right / (_PRECISION_BETA**2 * n_present + n_detected + 1e-9)

    n_alarms = (scores[is_empty].max(axis=1)[:, None] >= _THRESHOLDS).sum(axis=0)
    is_quiet = n_alarms <= max(3, _FALSE_ALARM_SHARE * is_empty.sum())
    merit = np.where(is_quiet | (_THRESHOLDS >= _HIGHEST_ALARM_THRESHOLD), merit, -1)
    is_best = merit >= merit.max(axis=1, keepdims=True) - 1e-9
    # Of equally good thresholds, that nearest to even odds.
    best = _THRESHOLDS[np.where(is_best, np.abs(_THRESHOLDS - 0.5), 1).argmin(axis=1)]
    over_noise = expit(logit(noise_scores.max(axis=0)) + _NOISE_MARGIN)
    return np.maximum(best, np.minimum(over_noise, 0.999)).round(3)


def with_class_thresholds(part: SpeciesPart, thresholds: Doubles) -> SpeciesPart:
    pairs = zip(part.classes, thresholds.tolist(), strict=True)
    return replace(part, classes=tuple(replace(each, threshold=at) for each, at in pairs))
