"""When each cluster was heard, in the last month that its mixture was used."""

from datetime import datetime
from typing import Any

import numpy as np

from harken.config import time_zone
from harken.store.calendar import MS_PER_HOUR, Calendar
from harken.store.database import Database
from harken.store.naming import Group
from harken.store.tallies import ALL_SITES, SLOT_S, filled_span, read_counts

_DAYS = 30
_MAX_BARS = 32
_MAX_SLOTS_PER_BAR = 24  # past this, a bar is a day
# Background comes at much the same rate day and night, which takes this much listening to see.
_EVEN = 0.85
_MIN_HOURS_OF_DAY = 18
_MIN_UNITS = 100


class Activity:
    """`axis` is None if no unit has a known time."""

    def __init__(self, database: Database, mixture: str, zone_name: str) -> None:
        self.axis: dict[str, Any] | None = None
        if not (span := filled_span(database, "cluster", mixture)):
            return
        zone = time_zone(zone_name)
        last_day = datetime.fromtimestamp(span[1], zone).date()
        calendar = Calendar(zone, last_day=last_day, n_days=_DAYS)
        first, last = (max(0, time // SLOT_S - calendar.first_slot) for time in span)
        slots_per_bar = -(-(last + 1 - first) // _MAX_BARS)
        if slots_per_bar > _MAX_SLOTS_PER_BAR:
            days = calendar.cell_of_slot[first : last + 1] // 24
            self._bar_starts = np.flatnonzero(np.diff(days, prepend=-1))
        else:
            first = last + 1 - _MAX_BARS * slots_per_bar
            self._bar_starts = slots_per_bar * np.arange(_MAX_BARS)
        self._hour_of_slot = calendar.cell_of_slot[first : last + 1] % 24
        n_slots, first_slot = last + 1 - first, calendar.first_slot + first
        each_slot = (first_slot, np.arange(n_slots), n_slots)
        self._counts = read_counts(database, "cluster", mixture, *each_slot)
        effort = read_counts(database, "effort", ALL_SITES, *each_slot).table.sum(axis=0)
        self._effort_by_hour = np.bincount(self._hour_of_slot, effort, 24)
        self.axis = {
            "start": first_slot * SLOT_S,
            "end": (first_slot + n_slots) * SLOT_S,
            "hours": (np.add.reduceat(effort, self._bar_starts) / MS_PER_HOUR).round(5).tolist(),
        }

    def of(self, group: Group) -> tuple[list[int] | None, bool]:
        """The units in each bar, and whether they come evenly round the clock."""
        if not self.axis:
            return None, False
        rows, table = self._counts
        units = table[[rows[each] for each in map(str, group.members) if each in rows]].sum(axis=0)
        listened = self._effort_by_hour > 0
        by_hour = np.bincount(self._hour_of_slot, units, 24)[listened]
        is_even = False
        if by_hour.sum() >= _MIN_UNITS and len(by_hour) >= _MIN_HOURS_OF_DAY:
            rates = by_hour / self._effort_by_hour[listened]
            shares = rates[rates > 0] / rates.sum()
            is_even = bool(np.exp(-shares @ np.log(shares)) >= _EVEN * len(rates))
        return np.add.reduceat(units, self._bar_starts).tolist(), is_even
