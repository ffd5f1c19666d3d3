"""Save the results of `analyze --state` as they come."""

import logging
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from copy import copy
from pathlib import Path

from harken.archive.plan import Plan
from harken.archive.run import FileOutcome
from harken.archive.section import SectionResult
from harken.errors import HarkenError
from harken.messages import Event, Numbering, Sound
from harken.model.file import Model
from harken.store.crp_state import SavedClusters
from harken.store.database import Database, is_damage, open_for_writing, wait_for_others
from harken.store.entries import Batch, Published, unix_time
from harken.store.intake import Intake
from harken.store.ledger import Ledger
from harken.store.lock import lock_state
from harken.store.naming import LiveNames, read_merges, read_notes
from harken.store.salvage import salvage
from harken.store.saving import save_batch

_COMMIT_EVERY_S = 1.0

log = logging.getLogger(__name__)


@contextmanager
def locked_store(state: Path) -> Iterator[Database]:
    """The store, for this process alone to write. Its failures become `HarkenError`s."""
    with ExitStack() as stack:
        stack.enter_context(lock_state(state))
        try:
            database = stack.enter_context(closing(open_for_writing(state)))
            wait_for_others(database)
            yield database
        except sqlite3.Error as error:
            if not is_damage(error):
                raise HarkenError(
                    f"{state}: cannot save: {error}; the same command goes on from here"
                ) from error
            raise HarkenError(
                f"{state}: the damaged database was set aside as {salvage(state).name}, and all "
                "that could be read of it has been carried over; run this command again"
            ) from error


class Saver:
    """Takes a run's results through the CRP and into the store. Call `commit` at the end."""

    def __init__(
        self, plan: Plan, model: Model, ledger: Ledger, database: Database, state: Path
    ) -> None:
        self._claims, self._ledger = plan.claims, ledger
        self._database, self._state = database, state
        self._numbering, self._naming, self._batch = Numbering(), LiveNames(), Batch(plan.entries)
        self._naming.update(read_notes(database), merges=read_merges(database))
        self._clusterer, notice = SavedClusters.read(database).resume(model, self._batch)
        if notice:
            log.warning("%s", notice)
        self.commit()

    def save_file(
        self, outcome: FileOutcome, results: Iterable[SectionResult]
    ) -> Iterator[list[Sound]]:
        """Yields each section's new messages. The file is saved once they have all been taken."""
        claim, start_time = self._claims[outcome.file.path], unix_time(outcome.file.recording)
        intake = Intake.of_file(claim, self._ledger.earlier_events(claim), self._batch)
        for result in results:
            self._commit_if_due()
            intake.hear(result.heard_s, start_time, self._batch)
            news = intake.take(result.findings, start_time, self._batch)
            self._naming.apply(messages := self._clusterer.resolve(news))
            for message in messages:
                if isinstance(message, Event):
                    self._numbering.stamp(event := copy(message))  # a table numbers its own
                    self._batch.entries.append(Published(claim.analysis, event))
            yield messages
        intake.finish(
            self._batch,
            duration_s=outcome.duration_s,
            samples=outcome.fingerprint,
            read_whole=not outcome.damage,
        )
        self._commit_if_due()

    def commit(self) -> None:
        if (crp := self._clusterer.crp) and self._batch.events():
            self._batch.checkpoints[self._clusterer.mixture] = crp.dump()
        save_batch(self._database, self._state, self._batch, run=self._numbering.run)
        self._batch, self._last_commit = Batch(), time.monotonic()

    def _commit_if_due(self) -> None:
        if time.monotonic() - self._last_commit >= _COMMIT_EVERY_S:
            self.commit()
