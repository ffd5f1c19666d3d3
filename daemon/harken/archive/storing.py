"""Save the results of `analyze --state` as they come."""

import logging
import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from harken.archive.plan import Plan
from harken.archive.run import ArchiveRun, FileOutcome
from harken.errors import HarkenError
from harken.messages import Event, Numbering
from harken.model.file import Model
from harken.store.crp_state import SavedClusters
from harken.store.database import Database, is_damage, open_for_writing, wait_for_others
from harken.store.entries import Batch, Saved, unix_time
from harken.store.folder import lock_state
from harken.store.intake import Intake
from harken.store.ledger import Ledger
from harken.store.naming import Naming, read_merges, read_notes
from harken.store.salvage import salvage
from harken.store.saving import save_batch

_COMMIT_EVERY_S = 1.0

log = logging.getLogger(__name__)


@contextmanager
def held_store(state: Path) -> Iterator[Database]:
    """The store, for this process alone to write. Its failures become `HarkenError`s."""
    with ExitStack() as stack:
        stack.callback(os.close, lock_state(state))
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


def store_run(
    run: ArchiveRun,
    plan: Plan,
    model: Model,
    ledger: Ledger,
    database: Database,
    state: Path,
    *,
    on_file: Callable[[FileOutcome], None],
) -> None:
    numbering, naming, batch = Numbering(), Naming(), Batch(plan.entries)
    naming.update(read_notes(database), merges=read_merges(database))
    clusterer, notice = SavedClusters.read(database).resume(model, batch)
    if notice:
        log.warning("%s", notice)
    last_commit = 0.0

    def commit(*, if_due: bool) -> None:
        nonlocal batch, last_commit
        if if_due and time.monotonic() - last_commit < _COMMIT_EVERY_S:
            return
        if clusterer.crp and batch.events():
            batch.checkpoints[clusterer.mixture] = clusterer.crp.dump()
        save_batch(database, state, batch, run=numbering.run)
        batch, last_commit = Batch(), time.monotonic()

    commit(if_due=False)
    for outcome, results in run:
        claim = plan.claims[outcome.file.path]
        intake = Intake.of_file(claim, ledger.earlier_events(claim), batch)
        start_time = unix_time(outcome.file.recording)
        for result in results:
            commit(if_due=True)
            intake.hear(result.heard_s, start_time, batch)
            messages = clusterer.resolve(intake.take(result.findings, start_time, batch))
            naming.apply(messages)
            for message in messages:
                assert isinstance(message, Event)
                numbering.stamp(message)
                batch.entries.append(Saved(claim.analysis, message))
        intake.finish(
            batch,
            duration_s=outcome.duration_s,
            samples=outcome.fingerprint,
            read_whole=not outcome.damage,
        )
        on_file(outcome)
        commit(if_due=True)
    commit(if_due=False)
