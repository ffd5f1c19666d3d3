"""A clip's file and its row in `clips`. `clip_batch` decides which clips are kept."""

import io
import sqlite3
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import xxhash

from harken.audio.recent import clip_span_s
from harken.audio.recording import Recording
from harken.messages import Cluster, Detection
from harken.state_folder import CLIPS_FOLDER
from harken.store.database import insert_row

SPEECH_WITHHELD = "Withheld: someone may be speaking"
# Bits of `keep`, any of which exempts a clip from deletion. 1 is for users to set themselves.
KEEP_REVIEWED = 2
KEEP_NAMED = 4  # an accepted example of a cluster that has a name or a noise mark
KEEP_TAUGHT = 8  # it holds a sound that was taught from a search
_MAX_FLAC_RATE_HZ = 655_350  # a frame's header has 16 bits for the rate, in tens of hertz


def clip_file(state: Path, stored_path: str | None) -> Path | None:
    """None if the file is gone, or if a foreign database names one outside the clips' folder."""
    relative = Path(stored_path or "")
    inside = relative.parts[:1] == (CLIPS_FOLDER,) and ".." not in relative.parts
    return state / relative if inside and (state / relative).is_file() else None


def span_row(
    recording_id: int,
    channel: int,
    clip_s: tuple[float, float],
    sound_s: tuple[float, float],
    band_hz: tuple[float, float],
) -> dict[str, Any]:
    """A row of `clips` with no file and no event. Both spans are in the recording's seconds."""
    nothing = ("path", "withheld", "speech_checked", "clarity", "time")
    no_subject = ("label", "mixture", "cluster", "low_hz", "high_hz")
    return (
        dict.fromkeys(nothing + no_subject)
        | position_columns(sound_s, clip_s[0], clip_s[1] - clip_s[0])
        | {"event": 0, "name": "", "subject": "", "recording": recording_id, "channel": channel}
        | {"bytes": 0, "keep": 0, "merit": 0.0, "score": 1.0}
        | {"band_low_hz": band_hz[0], "band_high_hz": band_hz[1]}
    )


def clip_row(
    event_id: int,
    message: Detection | Cluster,
    recording_id: int,
    band_hz: tuple[float, float],
    recording: Recording,
) -> dict[str, Any]:
    """A row of `clips` with no file. It repeats its event's facts, since it may outlast it."""
    band_hz = (band_hz[0], min(band_hz[1], recording.rate_hz / 2))
    row = span_row(
        recording_id, message.channel, clip_span_s(message), sound_span_s(message), band_hz
    )
    row |= {
        "event": event_id,
        "name": f"{message.run}-{message.seq}",
        "subject": subject_of(message),
        "time": message.time and message.time.timestamp(),
    }
    if isinstance(message, Detection):
        return row | {"score": message.score, "label": message.label}
    return row | {
        "score": message.probability,
        "mixture": message.mixture,
        "cluster": message.merged_from or message.cluster,
        "low_hz": message.low_hz,
        "high_hz": message.high_hz,
    }


def insert_clip(database: sqlite3.Connection, row: Mapping[str, Any]) -> None:
    insert_row(database, "clips", row, or_ignore=True)


def encode_clip(samples: np.ndarray, rate_hz: int) -> tuple[bytes, str]:
    """A file's content and suffix. This takes more time than any other part of saving."""
    scaled = samples * 2**15
    scaled.clip(-(2**15), 2**15 - 1, out=scaled)
    is_16_bit = np.array_equal(whole := scaled.astype(np.int16), scaled)
    data, subtype = (whole, "PCM_16") if is_16_bit else (samples.clip(-1, 1), "PCM_24")
    # FLAC counts high rates in tens of hertz.
    fits_flac = rate_hz < 1 << 16 or (rate_hz % 10 == 0 and rate_hz <= _MAX_FLAC_RATE_HZ)
    suffix, level = ("flac", 0.0) if fits_flac else ("wav", None)
    buffer = io.BytesIO()
    soundfile.write(buffer, data, rate_hz, subtype, format=suffix, compression_level=level)
    return buffer.getvalue(), suffix


def subject_of(message: Detection | Cluster) -> str:
    if isinstance(message, Detection):
        return f"label {message.label}"
    return f"cluster {message.mixture} {message.merged_from or message.cluster}"


def sound_span_s(message: Detection | Cluster) -> tuple[float, float]:
    """A unit without its margins, or a detection's best window."""
    is_unit = isinstance(message, Cluster)
    return (message.start_s, message.end_s) if is_unit else clip_span_s(message)


def position_columns(
    sound_s: tuple[float, float], start_s: float, duration_s: float
) -> dict[str, Any]:
    """Where a clip lies in its recording, and where the sound lies in the clip."""
    return {
        "start_s": start_s,
        "duration_s": duration_s,
        "sound_start_s": max(0.0, sound_s[0] - start_s),
        "sound_end_s": min(duration_s, sound_s[1] - start_s),
    }


def stable_random(text: str) -> float:
    """A number from 0 to 1 that is as good as random, but always the same for the same text."""
    return xxhash.xxh32_intdigest(text.encode()) / 2**32
