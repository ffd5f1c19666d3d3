"""The places at which recordings were made."""

import os
from dataclasses import astuple, dataclass
from datetime import UTC, tzinfo
from pathlib import Path
from sqlite3 import Connection
from typing import NamedTuple

from harken.config import time_zone
from harken.names import name_key


@dataclass(frozen=True)
class Site:
    """`recorder` is the serial number of the first one there, if its files give it."""

    name: str
    latitude: float | None = None
    longitude: float | None = None
    timezone: str | None = None
    sensitivity_db: float | None = None
    recorder: str | None = None

    @property
    def place(self) -> tuple[float, float] | None:
        if self.latitude is None or self.longitude is None:
            return None
        return self.latitude, self.longitude

    @property
    def known_zone(self) -> tzinfo | None:
        return time_zone(self.timezone) if self.timezone else None

    @property
    def zone(self) -> tzinfo:
        """For showing local time."""
        return self.known_zone or UTC

    def filled_from(self, other: "Site") -> "Site":
        """With what it lacks taken from `other`."""
        pairs = zip(astuple(self), astuple(other), strict=True)
        return Site(*(theirs if ours is None else ours for ours, theirs in pairs))


class SiteFolder(NamedTuple):
    """A folder that a table has `listed` holds the site's files at any depth."""

    folder: Path
    site: str
    listed: bool


class SiteRow(NamedTuple):
    """What a table of sites says of one. It outranks the options of later runs too."""

    site: Site


class PositionWithdrawn(NamedTuple):
    """A table no longer gives the position that it gave this site."""

    site: str


class FolderlessRows(NamedTuple):
    """The rows of a table that give only a name, since their cards may come in a later run."""

    sites: list[Site]


def read_sites(database: Connection) -> dict[str, Site]:
    """By name, in its order."""
    query = """SELECT name, latitude, longitude, timezone, sensitivity_db, recorder FROM sites
        ORDER BY name"""
    return {row[0]: Site(*row) for row in database.execute(query)}


def read_site_rows(database: Connection) -> dict[str, Site]:
    """What the latest table that described each site said of it."""
    query = """SELECT name, site_rows.latitude, site_rows.longitude, site_rows.timezone,
        site_rows.sensitivity_db FROM site_rows JOIN sites ON sites.id = site"""
    return {row[0]: Site(*row) for row in database.execute(query)}


def read_folderless_rows(database: Connection) -> list[Site]:
    query = "SELECT name, latitude, longitude, timezone, sensitivity_db FROM folderless_rows"
    return [Site(*row) for row in database.execute(query)]


def has_live_source(database: Connection, site: str) -> bool:
    """Whether a microphone or stream has been heard there; with an empty name, anywhere."""
    query = """SELECT 1 FROM recordings WHERE file IS NULL
        AND (?1 = '' OR site = (SELECT id FROM sites WHERE name = ?1))"""
    return bool(database.execute(query, (site,)).fetchone())


def has_only_files(database: Connection) -> bool:
    """Whether there are recordings, and none is from a microphone or stream."""
    has_any = database.execute("SELECT 1 FROM recordings").fetchone()
    return bool(has_any) and not has_live_source(database, "")


def read_site_folders(database: Connection) -> list[SiteFolder]:
    query = "SELECT folder, name, listed FROM site_folders JOIN sites ON sites.id = site"
    rows = database.execute(query)
    return [SiteFolder(Path(os.fsdecode(path)), name, bool(listed)) for path, name, listed in rows]


def site_id(database: Connection, name: str) -> int:
    """Adds the site if it is new."""
    database.execute("INSERT OR IGNORE INTO sites (name) VALUES (?)", (name,))
    return database.execute("SELECT id FROM sites WHERE name = ?", (name,)).fetchone()[0]


def save_site(database: Connection, site: Site) -> None:
    """What `site` does not say stays as it was."""
    database.execute(
        """UPDATE sites SET latitude = coalesce(?2, latitude), longitude = coalesce(?3, longitude),
            timezone = coalesce(?4, timezone), sensitivity_db = coalesce(?5, sensitivity_db),
            recorder = coalesce(?6, recorder) WHERE id = ?1""",
        (site_id(database, site.name), *astuple(site)[1:]),
    )


def save_site_row(database: Connection, site: Site) -> None:
    row = (site.latitude, site.longitude, site.timezone, site.sensitivity_db)
    query = "INSERT OR REPLACE INTO site_rows VALUES (?, ?, ?, ?, ?)"
    database.execute(query, (site_id(database, site.name), *row))


def save_folderless_rows(database: Connection, sites: list[Site]) -> None:
    """They replace earlier tables' rows of those names, in any spelling."""
    rows = [
        (name_key(s.name), s.name, s.latitude, s.longitude, s.timezone, s.sensitivity_db)
        for s in sites
    ]
    database.executemany("DELETE FROM folderless_rows WHERE key = ?", (row[:1] for row in rows))
    database.executemany("INSERT INTO folderless_rows VALUES (?, ?, ?, ?, ?, ?)", rows)


def save_site_folder(database: Connection, entry: SiteFolder) -> None:
    row = (os.fsencode(entry.folder), site_id(database, entry.site), entry.listed)
    database.execute("INSERT OR REPLACE INTO site_folders VALUES (?, ?, ?)", row)
