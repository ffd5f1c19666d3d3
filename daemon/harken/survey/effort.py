"""A survey's local days, and the minutes for which each site listened on them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta
from functools import cached_property
from itertools import compress

import numpy as np

from harken.arrays import Booleans, Doubles, Integers
from harken.errors import HarkenError
from harken.store.calendar import Calendar
from harken.store.database import Database
from harken.store.entries import AnalysisSettings
from harken.store.listening import (
    Listening,
    count_recordings,
    read_listening,
    read_settings,
    read_undated_listening,
    undated_settings,
)
from harken.store.query import Query
from harken.store.sites import Site, read_sites

# Such a gap is mostly the work of a recorder whose clock began again in 1970 or 2000.
MAX_LISTED_GAP_DAYS = 366
_DAYS_AT_A_TIME = 64  # bounds the memory of a calendar, which has a column for each hour
_DAY_MS = 86_400_000
_MINUTE_MS = 60_000


class SurveyEffort:
    """Every site that has recordings, and every local date from the first listening to the last.

    Raises `HarkenError` if nothing listened at a known time in the query's range.
    """

    def __init__(self, database: Database, query: Query) -> None:
        self.settings = read_settings(database)
        self._listening = read_listening(database, query.bounds)
        recorded = {site for site, _ in count_recordings(database, None)}
        self.sites = [site for name, site in read_sites(database).items() if name in recorded]
        self.notes = _notes(database, [s for s in self.sites if s.name in self._listening])
        if not self._listening:
            when = "in this range" if query.is_timed else "at a known time"
            raise HarkenError("; ".join([f"nothing listened {when}", *self.notes]))

    @cached_property
    def days(self) -> list[date]:
        """The dates in order, except those in a gap of over `MAX_LISTED_GAP_DAYS` at all sites."""
        spans = sorted(
            (_local_day(site, starts_ms.min()), _local_day(site, ends_ms.max() - 1))
            for site in self.sites
            for each in self._listening.get(site.name, ())
            for starts_ms, ends_ms in _bouts(each)
        )
        days = [spans[0][0]]
        for first, last in spans:
            if (first - days[-1]).days > MAX_LISTED_GAP_DAYS + 1:
                days.append(first)
            days += [days[-1] + timedelta(n + 1) for n in range((last - days[-1]).days)]
        return days

    def calendars(self, site: Site) -> Iterator[tuple[Integers, Calendar]]:
        """Runs of consecutive indices into `days`, each with the site's calendar for those days."""
        ordinals = np.array([day.toordinal() for day in self.days])
        breaks = np.flatnonzero((np.diff(ordinals) > 1) | (ordinals[1:] % _DAYS_AT_A_TIME == 0)) + 1
        for days in np.split(np.arange(len(ordinals)), breaks):
            yield days, Calendar(site.zone, last_day=self.days[days[-1]], n_days=len(days))

    def day_edges_ms(self, site: Site) -> Integers:
        """The Unix time at which each day starts at a site, and that at which the last ends."""
        days, zone = [*self.days, self.days[-1] + timedelta(1)], site.zone
        return 1000 * np.array([int(datetime.combine(d, time(), zone).timestamp()) for d in days])

    def minutes(self, site: Site) -> Doubles:
        """The minutes for which a site listened on each day."""
        edges_ms, spans = self.day_edges_ms(site), self._listening.get(site.name, ())
        return sum((e.ms_between(edges_ms) for e in spans), np.zeros(len(self.days))) / _MINUTE_MS

    def minutes_by_label(self, site: Site, rows: Mapping[str, int]) -> Doubles:
        """Shaped (labels, days): only the listening that could have reported each label."""
        heard_ms = np.zeros((len(rows), len(self.days)))
        day_edges_ms = self.day_edges_ms(site)
        # A range model changes its week at a UTC midnight, so days are divided there.
        edges_ms = np.union1d(day_edges_ms, (day_edges_ms[:-1] // _DAY_MS + 1) * _DAY_MS)
        edges_ms = edges_ms[edges_ms <= day_edges_ms[-1]]
        for each in self._listening.get(site.name, ()):
            settings = self.settings[each.settings]
            own = [at for at, named in enumerate(settings.classes) if named.label in rows]
            pieces_ms = _could_report(settings, own, edges_ms[:-1]) * each.ms_between(edges_ms)
            days_ms = np.add.reduceat(pieces_ms, np.searchsorted(edges_ms, day_edges_ms[:-1]), 1)
            heard_ms[[rows[settings.classes[at].label] for at in own]] += days_ms
        return heard_ms / _MINUTE_MS

    def reportable_labels(self) -> set[str]:
        """The labels that some site listened for."""
        used = {each.settings for spans in self._listening.values() for each in spans}
        lists = {id(self.settings[at].classes): self.settings[at].classes for at in used}
        return {named.label for classes in lists.values() for named in classes}


def labels_listened_for(
    database: Database, effort: SurveyEffort | None, labels: Sequence[str]
) -> dict[str, set[str]]:
    """Which of these labels each site could have reported at some time, known or not."""
    found: dict[str, set[str]] = defaultdict(set)
    if effort:
        rows = {label: at for at, label in enumerate(labels)}
        for site in effort.sites:
            found[site.name].update(compress(labels, effort.minutes_by_label(site, rows).sum(1)))
    settings = effort.settings if effort else read_settings(database)
    for name, number in undated_settings(database):
        allowed = [each.label for each in settings[number].classes]
        if expected := settings[number].expected:
            from harken.species.range import unpack_expected  # loads the model's libraries

            allowed = list(compress(allowed, unpack_expected(expected)[0]))
        found[name].update(set(allowed).intersection(labels))
    return found


def _could_report(
    settings: AnalysisSettings, classes: Sequence[int], times_ms: Integers
) -> Booleans:
    """Whether the range model allowed each class at each time, shaped (classes, times)."""
    if settings.expected is None:
        return np.ones((len(classes), len(times_ms)), np.bool_)
    from harken.species.range import unpack_expected, week_of  # loads the model's libraries

    weeks = [week_of(datetime.fromtimestamp(each / 1000, UTC)) for each in times_ms]
    return unpack_expected(settings.expected)[np.ix_(weeks, classes)].T


def _bouts(listening: Listening) -> list[tuple[Integers, Integers]]:
    """The starts and ends, divided wherever a day passes with no new span."""
    order = np.argsort(listening.starts_ms)
    starts_ms, ends_ms = listening.starts_ms[order], listening.ends_ms[order]
    breaks = np.flatnonzero(np.diff(starts_ms) > _DAY_MS) + 1
    return list(zip(np.split(starts_ms, breaks), np.split(ends_ms, breaks), strict=True))


def _local_day(site: Site, time_ms: int) -> date:
    return datetime.fromtimestamp(time_ms / 1000, site.zone).date()


def _notes(database: Database, sites: Sequence[Site]) -> list[str]:
    """What the reader of a table by local date should know."""
    notes = []
    n_recordings, minutes = read_undated_listening(database)
    if n_recordings:
        notes.append(
            f"{n_recordings} recording(s) have no known time, so their {minutes:.1f} minutes and "
            "their detections are left out; if their times only lack a zone, analyse them again "
            "with --timezone or --sites"
        )
    if names := [site.name for site in sites if not site.timezone]:
        examples = ", ".join(names[:3]) + (", ..." if len(names) > 3 else "")
        notes.append(f"{len(names)} site(s) have no time zone, so their dates are UTC: {examples}")
    return notes
