"""Each site at a glance: its listening, its species and whether its recorder worked."""

from dataclasses import dataclass, field

from harken.store.database import Database
from harken.store.detections import site_totals
from harken.store.site_effort import SiteEffort, read_site_effort
from harken.store.sites import Site, read_sites

_DAY_S = 86_400
# A site is flagged if it stopped this long before the last, in days and as a share of the survey.
_EARLY_DAYS, _EARLY_SHARE = 3, 0.25


@dataclass
class SiteOverview:
    site: Site
    listening: SiteEffort
    detections: dict[str, int]  # by label
    concerns: list[str] = field(default_factory=list)


def site_overviews(database: Database) -> list[SiteOverview]:
    """An overview of each site in the store, in order of name."""
    totals, listening = site_totals(database), read_site_effort(database)
    overviews = [
        SiteOverview(site, listening.get(name, SiteEffort()), totals.get(name, {}))
        for name, site in read_sites(database).items()
        if name in listening or name in totals or site.place or site.timezone
    ]
    times = [t for each in listening.values() for t in (each.first_time, each.last_time) if t]
    for each in overviews:
        each.concerns = _concerns(each.listening, min(times, default=0), max(times, default=0))
    return overviews


def _concerns(listening: SiteEffort, first_time: float, last_time: float) -> list[str]:
    concerns = []
    if listening.n_dead_files:
        concerns.append(f"{listening.n_dead_files} file(s) hold no signal")
    if listening.n_unfinished_files:
        concerns.append(f"{listening.n_unfinished_files} file(s) were not analysed to their end")
    if not listening.heard_s:
        concerns.append("nothing was listened to")
    early_s = last_time - (listening.last_time or last_time)
    if early_s > max(_EARLY_DAYS * _DAY_S, _EARLY_SHARE * (last_time - first_time)):
        concerns.append(f"it stopped {early_s / _DAY_S:.0f} days before the last site did")
    return concerns
