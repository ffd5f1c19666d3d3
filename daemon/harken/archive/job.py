"""One `harken analyze` from paths to tables: wires the plan, workers, journal and outputs."""

import hashlib
import logging
import sqlite3
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import msgspec

from harken.archive.journal import Journal
from harken.archive.outputs import checked_outputs, run_record
from harken.archive.plan import SECTION_S, Plan, PlannedFile, plan_files
from harken.archive.report import report_scratch, report_store, report_writer
from harken.archive.run import ArchiveRun, FileOutcome, OnBatch
from harken.archive.section import Job, SectionResult
from harken.archive.storing import Saver, locked_store
from harken.archive.summary import Summary, warn_of_replacing
from harken.archive.workers import DaskWorkers, LocalWorkers, Workers, available_cores
from harken.config import Config
from harken.errors import HarkenError
from harken.formats.destination import Contents, format_of, is_folder, open_destination
from harken.formats.rows import RowTable
from harken.formats.tables import FORMATS, TableWriter, chosen_types, level_table
from harken.messages import Numbering, Sound
from harken.model.file import Model, fingerprint
from harken.model.station import load_station_model, note_loaded, retraining_notices
from harken.outputs.export import send_results, write_results
from harken.pipeline.clusterer import Clusterer
from harken.pipeline.selection import Selection
from harken.store.entries import SiteSpeech
from harken.store.intake import settings_by_place
from harken.store.ledger import Ledger
from harken.store.query import Query
from harken.store.results import Results
from harken.survey.record import recorded

# Below this much audio, starting workers, a journal or a progress bar costs more than it gives.
_LARGE_JOB_S = SECTION_S

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Request:
    paths: Sequence[Path]
    config: Config
    format: str | None = None
    type: str | None = None
    output: str | None = None
    report: Path | None = None
    workers: int | None = None
    scheduler: str | None = None
    model: Model | None = None  # `config.model`, if it is loaded already
    table: RowTable | None = None  # takes the results in place of `output`


def analyse_archive(request: Request) -> bool:
    """Returns whether every file could be read whole."""
    found = load_station_model(request.config.model, request.config.state, request.model)
    job, types = make_job(request, found.running)
    settings_at = settings_by_place(job.model, job.selection)
    with ExitStack() as stack:
        state = request.config.state
        database = stack.enter_context(locked_store(state)) if state else None
        ledger = stack.enter_context(closing(Ledger(request.config, archived=True)))
        plan = plan_files(request.paths, ledger, settings_at)
        warn_of_replacing(plan)
        summary, n_resumed = Summary(plan), 0
        # It explains a refusal too.
        stack.push(lambda _, error, __: summary.log(n_resumed=n_resumed, ended_by=error))
        if request.table:
            request.table.rows.problems = summary.problems
        if not plan.recordings:  # leaves an earlier output as it is
            return False
        options = {"format": request.format, "type": request.type}
        options["timezone"] = request.config.timezone
        record = partial(run_record, plan, found.running, options, database, summary.problems)
        stack.enter_context(recorded(request.output, record))
        contents = stack.enter_context(
            checked_outputs(
                plan, _table_kind(request), request.output, request.report, request.config
            )
        )
        sites = dict.fromkeys(each.recording.site for each in plan.recordings)
        plan.entries += [SiteSpeech(site, request.config.keep_speech) for site in sites]
        if state and database:
            note_loaded(state, [found])
            reported = {each.label for each in settings_at(None).classes}
            for notice in retraining_notices([found], state, reported=reported):
                log.warning("%s", notice)
            run = _start_run(stack, request, job, plan.files, journal=None)
            saver = Saver(plan, job.model, ledger, database, state)
            for outcome, sections in run:
                for _ in saver.save_file(outcome, sections):
                    pass  # the tables are written from the store, below
                summary.add(outcome)
            saver.commit()
            if request.output or request.format or request.type:
                results = Results(database, _query(request, job, types))
                analyses = results.analyses([each.key for each in plan.recordings])
                if request.table:
                    send_results(results, request.table, analyses)
                else:
                    write_results(results, _table_kind(request), request.output, analyses)
            if request.report:
                report_store(state, request.report, problems=summary.problems)
        elif request.report:  # a report is always made from a store, here one that is not kept
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="harken-")))
            database_of_report = stack.enter_context(locked_store(scratch))
            saver = Saver(plan, job.model, ledger, database_of_report, scratch)
            n_resumed = _write_run(
                stack, request, job, types, plan, contents, summary, saver.save_file
            )
            saver.commit()
            report_scratch(database_of_report, scratch, request.report, problems=summary.problems)
        else:
            clusterer = Clusterer(job.model)
            resolve, on_batch = partial(_resolve, clusterer), clusterer.assign_ahead
            n_resumed = _write_run(
                stack, request, job, types, plan, contents, summary, resolve, on_batch=on_batch
            )
    return not summary.problems


def _write_run(
    stack: ExitStack,
    request: Request,
    job: Job,
    types: tuple[str, ...],
    plan: Plan,
    contents: Contents,
    summary: Summary,
    messages_of: Callable[[FileOutcome, Iterable[SectionResult]], Iterator[list[Sound]]],
    *,
    on_batch: OnBatch | None = None,
) -> int:
    """Write the results straight to the output. Returns how many sections were resumed."""
    files, settings = plan.files, repr((fingerprint(job.model), job.selection))
    settings += " levels" * job.selection.levels + " alone" * job.selection.only_levels
    # The same job has the same identity, so its output is the same to the byte.
    numbering = Numbering(hashlib.sha256(repr((settings, files)).encode()).hexdigest()[:16])
    total_s = sum(file.duration_s for file in files)
    journal, draft = _open_journal(
        stack, request.output, settings, n_files=len(files), total_s=total_s
    )
    destination = open_destination(_table_kind(request), request.output, contents, draft=draft)
    sink = request.table or stack.enter_context(destination)
    run = _start_run(stack, request, job, files, journal=journal, on_batch=on_batch)
    for index, (outcome, results) in enumerate(run):
        sink.begin(outcome.file.recording)
        for messages in messages_of(outcome, results):
            wanted = [message for message in messages if message.type.startswith(types)]
            for message in wanted:
                numbering.stamp(message)
            sink.write(wanted)
        if outcome.damage:
            contents.note_damage(index)
        sink.end(outcome.duration_s)
        summary.add(outcome)
    return run.n_resumed


def _resolve(
    clusterer: Clusterer, _: FileOutcome, results: Iterable[SectionResult]
) -> Iterator[list[Sound]]:
    return (clusterer.resolve(each.findings) for each in results)


def _start_run(
    stack: ExitStack,
    request: Request,
    job: Job,
    files: Sequence[PlannedFile],
    *,
    journal: Journal | None,
    on_batch: OnBatch | None = None,
) -> ArchiveRun:
    return ArchiveRun(
        files,
        workers=stack.enter_context(closing(_start_workers(request, job, files))),
        journal=journal,
        on_progress=progress_bar(stack, sum(file.duration_s for file in files)),
        on_batch=on_batch,
    )


def _query(request: Request, job: Job, types: tuple[str, ...]) -> Query:
    if not _table_kind(request).each_window:
        return Query(types=types)
    classes = replace(job.selection, each_window=True, place=None).chosen_classes(job.model).classes
    thresholds = {each.label: each.threshold for each in classes}
    return Query(types=types, each_window=True, rethreshold=lambda each: thresholds.get(each.label))


def _table_kind(request: Request) -> type[TableWriter]:
    form = request.format or format_of(request.output)
    return level_table(form) if request.type == "level" else FORMATS[form]


def make_job(request: Request, model: Model) -> tuple[Job, tuple[str, ...]]:
    """The job, and the types of message to write. Work that nothing would show is left out."""
    selection = Selection.of(request.config)
    kind, for_store = _table_kind(request), bool(request.config.state)
    types = chosen_types(kind, request.type, has_species=bool(model.species))
    if request.type == "ranking" and (kind is not FORMATS["jsonl"] or for_store):
        raise HarkenError("rankings come only as jsonl, and a store does not keep them")
    if request.report:
        report_writer()  # a missing extra is found before any work
    if kind is FORMATS["birdnet"] and (types != ("detection",) or not model.species):
        raise HarkenError("BirdNET's columns hold only detections, from a model with species")
    if selection.levels and not (for_store or "level" in types or request.report):
        raise HarkenError("this table has no sound levels: add --state, or use --type level")
    part = model.clusters if types[0] == "cluster" else model.species
    if request.type not in ("all", "level") and not part:
        raise HarkenError(f"the model {model.name} gives no {types[0]}s")
    if for_store or "ranking" not in types:
        selection = replace(selection, top=0)
    if not for_store:
        only_levels = request.type == "level" and not request.report
        selection = replace(selection, each_window=kind.each_window, only_levels=only_levels)
        if "cluster" not in types and not request.report and model.species:
            model = msgspec.structs.replace(model, clusters=None)
    selection.chosen_classes(model)  # an unusable species list is refused before any work
    return Job(model, selection, for_store), types


def _open_journal(
    stack: ExitStack, output: str | None, settings: str, *, n_files: int, total_s: float
) -> tuple[Journal | None, Path | None]:
    """The journal, and a name for the output's draft. Neither for a small job, or a pipe.

    The draft's name can be fixed, since the journal's lock keeps other runs out.
    """
    if output is None or (n_files == 1 and total_s <= _LARGE_JOB_S):
        return None, None
    path = Path(output).resolve()
    if is_folder(output):
        path.mkdir(parents=True, exist_ok=True)
        path /= ".harken"
    if not path.parent.is_dir() or (path.exists() and not path.is_file()):
        return None, None
    journal = Journal(path.with_name(f"{path.name}.resume"), settings=settings)

    def close(kind: type[BaseException] | None, error: BaseException | None, _: object) -> None:
        journal.close(complete=error is None)
        if isinstance(error, sqlite3.Error):
            raise HarkenError(f"{path}.resume: {error}") from error

    stack.push(close)
    return journal, path.with_name(f".{path.name}.partial")


def _start_workers(request: Request, job: Job, files: Sequence[PlannedFile]) -> Workers:
    if request.scheduler:
        return DaskWorkers(job, request.scheduler)
    is_large = sum(file.duration_s for file in files) > _LARGE_JOB_S
    n_workers = request.workers or (available_cores() if is_large else 1)
    n_workers = min(n_workers, sum(file.n_sections for file in files))
    return LocalWorkers(job, n_workers) if n_workers > 1 else Workers(job)


def progress_bar(stack: ExitStack, total_s: float) -> Callable[[float], object]:
    """A bar on a terminal; in a log, a line each minute."""
    on_terminal = sys.stderr.isatty()
    if total_s <= _LARGE_JOB_S * (1 if on_terminal else 10):
        return lambda _: None
    from tqdm import tqdm

    tqdm.monitor_interval = 0  # its thread must not exist when workers are forked
    bar = tqdm(
        total=total_s / 3600 * (1 + 1e-9),  # or rounding could take the sum past the total
        bar_format="{percentage:3.0f}% |{bar}| {n:.1f} of {total:.1f} h, {remaining} left",
        mininterval=0.2 if on_terminal else 60,
        delay=0.5 if on_terminal else 1,
    )
    stack.enter_context(bar)
    return lambda audio_s: bar.update(audio_s / 3600)
