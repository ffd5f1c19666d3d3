"""What `listen` and `analyze` hand to the store.

No entry needs a row to exist already, so a batch can be saved again after a failure, even into a
new database.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from harken.audio.fingerprint import Fingerprint
from harken.audio.recent import Excerpt
from harken.audio.recording import Recording
from harken.audio.signal_meter import Span
from harken.audio.start_time import StartTime
from harken.messages import Event, Level
from harken.store.naming import Note
from harken.store.sites import FolderlessRows, PositionWithdrawn, Site, SiteFolder, SiteRow
from harken.window_scores import WindowScores


class ReportedClass(NamedTuple):
    label: str
    scientific_name: str | None
    common_name: str | None
    threshold: float


@dataclass(frozen=True, kw_only=True, eq=False)
class AnalysisSettings:
    """A model, and all else that an analysis depends on. Equal `key`s give equal results."""

    key: str
    model: str
    model_id: str
    mixture: str
    band_hz: tuple[float, float]
    score_floor: float
    classes: Sequence[ReportedClass]
    # The label, scientific and common name of each class that a species list leaves out.
    left_out: Sequence[tuple[str, str | None, str | None]] = ()
    options: str = ""  # a JSON object of those that were set
    expected: bytes | None = None  # the classes that a range model allows, from `pack_expected`
    space: str | None = None  # the `SketchSpace` of its windows, as JSON


@dataclass(eq=False, kw_only=True)
class Analysis:
    """One recording through one model.

    `head` is the digest of a file's first sound; live audio has none. An `archived` recording is
    one of `analyze`, and gets no clips: its audio is cut from the original file on demand.
    """

    key: str  # of the recording
    recording: Recording
    settings: AnalysisSettings
    head: bytes | None = None
    clock: StartTime | None = None
    archived: bool = False
    measures_levels: bool = False
    is_saved: bool = False  # set by the writer once its end has been committed


class Begun(NamedTuple):
    """A file is being analysed from its start, perhaps not for the first time."""

    analysis: Analysis


class Published(NamedTuple):
    """An event, with the audio for its clip if it is to have one."""

    analysis: Analysis
    event: Event
    excerpt: Excerpt | None = None


class LevelMeasured(NamedTuple):
    analysis: Analysis
    level: Level


class Calibrated(NamedTuple):
    """The sensitivity that has been given for a recording, whose levels may be stored already."""

    key: str
    sensitivity_db: float


class Outdated(NamedTuple):
    """Events of an earlier pass over the same file, which this pass has not found again."""

    analysis: Analysis
    event_ids: Sequence[int]


class Finished(NamedTuple):
    """A recording is over. A file that is not `read_whole` will be tried again.

    `heard_s` and `fingerprint` belong to files, and replace what earlier passes had found.
    """

    analysis: Analysis
    duration_s: float
    heard_s: Sequence[Span] | None = None
    fingerprint: Fingerprint | None = None
    read_whole: bool = True
    problem: str | None = None


class FileSeen(NamedTuple):
    """A row of `files`: a path at which a recording has been found.

    `probe` is a digest of a few of its bytes. `n_filled` is its length in samples without any zeros
    at the end, and is None until this file has been read to its end.
    """

    key: str
    path: bytes
    n_bytes: int
    modified_ns: int
    probe: bytes | None
    n_filled: int | None


class FileGone(NamedTuple):
    """A row of `files` whose file was renamed to another time, which its old name would undo."""

    key: str
    file_id: int


class Recognised(NamedTuple):
    """What is now known of a stored recording, whose file, site or time has changed."""

    key: str
    recording: Recording
    clock: StartTime | None
    head: bytes


class WeekChanged(NamedTuple):
    """A recording's date has been corrected, so what a range model limited must be done again."""

    key: str


class CountedAgain(NamedTuple):
    """An earlier analysis of a recording has been asked for again, so it is the one that counts."""

    key: str
    settings: AnalysisSettings


class SiteSpeech(NamedTuple):
    """Whether clips of a site are kept and shown even if someone speaks in them."""

    site: str
    keep_speech: bool


class CarriedOver(NamedTuple):
    """The clusters' names and merges, for a new database that replaces a lost one."""

    notes: list[Note]
    merges: list[tuple[str, int, int]]


_OfRecordings = Begun | Published | Outdated | Finished | FileSeen | Recognised | CountedAgain
_OfSites = Site | SiteRow | PositionWithdrawn | FolderlessRows | SiteFolder | SiteSpeech
Entry = _OfRecordings | _OfSites | FileGone | WeekChanged | LevelMeasured | Calibrated | CarriedOver


@dataclass
class Batch:
    """What is saved in one transaction or not at all. Start times are those of second 0.

    Events of files always go with the CRP's state after them, so that the two never disagree.
    """

    entries: list[Entry] = field(default_factory=list)
    # The end of each heard span, by its analysis, start time and start.
    effort: dict[tuple[Analysis, float | None, float], float] = field(default_factory=dict)
    scores: dict[tuple[Analysis, float | None], list[WindowScores]] = field(default_factory=dict)
    checkpoints: dict[str, bytes] = field(default_factory=dict)  # by mixture

    def extend(self, later: "Batch") -> None:
        self.entries += later.entries
        self.effort |= later.effort
        self.checkpoints |= later.checkpoints
        for key, windows in later.scores.items():
            self.scores.setdefault(key, []).extend(windows)

    def events(self) -> list[Event]:
        return [entry.event for entry in self.entries if isinstance(entry, Published)]

    def n_windows(self) -> int:
        return sum(map(len, self.scores.values()))

    def audio_bytes(self) -> int:
        saved = (entry for entry in self.entries if isinstance(entry, Published))
        return sum(each.excerpt.n_bytes() for each in saved if each.excerpt)


def unix_time(recording: Recording) -> float | None:
    return recording.start_time.timestamp() if recording.start_time else None
