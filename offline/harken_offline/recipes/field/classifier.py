"""Both heads and their calibration as the one graph that the daemon runs."""

import torch
from torch import Tensor, nn

from harken_offline.heads.kernel import Factor, KernelHead
from harken_offline.recipes.field.calibration import Calibration, Evidence
from harken_offline.recipes.field.space import (
    N_LEADING,
    Projection,
    leading_length,
    spectrum_shape,
    split_pooled,
)

N_EMBEDDED = 320
MAX_REFERENCES = 400
MAX_SUPPORT, KERNEL_RIDGE = 1200, 0.1
# Highest for the same sound over the same spectrum; it falls to 0 at an unknown place.
KERNEL = (
    Factor(slice(N_LEADING), "cosine", decay=1.2, offset=0.3),
    Factor(slice(N_LEADING, None), "euclidean", decay=2.0),
)


def kernel_rows(sound: Tensor, spectra: Tensor) -> Tensor:
    """What the kernel head compares: the sound's leading components, and the spectrum."""
    return torch.cat([sound[:, :N_LEADING], spectra], dim=1)


class FieldClassifier(nn.Module):
    """Pooled steps to a probability for each class."""

    def __init__(
        self,
        *,
        sound: Projection,
        spectrum: Projection,
        linear_weights: Tensor,
        kernel_head: KernelHead,
        calibration: Calibration,
    ) -> None:
        super().__init__()
        # The weights are folded into the projection, of which only the leading part then remains.
        matrix = torch.cat([sound.matrix[:, :N_LEADING], sound.matrix @ linear_weights], dim=1)
        self._sound = Projection(sound.centre, matrix)
        self._spectrum = spectrum
        self._kernel_head = kernel_head
        self._calibration = calibration

    def forward(self, pooled: Tensor) -> Tensor:
        features, spectra = split_pooled(pooled)
        projected = self._sound(features.sqrt())
        projected = projected / leading_length(projected)
        kernel = self._kernel_head(kernel_rows(projected, self._spectrum(spectrum_shape(spectra))))
        linear = projected[:, N_LEADING:]
        return self._calibration(Evidence(linear[:, :-1], kernel, linear[:, -1:]))


class EmbeddingLayer(nn.Module):
    """Pooled steps to the label-free space, in which classes can be added later."""

    def __init__(self, *, sound: Projection, spectrum: Projection) -> None:
        super().__init__()
        self._sound = Projection(sound.centre, sound.matrix[:, :N_EMBEDDED].contiguous())
        self._spectrum = spectrum

    def forward(self, pooled: Tensor) -> Tensor:
        features, spectra = split_pooled(pooled)
        return torch.cat([self._sound(features.sqrt()), self._spectrum(spectrum_shape(spectra))], 1)
