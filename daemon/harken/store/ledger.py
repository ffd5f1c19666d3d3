"""Which files still need analysing. `analyze`, `listen FOLDER` and `--watch` all ask here.

A recording is its samples and its start time. A file is recognised by the cheapest sign that will
do: its path, size and time of last change; then those with a few of its bytes, if it has moved;
and only if its first sound is that of a known recording, by reading it whole.
"""

import itertools
import os
import threading
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import xxhash

from harken.audio.files import AudioFile
from harken.audio.fingerprint import Extent, Fingerprint, read_fingerprint, read_head
from harken.audio.recording import path_text
from harken.audio.start_time import StartTime
from harken.errors import AudioError
from harken.messages import new_run
from harken.store.database import Database, open_for_reading
from harken.store.entries import Analysis, Entry, FileSeen, Recognised, Recounted, Settings
from harken.store.format_1_files import Format1Files
from harken.store.known import EarlierEvent, KnownFile, KnownRecording, KnownRecordings

_PROBE_PIECES, _PROBE_PIECE_BYTES = 8, 2048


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
    archived: bool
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
        )


class Answer(NamedTuple):
    """With no `claim`, the file needs no analysis. `entries` are for the store either way."""

    known: KnownRecording
    claim: Claim | None
    entries: list[Entry]
    is_copy: bool = False  # of another file that has been met
    problem: str | None = None  # that its analysis found


class _Match(NamedTuple):
    known: KnownRecording
    extent: Extent
    n_filled: int | None  # of the file
    fingerprint: Fingerprint | None = None


class Ledger:
    """With no `state`, it knows only the files of this run. Safe to share among threads.

    `archived` is for `analyze`, which examines every file before it analyses any.
    """

    def __init__(self, state: Path | None, *, zone: tzinfo | None, archived: bool = False) -> None:
        self._state = state
        self._zone = zone
        self._archived = archived
        self._keys = (f"{run}-f{n}" for run in [new_run()] for n in itertools.count(1))
        self._database: Database | None = None
        self._format_1: Format1Files | None = None
        self._mutex = threading.RLock()
        self._claims: dict[str, Claim] = {}  # by recording, until they are saved
        self._unsaved: deque[Claim] = deque()
        self._claimed_keys: dict[tuple[bytes | None, object], dict[str, None]] = defaultdict(dict)

    def examine(
        self, path: Path, *, source: str, settings: Settings, watched: bool = False
    ) -> Answer:
        """Raises `AudioError` for a file that cannot be read.

        A `watched` file is done once any model has analysed it, since models come and go there.
        """
        with self._mutex:
            self._forget_saved_claims()
            try:
                return self._examine(path, source, settings, watched)
            except OSError as error:
                raise AudioError(f"{path_text(path)}: {error.strerror}") from error

    def earlier_events(self, claim: Claim) -> list[EarlierEvent]:
        """What the same model has found in this recording before."""
        with self._mutex:
            if claim.known.id is None or not (stored := self._stored()):
                return []
            same = [
                a for a in stored.analyses(claim.known) if a.model_id == claim.settings.model_id
            ]
            return stored.events(claim.known, same[-1]) if same else []

    def date_undated(self, site: str) -> list[Entry]:
        """Give the zone to a site's recordings that lack one, even if their files are gone."""
        with self._mutex:
            undated = stored.undated(site) if self._zone and (stored := self._stored()) else []
            return [_recognised(each) for each in undated if self._set_time(each, None)]

    def site_folders(self) -> dict[str, Path]:
        with self._mutex:
            return stored.site_folders() if (stored := self._stored()) else {}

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

    def _examine(self, path: Path, source: str, settings: Settings, watched: bool) -> Answer:
        stored, status = self._stored(), os.stat(path)  # noqa: PTH116 (it is faster)
        place = os.fsencode(os.path.abspath(path))  # noqa: PTH100 (keeps links)
        stamp = (status.st_size, status.st_mtime_ns)
        file = stored.file_at(place) if stored else None
        if file and (file.stamp != stamp or file.n_filled is None):
            file = None
        entries: list[Entry] = []
        if file and file.known.head:
            match, probe, n_samples = _match_of(file), b"", None
            if self._set_time(match.known, None):
                entries.append(_recognised(match.known))
        else:
            with AudioFile(path) as audio:
                probe, n_samples = _probe(path, stamp[0]) if stored else b"", audio.n_samples
                match = self._identify(audio, source, stamp, probe, file, watched)
                if match.known.id:
                    entries.append(_recognised(match.known))
        known = match.known
        seen = FileSeen(known.key, place, *stamp, probe, match.n_filled)
        is_news = n_samples is not None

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
            if done and not done[-1].counted:
                entries.append(Recounted(known.key, settings))
            if done or match.extent == "shorter":
                entries += [seen] * is_news
                is_copy = is_news and known.recording.file != path_text(path)
                return Answer(known, None, entries, is_copy, done[-1].problem if done else None)

        if not is_news:
            seen = seen._replace(probe=_probe(path, stamp[0]))
            with AudioFile(path) as audio:
                n_samples = audio.n_samples
        if known.id or rival:
            with AudioFile(path) as audio:
                own = audio.recording(source)
            known.recording = replace(
                known.recording, file=own.file, rate_hz=own.rate_hz, channels=own.channels
            )
            entries.append(_recognised(known))
        claim = Claim(
            path=path,
            known=known,
            settings=settings,
            seen=seen,
            n_samples=n_samples or 0,
            archived=self._archived,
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
        stamp: tuple[int, int],
        probe: bytes,
        file_of_format_1: KnownFile | None,
        watched: bool,
    ) -> _Match:
        """Also brings a known recording's time and file up to date."""
        path, clock, stored = audio.path, audio.start_time, self._stored()
        match = _match_of(file_of_format_1) if file_of_format_1 else None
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
                recording=audio.recording(source, timezone=self._zone),
                clock=clock,
                head=head,
                n_filled=None,
            )
            return _Match(known, "same", None)
        known = match.known
        known.head = head
        self._set_time(known, clock)
        if known.key in self._claims:
            self._index_claim(known)
        elif (
            stored and match.extent != "shorter" and not any(map(_is_there, stored.files_of(known)))
        ):
            known.recording = replace(known.recording, file=path_text(path))
        return match

    def _match_samples(self, audio: AudioFile, head: bytes) -> _Match | None:
        fingerprint, unsure = None, None
        for known, theirs in self._candidates(head, audio.start_time):
            fingerprint = fingerprint or read_fingerprint(audio.path)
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

    def _set_time(self, known: KnownRecording, clock: StartTime | None) -> bool:
        """Take the better clock, and apply the zone. True if that changes the recording's time."""
        old_clock, old = known.clock, known.recording
        if clock and (old_clock is None or (clock.time.tzinfo and not old_clock.time.tzinfo)):
            known.clock = clock
        if known.clock is None:
            return False
        start_time, time_source = known.clock.in_utc(self._zone)
        # A run without --timezone takes nothing from one that had it.
        if (start_time is None and old.start_time) or (
            (start_time, time_source) == (old.start_time, old.time_source)
        ):
            return False
        known.recording = replace(old, start_time=start_time, time_source=time_source)
        return True

    def _outgrows(self, match: _Match, rival: Claim) -> bool:
        rival_filled = rival.seen.n_filled or self._fingerprint_of(rival).n_filled
        return (match.n_filled or 0) > rival_filled

    def _fingerprint_of(self, claim: Claim) -> Fingerprint:
        if claim.fingerprint is None:
            claim.fingerprint = Fingerprint()
            with suppress(AudioError):
                claim.fingerprint = read_fingerprint(claim.path)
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
