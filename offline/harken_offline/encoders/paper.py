"""The bird paper's features: autoencoder filters convolved with MFCCs, split by polarity."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from harken.arrays import Floats
from harken_offline.encoders.autoencoder import train_autoencoder


class PatchSampler:
    """Draws patches, flat with frames outermost, from everywhere in the clips equally."""

    def __init__(self, clips: Sequence[Floats], *, patch_frames: int, seed: int) -> None:
        clips = [at_least(mfcc, patch_frames) for mfcc in clips]
        self._frames = np.concatenate(clips)
        self._n_starts = np.cumsum([len(mfcc) - patch_frames + 1 for mfcc in clips])
        self._offsets = np.arange(patch_frames)
        self._random = np.random.default_rng(seed)

    def __call__(self, n_patches: int) -> Floats:
        """Each coefficient of a patch has zero mean and unit variance over time."""
        starts = self._random.integers(self._n_starts[-1], size=n_patches)
        starts += np.searchsorted(self._n_starts, starts, side="right") * (len(self._offsets) - 1)
        patches = self._frames[starts[:, None] + self._offsets]
        average = np.full((1, len(self._offsets)), 1 / len(self._offsets), np.float32)
        patches -= average @ patches
        patches /= np.sqrt(average @ np.square(patches) + 1e-4)
        return patches.reshape(n_patches, -1)


class PolarityConvolution(nn.Module):
    """Equation 1: frames (T, coefficients) to steps (S, 2 x filters).

    The negated filter's response is the filter's own, negated, so one convolution serves both.
    Without `centre`, the level terms of the MFCCs would hold most filters at one polarity.
    """

    def __init__(
        self, filters: torch.Tensor, bias: torch.Tensor, centre: torch.Tensor, *, stride_frames: int
    ) -> None:
        super().__init__()
        self.filters = nn.Parameter(filters, requires_grad=False)  # (filters, coefficients, frames)
        self.bias = nn.Parameter(bias, requires_grad=False)
        self.centre = nn.Parameter(centre, requires_grad=False)
        self.stride_frames = stride_frames

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        centred = (frames - self.centre).T[None]
        response = nn.functional.conv1d(centred, self.filters, stride=self.stride_frames)
        response = response.squeeze(0).T
        return torch.relu(torch.cat([self.bias + response, self.bias - response], dim=1))


class RawWindows(nn.Module):
    """The baseline: each run of `n_hops` hops, its MFCCs laid end to end."""

    def __init__(self, *, n_mfcc: int, hop_frames: int, n_hops: int) -> None:
        super().__init__()
        self.n_mfcc, self.hop_frames, self.n_hops = n_mfcc, hop_frames, n_hops

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        whole = frames[: frames.shape[0] // self.hop_frames * self.hop_frames]
        hops = whole.reshape(-1, self.hop_frames * self.n_mfcc)
        runs = [hops[first : first + 1 - self.n_hops or None] for first in range(self.n_hops)]
        return torch.cat(runs, dim=1)


def at_least(mfcc: Floats, n_frames: int) -> Floats:
    """Repeat a short clip, as the paper and the daemon do."""
    return mfcc if len(mfcc) >= n_frames else np.resize(mfcc, (n_frames, mfcc.shape[1]))


def learn_convolution(
    clips: Sequence[Floats],
    *,
    n_units: int,
    n_patches: int,
    patch_frames: int,
    stride_frames: int,
    noise_sd: float,
    learning_rate: float,
    seed: int,
) -> PolarityConvolution:
    autoencoder = train_autoencoder(
        PatchSampler(clips, patch_frames=patch_frames, seed=seed),
        n_units=n_units,
        n_patches=n_patches,
        noise_sd=noise_sd,
        sigmoid_decoder=True,
        learning_rate=learning_rate,
        seed=seed,
    )
    filters = autoencoder.weight.reshape(n_units, patch_frames, -1).transpose(1, 2).contiguous()
    mean = np.average([mfcc.mean(axis=0) for mfcc in clips], axis=0, weights=[*map(len, clips)])
    centre = torch.tensor(mean, dtype=torch.float32)
    return PolarityConvolution(filters, autoencoder.bias.data, centre, stride_frames=stride_frames)
