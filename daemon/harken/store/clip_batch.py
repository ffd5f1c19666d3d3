"""Choose which clips to keep: those of detections and each cluster's best, within a byte quota.

A clip's row is committed before its file is written, and is deleted after its file. So whenever
the daemon dies, every file that it wrote is in the table, and it deletes no file that is not.

A clip's `subject` is its class or its cluster. Its `merit` decides which clip of a subject is
deleted first: for a detection it is a random number, and for a unit a measure of its quality.
"""

import json
import shutil
import sqlite3
from collections.abc import Mapping, Sequence, Set
from pathlib import Path

import numpy as np

from harken.audio.recent import MAX_CLIP_S, Excerpt
from harken.audio.resample import finite_samples, mean_power
from harken.messages import Cluster, Detection
from harken.speech.detector import holds_speech
from harken.state_folder import CLIPS_FOLDER
from harken.store.clips import (
    SPEECH_WITHHELD,
    clip_file,
    clip_row,
    encode_clip,
    insert_clip,
    position_columns,
    sound_span_s,
    stable_random,
    subject_of,
)
from harken.store.entries import Analysis

EXAMPLES_PER_CLUSTER = 24
_CLUSTERS_SHARE = 0.25  # of a full quota
_NEWEST_KEPT = 5  # of each class
# Clips leave this much of the disk to the database: the lesser of the two.
_RESERVE_BYTES = 256 << 20
_RESERVE_SHARE = 0.05
# The clips of these firsts are the ones that people want most, so they are the last to be deleted.
_RARE_FIRSTS = ("ever", "year")
_IS_RARE_FIRST = f"EXISTS (SELECT 1 FROM events WHERE id = event AND first IN {_RARE_FIRSTS})"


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
        """Keep the clip of an event, if it deserves a place and there is room.

        Without an excerpt, a cluster's example is only a row that points into the original file.
        An excerpt in which someone speaks leaves only a row that says so.
        """
        if excerpt is None and isinstance(message, Detection):
            return
        samples = excerpt and finite_samples(excerpt.samples())
        sound = message.label if isinstance(message, Detection) else message.low_hz
        subject, clarity = subject_of(message), None
        merit = stable_random(f"{message.time} {message.start_s} {message.channel} {sound}")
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
            self._evict_example(subject)
        if excerpt and samples is not None and not row["withheld"]:
            content, suffix = encode_clip(samples, excerpt.rate_hz)
            is_rare = isinstance(message, Detection) and message.first in _RARE_FIRSTS
            exempt = self._is_exempt(subject)
            if not self._make_room(len(content), exempt=exempt, is_rare_first=is_rare):
                return
            day = f"{message.time:%Y-%m-%d}" if message.time else "undated"
            row |= position_columns(
                sound_span_s(message), excerpt.start_s, len(samples) / excerpt.rate_hz
            )
            row |= {"path": f"{CLIPS_FOLDER}/{day}/{row['name']}.{suffix}", "bytes": len(content)}
            if not exempt:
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

    def _make_room(self, n_bytes: int, *, exempt: bool, is_rare_first: bool) -> bool:
        """Delete clips until a new one fits. Returns False if it cannot be kept.

        They are taken from the species or cluster that has the most, so that rare ones keep theirs.
        Clusters are many, so they lose clips first while together they are over their share.
        """
        usage, disk = self._bytes_by_subject(), shutil.disk_usage(self._state)
        spare = disk.free - min(_RESERVE_BYTES, _RESERVE_SHARE * disk.total)
        if exempt and spare >= n_bytes:
            return True
        # If something else fills the disk, each new clip replaces only its own size of old ones.
        on_disk = sum(usage.values()) - sum(map(len, self._unwritten.values()))
        limit = min(self._quota_bytes, on_disk + max(0, spare))
        if n_bytes > limit:
            return False
        with_only_firsts: set[str] = set()
        while (n_used := sum(usage.values())) + n_bytes > limit:
            subjects = [each for each in usage if usage[each] and each not in with_only_firsts]
            if not subjects:
                if not is_rare_first and n_used <= self._quota_bytes:
                    return False
                self._evict_rare_first()
                continue
            clusters = [each for each in subjects if each.startswith("cluster ")]
            are_over_share = sum(map(usage.__getitem__, clusters)) > _CLUSTERS_SHARE * limit
            subject = max(clusters if are_over_share else subjects, key=usage.__getitem__)
            if subject in clusters:
                self._evict_example(subject, min_bytes=1)
            elif not self._evict_detection(subject):
                with_only_firsts.add(subject)
        return True

    def _evict_example(self, subject: str, *, min_bytes: int = 0) -> None:
        clips = "SELECT event FROM clips WHERE keep = 0 AND subject = ? AND bytes >= ?"
        self._remove(f"event = ({clips} ORDER BY merit, event LIMIT 1)", (subject, min_bytes))

    def _evict_detection(self, subject: str) -> bool:
        """Delete a random clip of a class, so that a fair sample is left. False if it has none.

        Its newest clips go last, since people look for them, and its rare firsts do not go at all.
        """
        clips = "FROM clips WHERE keep = 0 AND subject = ?1 AND bytes > 0"
        query = f"""SELECT event, label, merit {clips} AND NOT {_IS_RARE_FIRST}
            ORDER BY event > coalesce(
                (SELECT event {clips} ORDER BY event DESC LIMIT 1 OFFSET {_NEWEST_KEPT}), 0), merit
            LIMIT 1"""
        if row := self._database.execute(query, (subject,)).fetchone():
            self._remove_detection(*row)
        return bool(row)

    def _evict_rare_first(self) -> None:
        """For a quota that holds nothing else. The oldest first of a year goes before any other."""
        query = f"""SELECT event, clips.label, merit FROM clips CROSS JOIN events ON id = event
            WHERE keep = 0 AND bytes > 0 AND first IN {_RARE_FIRSTS}
            ORDER BY first = 'ever', event LIMIT 1"""
        self._remove_detection(*self._database.execute(query).fetchone())

    def _remove_detection(self, event: int, label: str, merit: float) -> None:
        """`deleted_lots` tells `samples` above which merit the clips of a class are all there."""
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


def _clarity(samples: np.ndarray, excerpt: Excerpt, unit: Cluster) -> float:
    """From 0 to 1: how much a unit stands out from the rest of its clip."""
    # Differencing is a high-pass filter, so that rumble does not count.
    changes = np.zeros_like(samples)
    np.subtract(samples[1:], samples[:-1], out=changes[1:])
    start, end = (
        max(0, round((time_s - excerpt.start_s) * excerpt.rate_hz))
        for time_s in (unit.start_s, unit.end_s)
    )
    inside = mean_power(changes[start:end])
    return inside / (inside + mean_power(changes) + 1e-20)
