"""Check, before any audio is analysed, that a run may write where it is asked to.

The record of settings that goes beside its table is made here too.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from harken.archive.plan import Plan
from harken.audio.fingerprint import read_head
from harken.config import Config
from harken.errors import AudioError
from harken.formats.destination import Contents, check_destination
from harken.formats.tables import TableWriter
from harken.model.file import Model, fingerprint
from harken.result_files import check_replaceable, covering
from harken.store.database import Database
from harken.store.query import Query
from harken.store.results import Results
from harken.survey.record import ExportRecord, make_record, store_record


@contextmanager
def checked_outputs(
    plan: Plan, kind: type[TableWriter], output: str | None, report: Path | None, config: Config
) -> Iterator[Contents]:
    """Yields what the tables will hold. The report is to be written within the block."""
    if config.state:
        recordings = [each.recording for each in plan.recordings]
        marks = [each.head.hex() if each.head else each.key for each in plan.recordings]
    else:
        recordings = [each.recording for each in plan.files]
        marks = [_head_digest(plan, each.path) if output or report else "" for each in plan.files]
    contents = Contents(recordings, marks)
    if plan.problems:  # what cannot be read may be just what the earlier result holds
        contents.whole.may_lose = "none"
    inputs = [*config.species, *config.exclude, config.thresholds, config.names, config.sites]
    if report:  # first, since the table may be meant to lie in it
        report.mkdir(parents=True, exist_ok=True)
    check_destination(kind, output, contents, inputs=inputs)
    pages = [report / "index.html"] if report else []
    for page in pages:
        check_replaceable(page)
    with covering([] if config.state else pages, contents.whole):  # a store's report has it all
        yield contents


def run_record(
    plan: Plan,
    model: Model,
    options: Mapping[str, object],
    database: Database | None,
    problems: list[str],
) -> ExportRecord:
    """The record of a finished run. Its model is the whole one, even if only a part has run."""
    if database:
        analyses = Results(database, Query()).analyses([each.key for each in plan.recordings])
        return store_record(
            database, Query(), "analyze", options, notes=problems, analyses=analyses
        )
    counts = Counter((each.known.recording.site, each.settings) for each in plan.claims.values())
    record, model_id = make_record("analyze", options, counts, notes=problems), fingerprint(model)
    for each in record.analyses:
        each.model_id = model_id
    return record


def _head_digest(plan: Plan, path: Path) -> str:
    with suppress(AudioError):  # the analysis will report it
        return (plan.claims[path].known.head or read_head(path)).hex()
    return ""
