"""Call the report writer, which needs libraries that a plain install does not have."""

import importlib
import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Protocol

from harken.config import Config
from harken.errors import HarkenError
from harken.messages import new_run
from harken.result_files import Coverage, check_replaceable, covering
from harken.store.database import Database, reading
from harken.store.entries import Batch, Recognised
from harken.store.ledger import Ledger
from harken.store.listening import recording_marks
from harken.store.saving import save_batch
from harken.store.sites import read_sites


class ReportWriter(Protocol):
    def __call__(
        self, state: Path, folder: Path, *, problems: Sequence[str] = (), notes: Sequence[str] = ()
    ) -> None: ...


def report_writer() -> ReportWriter:
    try:  # like the offline commands, the report joins in only when it is asked for
        return importlib.import_module("harken_offline.reports.survey").write_report
    except ModuleNotFoundError as error:
        raise HarkenError(
            f"this needs the archive extra: {sys.executable} -m pip install 'harken[archive]'"
        ) from error


def report_store(state: Path, folder: Path, *, problems: Sequence[str] = ()) -> None:
    page, write_report = folder / "index.html", report_writer()
    check_replaceable(page)
    with reading(state) as database:
        coverage = Coverage(recording_marks(database))
    with covering([page], coverage):
        write_report(state, folder, problems=problems)


def report_scratch(
    database: Database, state: Path, folder: Path, *, problems: Sequence[str]
) -> None:
    """Report on a temporary store. Times without a zone are shown as written, and called UTC."""
    zoneless = [name for name, site in read_sites(database).items() if not site.timezone]
    with closing(Ledger(Config(state=state, timezone="UTC"))) as ledger:
        entries = ledger.news_of_sites(*zoneless)
    save_batch(database, state, Batch(entries), run=new_run())
    n_dated = sum(isinstance(each, Recognised) for each in entries)
    note = f"{n_dated} file(s) give a time but no zone. It is shown as written, and called UTC."
    report_writer()(state, folder, problems=problems, notes=[note] if n_dated else [])
