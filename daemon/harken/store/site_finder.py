"""Decide at which site a file was recorded.

A table of sites decides first, now or from an earlier run. Otherwise each card's folder is a site,
and each further recorder whose files lie in that folder is one too. A row of the table that has no
folder describes the site of its name, however that was found.
"""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from harken.audio.files import AudioFile
from harken.audio.recording import source_name
from harken.audio.sites import card_folder, distinct_names
from harken.paths import absolute, absolute_folder
from harken.store.entries import Entry
from harken.store.known import KnownRecordings
from harken.store.moved_cards import earlier_site, renamed_cards
from harken.store.site_table import SiteTable
from harken.store.sites import FolderlessRows, PositionWithdrawn, Site, SiteFolder, SiteRow

log = logging.getLogger(__name__)


class SiteFinder:
    """Finds the sites of one run, and gathers in `entries` what the store must be told of them.

    `rows` holds what earlier tables said of stored sites, and `folderless` all their rows that give
    only a name. `defaults` holds the zone and position that were given for the whole run. `places`
    holds the positions of single sources, which overrule it.
    """

    def __init__(
        self,
        stored: Mapping[str, Site],
        rows: Mapping[str, Site],
        folderless: Sequence[Site],
        folders: Iterable[SiteFolder],
        table: SiteTable,
        defaults: Site,
        places: Mapping[str, tuple[float, float]],
    ) -> None:
        self.entries: list[Entry] = []
        self._before = stored
        self._stored = dict(stored)
        self._rows = rows
        self._earlier_table = SiteTable(folderless)
        if set(table.folderless) != set(folderless) and table.folderless:
            self.entries.append(FolderlessRows(table.folderless))
        self._defaults = defaults
        self._places = places
        self._table = table
        self._in_use: dict[str, Site] = {}
        self._listed = {each.folder: each.site for each in folders if each.listed}
        self._cards = {each.folder: each.site for each in folders if not each.listed}
        self._listed_at: dict[str, str | None] = {}  # by a file's own folder
        self._card_at: dict[str, Path] = {}
        self._listed_before = set(self._listed.values())
        self.newly_listed = [
            folder
            for folder, row in table.by_folder.items()
            if self._listed.get(folder) != row.name
        ]
        if table.has_positions:
            self._withdraw_positions()
        for folder, site in table.by_folder.items():
            self._listed[folder] = site.name
            self._stored[site.name] = site.filled_from(self._stored.get(site.name, site))
            self.entries += [self._stored[site.name], SiteFolder(folder, site.name, listed=True)]
        self._listed_names = set(self._listed.values())
        for name in filter(table.row_of, stored):  # even if its files are gone
            self.named(name)

    @property
    def lists_folders(self) -> bool:
        return bool(self._listed)

    def has_new_zone_in_table(self, name: str) -> bool:
        row, before = self._table.row_of(name), self._before.get(name)
        return bool(row and row.timezone and before and row.timezone != before.timezone)

    def may_be_other_place(self, old: str, new: str) -> bool:
        """For a folder that was the site `old`: cards may be mounted in turn at one path."""
        place = self._before[old].place
        return old in self._listed_before and not (place and place == self.named(new).place)

    def name_cards(self, inputs: Mapping[Path, list[Path]], stored: KnownRecordings | None) -> None:
        """Name the cards of all inputs together, so that equal names can be told apart."""
        new: dict[Path, list[Path]] = {}
        for given, files in inputs.items():
            card_of: dict[str, Path | None] = {}
            for file in files:
                if (parent := str(file).rpartition(file.name)[0]) not in card_of:
                    card_of[parent] = self._find_card(absolute(file), absolute(given))
                if (card := card_of[parent]) and card not in self._cards:
                    new.setdefault(card, []).append(file)
        names = self._known_cards(new, stored) if new and stored else {}
        taken = {*self._cards.values(), *self._listed_names, *names.values()}
        names |= distinct_names(new.keys() - names.keys(), taken=taken)
        self._cards |= names
        met = {self._cards[card] for card in self._card_at.values()} if self._table.sites else set()
        if unlisted := sorted(name for name in met if not self._table.row_of(name)):
            examples = ", ".join(unlisted[:3]) + (", ..." if unlisted[3:] else "")
            log.warning(
                "%d site(s) are in no row of the table of sites: %s", len(unlisted), examples
            )
        self.entries += [SiteFolder(card, name, listed=False) for card, name in names.items()]

    def listed(self, folder: str) -> str | None:
        """The site that a table gives for the files in an absolute folder."""
        if self._listed and folder not in self._listed_at:
            folders = (Path(folder), *Path(folder).parents)
            self._listed_at[folder] = next(filter(None, map(self._listed.get, folders)), None)
        return self._listed_at.get(folder)

    def of_new_file(self, audio: AudioFile, *, name: str | None) -> Site:
        """`name` is that of a source whose files all belong to one site."""
        folder, (serial, place) = absolute_folder(audio.path), audio.recorder
        if not (name := self.listed(folder) or name):
            name = self._cards[self._card_at[folder]]
            if serial and self.named(name).recorder not in (None, serial):
                name = f"{name} ({serial})"
        offset = audio.start_time and audio.start_time.time.strftime("%z")
        zone = f"UTC{offset[:3]}:{offset[3:5]}" if offset and int(offset) else None
        latitude, longitude = place or (None, None)
        found = Site(name, latitude, longitude, timezone=zone, recorder=serial)
        if found == Site(name):
            return self.named(name)
        return self._use(self.named(name).filled_from(found))

    def named(self, name: str) -> Site:
        """The site of this name, from its latest row, the run's options and the store, in order."""
        if name not in self._in_use:
            stored, given = self._stored.get(name, Site(name)), replace(self._defaults, name=name)
            if place := self._places.get(name):
                given = replace(given, latitude=place[0], longitude=place[1])
            remembered = self._rows.get(name) or self._earlier_table.row_of(name)
            row = self._table.row_of(name) or remembered or Site(name)
            if row != self._rows.get(name, Site(name)):
                self.entries.append(SiteRow(row))
            self._use(row.filled_from(given).filled_from(stored))
        return self._in_use[name]

    def in_use(self) -> list[Site]:
        """The sites that this run has met, or that its table lists."""
        return [self.named(name) for name in sorted({*self._in_use, *self._listed_names})]

    def _withdraw_positions(self) -> None:
        """Forget those that an earlier table gave, and this one leaves blank."""
        for name, earlier in self._rows.items():
            if earlier.place and (row := self._table.row_of(name)) and not row.place:
                self._stored[name] = replace(self._stored[name], latitude=None, longitude=None)
                self.entries.append(PositionWithdrawn(name))

    def _known_cards(
        self, cards: Mapping[Path, list[Path]], stored: KnownRecordings
    ) -> dict[Path, str]:
        """The sites of those that were met before at another path."""
        endings = {name.rpartition("/")[2] for name in self._stored}
        names = {}
        for card, files in cards.items():
            earlier = source_name(card) in endings and earlier_site(stored, files)
            if earlier and earlier.rpartition("/")[2] == source_name(card):
                names[card] = earlier
        others = {card: files for card, files in cards.items() if card not in names}
        for card, name in renamed_cards(stored, others).items():
            if not self._has_folder(name):  # or else only some of its files have moved
                log.info("%s holds the files of the site %r, and keeps that name", card, name)
                names[card] = name
        return names

    def _has_folder(self, name: str) -> bool:
        folders = (*self._cards.items(), *self._listed.items())
        return any(folder.is_dir() for folder, site in folders if site == name)

    def _use(self, site: Site) -> Site:
        if self._in_use.get(site.name) != site:
            self._in_use[site.name] = site
            self.entries.append(site)
        return site

    def _find_card(self, file: Path, given: Path) -> Path | None:
        if self.listed(folder := absolute_folder(file)):
            return None
        return self._card_at.setdefault(folder, card_folder(file, given))
