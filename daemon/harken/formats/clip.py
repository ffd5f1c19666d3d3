"""A clip as a picture, and as sound that a person can hear, for the dashboard and the reports.

Every function takes the samples of one channel, their rate, and the band that is of interest.
"""

import io
import math
from functools import lru_cache
from typing import Literal

import numpy as np
import soundfile
import soxr
from msgspec.structs import replace
from numpy.typing import NDArray
from PIL import Image

from harken.arrays import Floats
from harken.audio.resample import finite_samples
from harken.features.front_end import signal_frames
from harken.features.mel import band_centres_hz
from harken.formats.picture import PALETTE, picture_settings, shades

BandHz = tuple[float, float]

# The numbers here only set how a clip looks and sounds. They change no result.
_COLUMNS = 640
# Finer columns would show nothing new, except of ultrasound, where sounds are shorter.
_MAX_COLUMNS_PER_S = 300
_MIN_CYCLES_PER_COLUMN = 40
_MIN_FRAME_LENGTHS = 16  # in a clip, or a short one would be smeared in time
_FLOOR_QUANTILE = 0.4
# These two are in natural logs of power.
_MAX_FLOOR_RISE = 3.0  # above the median band's floor
_MIN_CONTRAST = 5.0  # limits how far a faint clip's picture is brightened
_WAV_RATE_HZ = 48_000
_MP3_RATES_HZ = (8000, 16_000, 24_000, 32_000, 44_100)
_PLAYED_PEAK = 0.7


def clip_shades(
    samples: Floats, rate_hz: int, band_hz: BandHz, *, max_columns: int = _COLUMNS
) -> NDArray[np.uint8]:
    """What stands above each band's noise, brightened until the loudest of it is 255.

    The result is shaped (bands, columns), with the highest band first.
    """
    finest_per_s = max(_MAX_COLUMNS_PER_S, band_hz[1] / _MIN_CYCLES_PER_COLUMN)
    columns_per_s = min(finest_per_s, max_columns * rate_hz / len(samples))
    settings = picture_settings(rate_hz, band_hz, columns_per_s=columns_per_s)
    longest_frame = max(settings.step_samples, len(samples) // _MIN_FRAME_LENGTHS)
    if settings.frame_samples > longest_frame:
        settings = replace(settings, frame_samples=longest_frame, fft_samples=settings.n_fft)
    centred = np.pad(samples, (settings.frame_samples - settings.step_samples) // 2, "reflect")
    levels = signal_frames(centred, settings, rate_hz=rate_hz).log_bands
    floor = np.quantile(levels, _FLOOR_QUANTILE, axis=0)
    # A steady tone is its own band's floor, and must still show.
    levels -= np.minimum(floor, np.median(floor) + _MAX_FLOOR_RISE)
    top = max(float(np.quantile(levels, 0.999)), _MIN_CONTRAST)
    return shades(levels, top=top).T[::-1].copy()


def clip_picture(
    samples: Floats,
    rate_hz: int,
    band_hz: BandHz,
    *,
    max_columns: int = _COLUMNS,
    form: Literal["png", "jpeg"] = "png",
) -> bytes:
    """The clip's spectrogram in colour. JPEG is for pages that embed hundreds of them."""
    image = Image.fromarray(clip_shades(samples, rate_hz, band_hz, max_columns=max_columns))
    image.putpalette(PALETTE)
    content = io.BytesIO()
    if form == "jpeg":
        image.convert("RGB").save(content, form)
    else:
        image.save(content, form, compress_level=1)
    return content.getvalue()


@lru_cache(maxsize=64)
def picture_axis_hz(band_hz: BandHz, *, n_marks: int = 9) -> list[float]:
    """The frequencies at even steps up the picture of a clip whose rate can hold the band."""
    settings = picture_settings(math.ceil(2 * band_hz[1]), band_hz, columns_per_s=100)
    return np.quantile(band_centres_hz(settings), np.linspace(0, 1, n_marks)).round().tolist()


def clip_sound(
    samples: Floats,
    rate_hz: int,
    band_hz: BandHz,
    *,
    speed: float = 1.0,
    form: Literal["wav", "mp3"] = "wav",
) -> bytes:
    """The clip at one loudness, played at `speed`. MP3 is for pages that embed hundreds."""
    played_hz = _WAV_RATE_HZ
    if form == "mp3":
        needed_hz = min(2.2 * band_hz[1], rate_hz) * speed  # a tenth over the Nyquist rate
        played_hz = next((each for each in _MP3_RATES_HZ if each >= needed_hz), _MP3_RATES_HZ[-1])
    # Rumble under the band goes first, or it would set the gain.
    sound = _high_passed(finite_samples(samples), rate_hz, max(band_hz[0], 5))
    sound = soxr.resample(sound, rate_hz * speed, played_hz)
    # A few clicks may clip rather than keep all the rest quiet.
    peak = float(np.quantile(np.abs(sound), 0.9995)) if len(sound) else 0.0
    sound = (sound * (_PLAYED_PEAK / max(peak, 1e-6))).clip(-1, 1)
    soundfile.write(content := io.BytesIO(), sound, played_hz, format=form)
    return content.getvalue()


def _high_passed(samples: Floats, rate_hz: int, low_hz: float) -> Floats:
    """A sixth-order Butterworth response, without a shift in time."""
    n_samples = len(samples)
    # Rumble that starts or stops abruptly would pass the filter as a click.
    from_ends = np.minimum(np.arange(n_samples), np.arange(n_samples)[::-1])
    fade = np.sin(np.pi / 2 * (from_ends / min(8 * rate_hz / low_hz, n_samples / 8)).clip(max=1))
    ratios = np.fft.rfftfreq(n_samples, 1 / rate_hz) / low_hz
    spectrum = np.fft.rfft(samples * fade**2) * (ratios**6 / np.sqrt(1 + ratios**12))
    return np.fft.irfft(spectrum, n_samples).astype(np.float32)
