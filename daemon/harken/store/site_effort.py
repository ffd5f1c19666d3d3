"""How much each site has listened, and how many of its files were of no use."""

from collections import defaultdict
from dataclasses import dataclass
from sqlite3 import Connection

from harken.store.tallies import effort_by_site, filled_span

_OF_SITES = "JOIN recordings ON recordings.id = recording JOIN sites ON sites.id = site"


@dataclass
class SiteEffort:
    """The times are those of the first and last quarter of an hour with any effort."""

    heard_s: float = 0.0
    undated_s: float = 0.0  # the part of that whose time is unknown
    first_time: int | None = None
    last_time: int | None = None
    n_dead_files: int = 0
    n_unfinished_files: int = 0


def read_site_effort(database: Connection) -> dict[str, SiteEffort]:
    """By site."""
    sites: dict[str, SiteEffort] = defaultdict(SiteEffort)
    for name, heard_s in effort_by_site(database).items():
        if span := filled_span(database, "effort", name):
            sites[name] = SiteEffort(heard_s, 0.0, *span)
    for name, undated_s in database.execute(
        f"""SELECT name, sum(end_s - start_s) FROM effort
        CROSS JOIN analyses ON analyses.id = analysis {_OF_SITES}
        WHERE effort.start_time IS NULL AND counted GROUP BY name"""
    ):
        sites[name].undated_s = undated_s
        sites[name].heard_s += undated_s
    for name, n_dead, n_unfinished in database.execute(
        f"""SELECT name, count(problem), sum(NOT finished) FROM analyses CROSS {_OF_SITES}
        WHERE counted AND (problem IS NOT NULL OR NOT finished) AND file IS NOT NULL
        GROUP BY name"""
    ):
        sites[name].n_dead_files, sites[name].n_unfinished_files = n_dead, n_unfinished
    return dict(sites)
