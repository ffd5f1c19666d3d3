"""The audio to learn from, in pieces, with whatever people have said of it."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from harken.audio.files import AudioFile
from harken.audio.scanning import find_audio
from harken.errors import AudioError, HarkenError
from harken.species import SoundClass
from harken.state_folder import DATABASE_NAME
from harken.store.database import reading
from harken.store.labels import Labels
from harken.store.sounds import ClipFinder, stored_clips
from harken_offline.datasets import Clip, load_dataset
from harken_offline.datasets.layouts import has_label_table
from harken_offline.discovery.tracks import Track, open_tracks
from harken_offline.extension.examples import LabelledClip
from harken_offline.extension.stored import checked_clips

PIECE_S = 30.0
MAX_FILES = 20_000  # of more, a random sample is opened
_HOUR = "%Y-%m-%d %H"

log = logging.getLogger(__name__)


@dataclass
class _Found:
    """What the paths hold. `hours` has the time of each stored clip, whose file does not say."""

    labelled: list[LabelledClip] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    classes: dict[str, SoundClass] = field(default_factory=dict)
    hours: dict[Path, str] = field(default_factory=dict)

    def add_table(self, path: Path) -> None:
        dataset = load_dataset(path, min_examples=0)
        for problem in dataset.problems:
            log.warning("%s", problem)
        self.classes |= {each.label: each for each in dataset.classes}
        # Other animals often sing unmarked, so only a clip of background is known in full.
        self.labelled += [
            LabelledClip(each, "", is_complete=each.is_empty) for each in dataset.clips
        ]

    def add_state(self, state: Path) -> None:
        with reading(state) as database:
            classes = [SoundClass(**each._asdict()) for each in Labels(database).known()]
            self.files += ClipFinder(database, state).originals()
        self.classes |= {each.label: each for each in classes}
        self.labelled += checked_clips([state], classes)
        for each in stored_clips(state):
            assert each.path
            self.files.append(each.path)
            self.hours[each.path] = f"{each.time:{_HOUR}}" if each.time else ""


def gather(
    paths: Sequence[Path], *, hours: float, rng: np.random.Generator
) -> tuple[list[LabelledClip], list[SoundClass]]:
    """Up to `hours` of clips, the labelled ones first, and the classes that their labels name.

    Each clip's `group` is the date and hour of its file's start, or else empty.
    """
    found = _Found()
    for path in paths:
        if (path / DATABASE_NAME).is_file():
            found.add_state(path)
        elif has_label_table(path):
            found.add_table(path)
        else:
            found.files += [each.resolve() for each in find_audio([path])]
    clips = found.labelled + _unlabelled_pieces(found, rng)
    if not clips:
        raise HarkenError("found no audio to learn from")

    order = sorted(rng.permutation(len(clips)), key=lambda at: not clips[at].is_checked)
    totals_s = np.cumsum([clips[at].clip.duration_s for at in order])
    kept = [clips[at] for at in sorted(order[: np.searchsorted(totals_s, 3600 * hours) + 1])]
    for path in {each.clip.path for each in kept} - found.hours.keys():
        found.hours[path] = _start_hour(path)
    dated = [replace(each, group=found.hours[each.clip.path]) for each in kept]
    return dated, [*found.classes.values()]


def _unlabelled_pieces(found: _Found, rng: np.random.Generator) -> list[LabelledClip]:
    """Audio that has a label is left to that, so that the teacher does not contradict it."""
    labelled = defaultdict(list)
    for each in found.labelled:
        labelled[each.clip.path].append(each.clip)
    files = list(dict.fromkeys(found.files))
    sampled = [files[at] for at in sorted(rng.permutation(len(files))[:MAX_FILES])]
    return [
        LabelledClip(piece, "", is_complete=False)
        for track in (open_tracks(sampled) if sampled else ())
        for piece in _pieces(track)
        if not any(
            each.start_s < piece.end_s and piece.start_s < each.end_s
            for each in labelled[piece.path]
        )
    ]


def _pieces(track: Track) -> Iterator[Clip]:
    n_pieces = max(1, round(track.duration_s / PIECE_S)) if track.duration_s else 0
    for start_s, end_s in pairwise(np.linspace(0, track.duration_s, n_pieces + 1).tolist()):
        yield Clip(track.path, track.name, track.rate_hz, start_s, end_s, track.channel)


def _start_hour(path: Path) -> str:
    """By the recorder's own clock. Empty if the file does not say."""
    try:
        with AudioFile(path) as audio:
            return f"{audio.start_time.time:{_HOUR}}" if audio.start_time else ""
    except AudioError:
        return ""
