"""Ridge regression from its sums, so that refitting without some examples is cheap."""

from dataclasses import dataclass

import torch
from torch import Tensor

_RIDGE = 2.0  # relative to the mean variance
_ROWS_AT_ONCE = 8192


@dataclass(frozen=True)
class Moments:
    """The sums from which the ridge regression follows."""

    total_weight: float
    gram: Tensor
    cross: Tensor

    @classmethod
    def of(cls, embeddings: Tensor, targets: Tensor, row_weights: Tensor) -> "Moments":
        """The last column of `cross` is for a sound of any class."""
        gram = torch.zeros(embeddings.shape[1], embeddings.shape[1])
        cross = torch.zeros(embeddings.shape[1], targets.shape[1] + 1)
        for rows in row_weights.nonzero()[:, 0].split(_ROWS_AT_ONCE):
            present = targets[rows].float()
            weighted = embeddings[rows] * row_weights[rows, None]
            gram += weighted.T @ embeddings[rows]
            cross += weighted.T @ torch.cat([present, 2 * present.amax(1, keepdim=True) - 1], 1)
        return cls(float(row_weights.sum()), gram, cross)

    def __sub__(self, other: "Moments") -> "Moments":
        total_weight = self.total_weight - other.total_weight
        return Moments(total_weight, self.gram - other.gram, self.cross - other.cross)

    def weights(self) -> Tensor:
        """The weights. Each class's scores have unit variance, so that rare classes rank fairly."""
        ridge = _RIDGE * self.gram.diagonal().mean() * torch.eye(len(self.gram))
        weights = torch.cholesky_solve(self.cross, torch.linalg.cholesky(self.gram + ridge))
        variances = (weights * (self.gram @ weights)).sum(0) / self.total_weight
        return weights / (variances.clamp(min=0) + 1e-8).sqrt()
