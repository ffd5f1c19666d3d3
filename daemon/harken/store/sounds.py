"""The audio of a detection or unit: its clip, or else its span of the original file.

The dashboard and training both get their audio here.
"""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from harken.arrays import Floats
from harken.audio.files import AudioFile, read_span, span_of
from harken.audio.fingerprint import read_head
from harken.audio.recent import MAX_CLIP_S
from harken.audio.recording import Recording
from harken.errors import AudioError
from harken.messages import Cluster, ClusterChange, Detection
from harken.speech.detector import CONTEXT_S, holds_speech
from harken.store.annotations import Verdict
from harken.store.clips import (
    KEEP_NAMED,
    SPEECH_WITHHELD,
    clip_file,
    clip_row,
    position_columns,
    span_row,
)
from harken.store.counted import CountedAnalysis
from harken.store.database import Database, reading
from harken.store.events import EventReader, utc_time
from harken.store.naming import read_groups
from harken.store.samples import RANDOM_SHARE_OF_ID

NOT_KEPT = "No clip kept"
OUT_OF_REACH = "The original file is out of reach"
_LISTENING_CONTEXT_S = 2.0  # on each side, for a person who reviews a sound


@dataclass(frozen=True, kw_only=True)
class StoredClip:
    """The clip of a detection, which has a `label`, or of a unit, which has a `cluster`.

    `path` is a clip's own file or, if `is_original`, the whole recording. If it is None,
    `missing` says why. Get its audio from `read`, which withholds speech.
    """

    event: int
    key: str  # unlike `event`, never the same in another store
    path: Path | None
    is_original: bool
    rate_hz: int  # the true one, which a time-expanded original does not have in its header
    missing: str | None
    may_hold_speech: bool  # nobody has checked, and its source is not set to keep speech
    duration_s: float
    # The sound within the clip: a detection's best window, or the unit without its margins.
    start_s: float
    end_s: float
    source: str
    site: str
    recording: str  # the file, or a name for one unbroken capture
    recording_id: int
    channel: int
    offset_s: float  # where the clip starts in the recording
    time: datetime | None
    band_hz: tuple[float, float]  # where the model listened
    score: float  # of a unit: the probability of its cluster
    clarity: float | None  # of a unit, from 0 to 1: how far it stands out from its clip
    label: str | None
    mixture: str | None
    cluster: int | None  # after every merge
    low_hz: float | None
    high_hz: float | None
    name: str | None  # the cluster's; the label of a class, if the person chose one
    noise: bool
    is_new: bool  # it came after its cluster was named or marked, and nobody has checked it
    verdict: Verdict | None  # a rejected unit does not belong to its cluster's name
    new_label: str | None  # with `relabelled`

    @property
    def is_checked(self) -> bool:
        """Whether a person has judged it, or marked its cluster."""
        return bool(self.verdict or self.name or self.noise)

    @property
    def span_in_file(self) -> tuple[float, float, int]:
        """The start, end and channel (from 0) of the clip in `path`."""
        start_s, channel = (self.offset_s, self.channel - 1) if self.is_original else (0.0, 0)
        return start_s, start_s + self.duration_s, channel

    def refusal(self) -> str | None:
        """Why the audio cannot be shown or copied. Unlike `missing`, this may read it."""
        if self.path is None:
            return self.missing
        if not self.may_hold_speech:
            return None
        try:
            modified_ns = self.path.stat().st_mtime_ns
            is_spoken = _is_spoken_in(self.path, modified_ns, self.rate_hz, *self.span_in_file)
        except OSError:
            return OUT_OF_REACH if self.is_original else NOT_KEPT
        except AudioError as error:
            return str(error)
        return SPEECH_WITHHELD if is_spoken else None

    def read(self, *, keep_speech: bool = False) -> tuple[Floats, int]:
        """The clip's samples and their rate. Raises `AudioError` if they cannot be had.

        `keep_speech` is for a caller that neither stores nor shows them.
        """
        refusal = self.missing if keep_speech else self.refusal()
        if refusal or self.path is None:
            raise AudioError(refusal)
        start_s, end_s, channel = self.span_in_file
        with AudioFile(self.path, rate_hz=self.rate_hz) as audio:
            samples = span_of(audio, start_s, end_s, channel=channel)
        if not len(samples):
            raise AudioError(f"{self.path}: this part can no longer be read")
        return samples, audio.rate_hz


@lru_cache(maxsize=4096)
def _is_spoken_in(
    path: Path, modified_ns: int, rate_hz: int, start_s: float, end_s: float, channel: int
) -> bool:
    """`modified_ns` keeps a cached answer from passing to other audio at the same path."""
    with AudioFile(path, rate_hz=rate_hz) as audio:
        rate_hz = audio.rate_hz
        samples = span_of(audio, start_s - CONTEXT_S, end_s + CONTEXT_S, channel=channel)
    # Damage in the context before the clip ends the reading there, so read the clip alone.
    if len(samples) < (end_s - max(0.0, start_s - CONTEXT_S)) * rate_hz - 1:
        samples = read_span(path, start_s, end_s, channel=channel, rate_hz=rate_hz)
    if not len(samples):
        raise AudioError(f"{path}: this part can no longer be read")
    return holds_speech(samples, rate_hz)


class ClipFinder:
    """Finds the audio of events and spans. It caches what it learns, so make one for each job."""

    def __init__(self, database: Database, state: Path) -> None:
        self._database = database
        self._state = state
        self._reader = EventReader(database)
        self._groups = cache(lambda: read_groups(database))
        self._recording = cache(self._read_recording)
        self._original = cache(self._find_original)

    def of_event(self, event: int, *, with_context: bool = False) -> StoredClip | None:
        """None if there is no such detection or unit. Context needs the original file."""
        row = self._database.execute("SELECT * FROM clips WHERE event = ?", (event,)).fetchone()
        row = row or row_without_file(self._database, event, self._reader)
        if row and with_context and self._original(row["recording"]):
            before_s = min(_LISTENING_CONTEXT_S, row["start_s"])
            row = dict(row) | {
                "path": None,
                "start_s": row["start_s"] - before_s,
                "duration_s": before_s + row["duration_s"] + _LISTENING_CONTEXT_S,
                "sound_start_s": before_s + row["sound_start_s"],
                "sound_end_s": before_s + row["sound_end_s"],
            }
        return self._clip(row) if row else None

    def of_events(self, events: Iterable[int]) -> list[StoredClip]:
        return list(filter(None, map(self.of_event, events)))

    def of_result(
        self, analysis: CountedAnalysis, event: Detection | Cluster, *, original_label: str | None
    ) -> StoredClip:
        """For an event of `Results`, which may have been made at a new threshold and have no id.

        A clip that was kept of the same sound is used if there is one.
        """
        label = original_label or (event.label if isinstance(event, Detection) else None)
        start_s = event.peak_start_s if isinstance(event, Detection) else event.start_s
        row = self._database.execute(
            """SELECT * FROM clips WHERE recording = ?1 AND start_s BETWEEN ?2 - ?7 AND ?3
                AND channel = ?4 AND label IS ?5
                AND start_s + sound_start_s BETWEEN min(?2, ?6) - 1e-3 AND ?3 - 1e-3
                AND (label IS NOT NULL OR abs(start_s + sound_start_s - ?6) < 1e-3)
            ORDER BY abs(start_s + sound_start_s - ?6), path IS NULL""",
            (
                *(analysis.recording_id, event.start_s, event.end_s, event.channel),
                *(label, start_s, MAX_CLIP_S),
            ),
        ).fetchone()
        band_hz = (0, analysis.recording.rate_hz / 2)
        return self._clip(
            row or clip_row(0, event, analysis.recording_id, band_hz, analysis.recording)
        )

    def of_span(
        self, recording: int, channel: int, span_s: tuple[float, float], *, margin_s: float
    ) -> StoredClip:
        """Any span with its margins, from the original file or else from a clip that holds it.

        `event` is that clip's, or 0.
        """
        (start_s, end_s), facts = span_s, self._recording(recording)
        clip_s = (max(0.0, start_s - margin_s), end_s + margin_s)
        row = span_row(recording, channel, clip_s, span_s, (0.0, facts["rate_hz"] / 2))
        if not self.original(recording):
            holding = self._database.execute(
                """SELECT event, path, withheld, speech_checked, start_s, duration_s FROM clips
                WHERE recording = ?1 AND channel = ?2
                    AND start_s BETWEEN ?3 - ?4 AND ?3 AND start_s + duration_s > ?3
                ORDER BY path IS NULL, min(?3 - start_s, start_s + duration_s - ?3) DESC""",
                (recording, channel, (start_s + end_s) / 2, MAX_CLIP_S),
            ).fetchone()
            if holding:
                row |= dict(holding) | position_columns(
                    span_s, holding["start_s"], holding["duration_s"]
                )
        start_time = self.recording_at(recording, start_s).start_time
        time = start_time and start_time.timestamp() + start_s
        return self._clip(row | {"name": f"{facts['key']} {channel} {start_s:.3f}", "time": time})

    def has(self, recording: int) -> bool:
        return self._recording(recording) is not None

    def latest_recordings(self, source: str, file: str | None, limit: int) -> list[int]:
        query = "SELECT id FROM recordings WHERE source = ? AND file IS ? ORDER BY id DESC LIMIT ?"
        return [each for (each,) in self._database.execute(query, (source, file, limit))]

    def original(self, recording: int) -> Path | None:
        """The file of a recording, if it can be reached."""
        return self._original(recording) if self._recording(recording)["file"] else None

    def duration_s(self, recording: int) -> float:
        return self._recording(recording)["duration_s"] or 0.0

    def recording_at(self, recording: int, time_s: float) -> Recording:
        """With the start time that held then, since a live source's clock may have been set."""
        facts, start_time = self._recording(recording), None
        if not facts["file"]:
            query = """SELECT start_time FROM analyses JOIN effort ON analysis = id
                WHERE recording = ? AND counted AND start_s <= ? ORDER BY start_s DESC"""
            (start_time,) = self._database.execute(query, (recording, time_s)).fetchone() or [None]
        same = ("source", "site", "file", "rate_hz", "channels")
        time = utc_time(start_time or facts["start_time"])
        return Recording(**{name: facts[name] for name in same}, start_time=time)

    def listed(self) -> list[StoredClip]:
        """Every row of `clips`, oldest first."""
        rows = self._database.execute("SELECT * FROM clips ORDER BY event").fetchall()
        return list(map(self._clip, rows))

    def originals(self) -> dict[Path, int]:
        """A file for each recording whose original is in reach, with its true rate in hertz."""
        query = "SELECT id, rate_hz FROM recordings WHERE file IS NOT NULL"
        rows = self._database.execute(query).fetchall()
        return {file: rate_hz for number, rate_hz in rows if (file := self._original(number))}

    def _clip(self, row: Mapping[str, Any]) -> StoredClip:
        recording = self._recording(row["recording"])
        own = clip_file(self._state, row["path"])
        original = None
        if recording["file"] and not own and (recording["keep_speech"] or not row["withheld"]):
            original = self._original(row["recording"])
        missing = row["withheld"] or (OUT_OF_REACH if recording["file"] else NOT_KEPT)
        group = self._groups().of(row["mixture"], row["cluster"]) if row["mixture"] else None
        answer = self._database.execute(
            """SELECT verdict, new_label FROM verdicts JOIN annotations ON id = annotation
            WHERE verdicts.event = ?""",
            (row["event"],),
        ).fetchone()
        same = ("event", "channel", "score", "clarity", "label", "mixture", "low_hz", "high_hz")
        left_s = (recording["duration_s"] or float("inf")) - row["start_s"]
        return StoredClip(
            **{column: row[column] for column in same},
            key=row["name"],
            path=own or original,
            is_original=bool(original),
            rate_hz=recording["rate_hz"],
            missing=None if own or original else missing,
            may_hold_speech=not (recording["keep_speech"] or (own and row["speech_checked"])),
            duration_s=row["duration_s"] if own or left_s <= 0 else min(row["duration_s"], left_s),
            start_s=row["sound_start_s"],
            end_s=row["sound_end_s"],
            source=recording["source"],
            site=recording["site"],
            recording=recording["file"] or recording["key"],
            recording_id=row["recording"],
            offset_s=row["start_s"],
            time=utc_time(row["time"]),
            band_hz=(row["band_low_hz"], row["band_high_hz"]),
            cluster=group.cluster if group else None,
            name=group.name if group else None,
            noise=group.noise if group else False,
            is_new=bool(group and group.is_marked and not (answer or row["keep"] & KEEP_NAMED)),
            verdict=answer and answer["verdict"],
            new_label=answer and answer["new_label"],
        )

    def _read_recording(self, recording: int) -> Mapping[str, Any]:
        query = """SELECT key, source, name AS site, file, duration_s, head, n_filled, keep_speech,
            rate_hz, channels, start_time
            FROM recordings JOIN sites ON sites.id = site WHERE recordings.id = ?"""
        return self._database.execute(query, (recording,)).fetchone()

    def _find_original(self, recording: int) -> Path | None:
        """A file that still holds the whole recording. A reused name must not play other audio."""
        facts = self._recording(recording)
        query = """SELECT path, bytes, modified_ns FROM files WHERE recording = ?1
            AND coalesce(n_filled >= ?2, 1) ORDER BY id DESC"""
        for path, *stamp in self._database.execute(query, (recording, facts["n_filled"])):
            with suppress(OSError, AudioError):
                file = Path(os.fsdecode(path))
                status = file.stat()
                is_unchanged = [status.st_size, status.st_mtime_ns] == stamp
                if is_unchanged or read_head(file) == facts["head"]:
                    return file
        return None


def row_without_file(
    database: Database, event: int, reader: EventReader | None = None
) -> dict[str, Any] | None:
    """The row of `clips` that would point at an event's audio in the original."""
    for _, message in (reader or EventReader(database)).select("WHERE id = ?", (event,)):
        if not isinstance(message, ClusterChange):
            recording_id, rate_hz, low_hz, high_hz = database.execute(
                """SELECT events.recording, rate_hz, settings.low_hz, settings.high_hz FROM events
                JOIN recordings ON recordings.id = events.recording
                JOIN analyses ON analyses.id = analysis
                JOIN settings ON settings.id = analyses.settings WHERE events.id = ?""",
                (event,),
            ).fetchone()
            recording = Recording(source=message.source, rate_hz=rate_hz)
            return clip_row(event, message, recording_id, (low_hz, high_hz), recording)
    return None


def stored_clips(state: Path) -> list[StoredClip]:
    """Every clip whose file is there, oldest first. A daemon may be running."""
    with reading(state) as database:
        return [
            each
            for each in ClipFinder(database, state).listed()
            if each.path and not each.is_original
        ]


def training_clips(state: Path, *, n_archived: int) -> list[StoredClip]:
    """Every clip, each answer once, and about `n_archived` of an archive's other detections.

    Those whose audio cannot be had are there too, so that the caller can say so. A cluster's new
    examples are not, since they may be its name's sound or another.
    """
    with reading(state) as database:
        sounds = ClipFinder(database, state)
        answered = {event for (event,) in database.execute("SELECT event FROM annotations")}
        sample = database.execute(
            f"""SELECT id FROM events WHERE label IS NOT NULL AND counted AND archived
            AND id NOT IN (SELECT event FROM clips)
            ORDER BY {RANDOM_SHARE_OF_ID} LIMIT ?""",
            (n_archived,),
        )
        clips = sounds.listed() + sounds.of_events(event for (event,) in sample.fetchall())
    # An answer is learnt from the audio that the person heard, not from each later detection of it.
    return [each for each in clips if each.event in answered or not (each.verdict or each.is_new)]
