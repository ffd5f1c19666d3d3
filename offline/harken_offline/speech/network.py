"""The speech detector's network: convolutions over the spectrogram, then over time."""

import torch
from torch import Tensor, nn

from harken.speech.features import FRONT_END

FRAMES_PER_STEP = 4
_WIDTH = 96
_SMOOTHING_STEPS = 5


class SpeechNetwork(nn.Module):
    """A logit for each step of 64 ms, from about 1.3 s on each side of it."""

    def __init__(self) -> None:
        super().__init__()
        self.spectral = nn.Sequential(
            *_convolution(2, 16, kernel=(3, 5), stride=(2, 1)),
            *_convolution(16, 32, kernel=(3, 3), stride=(1, 2)),
            *_convolution(32, 32, kernel=(3, 3), stride=(2, 2)),
            *_convolution(32, 48, kernel=(3, 3), stride=(1, 2)),
        )
        self.across_bands = _in_time(48 * FRONT_END.n_bands // 8, kernel=1)
        self.temporal = nn.ModuleList(_in_time(_WIDTH, dilation=each) for each in (1, 2, 4, 8))
        self.logit = nn.Conv1d(_WIDTH, 1, 1)
        self.smoothing = nn.AvgPool1d(
            _SMOOTHING_STEPS, 1, _SMOOTHING_STEPS // 2, count_include_pad=False
        )

    def forward(self, batch: Tensor) -> Tensor:
        """From (clips, frames, 2, bands) to (clips, steps)."""
        maps = self.spectral(batch.transpose(1, 2))
        steps = self.across_bands(maps.transpose(2, 3).flatten(1, 2)[..., None])
        for layer in self.temporal:
            steps = steps + layer(steps)
        return self.smoothing(self.logit(steps[..., 0]).float())[:, 0]


class ThresholdedNetwork(nn.Module):
    """The network as it is shipped: from (frames, 2, bands) to each step's margin of speech.

    A short clip holds less evidence and has fewer chances of a false alarm, so the threshold
    rises with the logarithm of the number of steps, within `step_range`.
    """

    def __init__(
        self, network: SpeechNetwork, *, intercept: float, slope: float, step_range: tuple[int, int]
    ) -> None:
        super().__init__()
        self.network = network
        self._intercept, self._slope, self._step_range = intercept, slope, step_range

    def forward(self, clip: Tensor) -> Tensor:
        logits = self.network(clip[None])[0]
        n_steps = torch.ones_like(logits).sum()  # `len` would be exported as a constant
        return logits - self._intercept - self._slope * n_steps.clamp(*self._step_range).log()


def _convolution(
    n_in: int, n_out: int, *, kernel: tuple[int, int], stride: tuple[int, int]
) -> list[nn.Module]:
    padding = (kernel[0] // 2, kernel[1] // 2)
    convolution = nn.Conv2d(n_in, n_out, kernel, stride, padding, bias=False)
    return [convolution, nn.BatchNorm2d(n_out), nn.ReLU(inplace=True)]


def _in_time(n_in: int, *, kernel: int = 3, dilation: int = 1) -> nn.Module:
    """A convolution over (clips, channels, steps, 1): the optimiser expects kernels of two axes."""
    padding = (dilation * (kernel // 2), 0)
    convolution = nn.Conv2d(n_in, _WIDTH, (kernel, 1), 1, padding, (dilation, 1), bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(_WIDTH), nn.ReLU())
