"""Which files still need analysing. `analyze`, `listen FOLDER` and `--watch` all ask here.

A recording is its samples and its start time. A file is recognised by the cheapest sign that will
do: its path, size and time of last change; then those with a few of its bytes, if it has moved;
and only if its first sound is that of a known recording, by reading it whole.
"""

import itertools
import logging
import os
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import NamedTuple

import xxhash

from harken.audio.files import AudioFile
from harken.audio.fingerprint import Extent, Fingerprint, read_fingerprint, read_head
from harken.audio.flaws import UNKNOWN_LENGTH
from harken.audio.recording import path_text
from harken.audio.start_time import StartTime
from harken.config import Config
from harken.errors import AudioError
from harken.messages import new_run
from harken.pipeline.selection import Place
from harken.store.database import Database, open_for_reading
from harken.store.entries import (
    Analysis,
    Calibrated,
    Entry,
    FileSeen,
    Recognised,
    Recounted,
    Settings,
)
from harken.store.format_1_files import Format1Files
from harken.store.known import EarlierEvent, KnownFile, KnownRecording, KnownRecordings
from harken.store.site_finder import SiteFinder
from harken.store.site_table import SiteTable, read_site_table
from harken.store.sites import Site, read_site_folders, read_sites

_PROBE_PIECES, _PROBE_PIECE_BYTES = 8, 2048
_FILES_TRIED_FOR_SITE = 20

SettingsAt = Callable[[Place | None], Settings]

log = logging.getLogger(__name__)


class StillSavingError(Exception):
    """The answer depends on a file whose results are on their way to the store: ask again."""


@dataclass(eq=False, kw_only=True)
class Claim:
    """A file that is to be analysed. `n_samples` is what its header says."""

    path: Path
    known: KnownRecording
    settings: Settings
    seen: FileSeen
    n_samples: int
    place: Place | None
    archived: bool
    measures_levels: bool
    fingerprint: Fingerprint | None = None
    copies: list[FileSeen] = field(default_factory=list)
    has_grown: bool = False
    is_withdrawn: bool = False  # in favour of a longer file of the same recording

    @cached_property
    def analysis(self) -> Analysis:
        known = self.known
        return Analysis(
            key=known.key,
            recording=known.recording,
            settings=self.settings,
            head=known.head,
            clock=known.clock,
            archived=self.archived,
            measures_levels=self.measures_levels,
        )


class Answer(NamedTuple):
    """With no `claim`, the file needs no analysis. `entries` are for the store either way."""

    known: KnownRecording
    claim: Claim | None
    entries: list[Entry]
    is_copy: bool = False  # of another file that has been met
    problem: str | None = None  # that its analysis found
    is_outdated: bool = False  # it was analysed with another model or other options


class _Match(NamedTuple):
    known: KnownRecording
    extent: Extent
    n_filled: int | None  # of the file
    fingerprint: Fingerprint | None = None
    n_samples: int = 0  # by its header, if it has been opened


class Ledger:
    """With no state folder, it knows only the files of this run. Safe to share among threads.

    `archived` is for `analyze`, which examines every file before it analyses any.
    """

    def __init__(
        self,
        config: Config,
        *,
        archived: bool = False,
        places: Mapping[str, Place] | None = None,
        site_table: SiteTable | None = None,
    ) -> None:
        """`places` are the positions of the sources that have their own, by name."""
        self._places = places or {}
        self._state = config.state
        self._site_table = site_table or read_site_table(config.sites)
        self._defaults = Site("", config.latitude, config.longitude, config.timezone)
        self._archived = archived
        self._time_expansion = config.time_expansion
        self._measures_levels = config.levels
        self._sensitivity_db = config.sensitivity
        self._dated_sites: set[str] = set()
        self._keys = (f"{run}-f{n}" for run in [new_run()] for n in itertools.count(1))
        self._database: Database | None = None
        self._format_1: Format1Files | None = None
        self._mutex = threading.RLock()
        self._claims: dict[str, Claim] = {}  # by recording, until they are saved
        self._unsaved: deque[Claim] = deque()
        self._claimed_keys: dict[tuple[bytes | None, object], dict[str, None]] = defaultdict(dict)

    def name_sites(self, inputs: Mapping[Path, list[Path]]) -> None:
        """Take the files of each input, before any is examined without a `site`."""
        with self._mutex:
            self._sites.name_cards(inputs, self._earlier_site)

    def examine(
        self,
        path: Path,
        *,
        source: str,
        settings_at: SettingsAt,
        site: str | None = None,
        watched: bool = False,
        sensitivity_db: float | None = None,
    ) -> Answer:
        """Raises `AudioError` for a file that cannot be read. A table of sites overrules `site`.

        A `watched` file is done once any model has analysed it, since models come and go there.
        `sensitivity_db` is the source's own.
        """
        with self._mutex:
            self._forget_saved_claims()
            try:
                match, seen, entries = self._recognise(path, source, site, watched)
                entries += self._calibrate(match.known, sensitivity_db)
                answer = self._decide(path, match, seen, entries, settings_at, watched)
            except OSError as error:
                raise AudioError(f"{path_text(path)}: {error.strerror}") from error
        found, fate = answer.known.recording, "to be analysed" if answer.claim else "known"
        facts = (found.site, found.start_time, found.time_source, found.rate_hz, fate)
        log.debug("%s: site %s, starts %s (%s), %d Hz, %s", path, *facts)
        return answer

    def news_of_sites(self, *names: str) -> list[Entry]:
        """What has been learnt of these sites and of those met so far, since the last call.

        A zone dates the recordings that lacked one, even if their files are gone.
        """
        with self._mutex:
            for name in names:
                self._sites.named(name)
            stored, dated = self._stored(), []
            for site in self._sites.in_use() if self._sites.entries else ():
                if site.timezone and site.name not in self._dated_sites:
                    undated = stored.undated(site.name) if stored else []
                    dated += [_recognised(each) for each in undated if self._settle(each)]
                    self._dated_sites.add(site.name)
            entries, self._sites.entries = self._sites.entries, []
            return [*entries, *dated]

    def earlier_events(self, claim: Claim) -> list[EarlierEvent]:
        """What the same model has found in this recording before."""
        with self._mutex:
            if claim.known.id is None or not (stored := self._stored()):
                return []
            same = [
                a for a in stored.analyses(claim.known) if a.model_id == claim.settings.model_id
            ]
            return stored.events(claim.known, same[-1]) if same else []

    def close(self) -> None:
        """Let go of the database, which may be replaced. The next question opens it again."""
        with self._mutex:
            if self._database:
                self._database.close()
            self._database = None

    def _stored(self) -> KnownRecordings | None:
        if self._state and not self._database:
            self._database = open_for_reading(self._state)
        return KnownRecordings(self._database) if self._database else None

    @cached_property
    def _sites(self) -> SiteFinder:
        self._stored()
        sites = read_sites(self._database) if self._database else {}
        folders = read_site_folders(self._database) if self._database else []
        return SiteFinder(sites, folders, self._site_table, self._defaults, self._places)

    def _earlier_site(self, files: list[Path]) -> str | None:
        if not (stored := self._stored()):
            return None
        for path in files[:_FILES_TRIED_FOR_SITE]:
            with suppress(AudioError), AudioFile(path) as audio:
                for known in stored.with_head(read_head(path), audio.start_time):
                    return known.recording.site
        return None

    def _recognise(
        self, path: Path, source: str, site: str | None, watched: bool
    ) -> tuple[_Match, FileSeen, list[Entry]]:
        """A file that is as it was has no `probe`, since it has not been opened."""
        stored, status = self._stored(), os.stat(path)  # noqa: PTH116 (it is faster)
        place = os.path.abspath(path)  # noqa: PTH100 (keeps links)
        stamp = (status.st_size, status.st_mtime_ns)
        listed = self._sites.listed(os.path.dirname(place))  # noqa: PTH120
        file = stored.file_at(os.fsencode(place)) if stored else None
        if file and (file.stamp != stamp or file.n_filled is None):
            file = None
        if file and file.known.head:
            match, probe = _match_of(file), None
            if self._time_expansion:
                with AudioFile(path, time_expansion=self._time_expansion) as audio:
                    _check_speed(audio, match.known)
            has_changed = self._settle(match.known, site=listed)
        else:
            with AudioFile(path, time_expansion=self._time_expansion) as audio:
                probe = _probe(path, stamp[0]) if stored else b""
                match = self._identify(audio, source, site, stamp, probe, file, watched)
                _check_speed(audio, match.known)
                match = match._replace(n_samples=audio.n_samples)
                self._settle(match.known, clock=audio.start_time, site=listed)
                if match.known.key in self._claims:
                    self._index_claim(match.known)
            has_changed = match.known.id is not None
        seen = FileSeen(match.known.key, os.fsencode(place), *stamp, probe, match.n_filled)
        return match, seen, [_recognised(match.known)] if has_changed else []

    def _calibrate(self, known: KnownRecording, of_source: float | None) -> list[Entry]:
        """The table of sites comes first, then the source's sensitivity, and then the run's."""
        of_site = self._sites.named(known.recording.site).sensitivity_db
        given = [each for each in (of_site, of_source, self._sensitivity_db) if each is not None]
        if not (given and self._measures_levels):
            return []
        known.recording = replace(known.recording, sensitivity_db=given[0])
        return [Calibrated(known.key, given[0])] if known.id else []

    def _decide(
        self,
        path: Path,
        match: _Match,
        seen: FileSeen,
        entries: list[Entry],
        settings_at: SettingsAt,
        watched: bool,
    ) -> Answer:
        known, stored, is_news = match.known, self._stored(), seen.probe is not None
        place = self._sites.named(known.recording.site).place
        settings, n_samples = settings_at(place), match.n_samples
        if rival := self._claims.get(known.key):
            if self._state and not self._archived:
                raise StillSavingError
            if not self._outgrows(match, rival):
                rival.copies += [seen] * is_news
                return Answer(known, None, entries, is_copy=True)
        elif stored and known.id and match.extent != "longer":
            analyses = [each for each in stored.analyses(known) if each.finished]
            done = [
                a for a in analyses if (a.counted if watched else a.settings_key == settings.key)
            ]
            if self._measures_levels and not stored.has_levels(known):
                # A watched file is left alone if a new pass would change its detections.
                done = [a for a in done if a.settings_key != settings.key]
            if done and not done[-1].counted:
                entries.append(Recounted(known.key, settings))
            if done or match.extent == "shorter":
                entries += [seen] * is_news
                is_copy = is_news and known.recording.file != path_text(path)
                problem = done[-1].problem if done else None
                is_outdated = bool(done) and done[-1].settings_key != settings.key
                return Answer(known, None, entries, is_copy, problem, is_outdated)

        if known.id or rival:
            seen = seen._replace(probe=seen.probe or _probe(path, seen.n_bytes))
            with AudioFile(path, rate_hz=known.recording.rate_hz) as audio:
                own, n_samples = audio.recording(known.recording.source), audio.n_samples
            known.recording = replace(
                known.recording, file=own.file, rate_hz=own.rate_hz, channels=own.channels
            )
            entries.append(_recognised(known))
        claim = Claim(
            path=path,
            known=known,
            settings=settings,
            seen=seen,
            n_samples=n_samples,
            place=place,
            archived=self._archived,
            measures_levels=self._measures_levels,
            fingerprint=match.fingerprint,
            has_grown=match.extent == "longer",
        )
        if rival:
            rival.is_withdrawn = True
            claim.copies = [*rival.copies, rival.seen]
        self._add_claim(claim)
        return Answer(known, claim, entries)

    def _identify(
        self,
        audio: AudioFile,
        source: str,
        site: str | None,
        stamp: tuple[int, int],
        probe: bytes,
        file_of_format_1: KnownFile | None,
        watched: bool,
    ) -> _Match:
        """Also notes that a known recording's file has moved."""
        path, clock, stored = audio.path, audio.start_time, self._stored()
        match = _match_of(file_of_format_1) if file_of_format_1 else None
        if match and audio.n_samples >= UNKNOWN_LENGTH:
            match = match._replace(extent="longer")  # that release read only part of such an MP3
        for each in stored.files_like(probe, stamp[1], clock) if stored and not match else ():
            if _may_be_same_time(clock, each.known.clock):
                match = _match_of(each)
            elif not each.path.exists() and each.path.parent.is_dir():
                match = _match_of(each)  # renamed, to correct the recorder's clock
                match.known.clock = None
                match.known.recording = replace(match.known.recording, start_time=None)
            if match:
                break
        head = match and match.known.head
        # With nothing stored, and no time to say so, two files are not taken for one moment.
        if not head and (self._state or watched or clock):
            head = read_head(path)
            match = match or self._match_samples(audio, head) or self._match_format_1(audio, stamp)
        if match is None:
            known = KnownRecording(
                id=None,
                key=next(self._keys),
                recording=replace(
                    audio.recording(source), site=self._sites.of_new_file(audio, name=site).name
                ),
                clock=clock,
                head=head,
                n_filled=None,
            )
            return _Match(known, "same", None)
        known = match.known
        known.head = head
        is_stored = stored and known.key not in self._claims and match.extent != "shorter"
        if stored and is_stored and not any(map(_is_there, stored.files_of(known))):
            known.recording = replace(known.recording, file=path_text(path))
        return match

    def _match_samples(self, audio: AudioFile, head: bytes) -> _Match | None:
        fingerprint_at, unsure = cache(partial(read_fingerprint, audio.path)), None
        for known, theirs in self._candidates(head, audio.start_time):
            fingerprint = fingerprint_at(rate_hz=known.recording.rate_hz)
            if theirs is None:  # it was interrupted, or comes from format 1
                extent = _extent(audio.n_samples, known.n_filled)
                n_filled = known.n_filled if extent == "same" else fingerprint.n_filled
                unsure = unsure or _Match(known, extent, n_filled, fingerprint)
            elif found := fingerprint.extent(theirs):
                return _Match(known, found, fingerprint.n_filled, fingerprint)
        return unsure

    def _candidates(
        self, head: bytes, clock: StartTime | None
    ) -> Iterator[tuple[KnownRecording, Fingerprint | None]]:
        times = [*clock.readings_s(), None] if clock else ["any"]
        for key in [key for each in times for key in self._claimed_keys.get((head, each), ())]:
            if (claim := self._claims.get(key)) and _may_be_same_time(clock, claim.known.clock):
                if self._state and not self._archived:
                    raise StillSavingError
                yield claim.known, self._fingerprint_of(claim)
        if stored := self._stored():
            for known in stored.with_head(head, clock):
                if known.key not in self._claims and _may_be_same_time(clock, known.clock):
                    yield known, stored.fingerprint(known)

    def _match_format_1(self, audio: AudioFile, stamp: tuple[int, int]) -> _Match | None:
        if not (self._state and (stored := self._stored())):
            return None
        self._format_1 = self._format_1 or Format1Files(stored, self._state)
        if not (known := self._format_1.find(stored, audio, stamp)):
            return None
        rewritten = any(each.path == audio.path.absolute() for each in stored.files_of(known))
        extent = _extent(audio.n_samples, known.n_filled)
        return _Match(
            known, "longer" if rewritten and extent == "same" else extent, audio.n_samples
        )

    def _settle(
        self, known: KnownRecording, *, clock: StartTime | None = None, site: str | None = None
    ) -> bool:
        """Take the better clock, and apply the site's zone. True if the site or time changes."""
        old_clock, old = known.clock, known.recording
        if clock and (old_clock is None or (clock.time.tzinfo and not old_clock.time.tzinfo)):
            known.clock = clock
        found = self._sites.named(site or old.site)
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

    def _outgrows(self, match: _Match, rival: Claim) -> bool:
        rival_filled = rival.seen.n_filled or self._fingerprint_of(rival).n_filled
        return (match.n_filled or 0) > rival_filled

    def _fingerprint_of(self, claim: Claim) -> Fingerprint:
        if claim.fingerprint is None:
            claim.fingerprint = Fingerprint()
            with suppress(AudioError):
                claim.fingerprint = read_fingerprint(
                    claim.path, rate_hz=claim.known.recording.rate_hz
                )
        claim.seen = claim.seen._replace(n_filled=claim.fingerprint.n_filled)
        return claim.fingerprint

    def _add_claim(self, claim: Claim) -> None:
        if claim.known.head:
            self._claims[claim.known.key] = claim
            self._index_claim(claim.known)
            if self._state and not self._archived:
                self._unsaved.append(claim)

    def _index_claim(self, known: KnownRecording) -> None:
        for each in _index_keys(known):
            self._claimed_keys[each][known.key] = None

    def _forget_saved_claims(self) -> None:
        for claim in [each for each in self._unsaved if each.analysis.is_saved]:
            self._unsaved.remove(claim)
            del self._claims[claim.known.key]
            for each in _index_keys(claim.known):
                self._claimed_keys[each].pop(claim.known.key, None)
                if not self._claimed_keys[each]:
                    del self._claimed_keys[each]


def _check_speed(audio: AudioFile, known: KnownRecording) -> None:
    """A recording keeps its time expansion, since its results and answers are placed by it."""
    known_rate_hz = known.recording.rate_hz
    if audio.time_expansion and audio.rate_hz != known_rate_hz:
        raise AudioError(
            f"{path_text(audio.path)}: its time expansion is {audio.time_expansion}, but this "
            f"recording has been taken with {known_rate_hz / audio.header_rate_hz:g}; "
            "to change that, analyse it into a new state folder"
        )


def _index_keys(known: KnownRecording) -> list[tuple[bytes | None, object]]:
    return [
        (known.head, n) for n in ("any", *(known.clock.readings_s() if known.clock else [None]))
    ]


def _match_of(file: KnownFile) -> _Match:
    is_short = (file.n_filled or 0) < (file.known.n_filled or 0)
    return _Match(file.known, "shorter" if is_short else "same", file.n_filled)


def _extent(n_samples: int, known: int | None) -> Extent:
    return (
        "same"
        if known in (None, n_samples)
        else "longer"
        if n_samples > (known or 0)
        else "shorter"
    )


def _may_be_same_time(one: StartTime | None, other: StartTime | None) -> bool:
    return one is None or other is None or one.agrees_with(other)


def _is_there(file: KnownFile) -> bool:
    with suppress(OSError):
        status = file.path.stat()
        return (status.st_size, status.st_mtime_ns) == file.stamp
    return False


def _recognised(known: KnownRecording) -> Recognised:
    return Recognised(known.key, known.recording, known.clock, known.head or b"")


def _probe(path: Path, size: int) -> bytes:
    """A digest of a file's size and of a few pieces, from its first bytes to its last."""
    digest, last = xxhash.xxh3_64(b"%d" % size), max(0, size - _PROBE_PIECE_BYTES)
    with path.open("rb", buffering=0) as file:
        for piece in range(_PROBE_PIECES):
            file.seek(last * piece // (_PROBE_PIECES - 1))
            digest.update(file.read(_PROBE_PIECE_BYTES))
    return digest.digest()
