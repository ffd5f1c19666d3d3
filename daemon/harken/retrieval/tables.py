"""Hits as JSON Lines, CSV or a Raven selection table."""

import itertools
import os
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import astuple

from harken.formats.annotations import RAVEN_HEADER, LabelledBox, raven_line
from harken.formats.tables import csv_lines, tab_cell
from harken.messages import encode
from harken.retrieval.hits import HIT_COLUMNS, Hit

HIT_FORMATS = ("jsonl", "csv", "raven")


def hits_table(
    hits: Sequence[Hit], format_name: str, durations_s: Mapping[str | None, float]
) -> bytes:
    if format_name == "csv":
        return csv_lines([HIT_COLUMNS, *map(astuple, hits)])
    if format_name == "raven":
        return "".join(_raven_lines(hits, durations_s)).encode()
    return b"".join(encode(each) + b"\n" for each in hits)


def _raven_lines(hits: Sequence[Hit], durations_s: Mapping[str | None, float]) -> Iterator[str]:
    """As in `analyze`'s table, times run on across the files, and each row has its offset too."""
    files = sorted({each.file for each in hits if each.file})
    elapsed_s = itertools.accumulate((durations_s[each] for each in files), initial=0.0)
    shifts_s = dict(zip(files, elapsed_s, strict=False))
    yield f"{RAVEN_HEADER.rstrip()}\tScore\tUTC Time\tBegin Path\tFile Offset (s)\tSite\n"
    for number, hit in enumerate(hits, start=1):
        shift_s = shifts_s.get(hit.file or "", 0.0)
        box = (hit.start_s + shift_s, hit.end_s + shift_s, hit.low_hz, hit.high_hz)
        row = raven_line(number, LabelledBox(*box, f"hit {number}", hit.channel))
        path = os.path.abspath(hit.file) if hit.file else hit.source  # noqa: PTH100 (keeps links)
        extra = map(tab_cell, (hit.score, hit.time, path, hit.start_s, hit.site))
        yield "\t".join([row.removesuffix("\n"), *extra]) + "\n"
