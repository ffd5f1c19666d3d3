"""A stored clip as the dashboard describes, draws and plays it."""

import sqlite3
from pathlib import Path
from typing import Any

from harken.audio.audible import playback_speed
from harken.audio.files import read_audio
from harken.formats import clip


def describe_clip(row: sqlite3.Row) -> dict[str, Any]:
    """What a page shows of a row of `clips`."""
    names = ("event", "duration_s", "sound_start_s", "sound_end_s")
    return {name: row[name] for name in names} | {
        "version": Path(row["path"]).stem,  # an event's number can recur in a new database
        "speed": _speed(row),
        "bands_hz": clip.picture_axis_hz(_band_hz(row)),
    }


def clip_picture(path: Path, row: sqlite3.Row) -> bytes:
    samples, rate_hz = read_audio(path)
    return clip.clip_picture(samples[:, 0], rate_hz, _band_hz(row))


def clip_sound(path: Path, row: sqlite3.Row) -> bytes:
    samples, rate_hz = read_audio(path)
    return clip.clip_sound(samples[:, 0], rate_hz, _band_hz(row), speed=_speed(row))


def _band_hz(row: sqlite3.Row) -> clip.BandHz:
    return row["band_low_hz"], row["band_high_hz"]


def _speed(row: sqlite3.Row) -> float:
    return playback_speed(
        row["low_hz"] or row["band_low_hz"], row["high_hz"] or row["band_high_hz"]
    )
