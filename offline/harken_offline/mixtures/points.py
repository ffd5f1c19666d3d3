"""One pass over the data, block by block, at the cheapest precision that is safe."""

from collections.abc import Callable, Iterator
from enum import IntEnum
from typing import Any

import numpy as np

from harken.arrays import Doubles
from harken.clusters.components import Statistics
from harken_offline.mixtures.gaussians import Gaussians
from harken_offline.mixtures.kernels import (
    TermsKernel,
    WhiteningKernel,
    count_terms,
    quadratic_terms,
)

# Turns a block's log joint densities [K, B] into weights [K, B], and may overwrite them.
Allocate = Callable[[np.ndarray, slice], np.ndarray]

_BLOCK_VALUES = 450_000
_MIN_BLOCK_POINTS, _MAX_BLOCK_POINTS = 112, 4080  # not powers of two, whose rows collide in cache
_MIN_SINGLE_PRECISION_WORK = 2e6
_EXPONENTIAL_WORK = 30  # in quadratic terms
_MIN_COUNT = 1e-30


class Precision(IntEnum):
    SINGLE = 0
    DOUBLE = 1
    WHITENED = 2  # double, and never by quadratic terms


def spread_sample(matrix: np.ndarray, size: int) -> Doubles:
    """About `size` rows from all over the matrix, spaced so as to follow no period in it."""
    if len(matrix) > size:
        golden = np.arange(size) * 0.6180339887498949 % 1
        matrix = matrix[(golden * len(matrix)).astype(np.intp)]
    return np.asarray(matrix, dtype=np.float64)


class Points:
    """A matrix [N, D], each row of which stands for a tiny cloud of variance `ridge` [D].

    The cloud keeps duplicates and constant columns from making a covariance singular. It enters
    the densities as well as the statistics, so EM and Gibbs sampling stay exact.
    """

    def __init__(
        self, matrix: np.ndarray, ridge: Doubles, *, diagonal: bool, centre: Doubles | None = None
    ) -> None:
        self.matrix, self.ridge, self.diagonal = matrix, ridge, diagonal
        if centre is None:
            sample = np.sort(spread_sample(matrix, 101), axis=0)
            centre = sample[len(sample) // 2]
        self.centre = centre
        self._n_terms = count_terms(len(ridge), diagonal=diagonal)
        self._columns: dict[Any, np.ndarray] = {}
        self._only_block: dict[Any, np.ndarray] = {}
        self._reach: Doubles | None = None

    def __len__(self) -> int:
        return len(self.matrix)

    def subset(self, rows: Any, centre: Doubles | None = None) -> "Points":
        matrix = self.matrix[rows] if isinstance(rows, slice) else self.matrix.take(rows, axis=0)
        return Points(matrix, self.ridge, diagonal=self.diagonal, centre=centre)

    def blurred(self, statistics: Statistics) -> Statistics:
        count = np.maximum(statistics.count, _MIN_COUNT)
        cloud = self.ridge if self.diagonal else np.diag(self.ridge)
        scatter = statistics.scatter + np.multiply.outer(count, cloud)
        return Statistics(count, statistics.mean, scatter)

    def statistics(self, labels: np.ndarray, n_labels: int) -> Statistics:
        by_label = Statistics.by_label(self.matrix, labels, n_labels, diagonal=self.diagonal)
        return self.blurred(by_label)

    def squared_distances(self) -> Doubles:
        """Of each point from the centre."""
        offsets = (self.matrix[rows] - self.centre for rows in self._spans(_MAX_BLOCK_POINTS))
        return np.concatenate([np.einsum("nd,nd->n", block, block) for block in offsets])

    def precision_for(self, gaussians: Gaussians, *, exact: bool = False) -> Precision:
        """The cheapest precision at which rounding leaves the log densities all but unchanged."""
        shapes, volumes = gaussians.shapes, gaussians.volumes[:, None]
        deviations = np.sqrt(shapes.variances * volumes)
        span = np.abs(gaussians.means - self.centre) + deviations
        # The largest term that one feature adds to a log density, before the terms cancel.
        largest = (span * shapes.apply(np.abs(shapes.precisions), span) / volumes).max()
        work = len(self) * len(span) * (self._n_terms + _EXPONENTIAL_WORK)
        if (
            not exact
            and work > _MIN_SINGLE_PRECISION_WORK
            and largest < (1e5 if self._whitening_is_faster(len(span)) else 4e3)
            and self._in_single_range(deviations.min(axis=0))
        ):
            return Precision.SINGLE
        return Precision.DOUBLE if largest < (1e6 if exact else 1e9) else Precision.WHITENED

    def log_joint(
        self, gaussians: Gaussians, *, exact: bool = False
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """The log of weight times density [K, B], for each block of rows."""
        kernel, blocks = self._prepare(gaussians, self.precision_for(gaussians, exact=exact))
        return ((rows, kernel.log_joint(block)) for rows, block in blocks)

    def table(self, gaussians: Gaussians) -> np.ndarray:
        """All of `log_joint` at once, [K, N]."""
        return np.concatenate([table for _, table in self.log_joint(gaussians)], axis=1)

    def refit(
        self,
        gaussians: Gaussians,
        allocate: Allocate,
        estimate: Callable[[Statistics], Gaussians],
        precision: Precision | None = None,
    ) -> tuple[Statistics, Gaussians, Precision]:
        """Share the points among the components, and estimate new components from the shares.

        Also returns the precision that those need. If one of them has collapsed beyond what
        the pass could resolve, the pass is repeated more precisely.
        """
        if precision is None:
            precision = self.precision_for(gaussians)
        kernel, blocks = self._prepare(gaussians, precision)
        for rows, block in blocks:
            kernel.gather(allocate(kernel.log_joint(block), rows), block, self.matrix[rows])
        statistics = self.blurred(kernel.statistics())
        try:
            estimated = estimate(statistics)
        except np.linalg.LinAlgError:
            if precision == Precision.WHITENED:
                raise
        else:
            if (needed := self.precision_for(estimated)) <= precision:
                return statistics, estimated, needed
        return self.refit(gaussians, allocate, estimate, Precision(precision + 1))

    def _whitening_is_faster(self, n_components: int) -> bool:
        """The number of quadratic terms pays for itself only over enough components."""
        return not self.diagonal and len(self.ridge) > min(20 + 2 * n_components, 64)

    def _in_single_range(self, deviations: Doubles) -> bool:
        if self._reach is None:
            columns = self._centred_columns(np.float32)
            self._reach = np.maximum(columns.max(axis=1), -columns.min(axis=1)).astype(np.float64)
        within = (self._reach < 1e7 * deviations) & (self._reach < 1e12) & (deviations > 1e-12)
        return bool(within.all())

    def _centred_columns(self, dtype: Any) -> np.ndarray:
        if dtype not in self._columns:
            columns = np.empty(self.matrix.shape[::-1], dtype=dtype)
            step = max(64, 32_000 // len(columns))
            with np.errstate(over="ignore"):  # _in_single_range refuses what overflows
                for start in range(0, len(self), step):
                    block = columns[:, start : start + step]
                    rows = self.matrix[start : start + step].T
                    np.subtract(rows, self.centre[:, None], out=block, casting="same_kind")
            self._columns[dtype] = columns
        return self._columns[dtype]

    def _prepare(
        self, gaussians: Gaussians, precision: Precision
    ) -> tuple[TermsKernel | WhiteningKernel, Iterator[tuple[slice, np.ndarray]]]:
        dtype = np.float32 if precision == Precision.SINGLE else np.float64
        setting = (gaussians, gaussians.log_peaks(self.ridge), self.centre, dtype)
        if precision == Precision.WHITENED or self._whitening_is_faster(len(gaussians.means)):
            columns = self._centred_columns(dtype)
            spans = self._spans(_MAX_BLOCK_POINTS)
            return WhiteningKernel(*setting), ((rows, columns[:, rows]) for rows in spans)
        return TermsKernel(*setting), self._terms(dtype, len(gaussians.means))

    def _spans(self, length: int) -> Iterator[slice]:
        return (slice(i, min(i + length, len(self))) for i in range(0, len(self), length))

    def _terms(self, dtype: Any, n_components: int) -> Iterator[tuple[slice, np.ndarray]]:
        """Building each block's terms anew is as quick as reading them back from memory."""
        if dtype in self._only_block:
            yield slice(0, len(self)), self._only_block[dtype]
            return
        length = _BLOCK_VALUES // max(self._n_terms, 3 * n_components)
        length = min(max(length, _MIN_BLOCK_POINTS), _MAX_BLOCK_POINTS, len(self))
        columns, buffer = self._centred_columns(dtype), np.empty((self._n_terms, length), dtype)
        for rows in self._spans(length):
            out = buffer[:, : rows.stop - rows.start]
            terms = quadratic_terms(columns[:, rows], out, diagonal=self.diagonal)
            if length == len(self):
                self._only_block[dtype] = terms
            yield rows, terms
