"""A clip as a picture, and as sound that a person can hear."""

import io
import math
import sqlite3
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import soxr
from PIL import Image

from harken.audio.audible import playback_speed
from harken.audio.files import read_audio
from harken.features.front_end import signal_frames
from harken.features.mel import band_centres_hz
from harken.formats.picture import picture_settings, shades

# From silence to loud: darkness through violet and orange to cream. The live view asks for it too.
_PALETTE_STOPS = [(12, 14, 28), (52, 22, 92), (150, 44, 108), (234, 104, 62), (252, 240, 176)]
PALETTE = bytes(
    round(np.interp(shade, np.linspace(0, 255, len(stops)), stops))
    for shade in range(256)
    for stops in zip(*_PALETTE_STOPS, strict=True)
)
_COLUMNS = 640
_MAX_COLUMNS_PER_S = 300
_MIN_CONTRAST = 5.0  # in natural logs of power: how far a faint clip's picture is brightened
_PLAYED_RATE_HZ = 48_000
_PLAYED_PEAK = 0.7


def describe_clip(row: sqlite3.Row) -> dict[str, Any]:
    """What a page shows of a row of `clips`."""
    names = ("event", "duration_s", "sound_start_s", "sound_end_s")
    return {name: row[name] for name in names} | {
        "version": Path(row["path"]).stem,  # an event's number can recur in a new database
        "speed": _speed(row),
        "bands_hz": _axis_hz(row["band_low_hz"], row["band_high_hz"]),
    }


def _speed(row: sqlite3.Row) -> float:
    return playback_speed(
        row["low_hz"] or row["band_low_hz"], row["high_hz"] or row["band_high_hz"]
    )


def clip_picture(path: Path, row: sqlite3.Row) -> bytes:
    """A PNG of what stands above each band's noise, brightened until the loudest of it is white."""
    samples, rate_hz = read_audio(path)
    columns_per_s = min(_MAX_COLUMNS_PER_S, _COLUMNS * rate_hz / len(samples))
    band_hz = (row["band_low_hz"], row["band_high_hz"])
    settings = picture_settings(rate_hz, band_hz, columns_per_s=columns_per_s)
    centred = np.pad(
        samples[:, 0], (settings.frame_samples - settings.step_samples) // 2, "reflect"
    )
    levels = signal_frames(centred, settings, rate_hz=rate_hz).log_bands
    floor = np.quantile(levels, 0.4, axis=0)
    # A steady tone is its own band's floor, and must still show.
    levels -= np.minimum(floor, np.median(floor) + 3)
    top = max(float(np.quantile(levels, 0.999)), _MIN_CONTRAST)
    image = Image.fromarray(shades(levels, top=top).T[::-1].copy())
    image.putpalette(PALETTE)
    image.save(content := io.BytesIO(), "PNG", compress_level=1)
    return content.getvalue()


def clip_sound(path: Path, row: sqlite3.Row) -> bytes:
    """A WAV at one loudness. Rumble under the model's band goes first, or it would set the gain."""
    samples, rate_hz = read_audio(path)
    low_hz, n_samples = max(row["band_low_hz"], 5), len(samples)
    # Rumble that starts or stops abruptly would pass the filter as a click.
    from_ends = np.minimum(np.arange(n_samples), np.arange(n_samples)[::-1])
    fade = np.sin(np.pi / 2 * (from_ends / min(8 * rate_hz / low_hz, n_samples / 8)).clip(max=1))
    ratios = np.fft.rfftfreq(n_samples, 1 / rate_hz) / low_hz
    spectrum = np.fft.rfft(samples[:, 0] * fade**2) * (ratios**6 / np.sqrt(1 + ratios**12))
    sound = np.fft.irfft(spectrum, n_samples).astype(np.float32)
    sound = soxr.resample(sound, rate_hz * _speed(row), _PLAYED_RATE_HZ)
    # A few clicks may clip rather than keep all the rest quiet.
    peak = float(np.quantile(np.abs(sound), 0.9995)) if len(sound) else 0.0
    sound = (sound * (_PLAYED_PEAK / max(peak, 1e-6))).clip(-1, 1)
    soundfile.write(content := io.BytesIO(), sound, _PLAYED_RATE_HZ, "PCM_16", format="wav")
    return content.getvalue()


@lru_cache(maxsize=64)
def _axis_hz(low_hz: float, high_hz: float) -> list[float]:
    """The frequencies at even steps up a picture."""
    settings = picture_settings(math.ceil(2 * high_hz), (low_hz, high_hz), columns_per_s=100)
    return np.quantile(band_centres_hz(settings), np.linspace(0, 1, 9)).round().tolist()
