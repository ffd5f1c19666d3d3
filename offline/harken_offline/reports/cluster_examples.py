"""A stretch of a recording as a small picture and a sound, to embed in a page."""

import io
from dataclasses import dataclass

import msgspec
import numpy as np
import soundfile
import soxr
from matplotlib.image import imsave

from harken.arrays import Floats
from harken.audio.audible import playback_speed
from harken.features import FrontEndSettings, signal_frames
from harken_offline.discovery.tracks import Track
from harken_offline.reports.page import data_uri

COLOUR_MAP = "magma"
_PICTURE_BANDS = 80
_RANGE_NATS = 50 * np.log(10) / 10  # 50 dB
_MP3_RATES_HZ = (8000, 16_000, 24_000, 32_000, 44_100)


@dataclass(frozen=True, slots=True)
class Example:
    """`left` and `width` place the unit in the picture, as shares of it."""

    caption: str
    picture: str
    sound: str
    left: float
    width: float


def picture_front_end(front_end: FrontEndSettings) -> FrontEndSettings:
    """The model's band and frames, with finer bands."""
    return msgspec.structs.replace(
        front_end,
        n_bands=_PICTURE_BANDS,
        fft_samples=2 * front_end.n_fft,
        band_scale="slaney",
        window="hann",
        n_mfcc=0,
    )


def brightness(samples: Floats, rate_hz: int, front_end: FrontEndSettings) -> Floats:
    """A spectrogram from 0 to 1, shaped (bands, frames), with the lowest band first."""
    levels = signal_frames(samples, picture_front_end(front_end), rate_hz=rate_hz).log_bands.T
    low = max(levels.max() - _RANGE_NATS, np.quantile(levels, 0.25))
    return ((levels - low) / max(levels.max() - low, 1)).clip(0, 1)


def make_example(
    track: Track, start_s: float, end_s: float, *, window_s: float, front_end: FrontEndSettings
) -> Example | None:
    """The unit in the middle of `window_s` of audio; None if the file can no longer be read."""
    first_s = max(0.0, (start_s + end_s - window_s) / 2)
    samples = track.samples(first_s, first_s + window_s)
    if not len(samples):
        return None
    jpeg = io.BytesIO()
    picture = brightness(samples, track.rate_hz, front_end)
    imsave(jpeg, picture, vmin=0, vmax=1, cmap=COLOUR_MAP, origin="lower", format="jpeg")
    shown_s = len(samples) / track.rate_hz
    left, right = np.clip((np.array([start_s, end_s]) - first_s) / shown_s, 0, 1)
    return Example(
        caption=f"{track_title(track)} at {start_s:.2f} s",
        picture=data_uri(jpeg.getvalue(), "image/jpeg"),
        sound=_sound_uri(samples, track.rate_hz, front_end),
        left=left,
        width=right - left,
    )


def track_title(track: Track) -> str:
    return f"{track.name}, channel {track.channel + 1}" if track.n_channels > 1 else track.name


def _sound_uri(samples: Floats, rate_hz: int, front_end: FrontEndSettings) -> str:
    speed = playback_speed(front_end.low_hz, front_end.high_hz)
    needed_hz = min(2.2 * front_end.high_hz, rate_hz) * speed
    played_hz = next((each for each in _MP3_RATES_HZ if each >= needed_hz), _MP3_RATES_HZ[-1])
    sound = soxr.resample(samples - samples.mean(), rate_hz * speed, played_hz)
    mp3 = io.BytesIO()
    soundfile.write(mp3, 0.7 * sound / np.abs(sound).max(initial=1e-9), played_hz, format="MP3")
    return data_uri(mp3.getvalue(), "audio/mpeg")
