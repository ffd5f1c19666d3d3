"""The scale on which the learners see features, and the RBF kernel on that scale."""

import numpy as np
import torch
from sklearn.utils.extmath import randomized_svd
from torch import Tensor, nn

from harken.arrays import Floats
from harken_offline.heads.kernel import Factor

_N_DAMPED = 32
_REFERENCE_COMPONENT = 5


class FeatureScale(nn.Module):
    """Standardises, then damps the leading principal components to about the size of the sixth.

    Undamped, loudness holds nine tenths of the variance and decides nearly every random test.
    """

    def __init__(self, features: Floats) -> None:
        super().__init__()
        mean = features.mean(axis=0, dtype=np.float64)
        spread = features.std(axis=0, dtype=np.float64)
        factor = 1 / (spread + 1e-3 * spread.mean() + 1e-12)
        _, sizes, components = randomized_svd((features - mean) * factor, _N_DAMPED, random_state=0)
        # Among a few clips, the leading components are the classes themselves.
        reference = sizes[min(_REFERENCE_COMPONENT, len(features) // 40, len(sizes) - 1)] + 1e-12
        damping = 1 - reference / np.hypot(sizes, reference)
        self._mean, self._factor = torch.tensor(mean), torch.tensor(factor)
        self._components, self._damping = torch.tensor(components), torch.tensor(damping)
        self._gain = 1.0
        self._gain = 1 / (float(self(torch.tensor(features)).std(correction=0)) + 1e-12)

    def forward(self, features: Tensor) -> Tensor:
        # In double precision, so that no rounding sends a window down another branch of a tree.
        standard = (features.double() - self._mean) * self._factor
        excess = (standard @ self._components.T * self._damping) @ self._components
        return ((standard - excess) * self._gain).float()


def rbf(gamma: float, scaled: Tensor) -> Factor:
    """`gamma` is relative to the mean squared distance between two scaled clips."""
    return Factor(slice(None), "squared", gamma / (2 * scaled.shape[1]))
