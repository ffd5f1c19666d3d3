"""One RBF support vector machine for each pair of labels, all on one kernel matrix."""

from itertools import combinations

import numpy as np
import sklearn
import torch
from sklearn.svm import SVC
from torch import Tensor, nn

from harken.arrays import Booleans, Doubles, Integers
from harken_offline.heads.kernel import Kernel
from harken_offline.recipes.paper.scale import rbf


class PairwiseSVM(nn.Module):
    """Gives each label's votes, plus half its prior to break ties.

    The support vectors of pair p are `support[bounds[p]:bounds[p + 1]]`. Pairs are in the order
    of `itertools.combinations`, and a positive decision is a vote for the first label.
    """

    def __init__(self, scaled: Tensor, targets: Booleans, *, cost: float, gamma: float) -> None:
        super().__init__()
        self.kernel = Kernel(scaled.double(), [rbf(gamma, scaled)])
        matrix, by_label = self.kernel(scaled.double()).numpy(), np.ascontiguousarray(targets.T)
        # The checks of thousands of tiny problems would take longer than solving them.
        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            pairs = [_fit_pair(matrix, *labels, cost) for labels in combinations(by_label, 2)]
        support, weights, intercepts = zip(*pairs, strict=True)
        # One unused entry comes first, so that sums can start from it.
        self._support = torch.tensor(np.concatenate([[0], *support]))
        self._weights = torch.tensor(np.concatenate([[0.0], *weights]))
        self._bounds = torch.tensor(np.cumsum([0, *map(len, support)]))
        self._intercepts = torch.tensor(intercepts, dtype=torch.float64)
        self._priors = torch.tensor(targets.mean(axis=0))

        n_labels = len(by_label)
        pair = np.zeros((n_labels, n_labels), np.int64)
        pair[np.triu_indices(n_labels, 1)] = np.arange(len(pairs))
        others = ~np.eye(n_labels, dtype=bool)
        self._contests = torch.tensor((pair + pair.T)[others])  # each label's pairs, in turn
        self._is_second = torch.tensor(np.tri(n_labels, dtype=bool)[others])

    def decisions(self, scaled: Tensor) -> Tensor:
        terms = _columns(self.kernel(scaled.double()), self._support) * self._weights
        sums = _columns(terms.cumsum(1), self._bounds)
        return sums[:, 1:] - sums[:, :-1] + self._intercepts

    def forward(self, scaled: Tensor) -> Tensor:
        won = (_columns(self.decisions(scaled), self._contests) > 0) ^ self._is_second
        n_labels = len(self._priors)
        return won.double().reshape(-1, n_labels, n_labels - 1).sum(2) + self._priors / 2


def _fit_pair(
    matrix: Doubles, has_first: Booleans, has_second: Booleans, cost: float
) -> tuple[Integers, Doubles, float]:
    rows = np.flatnonzero(has_first != has_second)
    if has_first[rows].all() or not has_first[rows].any():
        # One label never occurs without the other, so the commoner always wins.
        return rows[:0], np.zeros(0), 1.0 if has_first.sum() >= has_second.sum() else -1.0
    svm = SVC(C=cost, kernel="precomputed", max_iter=1_000_000)
    svm.fit(matrix[np.ix_(rows, rows)], has_first[rows])
    return rows[svm.support_], svm.dual_coef_[0], float(svm.intercept_[0])


def _columns(values: Tensor, chosen: Tensor) -> Tensor:
    """In onnxruntime `gather` is several times faster than indexing, for single values."""
    return values.gather(1, chosen.expand(values.shape[0], -1))
