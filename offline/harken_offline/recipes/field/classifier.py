"""Both heads and their calibration as the one graph that the daemon runs."""

import torch
from torch import Tensor, nn

from harken_offline.recipes.field.calibration import Calibration, Evidence
from harken_offline.recipes.field.heads import likeness
from harken_offline.recipes.field.space import (
    N_LEADING,
    Projection,
    leading_length,
    spectrum_shape,
    split_pooled,
)

N_EMBEDDED = 320


class Classifier(nn.Module):
    """Pooled steps to a probability for each class."""

    def __init__(
        self,
        *,
        sound: Projection,
        spectrum: Projection,
        sound_weights: Tensor,
        known_gists: Tensor,
        known_spectra: Tensor,
        memory_weights: Tensor,
        calibration: Calibration,
    ) -> None:
        super().__init__()
        # The weights are folded into the projection, of which only the leading part then remains.
        matrix = torch.cat([sound.matrix[:, :N_LEADING], sound.matrix @ sound_weights], dim=1)
        self._sound = Projection(sound.centre, matrix)
        self._spectrum = spectrum
        self._known = (known_gists.contiguous(), known_spectra)
        self._memory_weights = memory_weights
        self._calibration = calibration

    def forward(self, pooled: Tensor) -> Tensor:
        features, spectra = split_pooled(pooled)
        projected = self._sound(features.sqrt())
        projected = projected / leading_length(projected)
        gist, heard = projected[:, :N_LEADING], projected[:, N_LEADING:]
        alike = likeness(gist, self._spectrum(spectrum_shape(spectra)), *self._known)
        evidence = Evidence(heard[:, :-1], alike @ self._memory_weights, heard[:, -1:])
        return self._calibration(evidence)


class Embedder(nn.Module):
    """Pooled steps to the label-free space, in which classes can be added later."""

    def __init__(self, *, sound: Projection, spectrum: Projection) -> None:
        super().__init__()
        self._sound = Projection(sound.centre, sound.matrix[:, :N_EMBEDDED].contiguous())
        self._spectrum = spectrum

    def forward(self, pooled: Tensor) -> Tensor:
        features, spectra = split_pooled(pooled)
        return torch.cat([self._sound(features.sqrt()), self._spectrum(spectrum_shape(spectra))], 1)
