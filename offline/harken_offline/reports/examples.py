"""A stretch of a recording as a small picture and a sound, to embed in a page."""

from dataclasses import dataclass

import numpy as np

from harken.arrays import Floats
from harken.audio.audible import playback_speed
from harken.formats.clip import BandHz, clip_picture, clip_sound
from harken.speech.detector import CONTEXT_S, holds_speech
from harken.store.clips import SPEECH_WITHHELD
from harken_offline.discovery.tracks import Track
from harken_offline.reports.page import data_uri

_PICTURE_COLUMNS = 250


@dataclass(frozen=True, slots=True)
class RenderedExample:
    """`left` and `width` place the unit in the picture, as shares of it.

    With neither picture nor sound, `missing` says why.
    """

    caption: str
    picture: str | None = None
    sound: str | None = None
    left: float = 0
    width: float = 0
    missing: str = SPEECH_WITHHELD


def make_example(
    track: Track,
    start_s: float,
    end_s: float,
    *,
    window_s: float,
    band_hz: BandHz,
    keep_speech: bool = False,
) -> RenderedExample | None:
    """The unit in the middle of `window_s` of audio; None if the file can no longer be read."""
    first_s = max(0.0, (start_s + end_s - window_s) / 2)
    samples = track.samples(first_s, first_s + window_s)
    if not len(samples):
        return None
    caption = f"{track_title(track)} at {start_s:.2f} s"
    if not keep_speech and is_spoken_in(track, first_s, first_s + window_s):
        return RenderedExample(caption)
    sound_s = (start_s - first_s, end_s - first_s)
    return rendered_example(caption, samples, track.rate_hz, band_hz, sound_s)


def rendered_example(
    caption: str, samples: Floats, rate_hz: int, band_hz: BandHz, sound_s: tuple[float, float]
) -> RenderedExample:
    """`sound_s` is where the sound lies in the samples."""
    jpeg = clip_picture(samples, rate_hz, band_hz, max_columns=_PICTURE_COLUMNS, form="jpeg")
    mp3 = clip_sound(samples, rate_hz, band_hz, speed=playback_speed(*band_hz), form="mp3")
    left, right = np.clip(np.array(sound_s) * rate_hz / len(samples), 0, 1)
    return RenderedExample(
        caption=caption,
        picture=data_uri(jpeg, "image/jpeg"),
        sound=data_uri(mp3, "audio/mpeg"),
        left=left,
        width=right - left,
    )


def is_spoken_in(track: Track, start_s: float, end_s: float) -> bool:
    """Whether someone speaks in a stretch of the track, or right beside it."""
    return holds_speech(track.samples(start_s - CONTEXT_S, end_s + CONTEXT_S), track.rate_hz)


def track_title(track: Track) -> str:
    return f"{track.name}, channel {track.channel + 1}" if track.n_channels > 1 else track.name
