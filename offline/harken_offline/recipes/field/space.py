"""The compact space in which the heads compare windows, learned without labels."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from harken_offline.encoders.field import N_BANDS, N_TOP_CHANNELS

N_DIMENSIONS = 512
# The leading dimensions set a vector's length and say which windows are alike.
N_LEADING = 128


def split_pooled(pooled: Tensor) -> tuple[Tensor, Tensor]:
    """The encoder's steps, pooled by mean and by maximum, into sound features and a spectrum."""
    both = pooled.reshape(-1, 2, pooled.shape[1] // 2)
    return both[:, :, :-N_BANDS].flatten(1), both[:, 0, -N_BANDS:]


@dataclass(frozen=True)
class Projection:
    """Principal components, each divided by the root of its standard deviation.

    Full whitening would raise the noise in the minor components as high as the major ones.
    """

    centre: Tensor
    matrix: Tensor

    @classmethod
    def fit(
        cls, rows: Tensor, *, scales: Tensor, n_dimensions: int, least_variance: float
    ) -> "Projection":
        centre = rows.mean(0)
        centred = (rows - centre) * scales
        variances, axes = torch.linalg.eigh(centred.T @ centred / len(rows))
        variances, axes = variances.flip(0)[:n_dimensions], axes.flip(1)[:, :n_dimensions]
        variances = variances.clamp(min=least_variance)
        weights = variances**-0.25 / variances.sqrt().sum().sqrt()
        return cls(centre, scales[:, None] * axes * weights)

    def __call__(self, rows: Tensor) -> Tensor:
        return (rows - self.centre) @ self.matrix


def fit_sound_projection(features: Tensor, *, n_top_channels: int = N_TOP_CHANNELS) -> Projection:
    roots = features.sqrt()
    # The two layers weigh the same, although the lower has more features.
    is_top = torch.arange(roots.shape[1]) % (roots.shape[1] // 2) < n_top_channels
    variances = roots.var(0) + 1e-9
    scales = torch.where(is_top, variances[is_top].sum(), variances[~is_top].sum()).rsqrt()
    return Projection.fit(roots, scales=scales, n_dimensions=N_DIMENSIONS, least_variance=1e-5)


def project_sound(projection: Projection, features: Tensor) -> Tensor:
    projected = projection(features.sqrt())
    return projected / leading_length(projected)


def leading_length(projected: Tensor) -> Tensor:
    return (projected[:, :N_LEADING].square().sum(1, keepdim=True) + 1e-12).sqrt()


def spectrum_shape(spectra: Tensor) -> Tensor:
    """Log spectra less their mean level, so that gain changes nothing."""
    return spectra - spectra.mean(1, keepdim=True)


def fit_spectrum_projection(spectra: Tensor) -> Projection:
    """Scaled so that two clips typically lie a distance of 1 apart."""
    shapes = spectrum_shape(spectra)
    projection = Projection.fit(
        shapes, scales=torch.ones(N_BANDS), n_dimensions=N_BANDS, least_variance=0.02
    )
    sample = projection(shapes[:: len(shapes) // 1000 + 1])
    typical = functional.pdist(sample).median().clamp(min=0.1) if len(sample) > 1 else 1.0
    return Projection(projection.centre, projection.matrix / typical)
