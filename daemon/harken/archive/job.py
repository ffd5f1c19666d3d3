"""One `harken analyze` from paths to tables: wires the plan, workers, journal and outputs."""

import hashlib
import importlib
import sqlite3
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from harken.archive.journal import Journal
from harken.archive.plan import SECTION_S, PlannedFile, plan_files
from harken.archive.run import ArchiveRun, FileOutcome
from harken.archive.section import Job
from harken.archive.summary import Summary
from harken.archive.workers import DaskWorkers, LocalWorkers, Workers, available_cores
from harken.config import Config
from harken.errors import HarkenError
from harken.formats.destination import is_folder, open_destination
from harken.formats.tables import FORMATS
from harken.messages import Numbering, Sound
from harken.model.file import fingerprint, load_model
from harken.pipeline.clusterer import Clusterer
from harken.pipeline.selection import Selection

# Below this much audio, starting workers, a journal or a progress bar costs more than it gives.
_LARGE_JOB_S = SECTION_S


class Report(Protocol):
    def add(self, file: PlannedFile, messages: Sequence[Sound]) -> None: ...
    def end_file(self, outcome: FileOutcome) -> None: ...
    def write(self, problems: Sequence[str]) -> None: ...


@dataclass(frozen=True, kw_only=True)
class Request:
    paths: Sequence[Path]
    config: Config
    format: str = "jsonl"
    type: str | None = None
    output: str | None = None
    report: Path | None = None
    workers: int | None = None
    scheduler: str | None = None


def analyse_archive(request: Request) -> bool:
    """Returns whether every file could be read whole."""
    job, types = _make_job(request)
    files = plan_files(request.paths, timezone=request.config.zone)
    if request.output and Path(request.output).resolve() in {each.path for each in files}:
        raise HarkenError(f"{request.output}: this is one of the inputs")
    total_s = sum(file.duration_s for file in files)
    settings = repr((fingerprint(job.model), job.selection))
    # The same job has the same identity, so its output is the same to the byte.
    numbering = Numbering(hashlib.sha256(repr((settings, files)).encode()).hexdigest()[:16])
    summary = Summary()
    readable = [file for file in files if not file.problem]
    for file in files:
        if file.problem:
            summary.add(FileOutcome(file, problem=file.problem))
    if not readable:  # leaves an earlier output as it is
        summary.log(n_resumed=0)
        return False

    report = _open_report(request, job, readable)
    with ExitStack() as stack:
        journal, draft = _open_journal(
            stack, request.output, settings, n_files=len(files), total_s=total_s
        )
        kind = FORMATS[request.format]
        recordings = [file.recording for file in files]
        destination = open_destination(kind, request.output, recordings, draft=draft)
        sink = stack.enter_context(destination)
        run = ArchiveRun(
            readable,
            workers=stack.enter_context(closing(_start_workers(request, job, readable))),
            clusterer=Clusterer(job.model),
            journal=journal,
            on_progress=_progress(stack, total_s),
        )
        for outcome, batches in run:
            sink.begin(outcome.file.recording)
            for messages in batches:
                if report:
                    report.add(outcome.file, messages)
                wanted = [message for message in messages if message.type.startswith(types)]
                for message in wanted:
                    numbering.stamp(message)
                sink.write(wanted)
            sink.end(outcome.duration_s)
            summary.add(outcome)
            if report:
                report.end_file(outcome)
        if report:
            report.write(summary.problems)
    summary.log(n_resumed=run.n_resumed)
    return not summary.problems


def _make_job(request: Request) -> tuple[Job, tuple[str, ...]]:
    """The job, and the types of message to write. Work that nothing would show is left out."""
    model, selection = load_model(request.config.model), Selection.of(request.config)
    selection.catalogue(model)  # an unusable species list is refused before any work
    types = (request.type,) if request.type else FORMATS[request.format].default_types
    if request.type == "ranking" and request.format != "jsonl":
        raise HarkenError("rankings come only as jsonl")
    if request.format == "birdnet" and (types != ("detection",) or not model.species):
        raise HarkenError("BirdNET's columns hold only detections, from a model with species")
    if not (model.species or request.type):
        types = ("cluster",)
    if not (model.clusters if types == ("cluster",) else model.species):
        raise HarkenError(f"the model {model.name} gives no {types[0]}s")
    return Job(model, selection if "ranking" in types else replace(selection, top=0)), types


def _open_report(request: Request, job: Job, files: Sequence[PlannedFile]) -> Report | None:
    if request.report is None:
        return None
    try:  # like the offline commands, the report joins in only when it is asked for
        module = importlib.import_module("harken_offline.reports.archive")
    except ModuleNotFoundError as error:
        raise HarkenError(
            f"this needs the archive extra: {sys.executable} -m pip install 'harken[archive]'"
        ) from error
    request.report.mkdir(parents=True, exist_ok=True)
    return module.ArchiveReport(request.report, files, model=job.model, zone=request.config.zone)


def _open_journal(
    stack: ExitStack, output: str | None, settings: str, *, n_files: int, total_s: float
) -> tuple[Journal | None, Path | None]:
    """The journal and, since it locks out other runs, a fixed name for the output's draft."""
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
    return journal, path.with_name(f"{path.name}.partial")


def _start_workers(request: Request, job: Job, files: Sequence[PlannedFile]) -> Workers:
    if request.scheduler:
        return DaskWorkers(job, request.scheduler)
    is_large = sum(file.duration_s for file in files) > _LARGE_JOB_S
    n_workers = request.workers or (available_cores() if is_large else 1)
    n_workers = min(n_workers, sum(file.n_sections for file in files))
    return LocalWorkers(job, n_workers) if n_workers > 1 else Workers(job)


def _progress(stack: ExitStack, total_s: float) -> Callable[[float], object]:
    """A bar on a terminal; in a log, a line each minute."""
    on_terminal = sys.stderr.isatty()
    if total_s <= _LARGE_JOB_S * (1 if on_terminal else 10):
        return lambda _: None
    from tqdm import tqdm

    tqdm.monitor_interval = 0  # its thread must not exist when workers are forked
    bar = tqdm(
        total=total_s / 3600 * (1 + 1e-9),
        bar_format="{percentage:3.0f}% |{bar}| {n:.1f} of {total:.1f} h, {remaining} left",
        mininterval=0.2 if on_terminal else 60,
        delay=0.5 if on_terminal else 1,
    )
    stack.enter_context(bar)
    return lambda audio_s: bar.update(audio_s / 3600)
