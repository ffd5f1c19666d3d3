"""What the daemon hands to the store, and the SQL that saves each kind."""

import sqlite3
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import asdict

from harken.audio.recording import Recording
from harken.messages import ClusterChange, Event
from harken.outputs.store.clips import ClipBatch
from harken.outputs.store.naming import Note
from harken.outputs.store.recent_audio import Excerpt, RecentAudio
from harken.outputs.store.tallies import Tallies

_EVENT_COLUMNS = (
    *("id", "recording", "type", "topic_seq", "channel", "start_s", "end_s", "time"),
    *("label", "scientific_name", "common_name", "score", "peak_start_s", "peak_end_s"),
    *("cluster", "probability", "new", "low_hz", "high_hz", "name", "noise", "merged_from"),
    *("change", "other"),
)
_INSERT_MERGE = "INSERT OR IGNORE INTO cluster_merges VALUES (?, ?, ?)"
_INSERT_EVENT = (
    f"INSERT INTO events ({', '.join(_EVENT_COLUMNS)}) "
    f"VALUES ({', '.join('?' * len(_EVENT_COLUMNS))})"
)


@dataclass(eq=False, kw_only=True)
class Hearing:
    """One recording as heard by one model: a row of `recordings`."""

    number: int
    recording: Recording
    model: str
    model_id: str
    mixture: str
    band_hz: tuple[float, float]
    audio: RecentAudio | None = None
    # Of an interrupted file: the events, by type, that an earlier run has stored.
    already_stored: Counter[str] = field(default_factory=Counter)


class Saved(NamedTuple):
    hearing: Hearing
    event: Event
    excerpt: Excerpt | None


class Heard(NamedTuple):
    """A span of effort so far. A later entry with the same start extends it."""

    hearing: Hearing
    start_s: float
    end_s: float
    unix_time: float | None


class Checkpoint(NamedTuple):
    mixture: str
    state: bytes


class Finished(NamedTuple):
    """A recording is over. With a watched file goes the CRP's state, so the two never disagree."""

    hearing: Hearing
    duration_s: float
    checkpoint: Checkpoint | None


class Forget(NamedTuple):
    file: str
    revision: str


class Labels(NamedTuple):
    """A model's classes, each as its label, scientific name and common name."""

    names: Sequence[tuple[str, str | None, str | None]]


class CarriedOver(NamedTuple):
    """What a new database must know of the clusters of the one that it replaces."""

    notes: list[Note]
    merges: list[tuple[str, int, int]]


Entry = Saved | Heard | Checkpoint | Finished | Forget | Labels | CarriedOver


class Transaction:
    """Saves entries inside a transaction that the caller has begun.

    It keeps no row numbers beyond that, so the same entries can be saved again after a failure,
    even into a new database.
    """

    def __init__(self, database: sqlite3.Connection, run: str, clips: ClipBatch) -> None:
        self._run = run
        self._clips = clips
        self._execute = database.execute
        self._execute_many = database.executemany
        self._tallies = Tallies(database)
        self._efforts: dict[tuple[int, float], Heard] = {}
        self._recording_ids: dict[int, int] = {}
        # An event's id is its `seq` above a base, so ids follow the order of publishing.
        newest = "(SELECT coalesce(max(last_id), 0) FROM runs)"
        self._execute(f"INSERT OR IGNORE INTO runs VALUES (?, {newest}, {newest})", (run,))
        self._base_id = self._execute("SELECT base_id FROM runs WHERE run = ?", (run,)).fetchone()[
            0
        ]

    def save(self, entry: Entry) -> None:
        match entry:
            case Saved(hearing, event, excerpt):
                self._save_event(hearing, event, excerpt)
            case Heard(hearing, start_s):
                key = (self._recording_id(hearing), start_s)
                self._efforts[key] = entry
            case Checkpoint():
                self._execute("INSERT OR REPLACE INTO mixtures VALUES (?, ?)", entry)
            case Finished(hearing, duration_s, checkpoint):
                query = "UPDATE recordings SET duration_s = ? WHERE id = ?"
                self._execute(query, (duration_s, self._recording_id(hearing)))
                self._execute(
                    "UPDATE recordings SET finished = 1 WHERE file = ? AND revision = ?",
                    (hearing.recording.file, hearing.recording.revision),
                )
                if checkpoint:
                    self.save(checkpoint)
            case Forget():
                self._delete_recordings("file = ? AND revision = ?", entry)
            case Labels(names):
                self._execute_many("INSERT OR REPLACE INTO labels VALUES (?, ?, ?)", names)
            case CarriedOver(notes, merges):
                self._execute_many("INSERT OR IGNORE INTO cluster_notes VALUES (?,?,?,?,?)", notes)
                self._execute_many(_INSERT_MERGE, merges)

    def finish(self) -> None:
        """Write what has been gathered. Call it before the commit."""
        self._save_efforts()
        self._tallies.write()

    def _save_efforts(self) -> None:
        query = "SELECT end_s FROM effort WHERE recording = ? AND start_s = ?"
        for key, (hearing, start_s, end_s, time) in self._efforts.items():
            if time is not None:
                (counted_to_s,) = self._execute(query, key).fetchone() or (start_s,)
                span = (time + (counted_to_s - start_s), time + (end_s - start_s))
                self._tallies.add_effort(hearing.recording.source, *span)
            self._execute("INSERT OR REPLACE INTO effort VALUES (?, ?, ?, ?)", (*key, end_s, time))
        self._efforts.clear()

    def _save_event(self, hearing: Hearing, event: Event, excerpt: Excerpt | None) -> None:
        event_id = self._base_id + event.seq
        fields = asdict(event) | {
            "id": event_id,
            "recording": self._recording_id(hearing),
            "type": event.type,
            "time": event.time and event.time.timestamp(),
        }
        self._execute(_INSERT_EVENT, [fields.get(column) for column in _EVENT_COLUMNS])
        self._execute("UPDATE runs SET last_id = ? WHERE run = ?", (event_id, self._run))
        self._tallies.add_event(fields)
        if isinstance(event, ClusterChange):
            if event.change == "merge":
                self._execute(_INSERT_MERGE, (event.mixture, event.cluster, event.other))
        elif excerpt:
            capture = f"{self._run}-{hearing.number}"
            self._clips.offer(event_id, event, excerpt, capture=capture, band_hz=hearing.band_hz)

    def _recording_id(self, hearing: Hearing) -> int:
        if hearing.number not in self._recording_ids:
            query = "SELECT id FROM recordings WHERE run = ? AND number = ?"
            row = self._execute(query, (self._run, hearing.number)).fetchone()
            self._recording_ids[hearing.number] = row[0] if row else self._add_recording(hearing)
        return self._recording_ids[hearing.number]

    def _add_recording(self, hearing: Hearing) -> int:
        recording = hearing.recording
        if recording.revision:
            # An interrupted attempt's events stand if this one repeats them; its effort never does.
            interrupted = "file = ? AND revision IS NOT NULL AND NOT finished"
            self._delete_recordings(
                f"{interrupted} AND (revision != ? OR model_id != ?)",
                (recording.file, recording.revision, hearing.model_id),
            )
            self._delete_effort(interrupted, (recording.file,))
        row = {
            "run": self._run,
            "number": hearing.number,
            "source": recording.source,
            "file": recording.file,
            "revision": recording.revision,
            "rate_hz": recording.rate_hz,
            "channels": recording.channels,
            "time_source": recording.time_source,
            "model": hearing.model,
            "model_id": hearing.model_id,
            "mixture": hearing.mixture,
        }
        query = f"INSERT INTO recordings ({', '.join(row)}) VALUES (:{', :'.join(row)})"
        return self._execute(query, row).lastrowid or 0

    def _delete_recordings(self, condition: str, parameters: tuple[object, ...]) -> None:
        recordings = f"SELECT id FROM recordings WHERE {condition}"
        events = f"SELECT id FROM events WHERE recording IN ({recordings})"
        self._clips.remove(f"event IN ({events})", parameters)
        self._delete_effort(condition, parameters)
        for event in self._execute(
            "SELECT events.*, source, mixture "
            f"FROM recordings CROSS JOIN events ON recording = recordings.id WHERE {condition}",
            parameters,
        ):
            self._tallies.add_event(event, sign=-1)
        self._execute(f"DELETE FROM recordings WHERE {condition}", parameters)

    def _delete_effort(self, condition: str, parameters: tuple[object, ...]) -> None:
        """`condition` is on `recordings`."""
        self._save_efforts()
        for source, start_time, end_time in self._execute(
            "SELECT source, time, time + (end_s - start_s) FROM recordings "
            f"CROSS JOIN effort ON recording = id WHERE time IS NOT NULL AND {condition}",
            parameters,
        ):
            self._tallies.add_effort(source, start_time, end_time, sign=-1)
        recordings = f"SELECT id FROM recordings WHERE {condition}"
        self._execute(f"DELETE FROM effort WHERE recording IN ({recordings})", parameters)
