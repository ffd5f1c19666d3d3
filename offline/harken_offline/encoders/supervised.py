"""The encoder that is trained on labels: six convolutions over the bands above their floor."""

from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from harken.features import Frames
from harken_offline.encoders.field import (
    N_BANDS,
    PATCH,
    PEAK_AFTER_FRAMES,
    PEAK_BEFORE_FRAMES,
    STRIDE_FRAMES,
    PitchBias,
    convolution,
    first_layers,
    limit_range,
)

N_CHANNELS = 384
_NOTE_FRAMES = 33  # what a step of the first three convolutions sees
_PHRASE_STEPS = 5  # of which the last three see this many
# Sound more than this (30 dB) under the loudest of the last few seconds is left out.
_FOREGROUND_RANGE, _FOREGROUND_FRAMES = 7.0, 234
_STANDING_OUT = 3.0  # only a sound this far over its floor counts as the loudest
_RUMBLE_BANDS = 4  # and none in these lowest bands, where wind would win
_UNHEARD_LEVEL = -1000.0  # far under any real level
_CONVOLVED_FRAMES = _NOTE_FRAMES + (_PHRASE_STEPS - 1) * STRIDE_FRAMES
SPAN_FRAMES = _FOREGROUND_FRAMES + _CONVOLVED_FRAMES + PEAK_AFTER_FRAMES
# This centres the last step's convolutions on the end. Later steps would see padding alone.
END_PADDING_FRAMES = _CONVOLVED_FRAMES // 2 + PEAK_AFTER_FRAMES + STRIDE_FRAMES


def foreground(above_floor: Tensor, floor: Tensor, *, first_frame: int = 0) -> Tensor:
    """Heights from `first_frame` on, above a floor that is raised while a near singer sings.

    Over the plain floor, a far singer in a quiet band stands as high as a near one in a noisy
    band, and a recording's label would be taught to, and given to, the wrong one.
    """
    # onnxruntime runs this product far faster than `torch.where`.
    levels = above_floor + floor + _UNHEARD_LEVEL * (above_floor <= _STANDING_OUT).float()
    peaks = levels[:, _RUMBLE_BANDS:].amax(1)[None, None]
    peaks = functional.pad(peaks, (_FOREGROUND_FRAMES, PEAK_AFTER_FRAMES), value=_UNHEARD_LEVEL)
    loudest = functional.max_pool1d(peaks, _FOREGROUND_FRAMES + PEAK_AFTER_FRAMES + 1, 1)[0].T
    raised_by = (loudest[first_frame:] - _FOREGROUND_RANGE - floor[first_frame:]).relu()
    return above_floor[first_frame:] - raised_by


def foreground_frames(frames: Frames) -> Frames:
    """Frames whose height above their floor is their `foreground`."""
    floor = torch.from_numpy(frames.floor)
    heights = foreground(torch.from_numpy(frames.log_bands) - floor, floor)
    return replace(frames, log_bands=(heights + floor).numpy())


def crop_frames(n_steps: int) -> int:
    """The length of a training crop that gives this many steps."""
    return _NOTE_FRAMES + (n_steps - 1) * STRIDE_FRAMES


def input_maps(above_floor: Tensor) -> Tensor:
    """(crops, frames with their context, bands) to (crops, 2, bands, frames).

    One map shows the loudest sound alike at any distance. The other keeps the faint ones under it.
    """
    inner = above_floor[:, PEAK_BEFORE_FRAMES:-PEAK_AFTER_FRAMES]
    compressed = 1.5 * (inner.relu() + 1).sqrt() - 1.5
    return torch.stack([limit_range(above_floor), compressed], dim=1).transpose(2, 3)


def crop_maps(crops: Tensor) -> Tensor:
    """`input_maps` for crops that come without their context."""
    return input_maps(functional.pad(crops, (0, 0, PEAK_BEFORE_FRAMES, PEAK_AFTER_FRAMES)))


class SupervisedNetwork(nn.Module):
    """About 14 million multiplications for each hundred frames."""

    def __init__(self, first_filters: Tensor) -> None:
        """`first_filters` are the autoencoder's, shaped (N_FILTERS, 2 * PATCH * PATCH)."""
        super().__init__()
        self.notes = nn.Sequential(
            *first_layers(first_filters.view(-1, 2, PATCH, PATCH)),
            convolution(32, 64, 3, stride=(2, 1)),
            nn.MaxPool2d((1, 5)),
            PitchBias(64, N_BANDS // 8),
            nn.ReLU(inplace=True),
        )
        self.phrases = nn.Sequential(
            convolution(64, 128, 3),
            PitchBias(128, N_BANDS // 8),
            nn.ReLU(inplace=True),
            convolution(128, 128, 3, stride=(2, 1)),
            PitchBias(128, N_BANDS // 16),
            nn.ReLU(inplace=True),
        )
        self.top = nn.Sequential(
            convolution(128, N_CHANNELS, 1), nn.MaxPool2d((N_BANDS // 16, 1)), nn.ReLU()
        )

    def forward(self, maps: Tensor) -> Tensor:
        """Crops to their pooled steps. The notes are padded, so that crops can be shorter."""
        notes = functional.pad(self.notes(maps), (_PHRASE_STEPS // 2, _PHRASE_STEPS // 2))
        steps = self.top(self.phrases(notes))[:, :, 0]
        return torch.cat([steps.mean(2), steps.amax(2)], dim=1)


class SupervisedEncoder(nn.Module):
    """What the daemon runs: frames of (above the floor, floor) to steps of (sound, spectrum).

    The sound is the top layer, then the notes at each pitch, which serve classes added later.
    """

    def __init__(self, network: SupervisedNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, frames: Tensor) -> Tensor:
        first_frame = _FOREGROUND_FRAMES - PEAK_BEFORE_FRAMES
        heights = foreground(frames[:, :N_BANDS], frames[:, N_BANDS:], first_frame=first_frame)
        notes = self.network.notes(input_maps(heights[None]))
        top = self.network.top(self.network.phrases(notes))[0, :, 0]
        notes = notes[0, :, :, _PHRASE_STEPS // 2 : -(_PHRASE_STEPS // 2)].flatten(0, 1)
        floors = frames[SPAN_FRAMES - 1 :: STRIDE_FRAMES, N_BANDS:]
        return torch.cat([top.T, notes.T, floors], dim=1)
