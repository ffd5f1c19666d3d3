"""Divide the selections that run from one file of a Raven sequence into the next.

Raven plays the files of a sequence as one sound. A selection's row names the file in which it
begins, and gives its start both in that file and in the whole sequence.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from pathlib import PureWindowsPath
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
            found = _following(before, name, locate)
            is_filled = found and abs(found[-1][0] - start_s) <= ROUNDING_S
            spanned += found if is_filled else [(start_s, name)]
        # A table may give the one as a path and the other as a bare name.
        if PureWindowsPath(end_file).name not in ("", PureWindowsPath(named[-1][1]).name):
            found = _following(named[-1], end_file, locate)
            if found and found[-1][0] >= event.end_s - ROUNDING_S:
                found = [(found[0][0], end_file)]  # the files between were not in the sequence
            if found and event.start_s < found[0][0] < event.end_s - ROUNDING_S:
                spanned += found
        for (start_s, name), (end_s, _) in pairwise([*spanned, (event.end_s, "")]):
            yield (
                name,
                replace(event, start_s=max(0.0, event.start_s - start_s), end_s=end_s - start_s),
            )


def _following(first: _FileStart, last: str, locate: Locate | None) -> list[_FileStart]:
    """The files after `first` in its folder, up to `last`, as if they were played in turn.

    A file that lies wholly inside a selection is named nowhere in the table.
    """
    if locate is None:
        return []
    try:
        first_path, last_path = locate(first[1]), locate(last)
        beside = first_path.parent.iterdir() if first_path.parent == last_path.parent else ()
        between = sorted(
            path
            for path in beside
            if first_path.name < path.name < last_path.name and path.suffix == first_path.suffix
        )
        lengths_s = [probe(path).duration_s for path in (first_path, *between)]
    except HarkenError:  # whoever goes on to read the file will report it
        return []
    starts_s = (first[0] + each for each in accumulate(lengths_s))
    return list(zip(starts_s, [*map(str, between), last], strict=True))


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
