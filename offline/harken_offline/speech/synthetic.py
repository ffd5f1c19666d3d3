"""Made-up sounds: voices in many languages, and calls and machines that are no voice."""

import io
import subprocess

import numpy as np
import soundfile
import soxr

from harken.arrays import Doubles, Floats
from harken_offline.speech.corpus import RATE_HZ, Split, in_split

# espeak-ng's names. A language that it cannot read from Latin letters still speaks the numbers.
LANGUAGES = """af am ar az bg bn ca cmn cs cy da de el en-gb en-us es et eu fa fi fr-fr ga gn gu he
hi hr hu hy id is it ja ka kk kn ko ku lt lv mi ml mr ms my nb ne nl om pa pl pt pt-br qu ro ru si
sk sl sq sv sw ta te th tn tr uk ur uz vi yue""".split()  # noqa: SIM905
_VOICES = """m1 m2 m3 m4 m5 m6 m7 f1 f2 f3 f4 f5 Annie Alicia Andrea anika belinda linda steph
grandma grandpa klatt klatt2 klatt3 whisper whisperf""".split()  # noqa: SIM905
_ONSETS = ["", *"bdfghjklmnprstvwz", "sh", "ch", "st", "tr", "br", "pl"]
_VOWELS = [*"aaeeiioou", "ai", "ou", "ie"]
_CODAS = ["", "", "", "", *"nnmrlstk", "ng"]


def espeak_voices(split: Split, *, per_language: int, rng: np.random.Generator) -> list[Floats]:
    """About ten seconds each of numbers and made-up words, in the languages of one split."""
    return [_speak(language, rng) for language in in_split(LANGUAGES, split) * per_language]


def _speak(language: str, rng: np.random.Generator) -> Floats:
    command = ["espeak-ng", "--stdout", "-v", f"{language}+{rng.choice(_VOICES)}"]
    command += ["-s", str(rng.integers(120, 200)), "-p", str(rng.integers(25, 99))]
    text = " ".join(_word(rng) + rng.choice([*"       ,.?!"]).strip() for _ in range(14))
    wav = subprocess.run([*command, text], capture_output=True, check=True).stdout
    samples, rate_hz = soundfile.read(io.BytesIO(wav), dtype="float32")
    return soxr.resample(samples, rate_hz, RATE_HZ)


def _word(rng: np.random.Generator) -> str:
    if rng.random() < 0.25:
        return str(rng.integers(200))
    parts = (_ONSETS, _VOWELS, _CODAS) * rng.integers(1, 4)
    return "".join(rng.choice(part) for part in parts)


def synthetic_calls(rng: np.random.Generator, *, length_s: float = 6) -> Floats:
    """One caller's hoots, croaks, barks or moans; a long one is an engine or a siren.

    They have a voice's pitch and harmonics, but their resonances stay where they are.
    """
    samples = np.zeros(round(length_s * RATE_HZ))
    pitch_hz, call_s, pause_s = _log_uniform(rng, [(25, 1200), (0.06, 4), (0.03, 1.2)])
    contour = rng.normal(0, rng.choice([0.02, 0.1, 0.25]), rng.integers(2, 6))
    pulses_hz, pulse_depth = rng.uniform(5, 60), rng.choice([0, 0, rng.random(), 1])
    breath, jitter = _log_uniform(rng, [(1e-3, 1), (1e-3, 0.06)])
    first = 0
    while first < len(samples):
        n_samples = round(call_s * rng.uniform(0.7, 1.4) * RATE_HZ)
        shifts = _through(contour + rng.normal(0, 0.04), n_samples)
        shifts += _through(rng.normal(0, jitter, 2 + n_samples // 150), n_samples)
        cycles = np.cumsum(pitch_hz * np.exp(shifts)) / RATE_HZ
        call = _harmonics(cycles, n_harmonics=max(1, int(3500 / pitch_hz)))
        call += breath * rng.standard_normal(n_samples)
        call *= _through(np.r_[0, rng.uniform(0.3, 1, 5), 0], n_samples)
        call *= 1 + pulse_depth * np.sin(2 * np.pi * pulses_hz * np.arange(n_samples) / RATE_HZ)
        samples[first : first + n_samples] = call[: len(samples) - first]
        first += n_samples + round(pause_s * rng.uniform(0.5, 1.5) * RATE_HZ)
    return _resonated(samples, pitch_hz, rng)


def _harmonics(cycles: Doubles, *, n_harmonics: int) -> Doubles:
    """Equal harmonics of unit power in all, by the closed form of their sum."""
    half_phases = np.pi * (cycles % 1) + 1e-9
    total = np.sin((2 * n_harmonics + 1) * half_phases) / np.sin(half_phases) - 1
    return total / np.sqrt(2 * n_harmonics)


def _resonated(samples: Doubles, pitch_hz: float, rng: np.random.Generator) -> Floats:
    bins_hz = np.fft.rfftfreq(len(samples), 1 / RATE_HZ)
    gains = np.full(len(bins_hz), 0.02)
    for centre_hz, width_hz in (
        _log_uniform(rng, [(250, 3000), (60, 500)]) for _ in range(rng.integers(0, 4))
    ):
        gains += 1 / np.hypot(1, (bins_hz - centre_hz) / width_hz)
    gains /= np.hypot(1, bins_hz / max(pitch_hz, 200)) ** rng.choice([0, 1, 2, 5])
    return np.fft.irfft(np.fft.rfft(samples) * gains, len(samples)).astype(np.float32)


def _through(knots: Doubles, n_samples: int) -> Doubles:
    return np.interp(np.linspace(0, len(knots) - 1, n_samples), np.arange(len(knots)), knots)


def _log_uniform(rng: np.random.Generator, ranges: list[tuple[float, float]]) -> list[float]:
    return np.exp(rng.uniform(*np.log(ranges).T)).tolist()
