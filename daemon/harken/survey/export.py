"""`harken export`'s products that span a whole survey: its table, its archive and its clips."""

import logging
import sys
from collections.abc import Container, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import BinaryIO

from harken.errors import HarkenError
from harken.formats.destination import check_not_audio, is_folder
from harken.messages import Cluster, Detection
from harken.result_files import Coverage, check_replaceable, writing
from harken.store.counted import CountedAnalysis
from harken.store.database import Database
from harken.store.listening import recording_marks
from harken.store.query import Query
from harken.store.results import Results
from harken.survey.attribution import Attribution
from harken.survey.effort import SurveyEffort
from harken.survey.record import ExportRecord, recorded

# The name of each format's file, when the output is a folder.
SURVEY_FORMATS = {"survey": "survey.csv", "dwc": "dwc.zip"}
_CLIP_TABLE = "clips.csv"

log = logging.getLogger(__name__)


def export_survey(
    database: Database,
    query: Query,
    format_name: str,
    output: str | None,
    *,
    labels: set[str] | None,
    are_listed: bool,
    record: ExportRecord,
    attribution: Attribution,
) -> None:
    """Write the survey table or the Darwin Core archive.

    `labels` limits the classes, and `are_listed` says that the user has named them.
    """
    effort = SurveyEffort(database, query)  # first, since it explains an empty store
    if query.types != ("detection",) or query.reviews == "all":
        raise HarkenError(
            f"--format {format_name} counts species' detections that nobody has rejected, so it "
            "needs a model with species, and takes no other --type and not --reviews all"
        )
    if format_name == "dwc" and output is None and sys.stdout.isatty():
        raise HarkenError("a Darwin Core archive is a zip file: give -o FILE.zip")
    record.notes += effort.notes
    for note in effort.notes:
        log.warning("%s", note)
    if output and is_folder(output):
        Path(output).mkdir(parents=True, exist_ok=True)
        output = str(Path(output, SURVEY_FORMATS[format_name]))
    coverage = Coverage(recording_marks(database) if output else set())
    if format_name == "survey":
        from harken.survey.table import write_survey

        with recorded(output, lambda: record), _opened(output, coverage) as out:
            write_survey(out, database, query, effort, labels=labels, are_listed=are_listed)
        return
    from harken.survey.darwin_core import write_archive

    events = _events(Results(database, query), labels)
    detections = ((analysis, each) for analysis, each in events if isinstance(each, Detection))
    with _opened(output, coverage) as out:
        for warning in write_archive(out, effort, detections, record, attribution):
            log.warning("%s", warning)


def prepare_folder(folder: Path, output: str | None) -> None:
    """Find out before any work that the clips have nowhere to go."""
    if folder.exists() and not folder.is_dir():
        raise HarkenError(f"{folder}: is a file; --clips takes a folder")
    if output and Path(output).resolve() == (folder / _CLIP_TABLE).resolve():
        raise HarkenError(f"{output}: the list of clips goes there; choose another output")
    check_replaceable(folder / _CLIP_TABLE)
    folder.mkdir(parents=True, exist_ok=True)


def export_clips(
    database: Database,
    state: Path,
    query: Query,
    folder: Path,
    *,
    labels: set[str] | None,
    record: ExportRecord,
) -> None:
    from harken.store.sounds import ClipFinder  # loads the speech detector's libraries
    from harken.survey.clips import write_clips

    events = _events(Results(database, query), labels)
    with recorded(str(folder / _CLIP_TABLE), lambda: record):
        outcomes = write_clips(folder / _CLIP_TABLE, ClipFinder(database, state), events)
    log.info("wrote %d clip(s) in %s", outcomes.pop(None, 0), folder)
    for reason, n_missing in outcomes.most_common(5):
        log.warning("%d clip(s) were not written: %s", n_missing, reason)


def _events(
    results: Results, labels: Container[str] | None
) -> Iterator[tuple[CountedAnalysis, Detection | Cluster]]:
    for analysis in results.analyses():
        for each in results.events_of(analysis):
            if isinstance(each, Cluster) or (
                isinstance(each, Detection) and (labels is None or each.label in labels)
            ):
                yield analysis, each


@contextmanager
def _opened(output: str | None, coverage: Coverage) -> Iterator[BinaryIO]:
    if output:
        check_not_audio(Path(output))
    with writing(Path(output), coverage) if output else nullcontext(sys.stdout.buffer) as out:
        yield out
