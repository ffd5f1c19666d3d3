"""Crops of the corpus as another singer, distance, place and recorder might have given them."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from harken.arrays import Booleans, Doubles, Integers
from harken.features import FrontEndSettings, band_centres_hz
from harken_offline.encoders.field import STRIDE_FRAMES, limit_crop_range
from harken_offline.recipes.field.corpus import FrameCorpus

# Levels, pitches and tempos change in natural logs, so a level of 2.3 is 10 dB. The ranges were
# chosen by cross-validation on NIPS4B.
_TEMPO = 0.35
_PITCH_SD = 0.1
_OCTAVE = math.log(2)
_TILT = 0.5
_GAINS = (-1.5, 6.0)
_LEAST_PEAK = 4.0  # a sound is not turned down below this, where it would be lost
_ECHO_SHARE, _ECHO_LEVELS, _ECHO_DECAYS = 0.7, (-4, 0), (0.7, 2.5)
# An echo is multiplied by background, whose mean power is about the inverse of this.
ECHO_ROUGHNESS_GAIN = 0.8
_OWN_BACKGROUND_SHARE = 0.2
_CUT_TREBLE_SHARE, _LOWEST_CUT = 0.3, 0.75  # the cut is a share of the bands
_ANCHOR_PLACES = (0.25, 0.75)  # where an anchor may lie, as shares of its crop


@dataclass(frozen=True)
class Crops:
    power: Tensor  # (crops, frames, bands), the sound alone
    frames: Integers  # (crops, frames), where in the corpus each came from


class Augmenter:
    """Crops are altered on `device`. The corpus, which may not fit there, stays on the CPU."""

    def __init__(
        self,
        corpus: FrameCorpus,
        settings: FrontEndSettings,
        rng: np.random.Generator,
        *,
        device: torch.device | str = "cpu",
    ) -> None:
        self._corpus = corpus
        self._rng, self._device = rng, device
        self._centres_hz = band_centres_hz(settings)
        self._bands = self._tensor(np.arange(settings.n_bands))

    def cut(self, anchors: Integers, n_frames: int) -> Crops:
        """Altered crops that hold these frames of the corpus."""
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
        n_crops, n_frames, _ = crops.power.shape
        is_own = self._rng.random((n_crops, 1)) < _OWN_BACKGROUND_SHARE
        behind = np.where(is_own, crops.frames, self.anywhere(n_crops, n_frames))
        levels = (crops.power + self.rows_of(self._corpus.background, behind)).log()
        return limit_crop_range(levels * self.treble_cuts(n_crops, _CUT_TREBLE_SHARE, _LOWEST_CUT))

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
        offsets = times - n_frames * self._rng.uniform(*_ANCHOR_PLACES, (len(anchors), 1))
        wanted = anchors[:, None] + np.round(offsets * tempos[:, None]).astype(np.int64)
        first, end = self._corpus.bounds(anchors)
        frames = np.clip(wanted, first[:, None], end[:, None] - 1)
        power = self.rows_of(self._corpus.sound, frames).mul_(
            self._tensor(frames == wanted)[..., None]
        )
        return Crops(power, frames)

    def pitch_shifts(self, log_factors: Doubles) -> Tensor:
        """Matrices shaped (crops, from band, to band). A positive factor lowers the pitch.

        The factors are shaped (crops, 1), or (crops, bands) to move each band by its own.
        """
        sources_hz = self._centres_hz * np.exp(log_factors)
        sources = self._tensor(np.interp(sources_hz, self._centres_hz, range(len(self._bands))))
        # Squared weights blur a thin whistle less than straight interpolation does.
        weights = (1 - (self._bands[:, None] - sources[:, None]).abs()).relu() ** 2
        return weights / weights.sum(1, keepdim=True)

    def spread_pitches(self, power: Tensor, amounts: Doubles) -> Doubles:
        """Factors for `pitch_shifts` that widen or narrow each crop round its loudest band."""
        loudest_hz = self._centres_hz[power.sum(1).argmax(1).cpu().numpy(), None]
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

    def treble_cuts(
        self, n_crops: int, share: float, lowest_cut: float, *, least_bands: Tensor | int = 0
    ) -> Tensor:
        """Masks shaped (crops, 1, bands), which in `share` of the crops mimic a low sample rate.

        Each keeps at least `lowest_cut` of the bands, and at least `least_bands` of them.
        """
        is_cut = self.uniform(0, 1, n_crops) < share
        n_kept = len(self._bands) * torch.where(is_cut, self.uniform(lowest_cut, 1, n_crops), 1)
        return (n_kept.clamp(min=least_bands) - self._bands).clamp(0, 1)[:, None]

    def anywhere(self, n_crops: int, n_frames: int) -> Integers:
        """Runs of frames from all over the corpus."""
        n_in_corpus = len(self._corpus.background)
        firsts = self._rng.integers(n_in_corpus, size=(n_crops, 1))
        return (firsts + np.arange(n_frames)) % n_in_corpus

    def rows_of(self, powers: Tensor, frames: Integers) -> Tensor:
        """`powers[frames]` in 32 bits. An embedding lookup is quicker than indexing."""
        rows = torch.nn.functional.embedding(torch.from_numpy(frames), powers)
        return rows.float().to(self._device)

    def uniform(self, low: float, high: float, n_crops: int) -> Tensor:
        return self._tensor(self._rng.uniform(low, high, (n_crops, 1)))

    def _tensor(self, values: Booleans | Doubles | Integers) -> Tensor:
        return torch.from_numpy(values).float().to(self._device)

    def _echoes(self, power: Tensor) -> Tensor:
        n_crops, n_frames, _ = power.shape
        smeared = echo_tails(self.uniform(*_ECHO_DECAYS, n_crops).exp(), n_frames) @ power
        smeared *= ECHO_ROUGHNESS_GAIN * self.uniform(*_ECHO_LEVELS, n_crops).exp()[:, None]
        # A real echo is as rough as noise, so some background modulates it.
        return smeared * self.rows_of(self._corpus.background, self.anywhere(n_crops, n_frames))


def echo_tails(decay_frames: Tensor, n_frames: int) -> Tensor:
    """Matrices shaped (decays, to frame, from frame) that spread each frame's power after it."""
    lags = torch.arange(n_frames, device=decay_frames.device)
    tails = (-lags / decay_frames).clamp(min=-30).exp() * (lags > 0) / decay_frames
    return tails[:, (lags[:, None] - lags).clamp(min=0)]
