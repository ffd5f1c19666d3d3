"""The audio to learn from, in pieces, with whatever people have said of it."""

import logging
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise, starmap
from pathlib import Path

import numpy as np

from harken.audio.files import AudioFile
from harken.audio.scanning import find_audio, scan_folder
from harken.audio.signal_meter import Span
from harken.errors import AudioError, HarkenError
from harken.species import SoundClass
from harken.state_folder import is_state_folder
from harken.store.annotations import reviewed_spans
from harken.store.database import reading
from harken.store.labels import Labels
from harken.store.sounds import ClipFinder, StoredClip
from harken_offline.datasets import Clip, load_dataset
from harken_offline.datasets.layouts import has_label_table, label_files
from harken_offline.discovery.tracks import Track, open_tracks
from harken_offline.extension.examples import LabelledClip
from harken_offline.extension.stored import checked_clips
from harken_offline.recipes.distillation.answers import Answer, distinct_checked
from harken_offline.recipes.distillation.stretches import Stretch, remainders

PIECE_S = 30.0
MAX_FILES = 20_000  # of more, a random sample is opened
_HOUR = "%Y-%m-%d %H"

log = logging.getLogger(__name__)


@dataclass
class _Found:
    """What the paths hold. A recording that has a file goes by that file's path."""

    time_expansion: int | None  # of files that state none, and that no store knows
    checked: list[Stretch] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    stored: list[Stretch] = field(default_factory=list)  # clips of recordings that have no file
    overruled: dict[Hashable, list[Answer]] = field(default_factory=lambda: defaultdict(list))
    stored_rates_hz: dict[Path, int] = field(default_factory=dict)
    classes: dict[str, SoundClass] = field(default_factory=dict)
    # What dates a stored clip, whose own file does not say: its original, or else its time.
    originals: dict[Path, Path] = field(default_factory=dict)
    hours: dict[Path, str] = field(default_factory=dict)

    def add_table(self, path: Path) -> None:
        dataset = load_dataset(
            path, min_examples=0, needs_labels=False, time_expansion=self.time_expansion
        )
        for problem in dataset.problems:
            log.warning("%s", problem)
        self.classes |= {each.label: each for each in dataset.classes}
        timed = {each.path for each in dataset.timed if each.is_timed}
        for clip in dataset.clips:
            # Other animals often sing unmarked, so only a file that is listed as background is
            # known in full. A table of events rules out just its own labels between them.
            is_between_events = clip.is_empty and clip.path in timed
            absent = frozenset(dataset.labels if is_between_events else ())
            example = LabelledClip(clip, "", clip.is_empty and not is_between_events, absent)
            self.checked.append(Stretch.of_file(example))

    def add_state(self, state: Path) -> None:
        with reading(state) as database:
            classes = [SoundClass(**each._asdict()) for each in Labels(database).known()]
            finder = ClipFinder(database, state)
            rates_hz = {path.resolve(): rate_hz for path, rate_hz in finder.originals().items()}
            self.files += rates_hz
            self.stored_rates_hz |= rates_hz

            def recording_of(number: int) -> Hashable:
                original = finder.original(number)
                return original.resolve() if original else (state.resolve(), number)

            def placed(stored: StoredClip, example: LabelledClip) -> Stretch:
                if isinstance(recording := recording_of(stored.recording_id), Path):
                    self.originals[example.clip.path] = recording
                else:
                    self.hours[example.clip.path] = f"{stored.time:{_HOUR}}" if stored.time else ""
                return Stretch(example, recording, stored.channel - 1, stored.offset_s)

            # A clip holds only the best window of a detection, but the verdict is on all of it.
            for number, start_s, end_s, label, verdict in reviewed_spans(database):
                if verdict != "confirmed":
                    self.overruled[recording_of(number)].append(Answer(start_s, end_s, label or ""))
            self.checked += starmap(placed, checked_clips(state, classes))
            for each in sorted(finder.listed(), key=lambda clip: clip.offset_s):
                if each.path and not finder.original(each.recording_id):
                    clip = Clip(each.path, each.path.name, each.rate_hz, *each.span_in_file)
                    self.stored.append(placed(each, LabelledClip(clip, "", is_complete=False)))
        self.classes |= {each.label: each for each in classes}

    def unchecked(self, rng: np.random.Generator) -> Iterator[LabelledClip]:
        """Audio that has a label is left to that, so that the teacher does not contradict it."""
        taken_s: dict[Hashable, list[Span]] = defaultdict(list)
        for recording, answers in self.overruled.items():
            taken_s[recording] += (each[:2] for each in answers)
        for each in self.checked:
            taken_s[each.recording].append(each.span_s)
        files = list(dict.fromkeys(self.files))
        sampled = [files[at] for at in sorted(rng.permutation(len(files))[:MAX_FILES])]
        tracks = open_tracks(sampled, time_expansion=self.time_expansion) if sampled else ()
        pieces = [
            Stretch.of_file(LabelledClip(piece, "", is_complete=False))
            for track in tracks
            for piece in _pieces(track, self.stored_rates_hz.get(track.path, track.rate_hz))
        ]
        return remainders(pieces + self.stored, taken_s)

    def hour_of(self, path: Path) -> str:
        if (path := self.originals.get(path, path)) not in self.hours:
            self.hours[path] = _start_hour(path)
        return self.hours[path]


def gather(
    paths: Sequence[Path],
    *,
    hours: float,
    rng: np.random.Generator,
    time_expansion: int | None = None,
) -> tuple[list[LabelledClip], list[SoundClass]]:
    """Up to `hours` of clips, the labelled ones first, and the classes that their labels name.

    Each clip's `group` is the date and hour of its file's start, or else empty.
    """
    found = _Found(time_expansion)
    for path in paths:
        if is_state_folder(path):
            found.add_state(path)
        elif not has_label_table(path):
            found.files += [each.resolve() for each in find_audio([path])]
            _warn_of_unused_labels(path, given=paths)
        else:
            found.add_table(path)
            if path.is_dir():  # the table may list only some of its audio
                found.files += [each.resolve() for each in scan_folder(path)]
    clips = [*distinct_checked(found.checked, found.overruled), *found.unchecked(rng)]
    if not clips:
        raise HarkenError("found no audio to learn from")

    order = sorted(rng.permutation(len(clips)), key=lambda at: not clips[at].is_checked)
    totals_s = np.cumsum([clips[at].clip.duration_s for at in order])
    kept = [clips[at] for at in sorted(order[: np.searchsorted(totals_s, 3600 * hours) + 1])]
    dated = [replace(each, group=found.hour_of(each.clip.path)) for each in kept]
    return dated, [*found.classes.values()]


def _warn_of_unused_labels(folder: Path, *, given: Sequence[Path]) -> None:
    """They are not used unasked, since a folder of cards may hold a detector's own tables."""
    used = {each.resolve() for each in given if has_label_table(each)}
    unused = [each for each in label_files(folder.resolve()) if not used & {each, each.parent}]
    if unused:
        log.warning(
            "%d file(s) of labels are not used, such as %s; to learn from one, give it as an input",
            len(unused),
            unused[0],
        )


def _pieces(track: Track, rate_hz: int) -> Iterator[Clip]:
    """`rate_hz` differs from the track's if a store has analysed it at another speed."""
    duration_s = track.duration_s * (track.rate_hz / rate_hz)
    n_pieces = max(1, round(duration_s / PIECE_S)) if duration_s else 0
    for start_s, end_s in pairwise(np.linspace(0, duration_s, n_pieces + 1).tolist()):
        yield Clip(track.path, track.name, rate_hz, start_s, end_s, track.channel)


def _start_hour(path: Path) -> str:
    """By the recorder's own clock. Empty if the file does not say."""
    try:
        with AudioFile(path) as audio:
            return f"{audio.start_time.time:{_HOUR}}" if audio.start_time else ""
    except AudioError:
        return ""
