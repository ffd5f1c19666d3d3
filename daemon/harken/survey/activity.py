"""When each class was detected, by local day and hour, against when the sites listened."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np

from harken.arrays import Doubles
from harken.store.calendar import MS_PER_HOUR, detection_counts
from harken.store.database import Database
from harken.store.labels import Labels
from harken.survey.effort import SurveyEffort


@dataclass
class SurveyActivity:
    """Grids are shaped (days, hours), and sum each site's own local time."""

    days: list[date]
    hours_listened: Doubles
    detections: dict[str, Doubles]  # of the labels that were asked for
    site_hours: dict[str, Doubles]  # listened, on each day
    first_days: dict[str, dict[str, int]]  # by site and species: an index into `days`

    def accumulation(self, site: str | None = None) -> tuple[Doubles, Doubles]:
        """The hours listened, and the species detected, by the end of each day that listened."""
        sites = [site] if site else list(self.site_hours)
        first: dict[str, int] = {}
        for species, day in (each for name in sites for each in self.first_days[name].items()):
            first[species] = min(day, first.get(species, day))
        hours = np.sum([self.site_hours[name] for name in sites], axis=0)
        found = np.bincount(np.array(list(first.values()), int), minlength=len(self.days))
        return hours.cumsum()[hours > 0], found.cumsum()[hours > 0].astype(float)


def read_activity(
    database: Database, effort: SurveyEffort, labels: Sequence[str]
) -> SurveyActivity:
    shape, names = (len(effort.days), 24), Labels(database).names
    grids = {label: np.zeros(shape) for label in labels}
    activity = SurveyActivity(effort.days, np.zeros(shape), grids, {}, {})
    for site in effort.sites:
        site_hours = activity.site_hours[site.name] = np.zeros(len(effort.days))
        first_days = activity.first_days[site.name] = {}
        for days, calendar in effort.calendars(site):
            heard_ms = calendar.read(database, "effort", site.name).table.sum(axis=0)
            hours = heard_ms.reshape(-1, 24) / MS_PER_HOUR
            activity.hours_listened[days] += hours
            site_hours[days] = hours.sum(axis=1)
            rows, table = detection_counts(database, site.name, calendar)
            for label, row in rows.items():
                if label in grids:
                    grids[label][days] += table[row].reshape(-1, 24)
                if table[row].any():
                    species, day = names(label).species, int(days[(table[row] > 0).argmax() // 24])
                    first_days[species] = min(day, first_days.get(species, day))
    return activity
