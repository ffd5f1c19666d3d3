"""A clip as the dashboard describes, draws and plays it."""

import re
from typing import Any

from harken.audio.audible import playback_speed
from harken.errors import AudioError
from harken.formats.clip import clip_picture, clip_sound, picture_axis_hz
from harken.store.clips import encode_clip
from harken.store.sounds import StoredClip


def describe_clip(clip: StoredClip) -> dict[str, Any]:
    return {
        "event": clip.event,
        "duration_s": clip.duration_s,
        "sound_start_s": clip.start_s,
        "sound_end_s": clip.end_s,
        "version": clip.key,  # an event's number can recur in a new database
        "speed": _speed(clip),
        "bands_hz": picture_axis_hz(clip.band_hz),
    }


def clip_place(clip: StoredClip) -> dict[str, Any]:
    """When and where its sound was heard."""
    return {
        "time": clip.time and clip.time.timestamp(),
        "site": clip.site,
        "file": clip.recording,
        "channel": clip.channel,
        "start_s": clip.offset_s + clip.start_s,
    }


def picture(clip: StoredClip) -> bytes:
    return clip_picture(*clip.read(), clip.band_hz)


def sound(clip: StoredClip) -> bytes:
    return clip_sound(*clip.read(), clip.band_hz, speed=_speed(clip))


def download(clip: StoredClip) -> tuple[bytes, str]:
    """The clip as it was recorded, and a name for its file."""
    if refusal := clip.refusal():
        raise AudioError(refusal)
    if clip.path and not clip.is_original:
        content, suffix = clip.path.read_bytes(), clip.path.suffix[1:]
    else:
        content, suffix = encode_clip(*clip.read())
    names = (clip.new_label or clip.label or f"cluster {clip.cluster}", clip.site)
    subject, site = (re.sub(r"[^\w-]+", "-", each)[:50] for each in names)
    when = f"{clip.time:%Y%m%dT%H%M%SZ}" if clip.time else clip.event
    return content, f"{subject}_{site}_ch{clip.channel}_{when}.{suffix}"


def _speed(clip: StoredClip) -> float:
    return playback_speed(clip.low_hz or clip.band_hz[0], clip.high_hz or clip.band_hz[1])
