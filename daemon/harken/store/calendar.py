"""Local days and hours over the store's tallies, which are in quarters of UTC hours."""

from datetime import date, datetime, time, timedelta, tzinfo

import numpy as np

from harken.arrays import Doubles, Integers
from harken.store.database import Database
from harken.store.detections import corrections, slots_of_detections
from harken.store.tallies import SLOT_S, SLOTS_PER_DAY, Counts, Kind, read_counts, read_undated

MS_PER_HOUR = 3_600_000
# A judgement, not a measurement: a quarter of the usual effort, but from 3 to 15 minutes.
_MIN_EFFORT_SHARE, _MIN_EFFORT_RANGE_MINUTES = 0.25, (3, 15)


class Cells:
    """Maps the tallies' slots, from `first_slot` on, to the `n_cells` cells of a chart or table."""

    def __init__(self, first_slot: int, cell_of_slot: Integers, n_cells: int) -> None:
        self.first_slot = first_slot
        self.cell_of_slot = cell_of_slot
        self.span = (first_slot * SLOT_S, (first_slot + len(cell_of_slot)) * SLOT_S)
        self._n_cells = n_cells

    def read(self, database: Database, kind: Kind, scope: str) -> Counts:
        """The tallies of one kind and site, summed for each cell."""
        return read_counts(database, kind, scope, self.first_slot, self.cell_of_slot, self._n_cells)


class Calendar(Cells):
    """`n_days` local days that end with `last_day`. A change of clocks makes one short or long.

    A cell is an hour of a day, numbered `24 * day + hour`.
    """

    def __init__(self, zone: tzinfo, *, last_day: date, n_days: int) -> None:
        self.days = [last_day - timedelta(back) for back in range(n_days - 1, -1, -1)]
        midnights = [datetime.combine(day, time(), zone) for day in self.days]
        midnights.append(midnights[-1] + timedelta(1))
        edges = np.array([int(each.timestamp() // SLOT_S) for each in midnights])
        self.midnights: list[int] = (edges * SLOT_S).tolist()
        lengths = np.diff(edges)
        days, slots = np.repeat(np.arange(n_days), lengths), np.arange(edges[0], edges[-1])
        hours = (slots - edges[days]) * SLOT_S // 3600
        for index in np.flatnonzero(lengths[days] != SLOTS_PER_DAY):
            hours[index] = datetime.fromtimestamp(slots[index] * SLOT_S, zone).hour
        super().__init__(int(edges[0]), np.maximum.accumulate(24 * days + hours), 24 * n_days)


def min_effort_h(hours: Doubles) -> float:
    """The effort below which a cell's rate is unreliable, from the hours heard in every cell.

    It is a share of the usual effort, so that a recorder on a duty cycle is not always under it.
    """
    usual_h = np.quantile(hours[hours > 0], 0.9) if hours.any() else 0.0
    return (
        float(np.clip(np.round(60 * _MIN_EFFORT_SHARE * usual_h), *_MIN_EFFORT_RANGE_MINUTES)) / 60
    )


def detection_counts(
    database: Database, site: str, calendar: Cells | None, min_score: float = 0.0
) -> Counts:
    """Detections by label and cell, with people's answers applied.

    With no `calendar`, the result has one column, for the detections of unknown time.
    """
    span = calendar.span if calendar else None
    corrected = corrections(database, site, span, min_score)
    rows, table = (
        calendar.read(database, "label", site)
        if calendar
        else read_undated(database, "label", site)
    )
    for tallied, row in rows.items() if min_score else ():  # the tallies know no scores
        slots = slots_of_detections(database, tallied, site, span, min_score)
        cells = calendar.cell_of_slot[slots] if calendar else slots
        table[row] = np.bincount(cells, minlength=table.shape[1])
    for each in corrected:
        if each.new_label:
            rows.setdefault(each.new_label, len(rows))
    table = np.pad(table, [(0, len(rows) - len(table)), (0, 0)])
    for unix_time, label, new_label, _ in corrected:
        cell = 0
        if calendar and unix_time is not None:
            cell = calendar.cell_of_slot[int(unix_time // SLOT_S) - calendar.first_slot]
        if label:
            table[rows[label], cell] -= 1
        if new_label:
            table[rows[new_label], cell] += 1
    return Counts(rows, table)
