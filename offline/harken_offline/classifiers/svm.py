"""One RBF support vector machine for each pair of labels, all on one kernel matrix."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from sklearn.svm import _libsvm

from harken.arrays import Booleans, Doubles, Integers
from harken_offline.export import GraphBuilder


@dataclass(frozen=True)
class PairwiseSVM:
    """Takes squared distances to the training clips, whose kernel all pairs share.

    The support vectors of pair p are `support[bounds[p]:bounds[p + 1]]`. Pairs are in the order
    of `itertools.combinations`, and a positive decision is a vote for the first label.
    """

    support: Integers
    weights: Doubles
    bounds: Integers
    intercepts: Doubles
    priors: Doubles
    gamma: float

    @classmethod
    def fit(
        cls, distances: Doubles, targets: Booleans, *, cost: float, gamma: float
    ) -> "PairwiseSVM":
        kernel = np.exp(-gamma * distances)
        priors = targets.mean(axis=0)
        by_label = np.ascontiguousarray(targets.T)
        # One unused entry comes first, so that no array is empty and sums can start from it.
        support, weights, intercepts = [np.zeros(1, np.int64)], [np.zeros(1)], []
        _libsvm.set_verbosity_wrap(0)
        for first, second in combinations(range(len(priors)), 2):
            rows = np.flatnonzero(by_label[first] != by_label[second])
            is_second = by_label[second, rows]
            if is_second.all() or not is_second.any():
                # One label never occurs without the other, so the commoner always wins.
                chosen, duals = rows[:0], np.zeros(0)
                intercept = 1.0 if priors[first] >= priors[second] else -1.0
            else:
                # SVC checks its arguments for ten times as long as LibSVM takes to solve these.
                fitted = _libsvm.fit(
                    kernel[np.ix_(rows, rows)],
                    is_second.astype(np.float64),
                    kernel="precomputed",
                    C=cost,
                    max_iter=1_000_000,
                )
                chosen, duals, intercept = rows[fitted[0]], fitted[3][0], fitted[4][0]
            support.append(chosen)
            weights.append(duals)
            intercepts.append(intercept)
        bounds = np.cumsum([len(chosen) for chosen in support])
        return cls(
            np.concatenate(support),
            np.concatenate(weights),
            bounds,
            np.array(intercepts),
            priors,
            gamma,
        )

    def decisions(self, distances: Doubles) -> Doubles:
        kernel = np.exp(-self.gamma * distances)
        sums = np.cumsum(kernel[:, self.support] * self.weights, axis=1)
        return np.diff(sums[:, self.bounds - 1], axis=1) + self.intercepts

    def scores(self, distances: Doubles) -> Doubles:
        """Votes, plus half the label's prior to break ties."""
        first, second = np.triu_indices(len(self.priors), 1)
        winners = [np.where(self.decisions(row[None])[0] > 0, first, second) for row in distances]
        votes = [np.bincount(row, minlength=len(self.priors)) for row in winners]
        return np.array(votes) + self.priors / 2

    def add_to(self, builder: GraphBuilder, distances: str) -> str:
        op, n_labels = builder.op, len(self.priors)
        kernel = op("Exp", op("Mul", distances, -self.gamma))
        rows = op("Concat", op("Shape", kernel, end=1), [1], axis=0)

        def columns(values: str, chosen: Integers) -> str:
            # GatherElements is several times faster than Gather for single values.
            indices = op("Expand", chosen.astype(np.int32).reshape(1, -1), rows)
            return op("GatherElements", values, indices, axis=1)

        sums = op("CumSum", op("Mul", columns(kernel, self.support), self.weights), np.int64(1))
        ends, starts = columns(sums, self.bounds[1:] - 1), columns(sums, self.bounds[:-1] - 1)
        wins = op("Greater", op("Add", op("Sub", ends, starts), self.intercepts), 0.0)
        pair = np.zeros((n_labels, n_labels), np.int32)
        pair[np.triu_indices(n_labels, 1)] = np.arange(len(self.intercepts))
        others = ~np.eye(n_labels, dtype=bool)
        contests = op("Gather", wins, (pair + pair.T)[others].reshape(n_labels, -1), axis=1)
        is_second = np.tri(n_labels, dtype=bool)[others].reshape(n_labels, -1)
        won = builder.cast(op("Xor", contests, is_second), np.float64)
        return op("Add", op("ReduceSum", won, [2], keepdims=0), self.priors / 2)
