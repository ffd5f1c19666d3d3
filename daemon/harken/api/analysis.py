"""`harken.analyze`: the command's own job, with rows in place of a file."""

import logging
from dataclasses import replace
from datetime import datetime
from typing import Any

from harken.api.arguments import as_paths, parse_options
from harken.api.audio import Audio, array_recording, is_array
from harken.archive.job import Request, analyse_archive, make_job
from harken.cli import analyze as command
from harken.errors import HarkenError
from harken.formats.rows import Rows, RowTable
from harken.formats.tables import FORMATS, chosen_types
from harken.model.file import Model, load_model
from harken.pipeline.analysis import Analyser
from harken.pipeline.clusterer import Clusterer

log = logging.getLogger(__name__)


def analyze(
    paths: Audio,
    *,
    rate_hz: int | None = None,
    start_time: datetime | str | None = None,
    **options: Any,
) -> Rows:
    """Find the species, or the clusters, in some audio, as `harken analyze` does.

    Parameters
    ----------
    paths : path, paths or array
        Files and folders; or samples shaped (samples,) or (samples, channels), as floats of full
        scale 1, int16 or int32.
    rate_hz : int
        The sample rate of an array.
    start_time : datetime or ISO 8601 text, optional
        The time of an array's first sample. If it has no zone, give `timezone` too.
    **options
        Those of the command, with `_` for `-`: `model` (a name, a path or a loaded model),
        `threshold`, `thresholds`, `species`, `exclude`, `latitude`, `longitude`, `week`,
        `language`, `timezone`, `sites`, `state` and the rest. `type` is "detection" (the default
        for a model with species), "cluster", "all" (both), "ranking" or "level".
        `workers` is 1 unless given.

    Returns
    -------
    Rows
        A list of rows, with `to_pandas()`. Its `problems` name the files that could not be read
        whole. If there was nothing else, `HarkenError` is raised.

    Examples
    --------
    >>> detections = harken.analyze("card/", threshold=0.3, timezone="Europe/Paris").to_pandas()
    >>> units = harken.analyze(samples, rate_hz=rate_hz, type="cluster")
    """
    loaded = options.pop("model") if isinstance(options.get("model"), Model) else None
    options["workers"] = options.get("workers") or 1  # a notebook is seldom safe to fork
    arguments = parse_options(
        command.add_arguments, options, required=["."], without=("paths", "format", "output")
    )
    config = command.request_of(arguments).config
    if loaded and config.state:
        raise HarkenError("a store notes where its model is: give the model's name or path")
    model = loaded or load_model(config.model)
    arguments.type = arguments.type or ("detection" if model.species else "cluster")
    arguments.format = "jsonl" if arguments.type == "ranking" else "csv"
    types = chosen_types(FORMATS[arguments.format], arguments.type, has_species=bool(model.species))
    table = RowTable(types, reviewed=bool(config.state))
    if is_array(paths, rate_hz, start_time):
        request = command.request_of(arguments)
        _analyse_array(paths, rate_hz, start_time, request, model, table)
        return table.rows
    arguments.paths = as_paths(paths)  # type: ignore[arg-type]
    analyse_archive(replace(command.request_of(arguments), model=model, table=table))
    if table.rows.problems and not table.has_heard:
        raise HarkenError("\n".join(table.rows.problems))
    return table.rows


def _analyse_array(
    audio: Audio,
    rate_hz: int | None,
    start_time: datetime | str | None,
    request: Request,
    model: Model,
    table: RowTable,
) -> None:
    config = request.config
    if config.state or config.sites or request.report or request.scheduler:
        raise HarkenError("state, sites, report and scheduler are for files, not for an array")
    samples, recording = array_recording(audio, rate_hz, start_time, config)
    recording = replace(recording, sensitivity_db=config.sensitivity)
    job, types = make_job(request, model)
    analyser = Analyser(job.model, recording, selection=job.selection)
    if analyser.warning:
        log.warning("%s", analyser.warning)
    messages = Clusterer(job.model).resolve(analyser.finish(samples))
    table.begin(recording)
    table.write([each for each in messages if each.type.startswith(types)])
