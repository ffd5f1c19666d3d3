"""When a site first heard each species: ever, in a year, and on a day.

The answers come from the tallies, less what people have rejected or relabelled, so they cost the
same for ten detections as for ten million. A species' song and call are one species, and so are the
labels that different models have for it.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import date, datetime, time, timedelta, tzinfo
from typing import NamedTuple

from harken.former_names import current_key
from harken.messages import First
from harken.names import name_key
from harken.store.database import Database
from harken.store.detections import Correction, all_corrections, earliest_detection
from harken.store.labels import LabelNames, Labels
from harken.store.tallies import SLOT_S, UNDATED_SLOT, first_filled_slots, slot_of, tallied_labels

ALL_TIME = range(UNDATED_SLOT, 1 << 40)


class FirstHeard(NamedTuple):
    """A species' first detection in a period. `slot` is its quarter of an hour in the tallies."""

    site: str
    labels: tuple[str, ...]
    first: First
    slot: int


def periods_of(day: date, zone: tzinfo | None) -> dict[First, range]:
    """The tallies' slots in the periods that hold a day, widest first. No zone is the machine's."""

    def slots(first_day: date, stop_day: date) -> range:
        midnights = (datetime.combine(each, time(), zone) for each in (first_day, stop_day))
        return range(*(slot_of(each.timestamp()) for each in midnights))

    return {
        "ever": ALL_TIME,
        "year": slots(date(day.year, 1, 1), date(day.year + 1, 1, 1)),
        "day": slots(day, day + timedelta(1)),
    }


def species_key(names: LabelNames, known: Collection[str]) -> str:
    """The key among `known` of the same species, perhaps by a former name; or else its own."""
    return current_key(name_key(names.species), known, exact=True)


class SiteHistory:
    """What one site has heard. `species` has the labels of each species, by its key."""

    def __init__(
        self, database: Database, site: str, labels: Labels, corrections: Iterable[Correction]
    ) -> None:
        self._database = database
        self._site = site
        self._changes: dict[str, Counter[int]] = defaultdict(Counter)  # by label and slot
        for each in corrections:
            for label, change in ((each.label, -1), (each.new_label, 1)):
                if label:
                    self._changes[label][slot_of(each.time)] += change
        self.species: dict[str, list[str]] = {}
        for label in sorted({*tallied_labels(database, site), *self._changes}):
            key = species_key(labels.names(label), self.species)
            self.species.setdefault(key, []).append(label)

    def first_slots(self, species: Iterable[str], period: range) -> dict[str, int]:
        """The first in which each was heard, if any. Those of unknown time come before all."""
        of_label = {label: each for each in species for label in self.species.get(each, ())}
        tallied = first_filled_slots(self._database, self._site, of_label, period, self._changes)
        added = [
            (label, slot)
            for label in of_label.keys() & self._changes.keys()
            for slot, change in self._changes[label].items()
            if change > 0 and slot in period
        ]
        latest_first = sorted([*tallied.items(), *added], key=lambda each: -each[1])
        return {of_label[label]: slot for label, slot in latest_first}

    def firsts(self, day: date, zone: tzinfo | None) -> Iterator[FirstHeard]:
        """Each species' first of the year, if that has come by `day`, and its first of `day`."""
        periods = periods_of(day, zone)
        year_start = periods["year"].start
        of_year = self.first_slots(self.species, range(year_start, periods["day"].stop))
        before = self.first_slots(of_year, range(ALL_TIME.start, year_start))
        of_day = self.first_slots(of_year, periods["day"])
        for species, slot in sorted(of_year.items()):
            labels = tuple(self.species[species])
            yield FirstHeard(self._site, labels, "year" if species in before else "ever", slot)
            if of_day.get(species, slot) != slot:
                yield FirstHeard(self._site, labels, "day", of_day[species])


def site_histories(database: Database, sites: Collection[str]) -> dict[str, SiteHistory]:
    labels, by_site = Labels(database), defaultdict(list)
    for each in all_corrections(database, sites):
        by_site[each.site].append(each)
    return {site: SiteHistory(database, site, labels, by_site[site]) for site in sites}


def event_of(database: Database, heard: FirstHeard) -> int | None:
    """The id of the detection itself."""
    span = (heard.slot * SLOT_S, (heard.slot + 1) * SLOT_S)
    return earliest_detection(database, heard.site, heard.labels, span)
