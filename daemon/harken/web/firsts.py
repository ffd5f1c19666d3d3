"""The opening page's news: the species that each site heard first on a day, and in its year."""

from datetime import date, datetime
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from harken.config import time_zone
from harken.store.database import Database
from harken.store.firsts import FirstHeard, event_of, periods_of, site_histories
from harken.store.sites import read_sites
from harken.store.sounds import ClipFinder
from harken.store.tallies import ALL_SITES, SLOT_S, filled_span, tallied_sites
from harken.web.history import describe_detection
from harken.web.periods import check_day

_RARITY = {"ever": 0, "year": 1, "day": 2}


class FirstsFilter(msgspec.Struct, kw_only=True):
    """With no `day`, the last on which there was listening. `zone` is for sites that have none."""

    day: date | None = None
    source: str = ALL_SITES
    zone: Annotated[str, Meta(max_length=64)] = "UTC"
    limit: Annotated[int, Meta(ge=1, le=200)] = 50

    def __post_init__(self) -> None:
        check_day(self.day)


def firsts_page(database: Database, wanted: FirstsFilter, sounds: ClipFinder) -> dict[str, Any]:
    """`of_day` has the day's firsts, by rarity and then the newest first.

    `earlier` has the firsts ever and of the year from the days before it, the newest first.
    """
    known, usual_zone = read_sites(database), time_zone(wanted.zone)
    sites = [each for each in tallied_sites(database) if wanted.source in (ALL_SITES, each)]
    zones = {site: known[site].known_zone or usual_zone for site in sites}
    last_days = (
        datetime.fromtimestamp(listened[1], zones[site]).date()
        for site in sites
        if (listened := filled_span(database, "effort", site))
    )
    day = wanted.day or max(last_days, default=None)
    of_day: list[FirstHeard] = []
    earlier: list[FirstHeard] = []
    if day:
        for site, history in site_histories(database, sites).items():
            slots = periods_of(day, zones[site])["day"]
            for each in history.firsts(day, zones[site]):
                (of_day if each.slot in slots else earlier).append(each)
    of_day.sort(key=lambda each: (_RARITY[each.first], -each.slot))
    earlier.sort(key=lambda each: -each.slot)

    def described(heard: FirstHeard) -> dict[str, Any] | None:
        event, zone = event_of(database, heard), zones[heard.site]
        row = describe_detection(database, event, sounds) if event else None
        local_day = datetime.fromtimestamp(heard.slot * SLOT_S, zone).date()
        return row and row | {"first": heard.first, "day": local_day}

    def listed(found: list[FirstHeard]) -> list[dict[str, Any]]:
        rows = filter(None, map(described, found[: wanted.limit]))
        return sorted(rows, key=lambda row: -row["time"])

    return {
        "day": day,
        "of_day": sorted(listed(of_day), key=lambda row: _RARITY[row["first"]]),
        "n_of_day": len(of_day),
        "earlier": listed(earlier),
        "n_earlier": len(earlier),
    }
