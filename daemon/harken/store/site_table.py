"""Read the table that `--sites` names."""

import logging
import re
from collections.abc import Iterable, Mapping
from dataclasses import astuple, fields, replace
from pathlib import Path

from harken.audio.recording import source_name
from harken.config import time_zone
from harken.errors import HarkenError
from harken.formats.delimited import NumberReader, TableRow, read_table
from harken.names import name_key
from harken.paths import absolute
from harken.store.sites import Site

MAX_SITES = 100_000
_COLUMNS = {
    "folder": ("folder", "directory", "path", "card"),
    "site": ("site", "site_name", "site_id", "name", "location", "station"),
    "latitude": ("latitude", "lat", "decimal_latitude", "decimalLatitude"),
    "longitude": ("longitude", "lon", "long", "lng", "decimal_longitude", "decimalLongitude"),
    "timezone": ("timezone", "time_zone", "zone", "tz"),
    "sensitivity_db": ("sensitivity_db", "sensitivity"),
}
_LIMITS = {"latitude": 90, "longitude": 180, "sensitivity_db": 400}
_HEMISPHERES = {"latitude": "NS", "longitude": "EW", "sensitivity_db": ""}
_NOT_GIVEN = ("", "na", "n/a", "nan", "null", "none", "-")

log = logging.getLogger(__name__)


class SiteTable:
    """Several folders, such as those of visits, may share one site, and a site may have none."""

    def __init__(
        self,
        sites: Iterable[Site] = (),
        folders: Mapping[Path, str] = {},
        *,
        has_positions: bool = False,
    ) -> None:
        """`has_positions` says that it has columns for them, so an empty cell means none."""
        self.has_positions = has_positions
        self.sites = {each.name: each for each in sites}
        self.by_folder = {folder: self.sites[name] for folder, name in folders.items()}
        self._by_key: dict[str, list[Site]] = {}
        with_folder = set(folders.values())
        self.folderless = [each for each in self.sites.values() if each.name not in with_folder]
        for site in self.folderless:
            self._by_key.setdefault(name_key(site.name), []).append(site)

    def row_of(self, name: str) -> Site | None:
        """What the table says of a site. A row without a folder may spell its name another way."""
        alike = self._by_key.get(name_key(name), [])
        row = self.sites.get(name) or (alike[0] if len(alike) == 1 else None)
        return row and replace(row, name=name)


def read_site_table(path: Path | None) -> SiteTable:
    if path is None:
        return SiteTable()
    table = read_table(
        path,
        known_by=_COLUMNS["site"] + _COLUMNS["folder"],
        optional=_COLUMNS["latitude"] + _COLUMNS["longitude"] + _COLUMNS["timezone"],
    )
    if not 0 < len(table.rows) <= MAX_SITES:
        raise HarkenError(f"{path}: a table of sites has 1 to {MAX_SITES:,} rows below its header")
    columns = {name: table.column(titles) for name, titles in _COLUMNS.items()}
    if unused := [n for at, n in enumerate(table.header) if n and at not in columns.values()]:
        log.info("%s: these columns are not used: %s", path, ", ".join(unused))
    numbers = NumberReader(path, (row[columns[name]] for row in table.rows for name in _LIMITS))

    def cell(row: TableRow, name: str) -> str:
        return "" if row[columns[name]].lower() in _NOT_GIVEN else row[columns[name]]

    def number(row: TableRow, name: str) -> float | None:
        if not (text := cell(row, name).upper()):
            return None
        side = next((each for each in _HEMISPHERES[name] if each in (text[0], text[-1])), "")
        digits = re.sub(r"°$", "", text.strip(side).strip())
        if ":" in digits or (side and "-" in digits):
            raise HarkenError(f"{path}, line {row.line}: write the {name} {text!r} as a decimal")
        value = numbers.number(digits, line=row.line, meaning=f"the {name}")
        if abs(value) > (limit := _LIMITS[name]):
            raise HarkenError(f"{path}, line {row.line}: the {name} is not within ±{limit}")
        return -value if side in ("S", "W") else value

    sites: dict[str, Site] = {}
    names: dict[Path, str] = {}
    spellings: dict[str, str] = {}  # the first of each name. Punctuation counts: 1-11 is not 11-1.
    for row in table.rows:
        where = f"{path}, line {row.line}"
        if not ((text := row[columns["folder"]]) or row[columns["site"]]):
            raise HarkenError(f"{where}: neither a folder nor a site is given")
        folder = absolute(path.parent / text.replace("\\", "/"))
        name = row[columns["site"]] or source_name(folder)
        site = Site(
            spellings.setdefault(" ".join(name.casefold().split()), name),
            number(row, "latitude"),
            number(row, "longitude"),
            cell(row, "timezone") or None,
            number(row, "sensitivity_db"),
        )
        _check(site, sites.get(site.name, site), where)
        if text and names.setdefault(folder, site.name) != site.name:
            raise HarkenError(f"{where}: {text} is also the folder of {names[folder]!r}")
        sites[site.name] = site.filled_from(sites.get(site.name, site))
    if absent := [str(folder) for folder in names if not folder.is_dir()]:
        if len(absent) == len(names) and sites.keys() <= set(names.values()):
            raise HarkenError(f"{path}: none of its folders exists, such as {absent[0]}")
        log.warning("%s: %d folder(s) do not exist, such as %s", path, len(absent), absent[0])
    return SiteTable(sites.values(), names, has_positions=columns["latitude"] is not None)


def _check(site: Site, earlier: Site, where: str) -> None:
    if (site.latitude is None) != (site.longitude is None):
        raise HarkenError(f"{where}: latitude and longitude go together")
    try:
        time_zone(site.timezone or "UTC")
    except HarkenError as error:
        raise HarkenError(f"{where}: {error}") from None
    for field, ours, theirs in zip(fields(site), astuple(site), astuple(earlier), strict=True):
        if None not in (ours, theirs) and ours != theirs:
            raise HarkenError(f"{where}: an earlier row gives {site.name!r} another {field.name}")
