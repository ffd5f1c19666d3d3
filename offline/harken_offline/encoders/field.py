"""The field recipe's encoder: five convolutions over the bands' height above their floor."""

import math
from collections.abc import Sequence

import msgspec
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from harken.features import Frames, FrontEndSettings
from harken.runtime.graph import Graph
from harken.species import SoundClass, SpeciesPart
from harken_offline.encoders.autoencoder import train_autoencoder
from harken_offline.export import export_module

N_BANDS = 64
PATCH = 5
N_FILTERS = 16
N_TOP_CHANNELS = 256
STRIDE_FRAMES = 20
# The convolutions of one step see 73 frames, and each of those looks around it for the peak.
_CONVOLVED_FRAMES = 73
PEAK_BEFORE_FRAMES, PEAK_AFTER_FRAMES = 34, 13
SPAN_FRAMES = PEAK_BEFORE_FRAMES + _CONVOLVED_FRAMES + PEAK_AFTER_FRAMES
# Levels are natural logs of power: 4.5 is 20 dB.
_RANGE = 4.5
_LEAST_LEVEL = 0.3
_N_PATCHES = 50_000
_PATCH_MEAN_REMOVED = 0.8  # with its whole mean left in, every filter would learn the level alone
_SOUND_PATCH_ONE_IN = 20  # the patches that vary most are taken to hold sound
_FIRST_FILTER_LENGTH = 0.6  # about that of the filters that torch starts with


def crop_frames(n_steps: int) -> int:
    """The length of a training crop that gives this many steps."""
    return _CONVOLVED_FRAMES + (n_steps - 1) * STRIDE_FRAMES


def limit_range(above_floor: Tensor) -> Tensor:
    """Keep the top 20 dB under the nearby peak, so that near and far singers look alike.

    (crops, frames, bands) in; the frames that only give context are dropped.
    """
    n_context = PEAK_BEFORE_FRAMES + PEAK_AFTER_FRAMES
    peak = functional.max_pool1d(above_floor.amax(2)[:, None], n_context + 1, 1).transpose(1, 2)
    inner = above_floor[:, PEAK_BEFORE_FRAMES:-PEAK_AFTER_FRAMES]
    return (inner - (peak - _RANGE).clamp(min=_LEAST_LEVEL)).relu()


def limit_crop_range(crops: Tensor) -> Tensor:
    """`limit_range` for crops that come without their context."""
    return limit_range(functional.pad(crops, (0, 0, PEAK_BEFORE_FRAMES, PEAK_AFTER_FRAMES)))


def first_filters(maps: Tensor, rng: np.random.Generator, *, seed: int) -> Tensor:
    """A first convolution starts as a denoising autoencoder of the patches that hold sound.

    (crops, channels, rows, columns) to (N_FILTERS, channels * PATCH * PATCH).
    """
    patches = functional.unfold(maps, PATCH, stride=2).mT.flatten(0, 1).numpy()
    patches = patches[
        np.argsort(patches.std(axis=1), kind="stable")[-len(patches) // _SOUND_PATCH_ONE_IN :]
    ]
    patches -= _PATCH_MEAN_REMOVED * patches.mean(axis=1, keepdims=True)
    autoencoder = train_autoencoder(
        lambda n_patches: patches[rng.integers(len(patches), size=n_patches)],
        n_units=N_FILTERS,
        n_patches=_N_PATCHES,
        noise_sd=0.5,
        learning_rate=0.02,
        seed=seed,
    )
    return autoencoder.weight.detach()


class PitchBias(nn.Module):
    """A smooth bias along the bands: filters are shared by all pitches, yet can prefer one."""

    basis: Tensor

    def __init__(self, n_channels: int, n_rows: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(0.25 * torch.randn(n_channels, 4))
        angles = (torch.arange(n_rows) + 0.5) * math.pi / n_rows
        self.register_buffer("basis", torch.cos(torch.arange(1, 5)[:, None] * angles))

    def forward(self, maps: Tensor) -> Tensor:
        return maps + (self.weight @ self.basis)[:, :, None].to(maps.dtype)


def convolution(
    n_in: int, n_out: int, size: int, *, stride: tuple[int, int] = (1, 1)
) -> nn.Sequential:
    """Padded along the bands but not in time, so that a stream can be cut anywhere."""
    layer = nn.Conv2d(n_in, n_out, size, stride, padding=(size // 2, 0), bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(n_out))


def first_layers(filters: Tensor) -> list[nn.Module]:
    """The two convolutions with which both encoders begin, which give 32 channels.

    The first starts as the autoencoder's `filters`, shaped (N_FILTERS, maps, bands, frames).
    """
    first = convolution(filters.shape[1], N_FILTERS, PATCH, stride=(2, 2))
    scaled = _FIRST_FILTER_LENGTH * functional.normalize(filters.flatten(1))
    first[0].weight = nn.Parameter(scaled.view(filters.shape))
    return [
        first,
        nn.ReLU(inplace=True),
        convolution(N_FILTERS, 32, 3, stride=(2, 2)),
        PitchBias(32, N_BANDS // 4),
        nn.ReLU(inplace=True),
    ]


class SoundNetwork(nn.Module):
    """About eight million multiplications for each hundred frames.

    Maps are shaped (crops, channels, bands, frames): onnxruntime is fastest along long rows.
    """

    def __init__(self, first_filters: Tensor) -> None:
        """`first_filters` are the autoencoder's, shaped (N_FILTERS, PATCH * PATCH)."""
        super().__init__()
        self.shapes = nn.Sequential(
            *first_layers(first_filters.view(-1, 1, PATCH, PATCH).mT),
            convolution(32, 48, 3, stride=(2, 1)),
            nn.MaxPool2d((1, 5)),
            nn.ReLU(inplace=True),
            convolution(48, 96, 3),
            PitchBias(96, N_BANDS // 8),
            nn.ReLU(inplace=True),
        )
        self.top = nn.Sequential(
            convolution(96, N_TOP_CHANNELS, 1), nn.MaxPool2d((N_BANDS // 8, 1)), nn.ReLU()
        )

    def forward(self, limited: Tensor) -> Tensor:
        """(crops, frames, bands) to (crops, channels, steps) of the top layer."""
        return self.top(self.shapes(limited.transpose(1, 2)[:, None]))[:, :, 0]

    def steps(self, limited: Tensor) -> Tensor:
        """(crops, features, steps): the top layer, then the one under it at each of its pitches."""
        shapes = self.shapes(limited.transpose(1, 2)[:, None])
        top = self.top(shapes)
        return torch.cat([top[:, :, 0], shapes.flatten(1, 2)], dim=1)


class FieldEncoder(nn.Module):
    """What the daemon runs: frames of (above the floor, floor) to steps of (sound, spectrum)."""

    def __init__(self, network: SoundNetwork, *, whole_spectrum: bool = False) -> None:
        """The spectrum is the floor's, or with `whole_spectrum` that of all the step's sound."""
        super().__init__()
        self.network, self._whole_spectrum = network, whole_spectrum

    def forward(self, frames: Tensor) -> Tensor:
        sound = self.network.steps(limit_range(frames[None, :, :N_BANDS]))[0].T
        # Steady song, such as a cicada's, lies in the floor, so the heads get the spectrum too.
        spectra = frames[SPAN_FRAMES - 1 :: STRIDE_FRAMES, N_BANDS:]
        if self._whole_spectrum:
            above_floor = frames[SPAN_FRAMES - STRIDE_FRAMES :, :N_BANDS]
            spectra = spectra + functional.avg_pool1d(above_floor.T[None], STRIDE_FRAMES)[0].T
        return torch.cat([sound, spectra], dim=1)


def pooling_part(
    encoder: nn.Module,
    span_frames: int,
    settings: FrontEndSettings,
    window_hops: int,
    examples: Sequence[Frames],
) -> SpeciesPart:
    """A part that can pool the windows of a stream encoder, and still lacks its classifier."""
    part = SpeciesPart(
        front_end=settings,
        classes=(SoundClass(label=""),),
        encoder=Graph(b""),
        classifier=Graph(b""),
        span_frames=span_frames,
        stride_frames=STRIDE_FRAMES,
        window_hops=window_hops,
        inputs=("above_floor", "floor"),
        pooling=("mean", "max"),
        pad_edges=True,
    )
    frames = np.concatenate([part.encoder_input(each) for each in examples])
    frames = np.resize(frames, (max(len(frames), 3 * span_frames), frames.shape[1]))
    graph = export_module(encoder, [frames, frames[:span_frames]], name="encoder")
    return msgspec.structs.replace(part, encoder=graph)
