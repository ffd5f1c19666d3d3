"""The bird paper's features: autoencoder filters convolved with MFCCs, split by polarity."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from harken.arrays import Floats
from harken_offline.encoders.autoencoder import train_autoencoder


class PatchSampler:
    """Draws patches uniformly from all the clips. Each is flattened, one frame after another."""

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
    """The paper's equation 1: frames (T, coefficients) to steps (S, 2 x filters).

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
        response = self.respond(frames - self.centre)
        return torch.relu(torch.cat([self.bias + response, self.bias - response], dim=1))

    def respond(self, centred: torch.Tensor) -> torch.Tensor:
        return nn.functional.conv1d(centred.T[None], self.filters, stride=self.stride_frames)[0].T


class FourierConvolution(PolarityConvolution):
    """The same steps by overlap-save, with the frames of one stride side by side as channels.

    The transforms are matrix products, since onnxruntime's own DFT is slow. That of the filters is
    part of the graph, and onnxruntime computes it once, on loading.
    """

    def __init__(self, direct: PolarityConvolution) -> None:
        stride = direct.stride_frames
        super().__init__(direct.filters, direct.bias, direct.centre, stride_frames=stride)
        self._n_taps = n_taps = direct.filters.shape[2] // stride
        length, n_bins = 2 * n_taps, n_taps + 1
        angles = torch.outer(torch.arange(n_bins), torch.arange(length)) * (2 * torch.pi / length)
        self._transform = torch.stack([angles.cos(), -angles.sin()], dim=1).flatten(0, 1)
        # Each bin stands for its mirror image too, except the first and the last.
        shares = torch.tensor([1.0, *[2.0] * (n_bins - 2), 1.0])[:, None] / length
        cos, sin = (shares * wave[:, :n_bins] for wave in (angles.cos(), angles.sin()))
        # For the four products of a filter's and a block's real and imaginary parts.
        self._inverse = torch.stack([cos, -sin, sin, cos], dim=1).flatten(0, 1).T

    def respond(self, centred: torch.Tensor) -> torch.Tensor:
        n_taps, n_filters, n_bins = self._n_taps, len(self.filters), self._n_taps + 1
        taps = self.filters.permute(2, 1, 0).reshape(n_taps, -1)
        filters = (self._transform[:, :n_taps] @ taps).reshape(n_bins, 2, -1, n_filters)

        n_channels = self.stride_frames * len(self.centre)
        n_rows = centred.shape[0] // self.stride_frames
        rows = centred[: n_rows * self.stride_frames].reshape(-1, n_channels)
        n_steps = n_rows - (n_taps - 1)
        # A block gives as many steps as it has bins. The last repeats its final row.
        places = torch.arange(2 * n_taps)[:, None] + torch.arange(0, n_steps, n_bins)
        blocks = rows[places.clamp(max=n_rows - 1)].flatten(1)
        spectra = (self._transform @ blocks).reshape(n_bins, 1, -1, n_channels)
        steps = self._inverse @ (spectra @ filters).reshape(4 * n_bins, -1)
        return steps.reshape(n_bins, -1, n_filters).transpose(0, 1).flatten(0, 1)[:n_steps]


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
