"""Divide the selections that run from one file of a Raven sequence into the next.

Raven plays the files of a sequence as one sound. A selection's row names the file in which it
begins, and gives its start both in that file and in the whole sequence.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import PureWindowsPath
from typing import NamedTuple

from harken_offline.datasets.records import Event

ROUNDING_S = 1e-3  # Raven writes offsets with four decimals


class Selection(NamedTuple):
    """`event` counts from the start of `file`, which is `file_start_s` into the sequence."""

    file: str
    event: Event
    file_start_s: float | None = None  # None outside a sequence
    end_file: str = ""  # if the table says


def divided_at_files(
    selections: Sequence[Selection], length_of: Callable[[str], float | None]
) -> Iterator[tuple[str, Event]]:
    """Each selection's part in each file. `length_of` gives the seconds in a file, if it can."""
    starts = _file_starts(selections)
    starts_s = [start_s for start_s, _ in starts]
    for file, event, file_start_s, end_file in selections:
        if file_start_s is None and not end_file:
            yield file, event
            continue
        later: list[tuple[float, str]] = []  # with their starts counted from that of `file`
        if file_start_s is not None:
            first = bisect_right(starts_s, file_start_s + ROUNDING_S)
            stop = bisect_left(starts_s, file_start_s + event.end_s - ROUNDING_S)
            later = [(start_s - file_start_s, name) for start_s, name in starts[first:stop]]
        last_start_s, last_file = later[-1] if later else (0.0, file)
        # A table may give the one as a path and the other as a bare name.
        runs_on = PureWindowsPath(end_file).name not in ("", PureWindowsPath(last_file).name)
        length_s = length_of(last_file) if runs_on else None
        if length_s and event.start_s < last_start_s + length_s < event.end_s - ROUNDING_S:
            later.append((last_start_s + length_s, end_file))
        for (start_s, name), (end_s, _) in pairwise([(0.0, file), *later, (event.end_s, "")]):
            yield (
                name,
                replace(event, start_s=max(0.0, event.start_s - start_s), end_s=end_s - start_s),
            )


def _file_starts(selections: Sequence[Selection]) -> list[tuple[float, str]]:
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
