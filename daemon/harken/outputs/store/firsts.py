"""Mark the detections that are news at their site, just before they are published."""

import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing
from datetime import date, tzinfo

from harken.errors import HarkenError
from harken.messages import Detection, First, Sound
from harken.outputs.store.writer import StoreWriter
from harken.store.database import begin_snapshot, open_for_reading
from harken.store.firsts import ALL_TIME, periods_of, site_histories, species_key
from harken.store.labels import LabelNames
from harken.store.tallies import slot_of

# Site, species and local day. Past this many, those in memory are asked of the store again.
_Day = tuple[str, str, date | None]
_MAX_REMEMBERED_DAYS = 100_000


class FirstMarker:
    """A detection is a first if the store knows no other of its species, site and period.

    The rule is "no other", and not "none earlier", so that each mark is given once in whatever
    order channels, files or cards are analysed. The store is read once for each species, site and
    day.
    """

    def __init__(self, store: StoreWriter) -> None:
        self._store = store
        self._heard: set[_Day] = set()
        self._n_edits = store.n_edits

    def mark(self, messages: Sequence[Sound]) -> None:
        """Call it before the messages go to the store."""
        detections = [each for each in messages if isinstance(each, Detection)]
        # After a rejection, the species may be unheard again.
        if self._n_edits != self._store.n_edits or len(self._heard) > _MAX_REMEMBERED_DAYS:
            self._n_edits = self._store.n_edits
            self._heard.clear()
        detections.sort(key=lambda each: each.start_s)
        for index, each in enumerate(detections):
            zone = self._store.zone_of(each.site)
            day = each.time and each.time.astimezone(zone).date()
            if (key := (each.site, _names(each).species, day)) not in self._heard:
                self._heard.add(key)
                try:
                    each.first = self._first(each, day, zone, detections[:index])
                except (sqlite3.Error, OSError, HarkenError) as error:
                    self._store.report_failure(error)  # a store that cannot be read knows no firsts

    def _first(
        self, detection: Detection, day: date | None, zone: tzinfo | None, others: list[Detection]
    ) -> First | None:
        periods: dict[First, range] = periods_of(day, zone) if day else {"ever": ALL_TIME}
        # Taken first: an event leaves this list only once it is in the database.
        unsaved = _slots_of(detection, [*self._store.pending_events(), *others])
        if not (database := open_for_reading(self._store.state)):
            return None
        with closing(database):
            begin_snapshot(database)
            history = site_histories(database, [detection.site])[detection.site]
            species = species_key(_names(detection), history.species)
            for first, period in periods.items():
                is_unsaved = any(slot in period for slot in unsaved)
                if not is_unsaved and not history.first_slots([species], period):
                    return first
        return None


def _names(detection: Detection) -> LabelNames:
    return LabelNames(detection.label, detection.scientific_name)


def _slots_of(detection: Detection, events: Iterable[Sound]) -> list[int]:
    """The time slots of the events that have the same site and species as `detection`."""
    species = _names(detection).species
    return [
        slot_of(each.time.timestamp() if each.time else None)
        for each in events
        if isinstance(each, Detection)
        and each.site == detection.site
        and _names(each).species == species
    ]
