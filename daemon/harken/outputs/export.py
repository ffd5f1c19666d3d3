"""Write a store's results as tables."""

import sys
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import nullcontext
from itertools import chain, islice
from pathlib import Path

from harken.formats.destination import (
    Contents,
    Sink,
    check_destination,
    check_not_audio,
    is_folder,
    open_destination,
)
from harken.formats.tables import EFFORT_COLUMNS, Csv, JsonLines, TableWriter, csv_lines
from harken.messages import Detection, Sound, encode
from harken.result_files import writing
from harken.store.counted import CountedAnalysis, Effort
from harken.store.results import Results

_BATCH_EVENTS = 1000


def write_results(
    results: Results,
    kind: type[TableWriter],
    output: str | None,
    analyses: Sequence[CountedAnalysis] | None = None,
    *,
    labels: Container[str] | None = None,
) -> None:
    """Write the results of some `analyses`, or of all. `labels` limits the detections."""

    chosen = results.analyses() if analyses is None else analyses
    marks = [each.head.hex() if each.head else each.key for each in chosen]
    contents = Contents([each.recording for each in chosen], marks, is_selection=results.is_timed)
    check_destination(kind, output, contents)
    with open_destination(kind, output, contents) as sink:
        # Their rows stand alone, so sources may interleave.
        interleaved = analyses is None and isinstance(sink, JsonLines | Csv)
        send_results(results, sink, chosen, labels=labels, interleaved=interleaved)


def send_results(
    results: Results,
    sink: Sink,
    analyses: Sequence[CountedAnalysis],
    *,
    labels: Container[str] | None = None,
    interleaved: bool = False,
) -> None:
    """Give the sink one recording after another.

    `interleaved` gives it the events in their stored order instead, which is faster. For that,
    `analyses` must be all that `results` has.
    """

    def batches(events: Iterator[Sound]) -> Iterator[list[Sound]]:
        if labels is not None:
            events = (e for e in events if not isinstance(e, Detection) or e.label in labels)
        return iter(lambda: list(islice(events, _BATCH_EVENTS)), [])

    if interleaved:
        for recording in {each.recording.site: each.recording for each in analyses}.values():
            sink.begin(recording)  # for each site's zone
        levels = chain.from_iterable(map(results.levels_of, analyses))
        for batch in batches(chain(results.events(), levels)):
            sink.write(batch)
        return
    for analysis in analyses:
        sink.begin(analysis.recording)
        for batch in batches(chain(results.events_of(analysis), results.levels_of(analysis))):
            sink.write(batch)
        sink.end(analysis.duration_s)


def write_effort(spans: Iterable[Effort], format_name: str, output: str | None) -> None:
    """`format_name` is jsonl or csv."""
    path = Path(output) if output else None
    if path and output:
        if is_folder(output):
            path.mkdir(parents=True, exist_ok=True)
            path /= f"effort.{format_name}"
        check_not_audio(path)
    with writing(path) if path else nullcontext(sys.stdout.buffer) as out:
        if format_name == "jsonl":
            out.writelines(encode(span) + b"\n" for span in spans)
        else:
            rows = ([getattr(span, column) for column in EFFORT_COLUMNS] for span in spans)
            out.write(csv_lines([EFFORT_COLUMNS, *rows]))
