"""Which files still need analysing. `analyze`, `listen FOLDER` and `--watch` all ask here.

A recording is identified by its samples and its start time. A file whose path, size and time of
last change are all known is not even opened. `matching` recognises any other.
"""

import itertools
import logging
import os
import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from harken.audio.files import AudioFile
from harken.audio.fingerprint import read_head, read_probe
from harken.audio.flaws import UNKNOWN_LENGTH
from harken.audio.recording import path_text
from harken.config import Config
from harken.errors import AudioError
from harken.messages import new_run
from harken.pipeline.selection import Place
from harken.store.claims import Claim, PendingClaims
from harken.store.database import Database, open_for_reading
from harken.store.entries import (
    AnalysisSettings,
    Calibrated,
    CountedAgain,
    Entry,
    FileGone,
    FileSeen,
    Recognised,
    WeekChanged,
)
from harken.store.format_1_files import Format1Files
from harken.store.known import EarlierEvent, KnownFile, KnownRecording, KnownRecordings
from harken.store.matching import (
    FileMatch,
    match_format_1,
    match_moved,
    match_of,
    match_samples,
)
from harken.store.placing import Placer, has_changed_week
from harken.store.site_finder import SiteFinder
from harken.store.site_table import SiteTable, read_site_table
from harken.store.sites import (
    Site,
    read_folderless_rows,
    read_site_folders,
    read_site_rows,
    read_sites,
)

SettingsAt = Callable[[Place | None], AnalysisSettings]

log = logging.getLogger(__name__)


class Decision(NamedTuple):
    """What to do with a file. With no `claim`, it needs no analysis. Save `entries` either way."""

    known: KnownRecording
    claim: Claim | None
    entries: list[Entry]
    is_copy: bool = False  # of another file that has been met
    problem: str | None = None  # as its earlier analysis reported it
    is_outdated: bool = False  # it was analysed with another model or other options
    replaces_results: bool = False  # those of other settings will count no longer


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
        self._keys = (f"{run}-f{n}" for run in [new_run()] for n in itertools.count(1))
        self._database: Database | None = None
        self._format_1: Format1Files | None = None
        self._mutex = threading.RLock()
        self._claims = PendingClaims(must_wait=bool(config.state) and not archived)

    def name_sites(self, inputs: Mapping[Path, list[Path]]) -> None:
        """Take the files of each input, before any is examined without a `site`."""
        with self._mutex:
            self._sites.name_cards(inputs, self._stored())

    def examine(
        self,
        path: Path,
        *,
        source: str,
        settings_at: SettingsAt,
        site: str | None = None,
        watched: bool = False,
        sensitivity_db: float | None = None,
    ) -> Decision:
        """Decide whether a file needs analysing. Raises `AudioError` if it cannot be read.

        A table of sites overrules `site`. A `watched` file is done once any model has analysed it,
        so that a station's new model does not analyse its whole folder again. `sensitivity_db` is
        the source's own.
        """
        with self._mutex:
            self._claims.forget_saved()
            try:
                match, seen, entries = self._recognise(path, source, site, watched)
                entries += self._calibrate(match.known, sensitivity_db)
                decision = self._decide(path, match, seen, entries, settings_at, watched)
            except OSError as error:
                raise AudioError(f"{path_text(path)}: {error.strerror}") from error
        found, fate = decision.known.recording, "to be analysed" if decision.claim else "known"
        facts = (found.site, found.start_time, found.time_source, found.rate_hz, fate)
        log.debug("%s: site %s, starts %s (%s), %d Hz, %s", path, *facts)
        return decision

    def news_of_sites(self, *names: str) -> list[Entry]:
        """Entries for what has been learnt, since the last call, of these sites and those met.

        A corrected table moves stored recordings, and a site's first time zone dates them, even if
        their files are gone.
        """
        with self._mutex:
            for name in names:
                self._sites.named(name)
            changes: list[Entry] = []
            if self._sites.entries and (stored := self._stored()):
                for known in self._placer.corrected_by_sites(stored):
                    is_there = any(map(KnownFile.is_there, stored.files_of(known)))
                    changes += _changes(known, can_reanalyse=is_there)
            entries, self._sites.entries = self._sites.entries, []
            return [*entries, *changes]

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
        rows = read_site_rows(self._database) if self._database else {}
        folderless = read_folderless_rows(self._database) if self._database else []
        return SiteFinder(
            sites, rows, folderless, folders, self._site_table, self._defaults, self._places
        )

    @cached_property
    def _placer(self) -> Placer:
        return Placer(self._sites, self._claims, self._stored)

    def _recognise(
        self, path: Path, source: str, site: str | None, watched: bool
    ) -> tuple[FileMatch, FileSeen, list[Entry]]:
        """Find a file's recording. An unchanged file is not opened, and so gets no `probe`."""
        stored, status = self._stored(), os.stat(path)  # noqa: PTH116 (it is faster)
        full_path = os.path.abspath(path)  # noqa: PTH100 (keeps links)
        stamp = (status.st_size, status.st_mtime_ns)
        file = stored.file_at(os.fsencode(full_path)) if stored else None
        if file and (file.stamp != stamp or file.n_filled is None):
            file = None
        if file and file.known.head:
            match, probe, clock = match_of(file), None, None
            if self._time_expansion:
                with AudioFile(path, time_expansion=self._time_expansion) as audio:
                    _check_speed(audio, match.known)
        else:
            with AudioFile(path, time_expansion=self._time_expansion) as audio:
                probe, clock = read_probe(path, stamp[0]) if stored else b"", audio.start_time
                match = self._identify(audio, source, site, stamp, probe, file, watched)
                _check_speed(audio, match.known)
                match = match._replace(n_samples=audio.n_samples)
        known, was_opened, entries = match.known, probe is not None, []
        has_changed = self._placer.place(match, path, clock, is_new_path=was_opened)
        if was_opened and known.key in self._claims:
            self._claims.index(known)
        if known.id and (has_changed or was_opened):
            entries = _changes(known, can_reanalyse=True)
        if match.renamed:
            entries.append(FileGone(known.key, match.renamed.id))
        return (
            match,
            FileSeen(known.key, os.fsencode(full_path), *stamp, probe, match.n_filled),
            entries,
        )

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
        match: FileMatch,
        seen: FileSeen,
        entries: list[Entry],
        settings_at: SettingsAt,
        watched: bool,
    ) -> Decision:
        """Claim the file, unless a pending claim or a finished analysis covers all of it."""
        known, stored, was_opened = match.known, self._stored(), seen.probe is not None
        place = self._sites.named(known.recording.site).place
        settings, n_samples, replaces = settings_at(place), match.n_samples, False
        if pending := self._claims.of_recording(known.key):
            n_claimed = pending.seen.n_filled or pending.read_fingerprint().n_filled
            if (match.n_filled or 0) <= n_claimed:
                pending.copies += [seen] * was_opened
                return Decision(known, None, entries, is_copy=True)
        elif stored and known.id and match.extent != "longer":
            analyses = [each for each in stored.analyses(known) if each.finished]
            if has_changed_week(known):
                analyses = [each for each in analyses if not each.depends_on_week]
            replaces = any(a.counted and a.settings_key != settings.key for a in analyses)
            done = [
                a for a in analyses if (a.counted if watched else a.settings_key == settings.key)
            ]
            if self._measures_levels and not stored.has_levels(known):
                # Levels need a new pass, but not if that would change a watched file's detections.
                done = [a for a in done if a.settings_key != settings.key]
            if done and not done[-1].counted:
                entries.append(CountedAgain(known.key, settings))
            if done or match.extent == "shorter":
                entries += [seen] * was_opened
                is_copy = was_opened and known.recording.file != path_text(path)
                problem = done[-1].problem if done else None
                is_outdated = bool(done) and done[-1].settings_key != settings.key
                replaces &= bool(done) and not is_outdated
                return Decision(known, None, entries, is_copy, problem, is_outdated, replaces)

        if known.id or pending:
            seen = seen._replace(probe=seen.probe or read_probe(path, seen.n_bytes))
            with AudioFile(path, rate_hz=known.recording.rate_hz) as audio:
                own, n_samples = audio.recording(known.recording.source), audio.n_samples
            # A copy may lie on another site's card, so it does not take the first file's place.
            file = own.file if match.extent == "longer" else known.recording.file
            known.recording = replace(
                known.recording, file=file, rate_hz=own.rate_hz, channels=own.channels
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
        if pending:
            pending.is_withdrawn = True
            claim.copies = [*pending.copies, pending.seen]
        self._claims.add(claim)
        return Decision(known, claim, entries, replaces_results=replaces)

    def _identify(
        self,
        audio: AudioFile,
        source: str,
        site: str | None,
        stamp: tuple[int, int],
        probe: bytes,
        file_of_format_1: KnownFile | None,
        watched: bool,
    ) -> FileMatch:
        """The recording that an open file holds, which is a new one if nothing matches."""
        path, clock, stored = audio.path, audio.start_time, self._stored()

        def accepts(known: KnownRecording) -> bool:
            return not self._placer.is_dead_twin(audio, known)

        match = match_of(file_of_format_1) if file_of_format_1 else None
        if match and audio.n_samples >= UNKNOWN_LENGTH:
            match = match._replace(extent="longer")  # that release read only part of such an MP3
        if stored and not match:
            match = match_moved(stored, probe, stamp[1], clock, accepts)
        head = match and match.known.head
        # Without a store, two undated files with the same samples count as two recordings.
        if not head and (self._state or watched or clock):
            head = read_head(path)
            match = match or match_samples(stored, self._claims, audio, head, accepts)
            if self._state and stored and not match:
                self._format_1 = self._format_1 or Format1Files(stored, self._state)
                match = match_format_1(stored, self._format_1, audio, stamp)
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
            return FileMatch(known, "same", None)
        match.known.head = head
        return match


def _check_speed(audio: AudioFile, known: KnownRecording) -> None:
    """A recording keeps its time expansion, since its results and decisions are placed by it."""
    known_rate_hz = known.recording.rate_hz
    if audio.time_expansion and audio.rate_hz != known_rate_hz:
        raise AudioError(
            f"{path_text(audio.path)}: its time expansion is {audio.time_expansion}, but this "
            f"recording has been taken with {known_rate_hz / audio.header_rate_hz:g}; "
            "to change that, analyse it into a new state folder"
        )


def _changes(known: KnownRecording, *, can_reanalyse: bool) -> list[Entry]:
    is_outdated = can_reanalyse and has_changed_week(known)
    return [_recognised(known), *[WeekChanged(known.key)] * is_outdated]


def _recognised(known: KnownRecording) -> Recognised:
    return Recognised(known.key, known.recording, known.clock, known.head or b"")
