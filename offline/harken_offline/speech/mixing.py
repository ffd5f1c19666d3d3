"""Training clips: a voice or another sound, at some distance, over a background."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import scipy.fft
import soxr

from harken.arrays import Floats
from harken.speech.features import FRONT_END
from harken_offline.speech import corpus

RATE_HZ = FRONT_END.rate_hz
# How often each kind of recording is drawn.
VOICE_SHARES = {"readers": 0.64, "prompts": 0.14, "espeak": 0.22}
DISTRACTOR_SHARES = {
    "birds": 0.40,
    "faint birds": 0.03,
    "finches": 0.03,
    "bush": 0.03,
    "noise": 0.10,
    "humpbacks": 0.17,
    "sea mammals": 0.08,
    "calls": 0.16,
}
BACKGROUND_SHARES = {
    "birds": 0.38,
    "faint birds": 0.14,
    "tropics": 0.12,
    "bush": 0.10,
    "noise": 0.15,
    "humpbacks": 0.03,
    "sea mammals": 0.02,
    "hiss": 0.06,
}
_STEP = FRONT_END.step_samples
_WINDOW = np.hanning(256).astype(np.float32)
_ACTIVE_POWER = 10**-2.5  # a frame is active within 25 dB of the loudest frame of the clean sound
_MIN_VOICE_FRAMES = 10


@dataclass(frozen=True, slots=True)
class MixedClip:
    samples: Floats
    is_spoken: Floats  # for each frame step: 1 while someone speaks, and otherwise 0


class SpeechMixer:
    """Voices and distractors are altered alike, so that no alteration gives speech away."""

    def __init__(self, sounds: Mapping[str, Sequence[Floats]], rng: np.random.Generator) -> None:
        self._sounds = sounds
        self._rng = rng

    def mix(self, n_frames: int, *, with_voice: bool) -> MixedClip:
        rng, n_samples = self._rng, n_frames * _STEP
        background = self._crop(BACKGROUND_SHARES, n_samples, speed=self._near_one(0.15))
        is_spoken = np.zeros(n_frames, np.float32)
        if rng.random() < (0.2 if with_voice else 0.75):
            # Slowed down, birds stand in for the many larger animals that we have no audio of.
            speed = self._near_one(0.2) * (2 ** -rng.uniform(0, 2) if rng.random() < 0.4 else 1)
            distractor = self._part_of(self._crop(DISTRACTOR_SHARES, n_samples, speed=speed))
            background = self._over(distractor, background)
        if with_voice:
            voice, is_spoken = self._voice(n_samples)
            background = self._over(voice, background)
        return MixedClip(self._recorded(background), is_spoken)

    def _voice(self, n_samples: int) -> tuple[Floats, Floats]:
        while True:
            # Speeding a voice up raises its pitch and its formants, towards a child's.
            is_child = self._rng.random() < 0.2
            speed = self._rng.uniform(1.15, 1.5) if is_child else self._near_one(0.1)
            whole = self._crop(VOICE_SHARES, max(n_samples, RATE_HZ), speed=speed)
            voice = self._part_of(whole[:n_samples])
            if self._rng.random() < 0.1:
                voice = voice + 0.7 * self._crop(VOICE_SHARES, n_samples, speed=speed)
            is_spoken = _frame_powers(voice) > _ACTIVE_POWER * _frame_powers(whole).max()
            if is_spoken.sum() >= _MIN_VOICE_FRAMES:
                return voice, is_spoken.astype(np.float32)

    def _crop(self, shares: Mapping[str, float], n_samples: int, *, speed: float) -> Floats:
        """A random stretch of unit power; a recording that is too short lies in silence."""
        rng = self._rng
        recordings = self._sounds[rng.choice(list(shares), p=list(shares.values()))]
        recording = recordings[int(rng.integers(len(recordings)))]
        from_hz = corpus.RATE_HZ * speed
        n_needed = round(n_samples * from_hz / RATE_HZ)
        first = rng.integers(max(1, len(recording) - n_needed))
        piece = soxr.resample(recording[first : first + n_needed], from_hz, RATE_HZ, "LQ")
        piece = piece[:n_samples]
        crop = np.zeros(n_samples, np.float32)
        start = rng.integers(n_samples - len(piece) + 1)
        crop[start : start + len(piece)] = piece / max(float(piece.std()), 1e-9)
        return crop

    def _part_of(self, sound: Floats) -> Floats:
        """Often the whole sound, and otherwise half a second or more of it."""
        n_kept = round(self._rng.uniform(0.5, 1.5) * RATE_HZ)
        if self._rng.random() < 0.7 or n_kept >= len(sound):
            return sound
        first = self._rng.integers(len(sound) - n_kept)
        times = np.arange(len(sound), dtype=np.float32)
        return sound * (np.minimum(times - first, first + n_kept - times) / 200).clip(0, 1)

    def _over(self, sound: Floats, background: Floats) -> Floats:
        """Add a sound from some distance, anywhere from just audible to dominant.

        Its level is set in the cells of the spectrogram where it stands out most: a ratio of
        total powers would say little beside rumble or a loud whistle.
        """
        rng = self._rng
        sound = self._distant(sound)
        cells, behind = _cell_powers(sound), _cell_powers(background)
        is_active = cells.sum(axis=1) >= _ACTIVE_POWER * cells.sum(axis=1).max()
        ratios = cells[is_active] / (behind[is_active] + 1e-3 * behind.mean() + 1e-9)
        prominence_db = rng.uniform(0, 20) if rng.random() < 0.65 else rng.uniform(20, 60)
        gain = np.sqrt(10 ** (prominence_db / 10) / max(np.quantile(ratios, 0.93), 1e-9))
        mixed: Floats = background + np.float32(gain) * sound
        return mixed / max(float(mixed.std()), 1e-9)

    def _distant(self, sound: Floats) -> Floats:
        """Apply a random equaliser and, in half of the cases, reverberation."""
        rng, n_fft = self._rng, scipy.fft.next_fast_len(len(sound) + RATE_HZ, real=True)
        spectrum = scipy.fft.rfft(sound, n_fft)
        knots_db = rng.normal(0, 4, 7) + np.linspace(0, rng.uniform(-22, 14), 7)
        places = np.sqrt(np.linspace(0, 36, len(spectrum)))  # the knots are closer at the bottom
        spectrum *= np.interp(places, np.arange(7), 10 ** (knots_db / 20)).astype(np.float32)
        if rng.random() < 0.5:
            decays = np.arange(RATE_HZ, dtype=np.float32) / (rng.uniform(0.15, 1.4) * RATE_HZ)
            response = rng.standard_normal(RATE_HZ, np.float32) * np.exp(-6.9 * decays)  # 60 dB
            response *= 10 ** (rng.uniform(-14, 8) / 20) / np.linalg.norm(response)
            response[0] = 1
            spectrum *= scipy.fft.rfft(response, n_fft)
        return scipy.fft.irfft(spectrum, n_fft)[: len(sound)]

    def _recorded(self, sound: Floats) -> Floats:
        """As some recorders would give it: without bass, at a low rate, or overloaded."""
        rng = self._rng
        if rng.random() < 0.05:
            sound = np.tanh(sound * np.float32(rng.uniform(0.3, 2)))
        if rng.random() < 0.3:
            bins_hz = np.fft.rfftfreq(len(sound), 1 / RATE_HZ) + 1
            gains = 1 / np.hypot(1, (rng.uniform(30, 500) / bins_hz) ** rng.integers(1, 5))
            if rng.random() < 0.35:
                gains /= np.hypot(1, (bins_hz / rng.uniform(900, 3600)) ** 30)
            sound = scipy.fft.irfft(scipy.fft.rfft(sound) * gains.astype(np.float32), len(sound))
        return sound

    def _near_one(self, spread: float) -> float:
        return float(np.exp(self._rng.normal(0, spread)))


def _frame_powers(sound: Floats) -> Floats:
    return np.square(sound[: len(sound) // _STEP * _STEP]).reshape(-1, _STEP).mean(axis=1)


def _cell_powers(sound: Floats) -> Floats:
    """Shaped (frames of 32 ms, bands of 125 Hz), from 125 to 3,625 Hz."""
    frames = sound[: len(sound) // 256 * 256].reshape(-1, 256) * _WINDOW
    powers = np.square(np.abs(scipy.fft.rfft(frames)[:, 4:116]))
    return powers.reshape(len(frames), -1, 4).sum(axis=2)
