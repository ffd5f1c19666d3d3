"""Ties in the data, which an infinite mixture would take for very narrow clusters."""

import numpy as np

from harken.arrays import Doubles
from harken_offline.mixtures.points import spread_sample

_MIN_LEVELS = 5
_MIN_DISTINCT_ROWS = 20


def rounding_variances(matrix: np.ndarray) -> Doubles:
    """For each column that was rounded to a step, the variance of the rounding; else 0.

    A column with very few distinct values is taken to be categorical, and not rounded.
    """
    variances = np.zeros(matrix.shape[1])
    gaps = np.diff(np.sort(spread_sample(matrix, 2000), axis=0), axis=0)
    for column in np.flatnonzero((gaps == 0).any(axis=0)):
        steps = gaps[gaps[:, column] > 0, column]
        if len(steps) + 1 >= _MIN_LEVELS and np.median(steps) < 1.01 * steps.min():
            variances[column] = steps.min() ** 2 / 12
    return variances


def without_replication(matrix: np.ndarray) -> np.ndarray:
    """If nearly every row occurs several times, divide all their counts by that factor.

    Copies of a sample are no further evidence. A few rows that recur, as digital silence does,
    keep their weight.
    """
    if len(np.unique(matrix[:, 0])) > len(matrix) * 0.6:  # the usual case, found quickly
        return matrix
    rows = matrix.view(np.dtype((np.void, matrix.itemsize * matrix.shape[1]))).ravel()
    _, first, counts = np.unique(rows, return_index=True, return_counts=True)
    factor = np.quantile(counts, 0.1, method="lower")
    if factor == 1 or len(first) < _MIN_DISTINCT_ROWS:
        return matrix
    return matrix[np.repeat(first, np.maximum(np.rint(counts / factor), 1).astype(int))]
