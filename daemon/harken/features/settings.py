"""What a front end computes. Every model carries its own settings."""

import itertools
import math
from typing import Literal

import msgspec

from harken.audio.recording import MAX_RATE_HZ

MAX_HOP_VALUES = 1 << 24
_SMALL_PRIME_POWERS = 2**24 * 3**8 * 5**6 * 7  # an FFT is fast at any divisor of this


class FrontEndSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Frames of `frame_samples` every `step_samples`, released `hop_frames` at a time."""

    rate_hz: int
    frame_samples: int
    step_samples: int
    hop_frames: int
    n_bands: int
    low_hz: float
    high_hz: float
    fft_samples: int | None = None  # frames are padded with zeros to this length
    window: Literal["hann", "rectangular"] = "hann"
    preemphasis: float = 0.0
    pad_last_frame: bool = False
    # slaney: equal-area triangles. htk: equal-height triangles with corners on FFT bins.
    # octave: equal-area triangles evenly spaced in log frequency, for bands far from speech.
    band_scale: Literal["slaney", "htk", "octave"] = "slaney"
    # Values in an MFCC frame, of which the first is the log energy; 0 computes none.
    n_mfcc: int = 0
    # Whether the energy takes the place of DCT term 0 or stands before it.
    energy: Literal["prepend", "replace"] = "prepend"
    lifter: int = 0
    floor_hops: int = 8
    floor_quantile: float = 0.2
    # How far, in natural logs of power, a band's floor may lie under that of the louder bands.
    floor_depth: float | None = None

    def __post_init__(self) -> None:
        sizes = (self.step_samples, self.hop_frames, self.n_bands, self.floor_hops)
        rules = {
            f"rate_hz must be 1 to {MAX_RATE_HZ}": 0 < self.rate_hz <= MAX_RATE_HZ,
            "step_samples, hop_frames, n_bands and floor_hops must be positive": min(sizes) > 0,
            "step_samples <= frame_samples <= fft_samples must hold": (
                self.step_samples <= self.frame_samples <= self.n_fft
            ),
            "0 <= low_hz < high_hz <= rate_hz / 2 must hold": (
                0 <= self.low_hz < self.high_hz <= self.rate_hz / 2
            ),
            "octave bands need low_hz above 0": self.band_scale != "octave" or self.low_hz > 0,
            "n_mfcc must not exceed n_bands": 0 <= self.n_mfcc <= self.n_bands,
            "floor_quantile must be 0 to 1": 0 <= self.floor_quantile <= 1,
            "floor_depth must not be negative": (self.floor_depth or 0) >= 0,
            f"a hop must span at most {MAX_HOP_VALUES} values": (
                max(self.hop_frames, self.n_bands) * self.n_fft <= MAX_HOP_VALUES
            ),
        }
        for rule, holds in rules.items():
            if not holds:
                raise ValueError(rule)

    @property
    def n_fft(self) -> int:
        return self.fft_samples or self.frame_samples

    @property
    def frame_rate_hz(self) -> float:
        return self.rate_hz / self.step_samples

    @property
    def hop_s(self) -> float:
        return self.frames_to_seconds(self.hop_frames)

    def at_source_rate(self, rate_hz: int) -> "FrontEndSettings":
        """Frames of the same times and bands at a slightly higher rate, or else these settings.

        For 48 kHz audio and a 44.1 kHz model, that saves resampling, which costs more than the FFT.
        """
        step_samples, remainder = divmod(self.step_samples * rate_hz, self.rate_hz)
        depends_on_rate = self.n_mfcc or self.preemphasis or self.band_scale == "htk"
        if remainder or depends_on_rate or not 1 < (ratio := rate_hz / self.rate_hz) <= 1.1:
            return self
        frame_samples = round(self.frame_samples * ratio)
        lengths = itertools.count(max(frame_samples, round(self.n_fft * ratio)))
        return msgspec.structs.replace(
            self,
            rate_hz=rate_hz,
            step_samples=step_samples,
            frame_samples=frame_samples,
            fft_samples=next(n for n in lengths if _SMALL_PRIME_POWERS % n == 0),
        )

    def frames_to_seconds(self, n_frames: float) -> float:
        """The time at which frame number `n_frames` starts."""
        return n_frames * self.step_samples / self.rate_hz

    def seconds_to_frames(self, seconds: float) -> int:
        return round(seconds * self.frame_rate_hz)


# The MFCCs that came with the NIPS4B bird challenge: 17 values for frames of 11.6 ms.
NIPS4B = FrontEndSettings(
    rate_hz=44_100,
    frame_samples=512,
    step_samples=171,
    hop_frames=258,
    n_bands=32,
    low_hz=0,
    high_hz=22_050,
    n_mfcc=17,
)


def speech_features(rate_hz: int) -> FrontEndSettings:
    """The defaults of `python_speech_features.mfcc`, with an FFT long enough for the frame."""
    frame_samples = math.floor(0.025 * rate_hz + 0.5)
    return FrontEndSettings(
        rate_hz=rate_hz,
        frame_samples=frame_samples,
        step_samples=math.floor(0.01 * rate_hz + 0.5),
        hop_frames=100,
        n_bands=26,
        low_hz=0,
        high_hz=rate_hz / 2,
        fft_samples=max(512, 1 << (frame_samples - 1).bit_length()),
        window="rectangular",
        preemphasis=0.97,
        pad_last_frame=True,
        band_scale="htk",
        n_mfcc=13,
        energy="replace",
        lifter=22,
    )
