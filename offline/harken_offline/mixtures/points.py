"""One pass over the data, block by block, in the cheapest arithmetic that is accurate enough."""

from collections.abc import Callable, Iterator
from enum import IntEnum
from typing import Any

import numpy as np

from harken.arrays import Doubles
from harken.clusters.components import Statistics
from harken_offline.mixtures.gaussians import Gaussians
from harken_offline.mixtures.scorers import (
    QuadraticScorer,
    WhiteningScorer,
    count_terms,
    quadratic_terms,
)

# Turns a block's log joint densities [K, B] into weights [K, B], and may overwrite them.
Allocate = Callable[[np.ndarray, slice], np.ndarray]

_BLOCK_VALUES = 450_000  # 1.8 MB of float32, so that a block stays in the processor's cache
_MIN_BLOCK_POINTS, _MAX_BLOCK_POINTS = 112, 4080  # not powers of two, whose rows collide in cache
# Work is counted in quadratic terms. Below this much, single precision saves too little to check.
_MIN_SINGLE_PRECISION_WORK = 2e6
_EXPONENTIAL_WORK = 30
_MIN_COUNT = 1e-30  # keeps the weight of an empty component positive
# A log density is a sum of terms that cancel, so its error is about the largest term times 1e-7 in
# single precision and 1e-16 in double. These are the largest terms that each is trusted with.
_MAX_TERM_SINGLE, _MAX_TERM_SINGLE_WHITENED = 4e3, 1e5
_MAX_TERM_DOUBLE, _MAX_TERM_DOUBLE_EXACT = 1e9, 1e6
_GOLDEN_RATIO = (5**0.5 - 1) / 2


class Arithmetic(IntEnum):
    """How a pass is computed, from the fastest to the most accurate."""

    SINGLE = 0
    DOUBLE = 1
    WHITENED = 2  # double, and never by quadratic terms


def spread_sample(matrix: np.ndarray, size: int) -> Doubles:
    """About `size` rows from all over the matrix, spaced so as to follow no period in it."""
    if len(matrix) > size:
        golden = np.arange(size) * _GOLDEN_RATIO % 1
        matrix = matrix[(golden * len(matrix)).astype(np.intp)]
    return np.asarray(matrix, dtype=np.float64)


class Points:
    """A matrix [N, D], with a variance `ridge` [D] that regularises the covariances.

    Each row is treated as a narrow Gaussian of that variance, so duplicates and constant columns
    cannot make a covariance singular. The ridge enters the densities as well as the statistics,
    which keeps EM and Gibbs sampling exact.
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

    def with_ridge(self, statistics: Statistics) -> Statistics:
        count = np.maximum(statistics.count, _MIN_COUNT)
        ridge = self.ridge if self.diagonal else np.diag(self.ridge)
        scatter = statistics.scatter + np.multiply.outer(count, ridge)
        return Statistics(count, statistics.mean, scatter)

    def statistics(self, labels: np.ndarray, n_labels: int) -> Statistics:
        by_label = Statistics.by_label(self.matrix, labels, n_labels, diagonal=self.diagonal)
        return self.with_ridge(by_label)

    def squared_distances(self) -> Doubles:
        """The squared distance of each point from the centre."""
        offsets = (self.matrix[rows] - self.centre for rows in self._spans(_MAX_BLOCK_POINTS))
        return np.concatenate([np.einsum("nd,nd->n", block, block) for block in offsets])

    def arithmetic_for(self, gaussians: Gaussians, *, exact: bool = False) -> Arithmetic:
        """The cheapest arithmetic whose rounding leaves the log densities almost unchanged."""
        shapes, volumes = gaussians.shapes, gaussians.volumes[:, None]
        deviations = np.sqrt(shapes.variances * volumes)
        span = np.abs(gaussians.means - self.centre) + deviations
        # The largest term that one feature adds to a log density, before the terms cancel.
        largest = (span * shapes.apply(np.abs(shapes.precisions), span) / volumes).max()
        work = len(self) * len(span) * (self._n_terms + _EXPONENTIAL_WORK)
        is_whitened = self._whitening_is_faster(len(span))
        if (
            not exact
            and work > _MIN_SINGLE_PRECISION_WORK
            and largest < (_MAX_TERM_SINGLE_WHITENED if is_whitened else _MAX_TERM_SINGLE)
            and self._in_single_range(deviations.min(axis=0))
        ):
            return Arithmetic.SINGLE
        limit = _MAX_TERM_DOUBLE_EXACT if exact else _MAX_TERM_DOUBLE
        return Arithmetic.DOUBLE if largest < limit else Arithmetic.WHITENED

    def log_joint(
        self, gaussians: Gaussians, *, exact: bool = False
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """The log of weight times density [K, B], for each block of rows."""
        scorer, blocks = self._prepare(gaussians, self.arithmetic_for(gaussians, exact=exact))
        return ((rows, scorer.log_joint(block)) for rows, block in blocks)

    def table(self, gaussians: Gaussians) -> np.ndarray:
        """All of `log_joint` at once, [K, N]."""
        return np.concatenate([table for _, table in self.log_joint(gaussians)], axis=1)

    def refit(
        self,
        gaussians: Gaussians,
        allocate: Allocate,
        estimate: Callable[[Statistics], Gaussians],
        arithmetic: Arithmetic | None = None,
    ) -> tuple[Statistics, Gaussians, Arithmetic]:
        """Share the points among the components, and estimate new components from the shares.

        Also returns the arithmetic that the new components need. If one of them is too narrow
        for the arithmetic of this pass, the pass is repeated more accurately.
        """
        if arithmetic is None:
            arithmetic = self.arithmetic_for(gaussians)
        scorer, blocks = self._prepare(gaussians, arithmetic)
        for rows, block in blocks:
            scorer.gather(allocate(scorer.log_joint(block), rows), block, self.matrix[rows])
        statistics = self.with_ridge(scorer.statistics())
        try:
            estimated = estimate(statistics)
        except np.linalg.LinAlgError:
            if arithmetic == Arithmetic.WHITENED:
                raise
        else:
            if (needed := self.arithmetic_for(estimated)) <= arithmetic:
                return statistics, estimated, needed
        return self.refit(gaussians, allocate, estimate, Arithmetic(arithmetic + 1))

    def _whitening_is_faster(self, n_components: int) -> bool:
        """Quadratic terms grow with the square of D, which only many components make up for."""
        return not self.diagonal and len(self.ridge) > min(20 + 2 * n_components, 64)

    def _in_single_range(self, deviations: Doubles) -> bool:
        """Whether float32 can resolve these deviations, and hold the squares of the data."""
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
        self, gaussians: Gaussians, arithmetic: Arithmetic
    ) -> tuple[QuadraticScorer | WhiteningScorer, Iterator[tuple[slice, np.ndarray]]]:
        dtype = np.float32 if arithmetic == Arithmetic.SINGLE else np.float64
        setting = (gaussians, gaussians.log_peaks(self.ridge), self.centre, dtype)
        if arithmetic == Arithmetic.WHITENED or self._whitening_is_faster(len(gaussians.means)):
            columns = self._centred_columns(dtype)
            spans = self._spans(_MAX_BLOCK_POINTS)
            return WhiteningScorer(*setting), ((rows, columns[:, rows]) for rows in spans)
        return QuadraticScorer(*setting), self._terms(dtype, len(gaussians.means))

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
