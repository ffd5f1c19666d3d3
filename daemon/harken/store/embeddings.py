"""Embeddings of the sounds that people have checked in an archive, whose files may be taken away.

Retraining reads them in place of the audio. Live audio needs none, since its clips are kept.
"""

import io
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from harken.errors import AudioError
from harken.identity import fingerprint
from harken.species.stage import AnySpecies, Scored, score_signal, without_heads
from harken.store.clips import stable_random
from harken.store.database import Database, reading, transaction, wait_for_others
from harken.store.examples import answered_spans
from harken.store.sounds import ClipFinder, StoredClip, training_clips

MAX_UNCHECKED_CLIPS = 300  # that show retraining what else there is to hear
_CLIPS_PER_COMMIT = 32


class EmbeddedClip(NamedTuple):
    """All times count from the clip's start. The scores are those of the model without heads."""

    windows: Scored
    duration_s: float
    sound_s: tuple[float, float]


def embedder_id(part: AnySpecies) -> str:
    """It is the same for a model and for all that are retrained from it."""
    return fingerprint((part.base, part.joined))


def read_embeddings(states: Sequence[Path], part: AnySpecies) -> dict[str, EmbeddedClip]:
    """By the key of each `StoredClip`."""
    found: dict[str, EmbeddedClip] = {}
    query = "SELECT clip, windows FROM embeddings WHERE embedder = ?"
    for state in states:
        with reading(state) as database:
            rows = database.execute(query, (embedder_id(part),))
            found |= {key: _decode(content) for key, content in rows}
    return found


def keep_embeddings(database: Database, state: Path, load: Callable[[], AnySpecies | None]) -> None:
    """Embed each checked sound that has only its original file, and once a sample of the others.

    `load` gives the model, and is called only if there is such a sound.
    """
    sounds = ClipFinder(database, state)
    query = """SELECT event, name FROM clips JOIN recordings ON id = recording
        WHERE keep > 0 AND path IS NULL AND withheld IS NULL AND file IS NOT NULL"""
    kept = database.execute(query).fetchall()
    taught = [each for each in answered_spans(database, sounds) if each.is_original]
    if not (kept or taught) or not (part := load()) or not part.space.width:
        return
    embedder = embedder_id(part)
    query = "SELECT clip FROM embeddings WHERE embedder = ?"
    done = {key for (key,) in database.execute(query, (embedder,))}
    clips = taught + sounds.of_events(event for event, key in kept if key not in done)
    clips = [each for each in clips if each.is_original and each.key not in done]
    _save(database, clips, part)
    if clips and not done:
        others = training_clips(state, n_archived=MAX_UNCHECKED_CLIPS)
        others = [each for each in others if each.is_original and not each.is_checked]
        _save(database, sample_of(others), part)


def sample_of(clips: Sequence[StoredClip]) -> list[StoredClip]:
    """At most `MAX_UNCHECKED_CLIPS`, and mostly the same ones when a few are added or removed."""
    return sorted(clips, key=lambda each: stable_random(each.key))[:MAX_UNCHECKED_CLIPS]


def _save(database: Database, clips: Sequence[StoredClip], part: AnySpecies) -> None:
    embedder, bare = embedder_id(part), without_heads(part)
    for first in range(0, len(clips), _CLIPS_PER_COMMIT):
        rows = []
        for clip in clips[first : first + _CLIPS_PER_COMMIT]:
            with suppress(AudioError):  # retraining reports it
                samples, rate_hz = clip.read(keep_speech=True)
                windows = score_signal(bare, samples, rate_hz=rate_hz)
                embedded = EmbeddedClip(windows, len(samples) / rate_hz, (clip.start_s, clip.end_s))
                rows.append((clip.key, embedder, _encode(embedded)))
        wait_for_others(database)
        with transaction(database):
            database.executemany("INSERT OR REPLACE INTO embeddings VALUES (?, ?, ?)", rows)


def _encode(clip: EmbeddedClip) -> bytes:
    buffer, (spans_s, scores, features) = io.BytesIO(), clip.windows
    np.savez(
        buffer,
        times_s=[clip.duration_s, *clip.sound_s],
        spans_s=spans_s,
        scores=scores.astype(np.float16),
        features=features,
    )
    return buffer.getvalue()


def _decode(content: bytes) -> EmbeddedClip:
    with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
        duration_s, start_s, end_s = arrays["times_s"].tolist()
        spans_s = list(map(tuple, arrays["spans_s"].tolist()))
        windows = Scored(spans_s, arrays["scores"].astype(np.float32), arrays["features"])
    return EmbeddedClip(windows, duration_s, (start_s, end_s))
