"""Waveforms as other singers, distances, places and recorders would give them, on any device."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from harken.arrays import Booleans, Doubles, Integers
from harken_offline.recipes.distillation.scoring import ScoredAudio

_SPEED = 0.1  # in natural logs
# A student meets animals that its audio lacks. Sounds played far too fast or slow, and often
# backwards, stand for them: the teacher shows how little they are like any class.
_INVENTED_SHARE, _INVENTED_LOG_SPEEDS, _REVERSED_SHARE = 0.2, (0.2, 0.6), 0.4
_AMBIENT_SHARE = 0.15  # of windows, which start from any audio and not from a singer
_SECOND_SINGER_SHARE, _SECOND_SINGER_DB = 0.3, (-15, 0)
_BACKGROUND_SHARE, _BACKGROUND_DB = 0.7, (-25, 10)
_HISS_SHARE, _HISS_DB = 0.2, (-35, 0)
_ECHO_SHARE, _ECHO_DB, _ECHO_DECAY_WINDOWS = 0.5, (-15, 5), (0.02, 0.12)
_TILT_DB = 4
_CUT_TREBLE_SHARE, _CUTS = 0.25, (0.33, 0.6)  # of the band
_PEAK_DB = (-35, -1)
_BALANCE = 0.35  # a class is drawn in proportion to its number of windows to this power


class Mixtures(NamedTuple):
    samples: Tensor  # (mixtures, samples)
    windows: Integers  # (mixtures, 3): the singer, a second and the background, or -1
    is_invented: bool  # whether the first singers were changed too far to be their own species


class WaveformMixer:
    """`strengths`, shaped (windows, classes), says how surely each class sounds in each window."""

    def __init__(
        self, audio: ScoredAudio, strengths: Doubles, is_usable: Booleans, device: torch.device
    ) -> None:
        self._audio, self._device = audio, device
        strengths = strengths * is_usable[:, None]
        singers = strengths @ (strengths.sum(axis=0) + 1) ** (_BALANCE - 1) + 1e-9 * is_usable
        backgrounds = is_usable * (1.02 - strengths.max(axis=1, initial=0)) ** 4
        self._singers, self._backgrounds = singers / singers.sum(), backgrounds / backgrounds.sum()
        self._ambient = is_usable / is_usable.sum()

    def draw(self, n_mixtures: int, rng: np.random.Generator) -> Mixtures:
        size = self._audio.window_samples

        def choose(chances: Doubles, share: float = 1) -> Integers:
            drawn = rng.choice(len(chances), n_mixtures, p=chances)
            return np.where(rng.random(n_mixtures) < share, drawn, -1)

        def gains(range_db: tuple[float, float], share: float = 1) -> Tensor:
            drawn = 10 ** (rng.uniform(*range_db, n_mixtures) / 20)
            return self._tensor(drawn * (rng.random(n_mixtures) < share))[:, None]

        first = choose(self._singers, 1 - _AMBIENT_SHARE)
        first = np.where(first < 0, choose(self._ambient), first)
        second = choose(self._singers, _SECOND_SINGER_SHARE)
        behind = choose(self._backgrounds, _BACKGROUND_SHARE)
        is_invented = rng.random() < _INVENTED_SHARE
        singers = self._invented(first, rng) if is_invented else self._read(first, rng)
        singers += gains(_SECOND_SINGER_DB) * self._read(second, rng)

        # One echo and one hiss serve a whole batch, each mixture at a level of its own.
        times = torch.arange(size, device=self._device) / size
        noises = self._tensor(rng.standard_normal((2, size), np.float32))
        tail = noises[0] * (-times / rng.uniform(*_ECHO_DECAY_WINDOWS)).clamp(min=-30).exp()
        echo, hiss = torch.fft.rfft(tail / tail.norm()), torch.fft.rfft(noises[1])
        places = torch.linspace(0, 1, len(echo), device=self._device)
        hiss *= (places + 0.002) ** -rng.uniform(0, 0.5) / 3
        echoes = gains(_ECHO_DB, _ECHO_SHARE)
        spectra = torch.fft.rfft(singers) * (1 + echoes * echo) / (1 + echoes**2).sqrt()
        spectra *= self._tilts(n_mixtures, len(echo), rng)
        spectra += torch.fft.rfft(gains(_BACKGROUND_DB) * self._read(behind, rng))
        spectra += gains(_HISS_DB, _HISS_SHARE) * hiss
        is_cut = rng.random(n_mixtures) < _CUT_TREBLE_SHARE
        spectra *= (
            places <= self._tensor(np.where(is_cut, rng.uniform(*_CUTS, n_mixtures), 1))[:, None]
        )
        samples = torch.fft.irfft(spectra, size)
        samples *= gains(_PEAK_DB) / samples.abs().amax(1, keepdim=True).clamp(min=1e-9)
        return Mixtures(samples, np.column_stack([first, second, behind]), is_invented)

    def _invented(self, windows: Integers, rng: np.random.Generator) -> Tensor:
        log_speed = rng.choice([-1, 1]) * rng.uniform(*_INVENTED_LOG_SPEEDS)
        samples = self._read(windows, rng, log_speed=log_speed)
        return samples.flip(1) if rng.random() < _REVERSED_SHARE else samples

    def _read(self, windows: Integers, rng: np.random.Generator, *, log_speed: float = 0) -> Tensor:
        """At about that speed and at one level, which rumble does not decide."""
        audio, size = self._audio, self._audio.window_samples
        result = torch.zeros(len(windows), size, device=self._device)
        if len(rows := np.flatnonzero(windows >= 0)):
            n_samples = round(size * np.exp(log_speed + rng.uniform(-_SPEED, _SPEED)))
            shifts = rng.integers(-size // 3, size // 3, len(rows))
            read = [
                audio.samples(window, shift=shift, n_samples=n_samples)
                for window, shift in zip(windows[rows], shifts, strict=True)
            ]
            samples = functional.interpolate(
                self._tensor(np.array(read))[:, None], size, mode="linear"
            )[:, 0]
            result[rows] = samples / self._tensor(audio.loudness[windows[rows]] + 1e-9)[:, None]
        return result

    def _tilts(self, n_mixtures: int, n_bins: int, rng: np.random.Generator) -> Tensor:
        knots = 10 ** (rng.normal(0, _TILT_DB, (n_mixtures, 1, 7)) / 20)
        return functional.interpolate(self._tensor(knots), n_bins, mode="linear")[:, 0]

    def _tensor(self, values: NDArray[np.floating]) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=self._device)
