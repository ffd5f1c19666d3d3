"""How likely each class is to be there at all.

The paper's learners only rank the labels, so even silence has a first one. A detection needs a
probability as well.
"""

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn

from harken.arrays import Booleans
from harken_offline.heads.kernel import KernelRidge
from harken_offline.recipes.paper.scale import rbf

_GAMMA = 2.0
_RIDGE = 0.1


class Presence(nn.Module):
    """A kernel head, calibrated on its leave-one-out predictions."""

    def __init__(self, scaled: Tensor, targets: Booleans) -> None:
        super().__init__()
        regression = KernelRidge(scaled, [rbf(_GAMMA, scaled)], _RIDGE)
        self.head, held_out = regression.fit_and_hold_out(
            torch.tensor(targets).float(), groups=np.arange(len(targets))
        )
        line = LogisticRegression(C=100).fit(held_out.reshape(-1, 1).numpy(), targets.ravel())
        self._slope = max(float(line.coef_[0, 0]), 0.0)
        # A sound unlike every training clip regresses to 0, which must not be a detection.
        self._intercept = min(float(line.intercept_[0]), -1.0)

    def forward(self, scaled: Tensor) -> Tensor:
        # onnxruntime's own sigmoid rounds small probabilities too coarsely to keep their order.
        return 1 / (1 + (-self._slope * self.head(scaled).double() - self._intercept).exp())
