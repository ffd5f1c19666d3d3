"""Clips of detections and of each cluster's best examples, within a byte quota.

A clip's row is committed before its file is written, and outlives its file. So whenever the
daemon dies, every file that it wrote is in the table, and it deletes no file that is not.
"""

import io
import json
import shutil
import sqlite3
from collections.abc import Mapping, Sequence, Set
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import xxhash

from harken.audio.recent import MAX_CLIP_S, Excerpt, clip_span_s
from harken.audio.recording import Recording
from harken.audio.resample import finite_samples
from harken.messages import Cluster, Detection
from harken.speech.detector import holds_speech
from harken.state_folder import CLIPS_FOLDER
from harken.store.entries import Analysis

EXAMPLES_PER_CLUSTER = 24
SPEECH_WITHHELD = "Withheld: someone may be speaking"
# Bits of `keep`, any of which exempts a clip from deletion. 1 is for users to set themselves.
KEEP_REVIEWED = 2
KEEP_NAMED = 4
KEEP_TAUGHT = 8
_CLUSTERS_SHARE = 0.25  # of a full quota
_NEWEST_KEPT = 5  # of each class
_MAX_FLAC_RATE_HZ = 655_350
# Clips leave this much of the disk to the database: the lesser of the two.
_RESERVE_BYTES = 256 << 20
_RESERVE_SHARE = 0.05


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
        | placed(sound_s, clip_s[0], clip_s[1] - clip_s[0])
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
    """A row of `clips` with no file. It describes itself, since a kept one outlives its event."""
    band_hz = (band_hz[0], min(band_hz[1], recording.rate_hz / 2))
    row = span_row(recording_id, message.channel, clip_span_s(message), _sound_s(message), band_hz)
    row |= {
        "event": event_id,
        "name": f"{message.run}-{message.seq}",
        "subject": _subject(message),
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
    query = f"INSERT OR IGNORE INTO clips ({', '.join(row)}) VALUES (:{', :'.join(row)})"
    database.execute(query, row)


class ClipBatch:
    """The clips of one transaction: `offer` inside it, `write` after its commit.

    The clusters in `marked`, by mixture, go on collecting their best examples outside the quota.
    """

    def __init__(
        self,
        database: sqlite3.Connection,
        state: Path,
        *,
        quota_bytes: int,
        marked: Mapping[str, Set[int]],
    ) -> None:
        self._marked = marked
        self._database = database
        self._state = state
        self._quota_bytes = quota_bytes
        self._usage: dict[str, int] | None = None
        self._unwritten: dict[str, bytes] = {}
        self._examples: dict[str, tuple[int, float]] = {}  # how many, and the least merit
        self._without_speech: dict[tuple[int, int], tuple[float, float]] = {}

    def offer(
        self,
        event_id: int,
        message: Detection | Cluster,
        excerpt: Excerpt | None,
        analysis: Analysis,
        *,
        recording: int,
    ) -> None:
        """Without an excerpt, a cluster's example is only a row that points into the original.

        An excerpt in which someone speaks leaves only a row that says so.
        """
        if excerpt is None and isinstance(message, Detection):
            return
        samples = excerpt and finite_samples(excerpt.samples())
        sound = message.label if isinstance(message, Detection) else message.low_hz
        subject, clarity = _subject(message), None
        merit = lot(f"{message.time} {message.start_s} {message.channel} {sound}")
        if isinstance(message, Cluster):
            if excerpt and samples is not None:
                clarity = _clarity(samples, excerpt, message)
            merit = message.probability * (merit if clarity is None else clarity)
            if not self._admits_example(subject, merit, message, recording):
                return

        row = clip_row(event_id, message, recording, analysis.settings.band_hz, analysis.recording)
        row |= {"merit": merit, "clarity": clarity}
        if excerpt and not self._keeps_speech(recording):
            row["speech_checked"] = True
            if self._holds_speech(excerpt, (recording, message.channel)):
                # With no merit, it never takes the place of an example that can be heard.
                row |= {"withheld": SPEECH_WITHHELD, "merit": 0.0, "clarity": None}
        if isinstance(message, Cluster) and self._examples[subject][0] >= EXAMPLES_PER_CLUSTER:
            if row["withheld"]:
                return
            self._evict_from(subject)
        if excerpt and samples is not None and not row["withheld"]:
            content, suffix = encode_clip(samples, excerpt.rate_hz)
            if not self._make_room(len(content), exempt=self._is_exempt(subject)):
                return
            day = f"{message.time:%Y-%m-%d}" if message.time else "undated"
            row |= placed(_sound_s(message), excerpt.start_s, len(samples) / excerpt.rate_hz)
            row |= {"path": f"{CLIPS_FOLDER}/{day}/{row['name']}.{suffix}", "bytes": len(content)}
            if not self._is_exempt(subject):
                usage = self._bytes_by_subject()
                usage[subject] = usage.get(subject, 0) + len(content)
            self._unwritten[row["path"]] = content
        insert_clip(self._database, row)
        self._examples.pop(subject, None)

    def remove_of(self, event_ids: Sequence[int], *, recording: int) -> None:
        condition = "event IN (SELECT value FROM json_each(?)) AND +recording = ?"
        self._remove(condition, (json.dumps(list(event_ids)), recording))

    def _remove(self, condition: str, parameters: tuple[object, ...]) -> None:
        """Delete the clips that meet an SQL condition, except those marked to keep."""
        query = f"SELECT event, path, bytes, subject FROM clips WHERE +keep = 0 AND {condition}"
        for event, path, n_bytes, subject in self._database.execute(query, parameters).fetchall():
            if self._unwritten.pop(path, None) is None and (file := clip_file(self._state, path)):
                file.unlink(missing_ok=True)
            self._database.execute("DELETE FROM clips WHERE event = ?", (event,))
            self._examples.pop(subject, None)
            if self._usage and subject in self._usage:
                self._usage[subject] -= n_bytes

    def _admits_example(self, subject: str, merit: float, unit: Cluster, recording: int) -> bool:
        """Whether a unit deserves a place among its cluster's examples."""
        execute = self._database.execute
        if subject not in self._examples:
            query = "SELECT count(*), min(merit) FROM clips WHERE keep = 0 AND subject = ?"
            self._examples[subject] = tuple(execute(query, (subject,)).fetchone())
        count, worst = self._examples[subject]
        if count >= EXAMPLES_PER_CLUSTER and merit <= worst:
            return False
        # Another analysis of the same file may have given this sound already.
        return not execute(
            """SELECT 1 FROM clips WHERE recording = ?1 AND start_s BETWEEN ?2 - ?5 AND ?2
            AND channel = ?3 AND mixture = ?4 AND abs(start_s + sound_start_s - ?2) < 1e-3""",
            (recording, unit.start_s, unit.channel, unit.mixture, MAX_CLIP_S),
        ).fetchone()

    def _holds_speech(self, excerpt: Excerpt, recording_and_channel: tuple[int, int]) -> bool:
        """Live clips of one hop all end together, so most lie inside one that has been checked."""
        start_s, end_s = self._without_speech.get(recording_and_channel, (0.0, 0.0))
        if start_s <= excerpt.start_s and excerpt.end_s <= end_s:
            return False
        if holds_speech(np.concatenate(excerpt.with_context), excerpt.rate_hz):
            return True
        self._without_speech[recording_and_channel] = (excerpt.start_s, excerpt.end_s)
        return False

    def _keeps_speech(self, recording: int) -> bool:
        query = """SELECT keep_speech FROM recordings JOIN sites ON sites.id = site
            WHERE recordings.id = ?"""
        return bool(self._database.execute(query, (recording,)).fetchone()[0])

    def write(self) -> None:
        for path, content in self._unwritten.items():
            file = self._state / path
            try:
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(content)
            except OSError:
                file.unlink(missing_ok=True)
                raise

    def _make_room(self, n_bytes: int, *, exempt: bool) -> bool:
        """Take from whichever species or cluster holds most, so that rare ones keep their clips.

        Clusters are many, so together they give way while they hold over their share.
        """
        usage, disk = self._bytes_by_subject(), shutil.disk_usage(self._state)
        spare = disk.free - min(_RESERVE_BYTES, _RESERVE_SHARE * disk.total)
        if exempt and spare >= n_bytes:
            return True
        # Something else filling the disk costs old clips only one for one.
        on_disk = sum(usage.values()) - sum(map(len, self._unwritten.values()))
        limit = min(self._quota_bytes, on_disk + max(0, spare))
        if n_bytes > limit:
            return False
        while sum(usage.values()) + n_bytes > limit:
            clusters = [each for each in usage if each.startswith("cluster ")]
            are_crowding = sum(map(usage.__getitem__, clusters)) > _CLUSTERS_SHARE * limit
            subject = max(clusters if are_crowding else usage, key=usage.__getitem__)
            if subject in clusters:
                self._evict_from(subject, min_bytes=1)
            else:
                self._evict_detection(subject)
        return True

    def _evict_from(self, subject: str, *, min_bytes: int = 0) -> None:
        clips = "SELECT event FROM clips WHERE keep = 0 AND subject = ? AND bytes >= ?"
        self._remove(f"event = ({clips} ORDER BY merit, event LIMIT 1)", (subject, min_bytes))

    def _evict_detection(self, subject: str) -> None:
        """By lot, so that a fair sample is left. The newest go last, as people look for them."""
        clips = "FROM clips WHERE keep = 0 AND subject = ?1 AND bytes > 0"
        event, label, merit = self._database.execute(
            f"""SELECT event, label, merit {clips} ORDER BY event > coalesce((SELECT event {clips}
                ORDER BY event DESC LIMIT 1 OFFSET {_NEWEST_KEPT}), 0), merit LIMIT 1""",
            (subject,),
        ).fetchone()
        self._database.execute(
            "INSERT INTO deleted_lots VALUES (?1, ?2) ON CONFLICT DO UPDATE SET lot = max(lot, ?2)",
            (label, merit),
        )
        self._remove("event = ?", (event,))

    def _bytes_by_subject(self) -> dict[str, int]:
        if self._usage is None:
            query = "SELECT subject, sum(bytes) FROM clips WHERE keep = 0 GROUP BY subject"
            usage = self._database.execute(query)
            self._usage = {subject: n for subject, n in usage if not self._is_exempt(subject)}
        return self._usage

    def _is_exempt(self, subject: str) -> bool:
        if not (self._marked and subject.startswith("cluster ")):
            return False
        _, mixture, cluster = subject.split()
        return int(cluster) in self._marked.get(mixture, ())


def encode_clip(samples: np.ndarray, rate_hz: int) -> tuple[bytes, str]:
    """A file's content and suffix. This is the dearest part of saving."""
    scaled = (samples * 2**15).clip(-(2**15), 2**15 - 1)
    is_16_bit = np.array_equal(whole := scaled.astype(np.int16), scaled)
    data, subtype = (whole, "PCM_16") if is_16_bit else (samples.clip(-1, 1), "PCM_24")
    # FLAC counts high rates in tens of hertz.
    fits_flac = rate_hz < 1 << 16 or (rate_hz % 10 == 0 and rate_hz <= _MAX_FLAC_RATE_HZ)
    suffix, level = ("flac", 0.0) if fits_flac else ("wav", None)
    buffer = io.BytesIO()
    soundfile.write(buffer, data, rate_hz, subtype, format=suffix, compression_level=level)
    return buffer.getvalue(), suffix


def _subject(message: Detection | Cluster) -> str:
    if isinstance(message, Detection):
        return f"label {message.label}"
    return f"cluster {message.mixture} {message.merged_from or message.cluster}"


def _sound_s(message: Detection | Cluster) -> tuple[float, float]:
    is_unit = isinstance(message, Cluster)
    return (message.start_s, message.end_s) if is_unit else clip_span_s(message)


def placed(sound_s: tuple[float, float], start_s: float, duration_s: float) -> dict[str, Any]:
    """Where a clip lies in its recording, and where the sound lies in the clip."""
    return {
        "start_s": start_s,
        "duration_s": duration_s,
        "sound_start_s": max(0.0, sound_s[0] - start_s),
        "sound_end_s": min(duration_s, sound_s[1] - start_s),
    }


def lot(text: str) -> float:
    """From 0 to 1, at random but always the same for the same text."""
    return xxhash.xxh32_intdigest(text.encode()) / 2**32


def _clarity(samples: np.ndarray, excerpt: Excerpt, unit: Cluster) -> float:
    """From 0 to 1: how much a unit stands out from what surrounds it. Rumble does not count."""
    power = np.square(np.diff(samples, prepend=samples[0]))
    start, end = (
        max(0, round((time_s - excerpt.start_s) * excerpt.rate_hz))
        for time_s in (unit.start_s, unit.end_s)
    )
    inside = float(power[start:end].mean()) if start < min(end, len(power)) else 0.0
    return inside / (inside + float(power.mean()) + 1e-20)
