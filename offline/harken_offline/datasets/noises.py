"""Synthetic sounds of no animal, which every model learns to pass over."""

from collections.abc import Iterator

import numpy as np

from harken.arrays import Doubles, Floats
from harken.features import Frames, FrontEndSettings, signal_frames
from harken.species import SpeciesPart
from harken.species.stage import score_signal

N_NOISES = 60
N_NOISE_HOPS = 6


def noise_frames(settings: FrontEndSettings, *, seed: int) -> Iterator[Frames]:
    n_samples = N_NOISE_HOPS * settings.hop_frames * settings.step_samples
    for samples in noise_signals(settings.rate_hz, n_samples, seed=seed):
        yield signal_frames(samples, settings, rate_hz=settings.rate_hz)


def noise_signals(rate_hz: int, n_samples: int, *, seed: int) -> Iterator[Floats]:
    """Digital silence, then hiss, mains hum, gusts, rain and hiss that switches on, in turn."""
    rng = np.random.default_rng(seed)
    times_s = np.arange(n_samples) / rate_hz
    for index in range(N_NOISES):
        make = NOISE_KINDS[index % len(NOISE_KINDS)]
        samples = make(times_s, rng) if index else np.zeros(n_samples)
        samples *= 10 ** rng.uniform(-2.5, -0.5) / max(np.abs(samples).max(), 1e-9)
        if rng.random() < 0.5:
            samples = np.round(samples * 32768) / 32768
        yield samples.astype(np.float32)


def noise_peaks(part: SpeciesPart) -> Doubles:
    """Each class's best score in each of a set of noises that no recipe trains on."""
    settings = part.front_end
    n_samples = N_NOISE_HOPS * settings.hop_frames * settings.step_samples
    signals = noise_signals(settings.rate_hz, n_samples, seed=2**32)
    peaks = [score_signal(part, each, rate_hz=settings.rate_hz).scores.max(0) for each in signals]
    return np.array(peaks, np.float64)


def white_frames(settings: FrontEndSettings) -> Frames:
    n_samples = max(1000, settings.floor_hops * settings.hop_frames) * settings.step_samples
    samples = 0.01 * np.random.default_rng(0).standard_normal(n_samples, np.float32)
    return signal_frames(samples, settings, rate_hz=settings.rate_hz)


def _hiss(times_s: Doubles, rng: np.random.Generator) -> Doubles:
    """White, pink or brown."""
    spectrum = np.fft.rfft(rng.standard_normal(len(times_s)))
    spectrum /= (np.arange(len(spectrum)) + 20.0) ** rng.choice([0, 0.5, 1])
    samples = np.fft.irfft(spectrum, len(times_s))
    return samples / samples.std()


def _hum(times_s: Doubles, rng: np.random.Generator) -> Doubles:
    mains_hz = rng.choice([50, 60]) + rng.choice([0, rng.normal(0, 0.1)])
    samples = _hiss(times_s, rng) * rng.choice([0, 10 ** rng.uniform(-4, -1)])
    decay, spacing = rng.uniform(0.5, 2), rng.integers(1, 3)
    for harmonic in range(1, rng.choice([2, 4, 6, 10, 25]), spacing):
        if harmonic * mains_hz * times_s[1] < 0.5:
            phase = rng.choice([0, rng.uniform(0, 2 * np.pi)])
            samples += np.sin(2 * np.pi * harmonic * mains_hz * times_s + phase) / harmonic**decay
    return samples


def _gusts(times_s: Doubles, rng: np.random.Generator) -> Doubles:
    knots_s = np.linspace(0, times_s[-1], rng.integers(4, 16))
    swell = np.exp(np.interp(times_s, knots_s, rng.normal(0, 1, len(knots_s))))
    return swell * _hiss(times_s, rng) + rng.uniform(0, 0.3) * _hiss(times_s, rng)


def _rain(times_s: Doubles, rng: np.random.Generator) -> Doubles:
    samples = _hiss(times_s, rng)
    drops = rng.integers(len(times_s), size=rng.integers(30, 600))
    samples[drops] += 40 * rng.laplace(size=len(drops))
    return samples


def _switched(times_s: Doubles, rng: np.random.Generator) -> Doubles:
    on_s, off_s = np.sort(rng.uniform(0, 1.3 * times_s[-1], 2))
    quiet = rng.choice([0, 10 ** rng.uniform(-3, -0.5)])
    return _hiss(times_s, rng) * np.where((times_s > on_s) & (times_s < off_s), 1, quiet)


NOISE_KINDS = (_hiss, _hum, _gusts, _hum, _rain, _switched)
