"""The record that goes with a table: what made it, with which thresholds and settings."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from harken.formats.destination import is_folder
from harken.result_files import check_replaceable, writing
from harken.store.counted import CountedAnalysis
from harken.store.database import Database
from harken.store.entries import AnalysisSettings, ReportedClass
from harken.store.listening import count_recordings, read_settings
from harken.store.query import Query
from harken.store.results import Results
from harken.store.thresholds import Applied
from harken.version import __version__

RECORD_SUFFIX = ".record.json"
_NAME_IN_FOLDER = f"harken{RECORD_SUFFIX}"
_MAX_STEM_BYTES = 240  # file systems allow 255

# From a class and its model's id to the threshold that was used.
_ThresholdOf = Callable[[ReportedClass, str], float]


class AnalysisRecord(msgspec.Struct, kw_only=True):
    """One model with one set of options. A class that `thresholds` lacks has `usual_threshold`."""

    model: str
    model_id: str
    options: dict[str, Any]
    recordings_by_site: dict[str, int]
    n_classes: int
    usual_threshold: float | None
    thresholds: dict[str, float]
    limited_by_range: bool


class ExportRecord(msgspec.Struct, kw_only=True):
    """docs/survey-tables.md has the fields. It holds no date, so equal work gives equal bytes."""

    version: int = 1
    harken: str
    command: str
    options: dict[str, Any]
    analyses: list[AnalysisRecord]
    applied_thresholds: Applied = {}
    notes: list[str]


def make_record(
    command: str,
    options: Mapping[str, Any],
    n_recordings: Mapping[tuple[str, AnalysisSettings], int],
    *,
    threshold_of: _ThresholdOf = lambda each, model_id: each.threshold,
    notes: list[str],
) -> ExportRecord:
    """`n_recordings` is by site and settings."""
    sites_of: dict[AnalysisSettings, dict[str, int]] = defaultdict(dict)
    for site, settings in sorted(n_recordings, key=lambda each: (each[0], each[1].key)):
        sites_of[settings][site] = n_recordings[site, settings]
    return ExportRecord(
        harken=__version__,
        command=command,
        options={name: value for name, value in options.items() if value},
        analyses=[_analysis(settings, sites, threshold_of) for settings, sites in sites_of.items()],
        notes=list(notes),
    )


def store_record(
    database: Database,
    query: Query,
    command: str,
    options: Mapping[str, Any],
    *,
    notes: list[str],
    analyses: Iterable[CountedAnalysis] | None = None,
) -> ExportRecord:
    """The record of a table of some `analyses`, or of all that the query reaches."""
    applied = Results(database, query).applied_thresholds

    def threshold_of(each: ReportedClass, model_id: str) -> float:
        given = query.rethreshold and query.rethreshold(each)
        return given or max(each.threshold, applied.get(model_id, {}).get(each.label, 0))

    settings = read_settings(database)
    if analyses is None:
        counts = count_recordings(database, query.bounds if query.is_timed else None)
    else:
        counts = Counter((each.recording.site, each.settings) for each in analyses)
    n_recordings = {(site, settings[at]): n for (site, at), n in counts.items()}
    record = make_record(command, options, n_recordings, threshold_of=threshold_of, notes=notes)
    record.applied_thresholds = applied
    return record


def encode_record(record: ExportRecord) -> bytes:
    return msgspec.json.format(msgspec.json.encode(record)) + b"\n"


@contextmanager
def recorded(output: str | None, record: Callable[[], ExportRecord]) -> Iterator[None]:
    """Write the record beside an `output` once the block has written that. A pipe gets none."""
    if path := record_path(output) if output else None:
        check_replaceable(path)
    yield
    if output and path:
        # Audacity's labels of several recordings make a folder of any output.
        with writing(Path(output, _NAME_IN_FOLDER) if is_folder(output) else path) as file:
            file.write(encode_record(record()))


def record_path(output: str) -> Path | None:
    path = Path(output)
    if is_folder(output):
        return path / _NAME_IN_FOLDER
    if path.exists() and not path.is_file():
        return None
    path = path.resolve()  # `/dev/stdout` may stand for a file
    return path.with_name(os.fsdecode(os.fsencode(path.name)[:_MAX_STEM_BYTES]) + RECORD_SUFFIX)


def _analysis(
    settings: AnalysisSettings, sites: dict[str, int], threshold_of: _ThresholdOf
) -> AnalysisRecord:
    # A store of format 1 did not note its thresholds, which are then 0.
    thresholds = {
        each.label: threshold_of(each, settings.model_id) or None for each in settings.classes
    }
    usual, n_usual = (Counter(thresholds.values()).most_common(1) or [(None, 0)])[0]
    usual = usual if 2 * n_usual > len(thresholds) > 1 else None
    return AnalysisRecord(
        model=settings.model,
        model_id=settings.model_id,
        options=msgspec.json.decode(settings.options or "{}"),
        recordings_by_site=sites,
        n_classes=len(thresholds),
        usual_threshold=usual,
        thresholds={label: each for label, each in thresholds.items() if each and each != usual},
        limited_by_range=settings.expected is not None,
    )
