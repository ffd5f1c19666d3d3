"""The audio to learn from, in pieces, with whatever people have said of it."""

import logging
from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import filterfalse, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec import structs

from harken.audio.copies import Copies
from harken.audio.files import AudioFile
from harken.audio.scanning import find_audio, scan_folder
from harken.audio.signal_meter import Span
from harken.errors import AudioError, HarkenError
from harken.species import SoundClass
from harken.state_folder import is_state_folder
from harken.store.annotations import reviewed_spans
from harken.store.database import reading
from harken.store.labels import Labels
from harken.store.retraining import last_edited_first, recording_keys
from harken.store.sounds import ClipFinder, StoredClip
from harken_offline.datasets import Clip, load_dataset
from harken_offline.datasets.layouts import has_label_table, label_files
from harken_offline.datasets.spelling import settle_spellings
from harken_offline.discovery.tracks import Track, open_tracks
from harken_offline.extension.examples import LabelledClip
from harken_offline.extension.stored import checked_clips
from harken_offline.recipes.distillation.answers import Answer, distinct_checked
from harken_offline.recipes.distillation.stretches import Stretch, remainders

PIECE_S = 30.0
MAX_FILES = 20_000  # of more, a random sample is opened
_HOUR = "%Y-%m-%d %H"

log = logging.getLogger(__name__)


class InputOptions(NamedTuple):
    """How to read the inputs. The last two hold for every table."""

    time_expansion: int | None = None  # of files that state none, and that no store knows
    label_column: str | None = None
    audio_folder: Path | None = None


DEFAULT_OPTIONS = InputOptions()


@dataclass
class _Found:
    """What the paths hold. A recording goes by its file's path, or by its key in a store."""

    options: InputOptions
    checked: list[Stretch] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    stored: list[Stretch] = field(default_factory=list)  # clips of recordings that have no file
    # Whether each reviewed sound was confirmed, by its recording's key.
    reviews: dict[tuple[str, Answer], bool] = field(default_factory=dict)
    checked_keys: set[str] = field(default_factory=set)  # of stored clips
    files_by_key: dict[Hashable, Path] = field(default_factory=dict)
    copies: Copies = field(default_factory=Copies)
    stored_rates_hz: dict[Path, int] = field(default_factory=dict)
    classes: list[SoundClass] = field(default_factory=list)
    # What dates a stored clip, whose own file does not say: its original, or else its time.
    originals: dict[Path, Path] = field(default_factory=dict)
    hours: dict[Path, str] = field(default_factory=dict)

    def add_table(self, path: Path) -> None:
        dataset = load_dataset(path, min_examples=0, needs_labels=False, **self.options._asdict())
        for problem in dataset.problems:
            log.warning("%s", problem)
        self.classes += dataset.classes
        timed = {each.path for each in dataset.timed if each.is_timed}
        for clip in dataset.clips:
            # Other animals often sing unmarked, so only a file that is listed as background is
            # known in full. A table of events rules out just its own labels between them.
            is_between_events = clip.is_empty and clip.path in timed
            absent = frozenset(dataset.labels if is_between_events else ())
            example = LabelledClip(clip, "", clip.is_empty and not is_between_events, absent)
            self.checked.append(Stretch.of_file(example))

    def add_state(self, state: Path) -> None:
        """A sound that an earlier state folder has an answer for keeps that answer."""
        with reading(state) as database:
            classes = [SoundClass(**each._asdict()) for each in Labels(database).known()]
            finder = ClipFinder(database, state)
            rates_hz = {path.resolve(): rate_hz for path, rate_hz in finder.originals().items()}
            self.files += rates_hz
            self.stored_rates_hz |= rates_hz
            keys = recording_keys(database)
            for number, key in keys.items():
                if original := finder.original(number):
                    self.files_by_key[key] = original.resolve()

            def placed(stored: StoredClip, example: LabelledClip) -> Stretch:
                if (recording := keys[stored.recording_id]) in self.files_by_key:
                    self.originals[example.clip.path] = self.files_by_key[recording]
                else:
                    self.hours[example.clip.path] = f"{stored.time:{_HOUR}}" if stored.time else ""
                return Stretch(example, recording, stored.channel - 1, stored.offset_s)

            reviews: dict[tuple[str, Answer], bool] = defaultdict(lambda: True)  # of all channels
            # A clip holds only the best window of a detection, but the verdict is on all of it.
            for number, start_s, end_s, label, verdict in reviewed_spans(database):
                reviews[keys[number], Answer(start_s, end_s, label or "")] &= verdict == "confirmed"
            self.reviews = reviews | self.reviews
            for each, example in checked_clips(state, classes):
                if each.key not in self.checked_keys:
                    self.checked_keys.add(each.key)
                    self.checked.append(placed(each, example))
            for each in finder.listed():
                if each.path and not finder.original(each.recording_id):
                    clip = Clip(each.path, each.path.name, each.rate_hz, *each.span_in_file)
                    self.stored.append(placed(each, LabelledClip(clip, "", is_complete=False)))
        self.classes += classes

    def clips(self, rng: np.random.Generator, spellings: Mapping[str, str]) -> list[LabelledClip]:
        """Audio that has a label is left to that, so that the teacher does not contradict it."""
        checked = [
            self._identified(each._replace(example=_respelt(each.example, spellings)))
            for each in self.checked
        ]
        overruled: dict[Hashable, list[Answer]] = defaultdict(list)
        taken_s: dict[Hashable, list[Span]] = defaultdict(list)
        for (key, answer), is_confirmed in self.reviews.items():
            if not is_confirmed:
                recording, label = self._identity(key), spellings.get(answer.label, answer.label)
                overruled[recording].append(answer._replace(label=label))
                taken_s[recording].append(answer[:2])
        for each in checked:
            taken_s[each.recording].append(each.span_s)
        unchecked = [*self._file_pieces(rng), *sorted(self.stored, key=lambda each: each.start_s)]
        return [
            *distinct_checked(checked, overruled),
            *remainders(map(self._identified, unchecked), taken_s),
        ]

    def spellings(self, known_labels: Container[str]) -> dict[str, str]:
        examples = [each.example for each in self.checked]
        counts = Counter(label for each in examples for label in each.clip.labels)
        counts.update({label: 0 for each in examples for label in sorted(each.absent)})
        listed = [label for label in counts if label in known_labels]
        spellings, problems = settle_spellings(counts, listed=listed)
        for problem in problems:
            log.warning("%s", problem)
        return spellings

    def _identity(self, recording: Hashable) -> Hashable:
        """The same for a recording in every store and every file that has it."""
        file = self.files_by_key.get(recording, recording)
        return self.copies.first_copy(file) if isinstance(file, Path) else recording

    def _identified(self, stretch: Stretch) -> Stretch:
        return stretch._replace(recording=self._identity(stretch.recording))

    def _file_pieces(self, rng: np.random.Generator) -> Iterator[Stretch]:
        files = list(dict.fromkeys(self.files))
        sampled = [files[at] for at in sorted(rng.permutation(len(files))[:MAX_FILES])]
        tracks = open_tracks(sampled, time_expansion=self.options.time_expansion) if sampled else ()
        stored_rates_hz = {
            self._identity(path): self.stored_rates_hz[path]
            for path in sampled
            if path in self.stored_rates_hz
        }
        for track in tracks:
            rate_hz = stored_rates_hz.get(self._identity(track.path), track.rate_hz)
            for piece in _pieces(track, rate_hz):
                yield Stretch.of_file(LabelledClip(piece, "", is_complete=False))

    def hour_of(self, path: Path) -> str:
        if (path := self.originals.get(path, path)) not in self.hours:
            self.hours[path] = _start_hour(path)
        return self.hours[path]


def gather(
    paths: Sequence[Path],
    *,
    hours: float,
    rng: np.random.Generator,
    options: InputOptions = DEFAULT_OPTIONS,
    known_labels: Container[str] = (),
) -> tuple[list[LabelledClip], list[SoundClass]]:
    """Up to `hours` of clips, the labelled ones first, and the classes that their labels name.

    Each clip's `group` is the date and hour of its file's start, or else empty. A label that is
    spelt in several ways takes the spelling among `known_labels`, or else the commonest.
    """
    found = _Found(options)
    for state in last_edited_first(filter(is_state_folder, paths)):
        found.add_state(state)
    for path in filterfalse(is_state_folder, paths):
        if not has_label_table(path):
            found.files += [each.resolve() for each in find_audio([path])]
            _warn_of_unused_labels(path, given=paths)
        else:
            found.add_table(path)
            if path.is_dir():  # the table may list only some of its audio
                found.files += [each.resolve() for each in scan_folder(path)]
    spellings = found.spellings(known_labels)
    if not (clips := found.clips(rng, spellings)):
        raise HarkenError("found no audio to learn from")

    order = sorted(rng.permutation(len(clips)), key=lambda at: not clips[at].is_checked)
    totals_s = np.cumsum([clips[at].clip.duration_s for at in order])
    kept = [clips[at] for at in sorted(order[: np.searchsorted(totals_s, 3600 * hours) + 1])]
    dated = [replace(each, group=found.hour_of(each.clip.path)) for each in kept]
    classes: dict[str, SoundClass] = {}
    for each in found.classes:  # those of stores come first, and only they have species' names
        label = spellings.get(each.label, each.label)
        classes.setdefault(label, structs.replace(each, label=label))
    return dated, [*classes.values()]


def _respelt(example: LabelledClip, spellings: Mapping[str, str]) -> LabelledClip:
    clip = example.clip
    labels = tuple(dict.fromkeys(spellings[label] for label in clip.labels))
    events = tuple(replace(e, label=spellings.get(e.label, e.label)) for e in clip.events)
    absent = frozenset(spellings[label] for label in example.absent)
    return replace(example, clip=replace(clip, labels=labels, events=events), absent=absent)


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
