"""Crops of the tape as another singer, distance, place and recorder might have given them."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from harken.arrays import Doubles, Integers
from harken.features import FrontEndSettings, band_centres_hz
from harken_offline.encoders.field import STRIDE_FRAMES, limit_crop_range
from harken_offline.recipes.field.tape import Tape

# Levels, pitches and tempos change in natural logs.
_TEMPO = 0.35
_PITCH_SD = 0.1
_OCTAVE = math.log(2)
_TILT = 0.5
_GAINS = (-1.5, 6.0)
_LEAST_PEAK = 4.0  # a sound is not turned down below this, where it would be lost
_ECHO_SHARE = 0.7
_OWN_BACKGROUND_SHARE = 0.2
_CUT_TREBLE_SHARE = 0.3


@dataclass(frozen=True)
class Crops:
    power: Tensor  # (crops, frames, bands), the sound alone
    frames: Integers  # (crops, frames), where on the tape each came from


class Augmenter:
    def __init__(self, tape: Tape, settings: FrontEndSettings, rng: np.random.Generator) -> None:
        self._tape = tape
        self._rng = rng
        self._centres_hz = band_centres_hz(settings)
        self._bands = torch.arange(settings.n_bands, dtype=torch.float32)

    def cut(self, anchors: Integers, n_frames: int) -> Crops:
        """Altered crops that hold these frames of the tape."""
        n_crops, rng = len(anchors), self._rng
        crops = self.around(anchors, n_frames, np.exp(rng.uniform(-_TEMPO, _TEMPO, n_crops)))
        least_gain = (_LEAST_PEAK - crops.power.amax((1, 2)).clamp(min=1).log()).clamp(max=0)
        gain = torch.maximum(self.uniform(*_GAINS, n_crops), least_gain[:, None])
        shifts = self.pitch_shifts(rng.normal(0, _PITCH_SD, (n_crops, 1)))
        power = crops.power @ (shifts * (gain + self.tilts(n_crops)).exp()[:, None])
        echoing = np.flatnonzero(rng.random(n_crops) < _ECHO_SHARE)
        power[echoing] += self._echoes(power[echoing])
        return Crops(power, crops.frames)

    def over_background(self, crops: Crops) -> Tensor:
        """Lay the crops over backgrounds, and return them as the network takes them."""
        n_crops, n_frames, n_bands = crops.power.shape
        is_own = self._rng.random((n_crops, 1)) < _OWN_BACKGROUND_SHARE
        behind = np.where(is_own, crops.frames, self.anywhere(n_crops, n_frames))
        levels = (crops.power + rows_of(self._tape.background, behind)).log()
        is_cut = self.uniform(0, 1, n_crops) < _CUT_TREBLE_SHARE
        top_band = n_bands * torch.where(is_cut, self.uniform(0.75, 1, n_crops), 1)
        return limit_crop_range(levels * (top_band - self._bands).clamp(0, 1)[:, None])

    def around(
        self, anchors: Integers, n_frames: int, tempos: Doubles, *, rhythm_sd: float = 0
    ) -> Crops:
        """The sound round each anchor, within its own track. A negative tempo plays backwards.

        With `rhythm_sd`, the tempo of each step's frames varies by that standard deviation too.
        """
        times: Doubles = np.arange(n_frames, dtype=np.float64)
        if rhythm_sd:
            changes = self._rng.normal(0, rhythm_sd, (len(anchors), n_frames // STRIDE_FRAMES + 1))
            times = np.exp(changes).repeat(STRIDE_FRAMES, axis=1)[:, :n_frames].cumsum(axis=1)
        offsets = times - n_frames * self._rng.uniform(0.25, 0.75, (len(anchors), 1))
        wanted = anchors[:, None] + np.round(offsets * tempos[:, None]).astype(np.int64)
        first, end = self._tape.bounds(anchors)
        frames = np.clip(wanted, first[:, None], end[:, None] - 1)
        power = rows_of(self._tape.sound, frames).mul_(
            torch.from_numpy(frames == wanted)[..., None]
        )
        return Crops(power, frames)

    def pitch_shifts(self, log_factors: Doubles) -> Tensor:
        """Matrices shaped (crops, from band, to band). A positive factor lowers the pitch.

        The factors are shaped (crops, 1), or (crops, bands) to move each band by its own.
        """
        sources_hz = self._centres_hz * np.exp(log_factors)
        sources = torch.from_numpy(np.interp(sources_hz, self._centres_hz, self._bands.numpy()))
        # Squared weights blur a thin whistle less than straight interpolation does.
        weights = (1 - (self._bands[:, None] - sources.float()[:, None]).abs()).relu() ** 2
        return weights / weights.sum(1, keepdim=True)

    def spread_pitches(self, power: Tensor, amounts: Doubles) -> Doubles:
        """Factors for `pitch_shifts` that widen or narrow each crop round its loudest band."""
        loudest_hz = self._centres_hz[power.sum(1).argmax(1).numpy(), None]
        distances: Doubles = np.log(self._centres_hz / loudest_hz).clip(-_OCTAVE, _OCTAVE)
        return amounts[:, None] * distances

    def tilts(self, n_crops: int) -> Tensor:
        """Smooth gains along the bands, shaped (crops, bands)."""
        angles = math.pi * self._bands / len(self._bands)
        waves = [
            self.uniform(-_TILT, _TILT, n_crops)
            * torch.cos(n_halves * angles + self.uniform(0, 2 * math.pi, n_crops))
            for n_halves in (1, 2, 4)
        ]
        return torch.stack(waves).sum(0)

    def anywhere(self, n_crops: int, n_frames: int) -> Integers:
        """Runs of frames from all over the tape."""
        n_recorded = len(self._tape.background)
        firsts = self._rng.integers(n_recorded, size=(n_crops, 1))
        return (firsts + np.arange(n_frames)) % n_recorded

    def uniform(self, low: float, high: float, n_crops: int) -> Tensor:
        return torch.from_numpy(self._rng.uniform(low, high, (n_crops, 1))).float()

    def _echoes(self, power: Tensor) -> Tensor:
        n_crops, n_frames, _ = power.shape
        smeared = echo_tails(self.uniform(0.7, 2.5, n_crops).exp(), n_frames) @ power
        smeared *= 0.8 * self.uniform(-4, 0, n_crops).exp()[:, None]
        # Real tails are as rough as noise.
        return smeared * rows_of(self._tape.background, self.anywhere(n_crops, n_frames))


def echo_tails(decay_frames: Tensor, n_frames: int) -> Tensor:
    """Matrices shaped (decays, to frame, from frame) that spread each frame's power after it."""
    lags = torch.arange(n_frames)
    tails = (-lags / decay_frames).clamp(min=-30).exp() * (lags > 0) / decay_frames
    return tails[:, (lags[:, None] - lags).clamp(min=0)]


def rows_of(tape: Tensor, frames: Integers) -> Tensor:
    return torch.nn.functional.embedding(torch.from_numpy(frames), tape).float()
