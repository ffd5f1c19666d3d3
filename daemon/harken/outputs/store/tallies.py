"""Running totals of events and effort, so that a page never has to count a season's rows.

A row of `tallies` is one UTC day in quarters of an hour, which fit every time zone.
"""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

SLOT_S = 900
SLOTS_PER_DAY = 96
SLOT_TYPE = np.dtype("<i4")
UNDATED_DAY = -1_000_000  # its first slot counts the events of unknown time
ALL_SOURCES = ""

_SLOT_MS = 1000 * SLOT_S
# An update rewrites one page, where a replacement would rearrange its neighbours too.
_SET_SLOTS = "INSERT INTO tallies VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE SET slots = ?5"
_ADD_TO_CLUSTER = """
INSERT INTO clusters (mixture, cluster, n_units, sum_s, sum_low_hz, sum_high_hz, first_time,
    last_time)
VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) ON CONFLICT DO UPDATE SET
    n_units = n_units + ?3, sum_s = sum_s + ?4,
    sum_low_hz = sum_low_hz + ?5, sum_high_hz = sum_high_hz + ?6,
    first_time = coalesce(min(first_time, ?7), first_time, ?7),
    last_time = coalesce(max(last_time, ?8), last_time, ?8)
"""


class Tallies:
    """The changes of one transaction. `sign` is -1 for rows that are being deleted."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._slots: dict[tuple[str, str, int, str], Counter[int]] = defaultdict(Counter)
        self._units: dict[tuple[str, int], list[tuple[int, Mapping[str, Any]]]] = defaultdict(list)

    def add_event(self, event: Mapping[str, Any], *, sign: int = 1) -> None:
        """`event` has the columns of `events`, and its recording's `source` and `mixture`."""
        time = event["time"]
        slot = UNDATED_DAY * SLOTS_PER_DAY if time is None else int(time // SLOT_S)
        if event["type"] == "detection":
            for source in (ALL_SOURCES, event["source"]):
                self._add("label", source, event["label"], slot, sign)
        elif event["type"] == "cluster":
            # Counted under the CRP's own number, so that a person's merge can be undone.
            mixture, cluster = event["mixture"], event["merged_from"] or event["cluster"]
            self._add("cluster", mixture, str(cluster), slot, sign)
            self._units[mixture, cluster].append((sign, event))

    def add_effort(self, source: str, start_time: float, end_time: float, *, sign: int = 1) -> None:
        start_ms, end_ms = round(1000 * start_time), round(1000 * end_time)
        for slot in range(start_ms // _SLOT_MS, -(-end_ms // _SLOT_MS)):
            inside_ms = min(end_ms, (slot + 1) * _SLOT_MS) - max(start_ms, slot * _SLOT_MS)
            for scope in (ALL_SOURCES, source):
                self._add("effort", scope, "", slot, sign * inside_ms)

    def write(self) -> None:
        execute = self._database.execute
        query = "SELECT slots FROM tallies WHERE (kind, scope, day, subject) = (?, ?, ?, ?)"
        for key, changes in self._slots.items():
            row = execute(query, key).fetchone()
            slots = np.frombuffer(bytearray(row[0] if row else 4 * SLOTS_PER_DAY), SLOT_TYPE)
            for slot, change in changes.items():
                slots[slot] += change
            execute(_SET_SLOTS, (*key, slots.tobytes()))
        for cluster, units in self._units.items():
            times = [unit["time"] for _, unit in units if unit["time"] is not None]
            totals = (
                sum(sign for sign, _ in units),
                sum(sign * (unit["end_s"] - unit["start_s"]) for sign, unit in units),
                sum(sign * unit["low_hz"] for sign, unit in units),
                sum(sign * unit["high_hz"] for sign, unit in units),
                min(times, default=None),
                max(times, default=None),
            )
            execute(_ADD_TO_CLUSTER, (*cluster, *totals))

    def _add(self, kind: str, scope: str, subject: str, slot: int, amount: int) -> None:
        day, slot = divmod(slot, SLOTS_PER_DAY)
        self._slots[kind, scope, day, subject][slot] += amount
