"""Two ways to score a block of points under each component and to gather their statistics."""

from functools import cache
from typing import Any

import numpy as np

from harken.arrays import Doubles
from harken.clusters.components import Statistics
from harken_offline.mixtures.gaussians import Gaussians

_NEGLIGIBLE_WEIGHT = 1e-12


def count_terms(size: int, *, diagonal: bool) -> int:
    return 1 + 2 * size if diagonal else (size + 1) * (size + 2) // 2


def quadratic_terms(columns: np.ndarray, out: np.ndarray, *, diagonal: bool) -> np.ndarray:
    """Fill `out` with the rows 1, x and x_i * x_j (i <= j, or i = j) of columns [D, B]."""
    size = len(columns)
    out[0], out[1 : size + 1] = 1, columns
    linear, row = out[1 : size + 1], size + 1
    # One diagonal of the matrix at a time: without broadcasting, NumPy is twice as fast.
    for offset in range(1 if diagonal else size):
        np.multiply(linear[: size - offset], linear[offset:], out=out[row : row + size - offset])
        row += size - offset
    return out


@cache
def _triangle(size: int) -> tuple[np.ndarray, Doubles, np.ndarray]:
    """Index tables between the products of `quadratic_terms` and a symmetric matrix.

    They are each product's index in the flattened matrix, its factor in a log density, and the
    product that belongs to each cell of the matrix.
    """
    rows = np.concatenate([np.arange(size - offset) for offset in range(size)])
    columns = np.concatenate([np.arange(offset, size) for offset in range(size)])
    term = np.empty((size, size), dtype=np.intp)
    term[rows, columns] = term[columns, rows] = np.arange(len(rows))
    return rows * size + columns, np.where(rows == columns, -0.5, -1.0), term


class QuadraticScorer:
    """Two matrix products: log densities and statistics are both linear in the quadratic terms.

    This is the fast way. It cancels badly for a component that is narrow beside its distance
    from `centre`.
    """

    def __init__(self, gaussians: Gaussians, peaks: Doubles, centre: Doubles, dtype: Any) -> None:
        shapes, volumes = gaussians.shapes, gaussians.volumes[:, None]
        means = gaussians.means - centre
        linear = shapes.apply(shapes.precisions, means) / volumes
        constant = peaks - (linear * means).sum(axis=1) / 2
        if shapes.diagonal:
            quadratic = shapes.precisions / -2
        else:
            place, factor, _ = _triangle(len(centre))
            quadratic = shapes.precisions.reshape(len(shapes.precisions), -1)[:, place] * factor
        parts = (constant[:, None], linear, quadratic / volumes)
        self._coefficients = np.concatenate(parts, axis=1, dtype=dtype)
        self._sums = np.zeros(self._coefficients.shape)
        self._centre, self._diagonal = centre, shapes.diagonal

    def log_joint(self, terms: np.ndarray) -> np.ndarray:
        return self._coefficients @ terms

    def gather(self, weights: np.ndarray, terms: np.ndarray, points: np.ndarray) -> None:
        self._sums += weights @ terms.T

    def statistics(self) -> Statistics:
        size = len(self._centre)
        count, total = self._sums[:, 0], self._sums[:, 1 : size + 1]
        products = self._sums[:, size + 1 :]
        mean = total / np.maximum(count, 1e-300)[:, None]
        if self._diagonal:
            scatter = products - total * mean
        else:
            scatter = products[:, _triangle(size)[2]] - total[:, :, None] * mean[:, None, :]
        return Statistics(count, mean + self._centre, scatter)


class WhiteningScorer:
    """Centres and whitens the points for each component in turn.

    Nothing cancels, and with many features it is also the faster way.
    """

    def __init__(self, gaussians: Gaussians, peaks: Doubles, centre: Doubles, dtype: Any) -> None:
        self._diagonal = gaussians.shapes.diagonal
        self._whiteners = gaussians.shapes.whiteners.astype(dtype, copy=False)
        self._means = (gaussians.means - centre).astype(dtype)[:, :, None]
        self._factors = (-0.5 / gaussians.volumes).astype(dtype)[:, None]
        self._peaks = peaks.astype(dtype)[:, None]
        self._total: Statistics | None = None

    def _whiten(self, k: int, columns: np.ndarray) -> np.ndarray:
        whitener = self._whiteners[k]
        return whitener[:, None] * columns if self._diagonal else whitener @ columns

    def log_joint(self, columns: np.ndarray) -> np.ndarray:
        table = np.empty((len(self._means), columns.shape[1]), dtype=columns.dtype)
        shared = self._whiten(0, columns) if len(self._whiteners) == 1 else None
        for k, mean in enumerate(self._means):
            white = (
                self._whiten(k, columns - mean)
                if shared is None
                else shared - self._whiten(0, mean)
            )
            np.einsum("db,db->b", white, white, out=table[k])
        return table * self._factors + self._peaks

    def gather(self, weights: np.ndarray, columns: np.ndarray, points: np.ndarray) -> None:
        # With many features most weights are all but zero, and skipping them saves a factor of K.
        members = (np.flatnonzero(row > _NEGLIGIBLE_WEIGHT) for row in weights)
        block = Statistics.concatenate(
            [
                Statistics.of(points[kept], row[kept], diagonal=self._diagonal)[None]
                for row, kept in zip(weights, members, strict=True)
            ]
        )
        self._total = block if self._total is None else self._total + block

    def statistics(self) -> Statistics:
        assert self._total is not None
        return self._total
