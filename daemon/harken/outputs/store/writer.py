"""The store as an output: a thread that saves what it is handed, and outlasts a failing disk."""

import itertools
import logging
import sqlite3
import threading
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

from harken.audio.recording import Recording
from harken.messages import Event, Message
from harken.outputs.base import Output
from harken.outputs.store import database as db
from harken.outputs.store import queries
from harken.outputs.store.clips import ClipBatch
from harken.outputs.store.entries import (
    CarriedOver,
    Checkpoint,
    Entry,
    Finished,
    Forget,
    Heard,
    Hearing,
    Labels,
    Saved,
    Transaction,
)
from harken.outputs.store.naming import Naming, read_merges, read_notes
from harken.outputs.store.recent_audio import RecentAudio

# What waits in memory while the disk fails. Past these, clips go first and then new events.
MAX_PENDING_ENTRIES = 50_000
MAX_PENDING_AUDIO_BYTES = 16 << 20
_CONGESTED_AUDIO_BYTES = 8 << 20
_BATCH_ENTRIES = 2_000
_COMMIT_EVERY_S = 1.0
_EFFORT_EVERY_S = 10.0  # with nothing heard, spare the memory card
_CHECK_EVERY_S = 6 * 3600.0
_FAILURES = (sqlite3.Error, OSError)

log = logging.getLogger(__name__)


class Store(Output):
    """`remembered` is None until the database could be read."""

    def __init__(self, state: Path, *, run: str, clip_quota_bytes: int) -> None:
        super().__init__("store")
        self.state = state
        self.remembered: queries.Remembered | None = None
        self.naming = Naming()
        self._data_version: int | None = None
        self._labels: dict[str, Labels] = {}
        self._run = run
        self._clip_quota_bytes = clip_quota_bytes
        self._numbers = itertools.count(1)
        self._hearings: dict[str, Hearing] = {}
        self._pending: list[Entry] = []
        self._pending_audio_bytes = 0
        self._urgent = False
        self._mutex = threading.Lock()
        self._wake = threading.Event()
        self._closing = False
        self._database: sqlite3.Connection | None = None
        self._inode = 0
        self._damage: Exception | None = None
        self._failing = False
        self._checkpoints: dict[str, Checkpoint] = {}
        try:
            self._remember()
        except _FAILURES as error:
            self._recover(error)
        self._thread = threading.Thread(target=self._work, name="store", daemon=True)
        self._thread.start()
        threading.Thread(target=self._check_now_and_then, name="store check", daemon=True).start()

    def begin(
        self,
        recording: Recording,
        *,
        model: str,
        model_id: str,
        mixture: str,
        band_hz: tuple[float, float],
        keep_s: float,
    ) -> Hearing:
        """The events of this source belong to `recording` from now on."""
        hearing = self._hearings[recording.source] = Hearing(
            number=next(self._numbers),
            recording=recording,
            model=model,
            model_id=model_id,
            mixture=mixture,
            band_hz=band_hz,
        )
        if self._clip_quota_bytes:
            hearing.audio = RecentAudio(rate_hz=recording.rate_hz, keep_s=keep_s)
        if self.remembered and recording.file and recording.revision:
            key = (recording.file, recording.revision, model_id)
            hearing.already_stored = self.remembered.interrupted.pop(key, Counter())
        return hearing

    def send(self, message: Message) -> None:
        if isinstance(message, Event):
            hearing = self._hearings[message.source]
            full = self._failing and self._pending_audio_bytes > MAX_PENDING_AUDIO_BYTES
            excerpt = hearing.audio.excerpt(message) if hearing.audio and not full else None
            self.add(Saved(hearing, message, excerpt))

    def add(self, entry: Entry) -> None:
        with self._mutex:
            if len(self._pending) >= MAX_PENDING_ENTRIES and isinstance(entry, Saved):
                self.status.dropped += 1
                return
            if isinstance(entry, Heard | Checkpoint) and self._failing:
                self._drop_outdated_by(entry)
            self._pending.append(entry)
            self._pending_audio_bytes += _audio_bytes(entry)
            self._urgent |= not isinstance(entry, Heard)
        if self._behind() and not self._failing:
            self._wake.set()

    def add_labels(self, source: str, labels: Labels) -> None:
        """Tell the dashboard what a source's model calls its classes."""
        with self._mutex:
            self._labels[source] = labels
        self.add(labels)

    def finished_files(self) -> dict[str, str] | None:
        return self.remembered.finished_files if self.remembered else None

    def forget(self, file: str, revision: str) -> None:
        self.add(Forget(file, revision))

    def pending_events(self) -> list[Event]:
        """Events that have been published but not yet committed."""
        with self._mutex:
            return [entry.event for entry in self._pending if isinstance(entry, Saved)]

    def congested(self) -> bool:
        if self._failing:  # files go on being published, but wait rather than be lost
            return len(self._pending) > 0.8 * MAX_PENDING_ENTRIES
        return self._behind()

    def busy(self) -> bool:
        self._wake.set()
        return self._behind() and not self._failing

    def close(self, timeout_s: float) -> None:
        self._closing = True
        self._wake.set()
        self._thread.join(timeout_s)
        if n_lost := len(self.pending_events()):
            self.status.dropped += n_lost
            log.error("store: %d events could not be saved", n_lost)

    def _behind(self) -> bool:
        too_much_audio = self._pending_audio_bytes > _CONGESTED_AUDIO_BYTES
        return too_much_audio or len(self._pending) > _BATCH_ENTRIES

    def _drop_outdated_by(self, entry: Heard | Checkpoint) -> None:
        """Keeps the queue from growing with time alone. Never touches the batch being saved."""
        key_length = 2 if isinstance(entry, Heard) else 1
        for index in range(len(self._pending) - 1, _BATCH_ENTRIES - 1, -1):
            older = self._pending[index]
            if type(older) is type(entry) and older[:key_length] == entry[:key_length]:
                del self._pending[index]
                return

    def _work(self) -> None:
        last_commit = 0.0
        while True:
            last_round = self._closing
            overdue = time.monotonic() - last_commit >= _EFFORT_EVERY_S
            if self._urgent or self._failing or self._damage or overdue or last_round:
                last_commit = time.monotonic()
                self._save_pending()
            if last_round:
                return self._disconnect()
            with suppress(*_FAILURES):  # the next save meets the same failure, and reports it
                self._read_new_notes()
            self._wake.wait(_COMMIT_EVERY_S)
            self._wake.clear()

    def _save_pending(self) -> None:
        try:
            if self._damage:
                raise self._damage
            if self.remembered is None:
                self._remember()
            self._urgent = False
            while self._save_batch():
                pass
        except Exception as error:  # whatever it is, this thread lives on and status says why
            self._recover(error)

    def _save_batch(self) -> bool:
        """Commit the oldest entries. Returns whether there may be more."""
        database = self._connection()
        with self._mutex:
            batch = self._pending[:_BATCH_ENTRIES]
        database.execute("BEGIN IMMEDIATE")
        marked = self.naming.marked_clusters()
        clips = ClipBatch(database, self.state, quota_bytes=self._clip_quota_bytes, marked=marked)
        transaction = Transaction(database, self._run, clips)
        for entry in batch:
            transaction.save(entry)
        transaction.finish()
        database.execute("COMMIT")
        with self._mutex:
            del self._pending[: len(batch)]
            self._pending_audio_bytes -= sum(map(_audio_bytes, batch))
        for entry in batch:
            checkpoint = entry.checkpoint if isinstance(entry, Finished) else entry
            if isinstance(checkpoint, Checkpoint):
                self._checkpoints[checkpoint.mixture] = checkpoint
        self._failing = False
        try:
            clips.write()
        except OSError as error:
            self._report(f"cannot write clips: {error.strerror}")
        else:
            self._report(None)
        return len(batch) == _BATCH_ENTRIES

    def _read_new_notes(self) -> None:
        """The version changes only when another process, such as the dashboard, has written."""
        if self._database and not self._failing:
            (version,) = self._database.execute("PRAGMA data_version").fetchone()
            if version != self._data_version:
                self.naming.update(read_notes(self._database))
                self._data_version = version

    def _connection(self) -> sqlite3.Connection:
        path = self.state / db.DATABASE_NAME
        if self._database and not (path.exists() and path.stat().st_ino == self._inode):
            self._disconnect()  # it was moved or deleted: writing on would save nothing
            self._carry_over_clusters()
        if self._database is None:
            self.state.mkdir(parents=True, exist_ok=True)
            self._database = db.open_for_writing(self.state)
            self._inode = path.stat().st_ino
        return self._database

    def _disconnect(self) -> None:
        if self._database:
            self._database.close()  # rolls back what was begun
        self._database = self._data_version = None

    def _remember(self) -> None:
        if database := db.open_for_reading(self.state):
            with closing(database):
                remembered = queries.remembered(database)
                self.naming.update(read_notes(database), merges=read_merges(database))
                self.remembered = remembered
        else:
            self.remembered = queries.Remembered()
        self._checkpoints = {
            each[0]: Checkpoint(*each) for each in self.remembered.mixtures.items()
        }

    def _carry_over_clusters(self) -> None:
        """A new database starts with the clusters of the old, so their numbers keep meaning."""
        names = CarriedOver(self.naming.notes, list(self.naming.merges))
        with self._mutex:
            self._pending[:0] = [*self._checkpoints.values(), names, *self._labels.values()]

    def _recover(self, error: Exception) -> None:
        self._failing = True
        self._report(f"cannot save: {error}")
        if db.is_damage(error):
            with suppress(OSError):
                aside = db.set_aside(self.state)  # before closing, which would write to it
                self._damage = None
                self.remembered = self.remembered or queries.Remembered()
                self._carry_over_clusters()
                self.notice(f"the damaged database was set aside as {aside.name}")
        self._disconnect()

    def _check_now_and_then(self) -> None:
        """Writing touches few pages, so damage elsewhere would otherwise go unseen."""
        while not self._closing:
            inode = self._inode
            try:
                db.check_intact(self.state)
            except _FAILURES as error:
                if db.is_damage(error) and inode in (0, self._inode):
                    self._damage = error
            time.sleep(_CHECK_EVERY_S)


def _audio_bytes(entry: Entry) -> int:
    return entry.excerpt.n_bytes() if isinstance(entry, Saved) and entry.excerpt else 0
