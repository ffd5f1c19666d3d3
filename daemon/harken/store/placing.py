"""Keep a known recording's site and start time in step with its files and the table of sites."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

from harken.audio.files import AudioFile
from harken.audio.fingerprint import silent_head
from harken.audio.recording import path_text
from harken.audio.start_time import StartTime
from harken.paths import absolute, absolute_folder
from harken.species.range import week_of
from harken.store.claims import PendingClaims
from harken.store.known import KnownFile, KnownRecording, KnownRecordings
from harken.store.matching import FileMatch
from harken.store.site_finder import SiteFinder

_CORRECTED_FIELDS = ("file", "site", "start_time", "time_source", "zone")

log = logging.getLogger(__name__)


class Placer:
    """Places the recordings of one run. `stored` gives the store as it is now, if there is one."""

    def __init__(
        self, sites: SiteFinder, claims: PendingClaims, stored: Callable[[], KnownRecordings | None]
    ) -> None:
        self._sites, self._claims, self._stored = sites, claims, stored
        self._corrected: dict[str, KnownRecording] = {}  # by key
        self._dated_sites: set[str] = set()  # whose recordings have been read for their zone

    def place(
        self, match: FileMatch, path: Path, clock: StartTime | None, *, is_new_path: bool
    ) -> bool:
        """Set the file, site and time of the recording at `path`. True if any of them changes."""
        known, stored, name = match.known, self._stored(), path_text(path)
        if (earlier := self._corrected.get(known.key)) and not match.renamed:
            # The store does not have that correction yet, and a backup must not undo it.
            facts = {each: getattr(earlier.recording, each) for each in _CORRECTED_FIELDS}
            known.recording, known.clock = replace(known.recording, **facts), earlier.clock
        is_stored = known.id and known.key not in self._claims and match.extent != "shorter"
        takes_name = False
        if stored and is_stored and known.recording.file != name:
            files, is_first_new = stored.files_of(known), is_new_path and not earlier
            takes_name = bool(match.renamed) or match.extent == "longer"
            takes_name = takes_name or _has_moved(known, files, is_new_path=is_first_new)
        if takes_name:
            known.recording = replace(known.recording, file=name)
        site = _listed_site(known, self._sites, path, self._paths_of(known))
        has_changed = (
            _update_site_and_time(known, self._sites, clock=clock, site=site) or takes_name
        )
        if known.id and has_changed:
            self._corrected[known.key] = known
        return has_changed

    def corrected_by_sites(self, stored: KnownRecordings) -> list[KnownRecording]:
        """Those whose site or time is changed by what this run has learnt of the sites."""
        sites = self._sites
        folders, sites.newly_listed = sites.newly_listed, []
        corrected = {each.key: each for each in _moved_by_table(stored, sites, folders)}
        for site in sites.in_use():
            if site.timezone and site.name not in self._dated_sites:
                # An option may give each visit its own offset, but a table speaks for them all.
                only_undated = not sites.has_new_zone_in_table(site.name)
                for known in stored.with_clock(site.name, only_undated=only_undated):
                    if known.key not in corrected and _update_site_and_time(known, sites):
                        corrected[known.key] = known
                self._dated_sites.add(site.name)
        return list(corrected.values())

    def is_dead_twin(self, audio: AudioFile, known: KnownRecording) -> bool:
        """Dead recorders on one schedule write the same silence, and each site must be reported."""
        if known.head != silent_head(audio.header_rate_hz):
            return False
        if self._sites.listed(absolute_folder(audio.path)) in (None, known.recording.site):
            return False
        others = set(self._paths_of(known)) - {absolute(audio.path)}
        return any(map(os.path.exists, others))

    def _paths_of(self, known: KnownRecording) -> Iterator[Path]:
        if pending := self._claims.of_recording(known.key):
            yield pending.path.absolute()
        if known.id and (stored := self._stored()):
            yield from (each.path for each in stored.files_of(known))
        if known.key in self._corrected and known.recording.file:
            yield Path(known.recording.file).absolute()


def _update_site_and_time(
    known: KnownRecording,
    sites: SiteFinder,
    *,
    clock: StartTime | None = None,
    site: str | None = None,
) -> bool:
    """Take the better clock, and apply the site's zone. True if the site or time changes."""
    old_clock, old = known.clock, known.recording
    if clock and (old_clock is None or (clock.time.tzinfo and not old_clock.time.tzinfo)):
        known.clock = clock
    found = sites.named(site or old.site)
    time = before = (old.start_time, old.time_source)
    if known.clock:
        time = known.clock.in_utc(found.known_zone)
        time = before if time[0] is None and old.start_time else time  # a time is never lost
    has_changed = time != before or found.name != old.site
    if has_changed or old.zone != found.zone:
        known.recording = replace(
            old, start_time=time[0], time_source=time[1], site=found.name, zone=found.zone
        )
    return has_changed


def _listed_site(
    known: KnownRecording, sites: SiteFinder, path: Path, others: Iterable[Path]
) -> str | None:
    """The site that a table gives a recording, which lies at `path` and has been seen at `others`.

    The file that its results name comes first, so a stray copy on another card changes nothing.
    """
    file, found = known.recording.file or "", sites.listed(absolute_folder(path))
    if not sites.lists_folders or file == path_text(path):
        return found
    own = (each for each in others if _is_named(each, file))
    names = list(filter(None, (sites.listed(absolute_folder(each)) for each in own)))
    return known.recording.site if known.recording.site in names else next(iter(names), found)


def _has_moved(known: KnownRecording, files: Sequence[KnownFile], *, is_new_path: bool) -> bool:
    """Whether the path at which a recording has been met should replace the one in its results."""
    if is_new_path and not any(map(KnownFile.is_there, files)):
        return True
    named = [each for each in files if _is_named(each.path, known.recording.file or "")]
    return bool(named) and all(map(KnownFile.is_gone, named))


def _is_named(path: Path, name: str) -> bool:
    """A recording's `file` may be relative to a working folder which is no longer known."""
    ending = tuple(part for part in Path(name).parts if part != "..")
    return Path(path_text(path)).parts[-len(ending) :] == ending


def has_changed_week(known: KnownRecording) -> bool:
    """Whether a range model may now allow other species than it did at the stored start time."""
    old, new = known.stored_start_time, known.recording.start_time
    if known.id is None or old == new:
        return False
    length = timedelta(seconds=(known.n_filled or 0) / known.recording.rate_hz)

    def weeks(start: datetime | None) -> set[int]:
        return {week_of(start), week_of(start + length)} if start else {0}

    return len(weeks(old) | weeks(new)) > 1


def _moved_by_table(
    stored: KnownRecordings, sites: SiteFinder, folders: Sequence[Path]
) -> Iterator[KnownRecording]:
    """The recordings that these newly listed folders give another site, even if they are gone."""
    n_left: Counter[str] = Counter()
    for file in {e.known.key: e for folder in folders for e in stored.files_in(folder)}.values():
        known, old = file.known, file.known.recording.site
        new = _listed_site(known, sites, file.path, (e.path for e in stored.files_of(known)))
        if new is None or new == old:
            continue
        if file.is_there() or not sites.may_be_other_place(old, new):
            _update_site_and_time(known, sites, site=new)
            yield known
        else:
            n_left[old] += 1
    for name, n_recordings in n_left.items():
        log.warning(
            "%d recording(s) stay at the site %r, though the table now gives their folder another: "
            "their files are gone, so they may be from another card; to move them, analyse them",
            *(n_recordings, name),
        )
