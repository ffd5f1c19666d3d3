"""Kernel ridge regression. Far from all its support vectors, such a head gives 0."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from harken.arrays import Booleans, Integers

_LEAST_SQUARE = 1e-3  # keeps the root of a squared distance steady under rounding


class Factor(NamedTuple):
    """`offset + exp(-decay * distance)` over some columns. `cosine` takes rows of unit length."""

    columns: slice
    distance: Literal["cosine", "euclidean", "squared"]
    decay: float
    offset: float = 0.0


class Kernel(nn.Module):
    """Rows to their similarity with each support vector: the product of the factors."""

    def __init__(self, support: Tensor, factors: Sequence[Factor]) -> None:
        super().__init__()
        self._factors = factors
        self._blocks = [support[:, each.columns].T.contiguous() for each in factors]
        self._squares = [block.square().sum(0) for block in self._blocks]

    def forward(self, rows: Tensor) -> Tensor:
        similarity = torch.ones((), dtype=rows.dtype)
        for factor, block, squares in zip(self._factors, self._blocks, self._squares, strict=True):
            values = rows[:, factor.columns]
            if factor.distance == "cosine":
                distances = 1 - values @ block
            else:
                distances = values.square().sum(1, keepdim=True) + squares - 2 * values @ block
            if factor.distance == "euclidean":
                distances = (distances.relu() + _LEAST_SQUARE).sqrt()
            similarity = similarity * (factor.offset + (-factor.decay * distances).exp())
        return similarity


class KernelHead(nn.Module):
    """Rows to a regression for each class."""

    def __init__(self, kernel: Kernel, weights: Tensor) -> None:
        super().__init__()
        self.kernel, self.weights = kernel, weights

    def forward(self, rows: Tensor) -> Tensor:
        return self.kernel(rows) @ self.weights


class KernelRidge:
    """Fits heads on one set of support vectors, whose kernel matrix is computed once.

    `ridge` is one number, or one for each support vector: the larger, the less that one counts.
    Targets are shaped (support vectors, classes), and `rows` chooses the vectors to learn from.
    """

    def __init__(self, support: Tensor, factors: Sequence[Factor], ridge: float | Tensor) -> None:
        self._kernel = Kernel(support, factors)
        self._matrix = self._kernel(support)
        self._matrix.diagonal().add_(ridge)

    def fit(self, targets: Tensor, rows: Integers | None = None) -> KernelHead:
        rows = np.arange(len(targets)) if rows is None else rows
        return self._head(torch.cholesky_solve(targets[rows], self._cholesky(rows)), rows)

    def fit_and_hold_out(
        self, targets: Tensor, groups: Integers, rows: Integers | None = None
    ) -> tuple[KernelHead, Tensor]:
        """Also what a head fitted without each row's group would give for that row."""
        rows = np.arange(len(targets)) if rows is None else rows
        inverse = torch.cholesky_inverse(self._cholesky(rows).double())
        held_out = targets[rows].double()
        weights = inverse @ held_out
        for group in np.unique(groups[rows]):
            members = np.flatnonzero(groups[rows] == group)
            held_out[members] -= torch.linalg.solve(inverse[members][:, members], weights[members])
        return self._head(weights, rows), held_out

    def _cholesky(self, rows: Integers) -> Tensor:
        is_all = len(rows) == len(self._matrix)
        return torch.linalg.cholesky(self._matrix if is_all else self._matrix[rows][:, rows])

    def _head(self, weights: Tensor, rows: Integers) -> KernelHead:
        padded = self._matrix.new_zeros(len(self._matrix), weights.shape[1])
        padded[rows] = weights.to(padded.dtype)
        return KernelHead(self._kernel, padded)


def choose_support(kinds: Booleans, limit: int, rng: np.random.Generator) -> Integers:
    """At most `limit` rows of (rows, kinds), in order. Rare kinds are the likeliest to stay."""
    if len(kinds) <= limit:
        return np.arange(len(kinds))
    rarity = (kinds / np.maximum(kinds.sum(axis=0), 1)).max(axis=1)
    return np.sort(rng.choice(len(kinds), limit, False, rarity / rarity.sum()))
