"""Local days and hours over the store's tallies, which are in quarters of UTC hours."""

import sqlite3
from datetime import date, datetime, time, timedelta, tzinfo
from typing import NamedTuple

import numpy as np

from harken.arrays import Doubles, Integers
from harken.outputs.store.tallies import SLOT_S, SLOT_TYPE, SLOTS_PER_DAY, UNDATED_DAY


class Counts(NamedTuple):
    """Side by side: an index into `subjects`, a slot of the calendar, and an amount."""

    subjects: list[str]
    rows: Integers
    slots: Integers
    amounts: Doubles

    def table(self, column_of_slot: Integers, n_columns: int) -> Doubles:
        """Sums shaped (subjects, columns)."""
        cells = self.rows * n_columns + column_of_slot[self.slots]
        shape = (len(self.subjects), n_columns)
        return np.bincount(cells, self.amounts, shape[0] * n_columns).reshape(shape)

    def total(self, column_of_slot: Integers, n_columns: int) -> Doubles:
        return np.bincount(column_of_slot[self.slots], self.amounts, n_columns)


class Calendar:
    """`n_days` local days that end with `last_day`. A change of clocks makes one short or long."""

    def __init__(self, zone: tzinfo, *, last_day: date, n_days: int) -> None:
        self.days = [last_day - timedelta(back) for back in range(n_days - 1, -1, -1)]
        midnights = [datetime.combine(day, time(), zone) for day in self.days]
        midnights.append(midnights[-1] + timedelta(1))
        self.edges = np.array([int(each.timestamp() // SLOT_S) for each in midnights])
        lengths = np.diff(self.edges)
        self.day_of_slot = np.repeat(np.arange(n_days), lengths)
        slots = np.arange(self.edges[0], self.edges[-1])
        self.hour_of_slot = (slots - self.edges[self.day_of_slot]) * SLOT_S // 3600
        for index in np.flatnonzero(lengths[self.day_of_slot] != SLOTS_PER_DAY):
            self.hour_of_slot[index] = datetime.fromtimestamp(slots[index] * SLOT_S, zone).hour

    @property
    def span(self) -> tuple[int, int]:
        """In Unix time."""
        return int(self.edges[0]) * SLOT_S, int(self.edges[-1]) * SLOT_S

    def read(self, database: sqlite3.Connection, kind: str, scope: str) -> Counts:
        return read_counts(database, kind, scope, int(self.edges[0]), int(self.edges[-1]))


def read_counts(
    database: sqlite3.Connection, kind: str, scope: str, first_slot: int, end_slot: int
) -> Counts:
    cursor = database.cursor()
    cursor.row_factory = None
    found = cursor.execute(
        "SELECT day, subject, slots FROM tallies "
        "WHERE kind = ? AND scope = ? AND day BETWEEN ? AND ?",
        (kind, scope, first_slot // SLOTS_PER_DAY, (end_slot - 1) // SLOTS_PER_DAY),
    ).fetchall()
    days, subjects, blobs = zip(*found, strict=True) if found else ((), (), ())
    numbers = {subject: number for number, subject in enumerate(dict.fromkeys(subjects))}
    amounts = np.frombuffer(b"".join(blobs), SLOT_TYPE)
    filled = np.flatnonzero(amounts != 0)
    places = filled // SLOTS_PER_DAY
    day_starts = (np.array(days, np.int64) - np.arange(len(days))) * SLOTS_PER_DAY - first_slot
    slots = day_starts[places] + filled
    inside = (slots >= 0) & (slots < end_slot - first_slot)
    rows = np.array([numbers[subject] for subject in subjects], np.int64)[places[inside]]
    return Counts(list(numbers), rows, slots[inside], amounts[filled[inside]].astype(np.float64))


def read_undated(database: sqlite3.Connection, kind: str, scope: str) -> Counts:
    slot = UNDATED_DAY * SLOTS_PER_DAY
    return read_counts(database, kind, scope, slot, slot + 1)


def filled_span(database: sqlite3.Connection, kind: str, scope: str) -> tuple[int, int] | None:
    """The Unix times at which the first and the last slot with anything in it start."""
    times = []
    for order, end in (("ASC", 0), ("DESC", -1)):
        query = f"""SELECT day FROM tallies WHERE kind = ? AND scope = ? AND day > ?
            AND slots != zeroblob(length(slots)) ORDER BY day {order} LIMIT 1"""
        if not (row := database.execute(query, (kind, scope, UNDATED_DAY)).fetchone()):
            return None
        first_slot = row[0] * SLOTS_PER_DAY
        counts = read_counts(database, kind, scope, first_slot, first_slot + SLOTS_PER_DAY)
        times.append((first_slot + int(np.sort(counts.slots)[end])) * SLOT_S)
    return times[0], times[1]
