"""Divide the selections that run from one file of a Raven sequence into the next.

Raven plays the files of a sequence as one sound. A selection's row names the file in which it
begins, and gives its start both in that file and in the whole sequence.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import accumulate, pairwise
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from harken.errors import HarkenError
from harken_offline.datasets.audio import probe
from harken_offline.datasets.locate import Locate
from harken_offline.datasets.records import Event

ROUNDING_S = 1e-3  # Raven writes offsets with four decimals
_FileStart = tuple[float, str]  # in seconds, and the name of the file


class Selection(NamedTuple):
    """`event` counts from the start of `file`, which is `file_start_s` into the sequence."""

    file: str
    event: Event
    file_start_s: float | None = None  # None outside a sequence
    end_file: str = ""  # if the table says


def divided_at_files(
    selections: Sequence[Selection], locate: Locate | None
) -> Iterator[tuple[str, Event]]:
    """Each selection's part in each file. Without `locate`, only the table says where files end."""
    starts = _file_starts(selections)
    starts_s = [start_s for start_s, _ in starts]
    length_s = cache(lambda path: probe(path).duration_s)  # which decodes the whole file
    for file, event, file_start_s, end_file in selections:
        if file_start_s is None and not end_file:
            yield file, event
            continue
        named = [(0.0, file)]  # with their starts counted from that of `file`
        if file_start_s is not None:
            first = bisect_right(starts_s, file_start_s + ROUNDING_S)
            stop = bisect_left(starts_s, file_start_s + event.end_s - ROUNDING_S)
            named += [(start_s - file_start_s, name) for start_s, name in starts[first:stop]]
        spanned = named[:1]
        for before, (start_s, name) in pairwise(named):
            ways = _ways_to(before, name, locate, length_s)
            fitting = (way for way, _ in ways if abs(way[-1][0] - start_s) <= ROUNDING_S)
            spanned += next(fitting, [(start_s, name)])
        # A table may give the one as a path and the other as a bare name.
        if PureWindowsPath(end_file).name not in ("", PureWindowsPath(named[-1][1]).name):
            chosen: list[_FileStart] = []
            for way, way_end_s in _ways_to(named[-1], end_file, locate, length_s):
                if event.start_s < way[0][0] and way[-1][0] < event.end_s - ROUNDING_S:
                    chosen = way
                if event.end_s <= way_end_s + ROUNDING_S:
                    break
            spanned += chosen
        for (start_s, name), (end_s, _) in pairwise([*spanned, (event.end_s, "")]):
            yield (
                name,
                replace(event, start_s=max(0.0, event.start_s - start_s), end_s=end_s - start_s),
            )


def _ways_to(
    first: _FileStart, last: str, locate: Locate | None, length_s: Callable[[Path], float]
) -> Iterator[tuple[list[_FileStart], float]]:
    """The files that may follow `first` up to `last`, and the time at which they would end.

    Either `last` comes next, or the files that lie between the two in their folder come first.
    A table names no file that lies wholly inside a selection.
    """
    if locate is None:
        return
    with suppress(HarkenError):  # whoever goes on to read the file will report it
        first_path, last_path = locate(first[1]), locate(last)
        next_s, last_length_s = first[0] + length_s(first_path), length_s(last_path)
        yield [(next_s, last)], next_s + last_length_s
        if between := _files_between(first_path, last_path):
            starts_s = list(accumulate(map(length_s, between), initial=next_s))
            names = [*map(str, between), last]
            yield list(zip(starts_s, names, strict=True)), starts_s[-1] + last_length_s


def _files_between(first: Path, last: Path) -> list[Path]:
    def order(path: Path) -> str:  # so that r9 comes before r10
        return re.sub(r"\d+", lambda number: number[0].zfill(20), path.name)

    beside = first.parent.glob(f"*{first.suffix}") if first.parent == last.parent else ()
    return sorted((each for each in beside if order(first) < order(each) < order(last)), key=order)


def _file_starts(selections: Sequence[Selection]) -> list[_FileStart]:
    """The files in which selections begin, with their starts, in order.

    It is empty if they would overlap, as when the tables of several sequences were pasted together.
    """
    placed = sorted(
        (each.file_start_s, each.file, each.event.start_s)
        for each in selections
        if each.file_start_s is not None
    )
    starts_s: dict[str, float] = {}
    latest_s = -1.0  # the last time at which a selection of the files so far begins
    for file_start_s, file, offset_s in placed:
        if file not in starts_s and file_start_s < latest_s + ROUNDING_S / 2:
            return []
        if file_start_s - starts_s.setdefault(file, file_start_s) > ROUNDING_S:
            return []
        latest_s = max(latest_s, file_start_s + offset_s)
    return [(start_s, file) for file, start_s in starts_s.items()]
