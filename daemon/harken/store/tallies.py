"""Running totals of events and effort, so that a page never has to count a season's rows.

Time is divided into slots of a quarter of an hour, which fit every time zone. A row of `tallies`
has the slots of one UTC day for one `subject` (a label or cluster) in one `scope` (a site, all
sites, or a mixture).
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import groupby
from operator import itemgetter
from sqlite3 import Connection
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from harken.arrays import Integers
from harken.store.thresholds import read_thresholds

SLOT_S = 900
SLOTS_PER_DAY = 96
ALL_SITES = ""

# Effort is in milliseconds. `total` counts a label's detections whatever their time, and `archived`
# those that are cut from their files, whatever their score.
Kind = Literal["label", "cluster", "effort", "total", "archived"]

_SLOT_TYPE = np.dtype("<i4")
_ROW_BYTES = SLOTS_PER_DAY * _SLOT_TYPE.itemsize
_MAX_IN_SLOT = np.iinfo(_SLOT_TYPE).max
_UNDATED_DAY = -1_000_000  # its first slot counts the events of unknown time
UNDATED_SLOT = _UNDATED_DAY * SLOTS_PER_DAY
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
    """The changes of one transaction. `sign` is -1 for rows that no longer count."""

    def __init__(self, database: Connection) -> None:
        self._database = database
        self._slots: dict[tuple[Kind, str, int, str], Counter[int]] = defaultdict(Counter)
        self._thresholds = read_thresholds(database)
        self._clusters: dict[tuple[str, int], list[Any]] = {}

    def add_event(
        self, event: Mapping[str, Any], *, site: str, mixture: str, model_id: str, sign: int = 1
    ) -> None:
        """`event` has the columns of `events`."""
        time = event["time"]
        if event["type"] == "detection":
            if event["score"] >= self._thresholds.get(model_id, {}).get(event["label"], 0):
                self.add_detections(event["label"], site, time, sign)
            if event["archived"]:
                self._add("archived", ALL_SITES, event["label"], UNDATED_SLOT, sign)
        elif event["type"] == "cluster":
            # Counted under the CRP's own number, so that a person's merge can be undone.
            cluster = event["merged_from"] or event["cluster"]
            self._add("cluster", mixture, str(cluster), slot_of(time), sign)
            totals = self._clusters.setdefault((mixture, cluster), [0, 0.0, 0.0, 0.0, None, None])
            totals[0] += sign
            totals[1] += sign * (event["end_s"] - event["start_s"])
            totals[2] += sign * event["low_hz"]
            totals[3] += sign * event["high_hz"]
            if time is not None and sign > 0:
                totals[4:] = min(totals[4] or time, time), max(totals[5] or time, time)

    def add_detections(self, label: str, site: str, time: float | None, count: int) -> None:
        slot = slot_of(time)
        for scope in (ALL_SITES, site):
            self._add("label", scope, label, slot, count)
            self._add("total", scope, label, UNDATED_SLOT, count)

    def add_totals(self) -> None:
        """For tallies of format 1, which had none."""
        query = "SELECT scope, subject, slots FROM tallies WHERE kind = 'label'"
        for scope, label, slots in self._database.execute(query):
            count = int(np.frombuffer(slots, _SLOT_TYPE).sum())
            self._add("total", scope, label, UNDATED_SLOT, count)

    def add_effort(
        self, site: str, start_time: float | None, start_s: float, end_s: float, *, sign: int = 1
    ) -> None:
        """`start_time` is that of second 0. Effort of unknown time is not tallied."""
        if start_time is None:
            return
        start_ms, end_ms = (round(1000 * (start_time + each)) for each in (start_s, end_s))
        for slot in range(start_ms // _SLOT_MS, -(-end_ms // _SLOT_MS)):
            inside_ms = min(end_ms, (slot + 1) * _SLOT_MS) - max(start_ms, slot * _SLOT_MS)
            for scope in (ALL_SITES, site):
                self._add("effort", scope, "", slot, sign * inside_ms)

    def write(self) -> None:
        execute = self._database.execute
        query = "SELECT slots FROM tallies WHERE (kind, scope, day, subject) = (?, ?, ?, ?)"
        for key, changes in self._slots.items():
            if key[0] == "effort":
                self._write_effort(*key[1:3], changes)
                continue
            row = execute(query, key).fetchone()
            slots = np.frombuffer(bytearray(row[0] if row else _ROW_BYTES), _SLOT_TYPE)
            for slot, change in changes.items():
                slots[slot] += change
            execute(_SET_SLOTS, (*key, slots.tobytes()))
        for cluster, totals in self._clusters.items():
            execute(_ADD_TO_CLUSTER, (*cluster, *totals))
        self._slots.clear()
        self._clusters.clear()

    def _write_effort(self, scope: str, day: int, changes: Counter[int]) -> None:
        """A slot holds the effort of 2,386 recorders. Any more goes into rows numbered from 1."""
        key = ("effort", scope, day)
        query = "SELECT slots FROM tallies WHERE (kind, scope, day) = (?, ?, ?)"
        blobs = [blob for (blob,) in self._database.execute(query, key)]
        rows = np.frombuffer(b"".join(blobs), _SLOT_TYPE).reshape(-1, SLOTS_PER_DAY)
        left_ms = rows.sum(axis=0, dtype=np.int64)
        for slot, change in changes.items():
            left_ms[slot] += change
        for number in range(max(len(rows), 1 + left_ms.max() // _MAX_IN_SLOT)):
            slots = np.minimum(left_ms, _MAX_IN_SLOT).astype(_SLOT_TYPE)
            self._database.execute(_SET_SLOTS, (*key, str(number or ""), slots.tobytes()))
            left_ms -= slots

    def _add(self, kind: Kind, scope: str, subject: str, slot: int, amount: int) -> None:
        day, slot = divmod(slot, SLOTS_PER_DAY)
        self._slots[kind, scope, day, subject][slot] += amount


def slot_of(time: float | None) -> int:
    return UNDATED_SLOT if time is None else int(time // SLOT_S)


def concatenated_integers(text: str | None) -> Integers:
    """The numbers from a `group_concat`.

    One long text crosses into Python several times as fast as a row for each number.
    """
    return np.fromstring(text or "", np.int64, sep=",")


class Counts(NamedTuple):
    rows: dict[str, int]  # of each subject
    table: NDArray[np.int64]  # (subjects, columns)


def read_counts(
    database: Connection,
    kind: Kind,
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
        slots = np.frombuffer(b"".join(blobs), _SLOT_TYPE).reshape(-1, SLOTS_PER_DAY)
        slots = slots[:, max(0, -offset) :][:, : len(columns)]
        starts = np.flatnonzero(np.diff(columns, prepend=-1))
        numbers = np.array([rows.setdefault(each, len(rows)) for each in subjects])
        indices = (numbers[:, None], columns[starts])
        pieces.append((indices, np.add.reduceat(slots, starts, axis=1, dtype=np.int64)))
    table = np.zeros((len(rows), n_columns), np.int64)
    for indices, sums in pieces:
        table[indices] += sums
    return Counts(rows, table)


def read_undated(database: Connection, kind: Kind, scope: str) -> Counts:
    return read_counts(database, kind, scope, UNDATED_SLOT, np.zeros(1, np.int64), 1)


def first_filled_slots(
    database: Connection,
    site: str,
    labels: Iterable[str],
    period: range,
    changes: Mapping[str, Mapping[int, int]],
) -> dict[str, int]:
    """For each label that has one, the first slot of the period with detections at a site.

    `changes` are by label and slot. A slot does not count if they take all its detections away.
    """
    of_labels = "kind = 'label' AND scope = ?1 AND +subject IN (SELECT value FROM json_each(?2))"
    query = f"""SELECT day, subject, slots FROM tallies WHERE {of_labels} AND day = (SELECT day
        FROM tallies WHERE {of_labels} AND day BETWEEN ?3 AND ?4 ORDER BY day LIMIT 1)"""
    day, last_day = period.start // SLOTS_PER_DAY, (period.stop - 1) // SLOTS_PER_DAY
    sought, found = set(labels), {}
    # Each turn reads the next day that has any of the labels which are still sought.
    while sought and (
        rows := database.execute(query, (site, json.dumps([*sought]), day, last_day)).fetchall()
    ):
        for day, label, blob in rows:
            counts, changed = np.frombuffer(blob, _SLOT_TYPE), changes.get(label, {})
            for index in counts.nonzero()[0].tolist():
                slot = day * SLOTS_PER_DAY + index
                if slot in period and (slot not in changed or counts[index] + changed[slot] > 0):
                    found[label] = slot
                    break
        sought, day = sought - found.keys(), day + 1
    return found


def tallied_labels(database: Connection, site: str) -> list[str]:
    query = "SELECT subject FROM tallies WHERE kind = 'total' AND scope = ?"
    return [label for (label,) in database.execute(query, (site,))]


def read_totals(database: Connection) -> dict[str, dict[str, int]]:
    """Detections by site and label. `ALL_SITES` is among the sites."""
    totals: dict[str, dict[str, int]] = defaultdict(dict)
    query = "SELECT scope, subject, substr(slots, 1, 4) FROM tallies WHERE kind = 'total'"
    for site, label, count in database.execute(query):
        totals[site][label] = int.from_bytes(count, "little", signed=True)
    return totals


def effort_by_site(database: Connection) -> dict[str, float]:
    """In seconds, of known time."""
    query = "SELECT scope, slots FROM tallies WHERE kind = 'effort' AND scope != ? ORDER BY scope"
    return {
        site: float(np.frombuffer(b"".join(row[1] for row in rows), _SLOT_TYPE).sum()) / 1000
        for site, rows in groupby(database.execute(query, (ALL_SITES,)), itemgetter(0))
    }


def filled_span(database: Connection, kind: Kind, scope: str) -> tuple[int, int] | None:
    """The Unix times at which the first and the last slot with anything in it start."""
    times, slots = [], np.arange(SLOTS_PER_DAY)
    for order, end in (("ASC", 0), ("DESC", -1)):
        query = f"""SELECT day FROM tallies WHERE kind = ? AND scope = ? AND day > ?
            AND slots != zeroblob(length(slots)) ORDER BY day {order} LIMIT 1"""
        if not (row := database.execute(query, (kind, scope, _UNDATED_DAY)).fetchone()):
            return None
        first_slot = row[0] * SLOTS_PER_DAY
        table = read_counts(database, kind, scope, first_slot, slots, SLOTS_PER_DAY).table
        times.append((first_slot + int(slots[table.any(axis=0)][end])) * SLOT_S)
    return times[0], times[1]


def tallied_sites(database: Connection) -> list[str]:
    """The sites that have listened at a known time, or detected anything."""
    query = """SELECT name FROM sites WHERE EXISTS
        (SELECT 1 FROM tallies WHERE kind IN ('effort', 'label') AND scope = name) ORDER BY name"""
    return [name for (name,) in database.execute(query)]
