"""Keep a known recording's site and start time in step with its files and the table of sites."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

from harken.audio.recording import path_text
from harken.audio.start_time import StartTime
from harken.paths import absolute_folder
from harken.species.range import week_of
from harken.store.known import KnownFile, KnownRecording, KnownRecordings
from harken.store.site_finder import SiteFinder

log = logging.getLogger(__name__)


def update_site_and_time(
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


def listed_site(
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


def has_moved(known: KnownRecording, files: Sequence[KnownFile], *, is_new_path: bool) -> bool:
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


def corrected_recordings(
    stored: KnownRecordings, sites: SiteFinder, dated_sites: set[str]
) -> list[KnownRecording]:
    """Those whose site or time is changed by what this run has learnt of the sites.

    It adds to `dated_sites`, so that each site's recordings are read only once.
    """
    folders, sites.newly_listed = sites.newly_listed, []
    corrected = {each.key: each for each in _moved_by_table(stored, sites, folders)}
    for site in sites.in_use():
        if site.timezone and site.name not in dated_sites:
            # An option may give each visit its own offset, but a table speaks for them all.
            only_undated = not sites.has_new_zone_in_table(site.name)
            for known in stored.with_clock(site.name, only_undated=only_undated):
                if known.key not in corrected and update_site_and_time(known, sites):
                    corrected[known.key] = known
            dated_sites.add(site.name)
    return list(corrected.values())


def _moved_by_table(
    stored: KnownRecordings, sites: SiteFinder, folders: Sequence[Path]
) -> Iterator[KnownRecording]:
    """The recordings that these newly listed folders give another site, even if they are gone."""
    n_left: Counter[str] = Counter()
    for file in {e.known.key: e for folder in folders for e in stored.files_in(folder)}.values():
        known, old = file.known, file.known.recording.site
        new = listed_site(known, sites, file.path, (e.path for e in stored.files_of(known)))
        if new in (None, old):
            continue
        assert new
        if file.is_there() or not sites.may_be_other_place(old, new):
            update_site_and_time(known, sites, site=new)
            yield known
        else:
            n_left[old] += 1
    for name, n_recordings in n_left.items():
        log.warning(
            "%d recording(s) stay at the site %r, though the table now gives their folder another: "
            "their files are gone, so they may be from another card; to move them, analyse them",
            *(n_recordings, name),
        )
