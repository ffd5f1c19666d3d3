"""Kernel ridge regression on patches or embeddings.

It is in NumPy, since the daemon must run without torch, in which the offline heads are written.
"""

from typing import NamedTuple

import numpy as np

from harken.arrays import Doubles, Floats, Integers
from harken.species.embedder import Space

# Each embedding is averaged with its nearest others, which drops what is particular to one window.
_N_NEIGHBOURS = 2
_MIN_NEIGHBOURHOOD, _MAX_NEIGHBOURHOOD = 100, 2000
_NEAR_DUPLICATE = 0.8  # a cosine above which two windows are too alike to add anything
_LEAST_SPREAD = 0.01  # of the best prediction
_ROWS_AT_ONCE = 1024


class Regression(NamedTuple):
    """In standard deviations of the predictions for all rows, above that for an unrelated sound."""

    predictions: Floats
    held_out: Doubles  # for each row that was learnt from, as if it had not been


class ExponentialKernel:
    """A kernel, `exp(decay * (product - 1))`, on vectors of at most unit length."""

    def __init__(self, vectors: Floats, decay: float, gains: Floats | None = None) -> None:
        self._vectors, self._decay = vectors, decay
        self._gains = np.ones(len(vectors), np.float32) if gains is None else gains

    def regress(self, rows: Integers, targets: Doubles, ridges: Doubles) -> Regression:
        """Kernel ridge regression on some rows, each with its own ridge."""
        kernel = np.exp(self._decay * (self._vectors @ self._vectors[rows].T - 1))
        kernel *= self._gains[:, None] * self._gains[rows]
        among = kernel[rows]
        inverse = np.linalg.inv(among + np.diag(ridges * among.diagonal().mean()))
        weights = inverse @ targets
        predictions = kernel @ weights.astype(np.float32)
        unrelated = np.float32(np.exp(-self._decay) * weights.sum())
        others = np.delete(predictions, rows) if len(rows) < len(predictions) else predictions
        spread = np.float32(max(others.std(), _LEAST_SPREAD * predictions.max(), 1e-9))
        held_out = targets - weights / inverse.diagonal()
        return Regression((predictions - unrelated) / spread, (held_out - unrelated) / spread)


def distinct_windows(embeddings: Floats, space: Space) -> tuple[Floats, Integers]:
    """Each window once, centred on their mean and of unit length; and each row's window."""
    firsts: dict[bytes, int] = {}
    first_rows = [firsts.setdefault(each.tobytes(), row) for row, each in enumerate(embeddings)]
    rows, window_of = np.unique(first_rows, return_inverse=True)
    windows = embeddings[rows]
    if not space.is_prepared and windows.min(initial=0) >= 0:
        windows = np.sqrt(windows)  # rectified features are dominated by a few loud ones
    return _unit(windows - windows.mean(axis=0)), window_of


def smoothed(windows: Floats) -> Floats:
    """Each embedding plus the mean of its nearest neighbours, at unit length."""
    others = windows[:: len(windows) // _MAX_NEIGHBOURHOOD + 1]
    if len(others) < _MIN_NEIGHBOURHOOD:  # the nearest of so few are seldom the same sound
        return windows
    means = []
    for some in np.array_split(windows, len(windows) // _ROWS_AT_ONCE + 1):
        cosines = some @ others.T
        cosines[cosines > _NEAR_DUPLICATE] = -1
        nearest = np.argpartition(-cosines, _N_NEIGHBOURS, axis=1)[:, :_N_NEIGHBOURS]
        means.append(sum(others[each] for each in nearest.T) / _N_NEIGHBOURS)
    return _unit(windows + np.concatenate(means))


def _unit(rows: Floats) -> Floats:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-9)
