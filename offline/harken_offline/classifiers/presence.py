"""How likely each class is to be there at all.

The paper's learners only order labels, and even silence has a first label. Detections need this.
"""

from dataclasses import dataclass

import numpy as np
import scipy.linalg
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from harken.arrays import Booleans, Doubles
from harken_offline.export import GraphBuilder

_GAMMA = 2.0
_RIDGE = 0.1


@dataclass(frozen=True)
class Presence:
    """Kernel ridge regression, calibrated on its leave-one-out predictions."""

    weights: Doubles
    intercept: float

    @classmethod
    def fit(cls, distances: Doubles, targets: Booleans) -> "Presence":
        kernel = np.exp(-_GAMMA * distances)
        kernel[np.diag_indices_from(kernel)] += _RIDGE
        inverse = scipy.linalg.inv(kernel.T, overwrite_a=True)
        weights = inverse @ targets
        held_out = targets - weights / inverse.diagonal()[:, None]
        calibration = LogisticRegression(C=100).fit(held_out.reshape(-1, 1), targets.ravel())
        # A sound unlike every training clip regresses to 0, which must not be a detection.
        intercept = min(float(calibration.intercept_[0]), -1.0)
        return cls(weights * max(calibration.coef_[0, 0], 0.0), intercept)

    def probabilities(self, distances: Doubles) -> Doubles:
        return expit(np.exp(-_GAMMA * distances) @ self.weights + self.intercept)

    def add_to(self, builder: GraphBuilder, distances: str) -> str:
        op = builder.op
        kernel = op("Exp", op("Mul", distances, -_GAMMA))
        odds_against = op("Exp", op("Sub", -self.intercept, op("MatMul", kernel, self.weights)))
        return op("Div", 1.0, op("Add", odds_against, 1.0))
