"""The store as an output: a thread that saves what it is handed, and outlasts a failing disk."""

import logging
import sqlite3
import threading
import time
from collections.abc import Iterable
from contextlib import closing, suppress
from datetime import tzinfo
from pathlib import Path

from harken.errors import HarkenError
from harken.messages import Event, Message
from harken.outputs.base import Output
from harken.state_folder import DATABASE_NAME, make_private
from harken.store import database as db
from harken.store.crp_state import SavedClusters
from harken.store.entries import Batch, CarriedOver, LevelMeasured, Published
from harken.store.naming import LiveNames, read_merges, read_notes
from harken.store.salvage import salvage
from harken.store.saving import save_batch
from harken.store.sites import Site, read_sites
from harken.store.thresholds import Applied, read_thresholds
from harken.stream_address import without_secrets

# What waits in memory while the disk fails. Past these, live audio loses its clips first, and then
# its window scores and new events. Files wait.
MAX_PENDING_ENTRIES = 50_000
MAX_PENDING_WINDOWS = 100_000
MAX_PENDING_AUDIO_BYTES = 16 << 20
_CONGESTED_AUDIO_BYTES = 8 << 20
_CONGESTED_ENTRIES = 2_000
_COMMIT_EVERY_S = 1.0
# This long after a commit, a new entry is saved at once. It costs less right after a hop, while the
# processor's caches are still warm.
_LEAST_COMMIT_INTERVAL_S = 0.7
_EFFORT_EVERY_S = 10.0  # with no event to save, commit less often to spare a memory card
_CHECK_EVERY_S = 6 * 3600.0
_FAILURES = (sqlite3.Error, OSError)

log = logging.getLogger(__name__)


def _zones_of(sites: Iterable[Site]) -> dict[str, tzinfo]:
    return {each.name: zone for each in sites if (zone := each.known_zone)}


class StoreWriter(Output):
    """Saves batches in its own thread, and keeps up with the edits that people make.

    `saved_clusters` is None until the database could be read.
    """

    def __init__(self, state: Path, *, run: str, clip_quota_bytes: int) -> None:
        super().__init__("store")
        self.state = state
        self.saved_clusters: SavedClusters | None = None
        self.naming = LiveNames()
        self.thresholds: Applied = {}
        self.n_edits = 0  # rises when a person may have changed something
        self._zones: dict[str, tzinfo] = {}
        self._data_version: int | None = None
        self._run = run
        self._clip_quota_bytes = clip_quota_bytes
        self._saving, self._pending = Batch(), Batch()  # the first is older
        self._pending_audio_bytes = 0
        self._mutex = threading.Lock()
        self._wake = threading.Event()
        self._last_commit = 0.0
        self._closing = False
        self._database: db.Database | None = None
        self._inode = 0
        self._damage: Exception | None = None
        self._n_salvages = 0
        self._failing = False
        try:
            self._read_clusters()
        except _FAILURES as error:
            self._recover(error)
        self._thread = threading.Thread(target=self._work, name="store", daemon=True)
        self._thread.start()
        threading.Thread(target=self._check_now_and_then, name="store check", daemon=True).start()

    @property
    def wants_clips(self) -> bool:
        is_full = self._failing and self._pending_audio_bytes > MAX_PENDING_AUDIO_BYTES
        return bool(self._clip_quota_bytes) and not is_full

    @property
    def is_unavailable(self) -> bool:
        return self._failing or self.saved_clusters is None

    def send(self, message: Message) -> None:
        """Events come through `add`, with what must be saved together with them."""

    def zone_of(self, site: str) -> tzinfo | None:
        return self._zones.get(site)

    def add(self, batch: Batch) -> None:
        self._zones |= _zones_of(each for each in batch.entries if isinstance(each, Site))
        with self._mutex:
            if self._failing:
                self._drop_overflow(batch)
            self._pending.extend(batch)
            self._pending_audio_bytes += batch.audio_bytes()
        is_due = batch.entries and time.monotonic() - self._last_commit >= _LEAST_COMMIT_INTERVAL_S
        if (is_due or self._behind()) and not self._failing:
            self._wake.set()

    def hurry(self) -> None:
        """Save now, and not at the next regular commit."""
        self._wake.set()

    def report_failure(self, error: Exception) -> None:
        """Report an error from reading the database. If it shows damage, the store is salvaged."""
        if db.is_damage(error):
            self._damage = error

    def pending_events(self) -> list[Event]:
        """Events that have been published but not yet committed."""
        with self._mutex:
            return self._saving.events() + self._pending.events()

    def congested(self) -> bool:
        if self._failing:  # a pipe goes on being published, but waits rather than be lost
            return self._n_entries() > 0.8 * MAX_PENDING_ENTRIES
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

    def _n_entries(self) -> int:
        return len(self._saving.entries) + len(self._pending.entries)

    def _behind(self) -> bool:
        too_much_audio = self._pending_audio_bytes > _CONGESTED_AUDIO_BYTES
        return too_much_audio or self._n_entries() > _CONGESTED_ENTRIES

    def _drop_overflow(self, batch: Batch) -> None:
        if self._saving.n_windows() + self._pending.n_windows() >= MAX_PENDING_WINDOWS:
            batch.scores = {key: each for key, each in batch.scores.items() if key[0].head}
        if self._n_entries() >= MAX_PENDING_ENTRIES:
            kept = [
                e
                for e in batch.entries
                if not isinstance(e, Published | LevelMeasured) or e.analysis.head
            ]
            self.status.dropped += len(batch.entries) - len(kept)
            batch.entries = kept

    def _work(self) -> None:
        while True:
            last_round = self._closing
            overdue = time.monotonic() - self._last_commit >= _EFFORT_EVERY_S
            if self._pending.entries or self._failing or self._damage or overdue or last_round:
                self._last_commit = time.monotonic()
                try:
                    self._save_pending()
                except Exception as error:  # whatever it is, this thread lives and status says why
                    if not (self._failing or isinstance(error, (*_FAILURES, HarkenError))):
                        log.exception("store: unexpected error")
                    self._recover(error)
            if last_round:
                return self._disconnect()
            with suppress(*_FAILURES):  # the next save meets the same failure, and reports it
                self._read_new_notes()
            self._wake.wait(_COMMIT_EVERY_S)
            self._wake.clear()

    def _save_pending(self) -> None:
        if self._damage:
            raise self._damage
        if self.saved_clusters is None:
            self._read_clusters()
        database = self._connection()
        with self._mutex:
            self._saving.extend(self._pending)
            batch, self._pending = self._saving, Batch()
        clips = save_batch(
            database,
            self.state,
            batch,
            run=self._run,
            clip_quota_bytes=self._clip_quota_bytes,
            marked=self.naming.marked_clusters(),
        )
        with self._mutex:
            self._saving = Batch()
            self._pending_audio_bytes -= batch.audio_bytes()
        log.debug("saved %d entries and %d windows", len(batch.entries), batch.n_windows())
        assert self.saved_clusters
        self.saved_clusters.states |= batch.checkpoints
        self._failing = False
        try:
            clips.write()
        except OSError as error:
            self._report(f"cannot write clips: {error.strerror}")
        else:
            self._report(None)

    def _read_new_notes(self) -> None:
        if self._database and not self._failing:
            if (version := db.notes_version(self._database)) != self._data_version:
                self.naming.update(read_notes(self._database))
                self.thresholds = read_thresholds(self._database)
                self.n_edits += 1
            self._data_version = version

    def _connection(self) -> db.Database:
        path = self.state / DATABASE_NAME
        if self._database and not (path.exists() and path.stat().st_ino == self._inode):
            self._disconnect()  # it was moved or deleted: writing on would save nothing
            self._carry_over_clusters()
        if self._database is None:
            make_private(self.state)
            self._database = db.open_for_writing(self.state)
            self._inode = path.stat().st_ino
        return self._database

    def _disconnect(self) -> None:
        if self._database:
            self._database.close()  # rolls back what was begun
        self._database = self._data_version = None

    def _read_clusters(self) -> None:
        """This also upgrades a store of an earlier format."""
        with closing(db.open_for_writing(self.state)) as database:
            saved_clusters = SavedClusters.read(database)
            self.thresholds = read_thresholds(database)
            self._zones = _zones_of(read_sites(database).values()) | self._zones
            self.naming.update(read_notes(database), merges=read_merges(database))
        self.saved_clusters = saved_clusters

    def _carry_over_clusters(self) -> None:
        """A new database starts with the clusters of the old, so their numbers keep meaning."""
        if self.saved_clusters:
            with self._mutex:
                self._saving.entries.insert(
                    0, CarriedOver(self.naming.notes, [*self.naming.merges])
                )
                self._saving.checkpoints = self.saved_clusters.states | self._saving.checkpoints

    def _recover(self, error: Exception) -> None:
        self._failing = True
        self._report(without_secrets(f"cannot save: {error}"))
        if db.is_damage(error):
            self._damage = error
            with suppress(*_FAILURES):
                aside = salvage(self.state)  # before closing, which would write to it
                self._damage, self._n_salvages = None, self._n_salvages + 1
                self._carry_over_clusters()
                self.notice(
                    f"the damaged database was set aside as {aside.name}; "
                    "all that could be read of it has been carried over"
                )
        self._disconnect()

    def _check_now_and_then(self) -> None:
        """Writing touches few pages, so damage elsewhere would otherwise go unseen."""
        while not self._closing:
            n_salvages = self._n_salvages
            try:
                db.check_intact(self.state)
            except _FAILURES as error:
                if n_salvages == self._n_salvages:  # or it was another database that failed
                    self.report_failure(error)
            time.sleep(_CHECK_EVERY_S)
