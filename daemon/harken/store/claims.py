"""The files that the ledger has handed out for analysis, until their results are stored."""

from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from harken.audio.fingerprint import Fingerprint, read_fingerprint
from harken.audio.start_time import StartTime, may_be_same_time
from harken.errors import AudioError
from harken.pipeline.selection import Place
from harken.store.entries import (
    Analysis,
    AnalysisSettings,
    FileSeen,
)
from harken.store.known import KnownRecording

# A recording's first sound, with a reading of its clock, None if it has no clock, or `_ANY_TIME`.
_Start = tuple[bytes | None, object]
_ANY_TIME = "any"


class StillSavingError(Exception):
    """The answer depends on a file whose results are on their way to the store: ask again."""


@dataclass(eq=False, kw_only=True)
class Claim:
    """A file that the ledger has handed out for analysis. `n_samples` is what its header says."""

    path: Path
    known: KnownRecording
    settings: AnalysisSettings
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

    def read_fingerprint(self) -> Fingerprint:
        """The file is read only once for this, and only if another file begins as it does."""
        if self.fingerprint is None:
            self.fingerprint = Fingerprint()
            with suppress(AudioError):
                self.fingerprint = read_fingerprint(self.path, rate_hz=self.known.recording.rate_hz)
        self.seen = self.seen._replace(n_filled=self.fingerprint.n_filled)
        return self.fingerprint


class PendingClaims:
    """The claims whose results are not yet in the store, so that a copy is not analysed too.

    `analyze` examines all files first, and may withdraw a claim. A daemon with a store analyses
    each file at once, so it `must_wait` for the results before it can judge a file like that one.
    """

    def __init__(self, *, must_wait: bool) -> None:
        self._must_wait = must_wait
        self._by_key: dict[str, Claim] = {}
        self._unsaved: deque[Claim] = deque()
        self._keys_by_start: dict[_Start, dict[str, None]] = defaultdict(dict)  # ordered sets

    def __contains__(self, key: str) -> bool:
        return key in self._by_key

    def of_recording(self, key: str) -> Claim | None:
        """May raise `StillSavingError`."""
        if self._must_wait and key in self._by_key:
            raise StillSavingError
        return self._by_key.get(key)

    def beginning_with(self, head: bytes, clock: StartTime | None) -> Iterator[Claim]:
        """Those with this first sound whose time may be `clock`. May raise `StillSavingError`."""
        times = [*clock.readings_s(), None] if clock else [_ANY_TIME]
        for key in [key for each in times for key in self._keys_by_start.get((head, each), ())]:
            if (claim := self._by_key.get(key)) and may_be_same_time(clock, claim.known.clock):
                if self._must_wait:
                    raise StillSavingError
                yield claim

    def add(self, claim: Claim) -> None:
        if claim.known.head:
            self._by_key[claim.known.key] = claim
            self.index(claim.known)
            if self._must_wait:
                self._unsaved.append(claim)

    def index(self, known: KnownRecording) -> None:
        """Let `beginning_with` find a claimed recording under its present clock."""
        for start in _starts(known):
            self._keys_by_start[start][known.key] = None

    def forget_saved(self) -> None:
        for claim in [each for each in self._unsaved if each.analysis.is_saved]:
            self._unsaved.remove(claim)
            del self._by_key[claim.known.key]
            for start in _starts(claim.known):
                self._keys_by_start[start].pop(claim.known.key, None)
                if not self._keys_by_start[start]:
                    del self._keys_by_start[start]


def _starts(known: KnownRecording) -> list[_Start]:
    times = known.clock.readings_s() if known.clock else [None]
    return [(known.head, time) for time in (_ANY_TIME, *times)]
