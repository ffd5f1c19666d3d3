"""Local days and hours over the store's tallies, which are in quarters of UTC hours."""

import sqlite3
from datetime import date, datetime, time, timedelta, tzinfo
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harken.arrays import Integers
from harken.outputs.store.tallies import SLOT_S, SLOT_TYPE, SLOTS_PER_DAY, UNDATED_DAY

MS_PER_HOUR = 3_600_000


class Counts(NamedTuple):
    rows: dict[str, int]  # of each subject
    table: NDArray[np.int64]  # (subjects, columns)


class Calendar:
    """`n_days` local days that end with `last_day`. A change of clocks makes one short or long.

    A cell is an hour of a day, numbered `24 * day + hour`.
    """

    def __init__(self, zone: tzinfo, *, last_day: date, n_days: int) -> None:
        self.days = [last_day - timedelta(back) for back in range(n_days - 1, -1, -1)]
        midnights = [datetime.combine(day, time(), zone) for day in self.days]
        midnights.append(midnights[-1] + timedelta(1))
        edges = np.array([int(each.timestamp() // SLOT_S) for each in midnights])
        self.midnights: list[int] = (edges * SLOT_S).tolist()
        self.first_slot = int(edges[0])
        lengths = np.diff(edges)
        days, slots = np.repeat(np.arange(n_days), lengths), np.arange(edges[0], edges[-1])
        hours = (slots - edges[days]) * SLOT_S // 3600
        for index in np.flatnonzero(lengths[days] != SLOTS_PER_DAY):
            hours[index] = datetime.fromtimestamp(slots[index] * SLOT_S, zone).hour
        self.cell_of_slot = np.maximum.accumulate(24 * days + hours)

    def read(self, database: sqlite3.Connection, kind: str, scope: str) -> Counts:
        """By cell."""
        n_cells = 24 * len(self.days)
        return read_counts(database, kind, scope, self.first_slot, self.cell_of_slot, n_cells)


def read_counts(
    database: sqlite3.Connection,
    kind: str,
    scope: str,
    first_slot: int,
    column_of_slot: Integers,
    n_columns: int,
) -> Counts:
    """Sum the slots from `first_slot` on into columns, whose numbers must never fall."""
    cursor = database.cursor()
    cursor.row_factory = None
    last_slot = first_slot + len(column_of_slot) - 1
    cursor.execute(
        "SELECT day, subject, slots FROM tallies "
        "WHERE kind = ? AND scope = ? AND day BETWEEN ? AND ? ORDER BY day",
        (kind, scope, first_slot // SLOTS_PER_DAY, last_slot // SLOTS_PER_DAY),
    )
    rows: dict[str, int] = {}
    pieces = []
    for day, found in groupby(cursor, itemgetter(0)):
        _, subjects, blobs = zip(*found, strict=True)
        offset = day * SLOTS_PER_DAY - first_slot
        columns = column_of_slot[max(0, offset) : offset + SLOTS_PER_DAY]
        slots = np.frombuffer(b"".join(blobs), SLOT_TYPE).reshape(-1, SLOTS_PER_DAY)
        slots = slots[:, max(0, -offset) :][:, : len(columns)]
        starts = np.flatnonzero(np.diff(columns, prepend=-1))
        numbers = np.array([rows.setdefault(each, len(rows)) for each in subjects])
        places = (numbers[:, None], columns[starts])
        pieces.append((places, np.add.reduceat(slots, starts, axis=1, dtype=np.int64)))
    table = np.zeros((len(rows), n_columns), np.int64)
    for places, sums in pieces:
        table[places] += sums
    return Counts(rows, table)


def read_undated(database: sqlite3.Connection, kind: str, scope: str) -> Counts:
    return read_counts(database, kind, scope, UNDATED_DAY * SLOTS_PER_DAY, np.zeros(1, np.int64), 1)


def filled_span(database: sqlite3.Connection, kind: str, scope: str) -> tuple[int, int] | None:
    """The Unix times at which the first and the last slot with anything in it start."""
    times, slots = [], np.arange(SLOTS_PER_DAY)
    for order, end in (("ASC", 0), ("DESC", -1)):
        query = f"""SELECT day FROM tallies WHERE kind = ? AND scope = ? AND day > ?
            AND slots != zeroblob(length(slots)) ORDER BY day {order} LIMIT 1"""
        if not (row := database.execute(query, (kind, scope, UNDATED_DAY)).fetchone()):
            return None
        first_slot = row[0] * SLOTS_PER_DAY
        table = read_counts(database, kind, scope, first_slot, slots, SLOTS_PER_DAY).table
        times.append((first_slot + int(slots[table.any(axis=0)][end])) * SLOT_S)
    return times[0], times[1]
