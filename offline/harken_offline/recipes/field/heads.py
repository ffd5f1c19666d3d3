"""The two classifiers. Both have a closed form, so refitting without some clips is cheap."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from harken.arrays import Booleans, Integers

_RIDGE = 2.0  # relative to the mean variance
_MEMORY_RIDGE = 0.1
_SPECTRUM_DECAY = 2.0
_SOUND_DECAY = 1.2
_SPECTRUM_ALONE = 0.3
_ROWS_AT_ONCE = 8192


def weigh_crops(tracks: Integers, targets: Booleans) -> Tensor:
    """A crop with several singers says less about each, and so does one of many that are alike."""
    kinds = np.column_stack([tracks, np.packbits(targets, axis=1)])
    _, kind, n_alike = np.unique(kinds, axis=0, return_inverse=True, return_counts=True)
    return torch.from_numpy(n_alike[kind.ravel()] ** -0.7 / targets.sum(axis=1).clip(min=1)).float()


@dataclass(frozen=True)
class Moments:
    """The sums from which the ridge regression on crops follows."""

    total_weight: float
    gram: Tensor
    cross: Tensor

    @classmethod
    def of(cls, sound: Tensor, targets: Booleans, crop_weights: Tensor) -> "Moments":
        """The last column of `cross` is for a sound of any class."""
        gram = torch.zeros(sound.shape[1], sound.shape[1])
        cross = torch.zeros(sound.shape[1], targets.shape[1] + 1)
        for rows in crop_weights.nonzero()[:, 0].split(_ROWS_AT_ONCE):
            present = torch.from_numpy(targets)[rows].float()
            weighted = sound[rows] * crop_weights[rows, None]
            gram += weighted.T @ sound[rows]
            cross += weighted.T @ torch.cat([present, 2 * present.amax(1, keepdim=True) - 1], 1)
        return cls(float(crop_weights.sum()), gram, cross)

    def __sub__(self, other: "Moments") -> "Moments":
        total_weight = self.total_weight - other.total_weight
        return Moments(total_weight, self.gram - other.gram, self.cross - other.cross)

    def weights(self) -> Tensor:
        """Each class's scores have a unit spread over the crops, so rare classes rank fairly."""
        ridge = _RIDGE * self.gram.diagonal().mean() * torch.eye(len(self.gram))
        weights = torch.cholesky_solve(self.cross, torch.linalg.cholesky(self.gram + ridge))
        variances = (weights * (self.gram @ weights)).sum(0) / self.total_weight
        return weights / (variances.clamp(min=0) + 1e-8).sqrt()


def likeness(gist: Tensor, spectrum: Tensor, known_gist: Tensor, known_spectrum: Tensor) -> Tensor:
    """Highest for the same sound over the same spectrum; it falls to 0 at an unknown place."""
    squares = spectrum.square().sum(1, keepdim=True) + known_spectrum.square().sum(1)
    distances = ((squares - 2 * spectrum @ known_spectrum.T).relu() + 1e-3).sqrt()
    same_sound = (_SOUND_DECAY * (gist @ known_gist.T - 1)).exp()
    return (-_SPECTRUM_DECAY * distances).exp() * (same_sound + _SPECTRUM_ALONE)


def memory_weights(kernel: Tensor, targets: Tensor) -> Tensor:
    """Kernel ridge regression on remembered windows."""
    ridge = _MEMORY_RIDGE * torch.eye(len(kernel))
    return torch.cholesky_solve(targets, torch.linalg.cholesky(kernel + ridge))
