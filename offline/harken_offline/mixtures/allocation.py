"""Allocating points to components: by responsibilities in EM, and by a draw in Gibbs sampling.

A `table` holds the log of weight times density, for each component and point of a block [K, B].
"""

import numpy as np

from harken.arrays import Integers

# Shares below exp(this) are raised to it, since arithmetic on subnormal numbers is slow.
_LOWEST_LOG_SHARE = {np.dtype(np.float32): -60.0, np.dtype(np.float64): -600.0}


def _exponentiate(table: np.ndarray) -> np.ndarray:
    """Subtract each column's maximum and exponentiate, in place. Returns the maxima."""
    top = table.max(axis=0)
    table -= top
    table.clip(_LOWEST_LOG_SHARE[table.dtype], 0, out=table)
    np.exp(table, out=table)
    return top


def normalise(table: np.ndarray) -> np.ndarray:
    """Turn the table into responsibilities in place; return each point's log density."""
    top = _exponentiate(table)
    total = table.sum(axis=0)
    table *= 1 / total
    return top + np.log(total)


class Responsibilities:
    """EM's E step. `log_likelihood` is that of the latest pass over the data."""

    log_likelihood = 0.0

    def __call__(self, table: np.ndarray, rows: slice) -> np.ndarray:
        before = self.log_likelihood if rows.start else 0.0
        self.log_likelihood = before + float(normalise(table).sum(dtype=np.float64))
        return table


class AnchoredDraw:
    """The Gibbs sampler's allocation: draws new `labels` for all points at once.

    The points are read in a circle from `first`. Each cluster's earliest point is its anchor and
    stays, and no point may join a cluster whose anchor comes after it. Given the anchors and
    Dirichlet(counts) weights, the labels are independent under the CRP, so the draw is exact with
    no truncation, and it empties no cluster.
    """

    def __init__(
        self, labels: Integers, n_clusters: int, first: int, rng: np.random.Generator
    ) -> None:
        n_points = len(labels)
        self.labels = np.empty_like(labels)
        self._uniform = 1 - rng.random(n_points, dtype=np.float32)
        self._rank = np.arange(-first, n_points - first)
        self._rank[:first] += n_points
        self._anchor_rank = np.full(n_clusters, n_points)
        np.minimum.at(self._anchor_rank, labels, self._rank)
        self._anchor_row = (self._anchor_rank + first) % n_points

    def __call__(self, table: np.ndarray, rows: slice) -> np.ndarray:
        rank = self._rank[rows]
        late = np.flatnonzero(self._anchor_rank > rank.min())
        if len(late):
            table[late] = np.where(rank < self._anchor_rank[late, None], -np.inf, table[late])
        _exponentiate(table)
        for k in range(1, len(table)):  # several times faster than cumsum along this axis
            table[k] += table[k - 1]
        passed = table < self._uniform[rows] * table[-1]
        counter = np.uint8 if len(table) < 256 else np.int32
        labels = self.labels[rows]
        labels[:] = passed.view(np.uint8).sum(axis=0, dtype=counter)
        anchored = np.flatnonzero((self._anchor_row >= rows.start) & (self._anchor_row < rows.stop))
        labels[self._anchor_row[anchored] - rows.start] = anchored
        table.fill(0)
        table.reshape(-1)[labels * len(labels) + np.arange(len(labels))] = 1
        return table
