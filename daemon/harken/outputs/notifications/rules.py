"""Decide which detections, and which changes of health, are worth a notification."""

from collections.abc import Callable, Collection, Iterator
from datetime import datetime, tzinfo
from math import inf

from harken.config import NotifyConfig
from harken.formats.lines import FIRST_PHRASES, printable
from harken.messages import Detection, SourceStatus, Status
from harken.outputs.notifications.state import LastNotified, Notification, NotificationState
from harken.species.detections import MAX_STRETCH_S
from harken.store.firsts import species_key
from harken.store.labels import LabelNames

_WANTED_FIRSTS = {
    "none": (),
    "ever": ("ever",),
    "year": ("ever", "year"),
    "day": ("ever", "year", "day"),
}
# An old card has a first of the day for every species and day, and none of them is news.
_MAX_AGE_OF_DAYS_FIRST_S = 86_400
_MAX_TITLE, _MAX_TEXT = 100, 500


def _notification(title: str, text: str) -> Notification:
    return Notification(printable(title)[:_MAX_TITLE], printable(text)[:_MAX_TEXT])


def _moment(time: datetime, zone: tzinfo | None) -> str:
    return f"{time.astimezone(zone):%Y-%m-%d %H:%M %Z}"


class SpeciesRules:
    """`chosen` holds the labels of the species that are wanted whenever they are heard."""

    def __init__(
        self,
        config: NotifyConfig,
        saved: NotificationState,
        zone_of: Callable[[str], tzinfo | None],
    ) -> None:
        self.chosen: set[str] = set()
        self._firsts = _WANTED_FIRSTS[config.firsts]
        self._cooldown_s = 60 * config.cooldown_minutes
        self._told = saved.told
        self._zone_of = zone_of

    def of(self, detection: Detection, now: float) -> Notification | None:
        """`now` is a Unix time."""
        first = detection.first if detection.first in self._firsts else None
        if not first and detection.label not in self.chosen:
            return None
        names = LabelNames(detection.label, detection.scientific_name, detection.common_name)
        told = self._told.setdefault(detection.site, {})
        species = species_key(names, told)
        last = told.get(species, LastNotified(-inf, -inf))
        if last.time > now:  # the clock has been set back, so those times mean nothing now
            last = LastNotified(-inf, -inf)
        # A recorder whose clock is years ahead must not silence the species for years.
        heard_time = min(detection.time.timestamp(), now) if detection.time else now
        later_s = heard_time - last.heard_time
        is_first = (
            first == "ever"
            or (first == "year" and later_s > 0)
            or (first == "day" and later_s > 0 and now - heard_time < _MAX_AGE_OF_DAYS_FIRST_S)
        )
        has_cooled = later_s > 0 and min(later_s, now - last.time) >= self._cooldown_s
        is_wanted = is_first or (detection.label in self.chosen and has_cooled)
        # After a kill, or with another model, the same sound is found again at about its old time.
        if not is_wanted or (detection.file and detection.time and abs(later_s) < MAX_STRETCH_S):
            return None
        told[species] = LastNotified(max(heard_time, last.heard_time), now)
        return self._describe(detection, names)

    def _describe(self, detection: Detection, names: LabelNames) -> Notification:
        news = FIRST_PHRASES[detection.first] if detection.first else "heard"
        latin = f", {names.scientific_name}" if names.common_name and names.scientific_name else ""
        when = "time unknown"
        if detection.time:
            when = _moment(detection.time, self._zone_of(detection.site))
        return _notification(
            f"{names.common_name or names.label}: {news} at {detection.site}",
            f"{names.title}{latin}: {news} at {detection.site}, {when}, "
            f"score {detection.score:.2f}.",
        )


class HealthRules:
    """Notifies once when one of `sources` has been deaf for long, and once when it hears again."""

    def __init__(
        self,
        config: NotifyConfig,
        saved: NotificationState,
        zone_of: Callable[[str], tzinfo | None],
        sources: Collection[str],
    ) -> None:
        self._config = config
        self._sources = sources
        self._zone_of = zone_of
        self._deaf = saved.deaf_sources
        self._deaf.intersection_update(sources)
        # These go on across a restart, or a station that reboots nightly would never reach a day.
        self._deaf_s = saved.deaf_s = {name: saved.deaf_s.get(name, 0.0) for name in sources}
        self._waited_s = saved.waited_s = {name: saved.waited_s.get(name, 0.0) for name in sources}
        self._analysed_s: dict[str, float] = {}

    def of(self, status: Status, elapsed_s: float) -> Iterator[Notification]:
        """`elapsed_s` has passed since the last status."""
        for source in status.sources:
            if (name := source.source) not in self._sources:
                continue
            when = _moment(status.time, self._zone_of(name))
            if self._has_heard(source):
                self._deaf_s[name] = self._waited_s[name] = 0
                if name in self._deaf:
                    self._deaf.remove(name)
                    yield _notification(f"{name} hears again", f"{name} hears again, {when}.")
            elif (cause := self._cause_if_deaf(source, elapsed_s)) and name not in self._deaf:
                self._deaf.add(name)
                yield _notification(
                    f"{name} has gone deaf", f"{name} has gone deaf, {when}: {cause}."
                )

    def _has_heard(self, source: SourceStatus) -> bool:
        """A watched file may come and go between two statuses."""
        has_audio = source.analysed_s > self._analysed_s.get(source.source, 0)
        self._analysed_s[source.source] = source.analysed_s
        return has_audio and source.state in ("listening", "waiting")

    def _cause_if_deaf(self, source: SourceStatus, elapsed_s: float) -> str | None:
        """Time asleep is not counted, so short listening periods add up."""
        name, config = source.source, self._config
        if source.state == "waiting":
            self._waited_s[name] += elapsed_s
            if 0 < 3600 * config.no_files_hours <= self._waited_s[name]:
                return f"no new recording for {config.no_files_hours:g} h"
        elif source.state not in ("listening", "asleep"):
            self._deaf_s[name] += elapsed_s
            if 0 < 60 * config.deaf_minutes <= self._deaf_s[name]:
                state = source.state.replace("_", " ")
                problem = f" ({source.problem})" if source.problem else ""
                return f"{state} for {config.deaf_minutes:g} min{problem}"
        return None
