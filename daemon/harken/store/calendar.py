"""Local days and hours over the store's tallies, which are in quarters of UTC hours."""

from datetime import date, datetime, time, timedelta, tzinfo

import numpy as np

from harken.store.database import Database
from harken.store.detections import corrections
from harken.store.tallies import SLOT_S, SLOTS_PER_DAY, Counts, Kind, read_counts, read_undated

MS_PER_HOUR = 3_600_000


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

    def read(self, database: Database, kind: Kind, scope: str) -> Counts:
        """By cell."""
        n_cells = 24 * len(self.days)
        return read_counts(database, kind, scope, self.first_slot, self.cell_of_slot, n_cells)


def detection_counts(database: Database, site: str, calendar: Calendar | None) -> Counts:
    """By label and cell, less the rejected and with the relabelled moved; or the undated ones."""
    span = (calendar.midnights[0], calendar.midnights[-1]) if calendar else None
    corrected = corrections(database, site, span)
    rows, table = (
        calendar.read(database, "label", site)
        if calendar
        else read_undated(database, "label", site)
    )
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
