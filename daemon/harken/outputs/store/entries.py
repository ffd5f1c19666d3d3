"""What the daemon hands to the store, and the SQL that saves each kind."""

import sqlite3
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import asdict

from harken.audio.recording import Recording
from harken.messages import Cluster, Detection, Event
from harken.outputs.store.clips import ClipBatch
from harken.outputs.store.recent_audio import Excerpt, RecentAudio

_EVENT_COLUMNS = (
    *("id", "recording", "type", "topic_seq", "channel", "start_s", "end_s", "time"),
    *("label", "scientific_name", "common_name", "score", "peak_start_s", "peak_end_s"),
    *("cluster", "probability", "new", "low_hz", "high_hz", "change", "other"),
)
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


Entry = Saved | Heard | Checkpoint | Finished | Forget


class Transaction:
    """Saves entries inside a transaction that the caller has begun.

    It keeps no row numbers beyond that, so the same entries can be saved again after a failure,
    even into a new database.
    """

    def __init__(self, database: sqlite3.Connection, run: str, clips: ClipBatch) -> None:
        self._run = run
        self._clips = clips
        self._execute = database.execute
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
            case Heard(hearing, start_s, end_s, unix_time):
                row = (self._recording_id(hearing), start_s, end_s, unix_time)
                self._execute("INSERT OR REPLACE INTO effort VALUES (?, ?, ?, ?)", row)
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
        if excerpt and isinstance(event, Detection | Cluster):
            self._clips.offer(event_id, event, excerpt)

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
            self._execute(
                f"DELETE FROM effort WHERE recording IN "
                f"(SELECT id FROM recordings WHERE {interrupted})",
                (recording.file,),
            )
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
        self._execute(f"DELETE FROM recordings WHERE {condition}", parameters)
