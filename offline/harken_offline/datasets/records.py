"""What every layout of labelled audio is read into."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from harken.arrays import Booleans
from harken.errors import HarkenError
from harken.species import SoundClass

ClipKey = tuple[Path, int, float, float]


@dataclass(frozen=True, slots=True)
class Event:
    """A timed sound. Times count from the start of the file, or of the clip that holds it.

    Channels count from 0 here and in `Clip`, and from 1 in what users see.
    """

    start_s: float
    end_s: float
    label: str = ""
    low_hz: float | None = None
    high_hz: float | None = None
    channel: int | None = None


def check_times(where: str, start_s: float, end_s: float) -> None:
    if not 0 <= start_s <= end_s:
        raise HarkenError(f"{where}: an event cannot run from {start_s} to {end_s} s")


@dataclass(slots=True)
class LabelledFile:
    """What a layout says about one file, before the file is opened.

    Each of `labels` sounds somewhere in it. With `is_timed`, what no event covers is background.
    """

    path: Path
    name: str
    labels: list[str] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    is_timed: bool = False
    columns: dict[str, str] = field(default_factory=dict)
    time_expansion: int | None = None  # unless the file states its own


@dataclass(frozen=True, slots=True)
class Clip:
    """A stretch of one channel of a file, with all that is known to sound in it.

    An event with an empty label is a sound of no class that is being learned.
    """

    path: Path
    name: str
    rate_hz: int
    start_s: float
    end_s: float
    channel: int = 0
    labels: tuple[str, ...] = ()
    events: tuple[Event, ...] = ()
    has_other_sounds: bool = False
    columns: Mapping[str, str] = field(default_factory=dict, compare=False)

    @property
    def key(self) -> ClipKey:
        """Identifies the audio whatever its labels, for caches."""
        return (self.path, self.channel, self.start_s, self.end_s)

    @property
    def duration_s(self) -> float:
        return self.end_s - self.start_s

    @property
    def is_empty(self) -> bool:
        """True when the clip holds only background."""
        return not self.labels and not self.has_other_sounds

    def labels_between(self, start_s: float, end_s: float) -> set[str]:
        """The labels that sound in a span of the clip. One with no events fills the clip."""
        timed = {each.label for each in self.events}
        near = {
            each.label for each in self.events if each.start_s <= end_s and start_s <= each.end_s
        }
        return {label for label in self.labels if label in near or label not in timed}


@dataclass(frozen=True, slots=True)
class Dataset:
    """Labelled clips, their classes in a fixed order, and audio that has no labels.

    `timed` are the whole recordings in which every labelled sound has its time. They may include
    some with no events and no clips, which serve only to count false alarms.
    """

    clips: tuple[Clip, ...]
    classes: tuple[SoundClass, ...]
    unlabelled: tuple[Clip, ...] = ()
    problems: tuple[str, ...] = ()
    timed: tuple[LabelledFile, ...] = field(default=(), compare=False)

    @property
    def labels(self) -> list[str]:
        return [name.label for name in self.classes]

    def targets(self) -> Booleans:
        """Which classes each clip holds, shaped (n_clips, n_classes)."""
        column = {label: index for index, label in enumerate(self.labels)}
        targets = np.zeros((len(self.clips), len(column)), dtype=np.bool_)
        for row, clip in enumerate(self.clips):
            targets[row, [column[label] for label in clip.labels if label in column]] = True
        return targets

    def subset(self, indices: Iterable[int]) -> "Dataset":
        """Those clips, and only the classes that they give an example of."""
        clips = tuple(self.clips[index] for index in indices)
        present = {label for clip in clips for label in clip.labels}
        classes = tuple(name for name in self.classes if name.label in present)
        n_kept, n_all = (Counter(clip.path for clip in each) for each in (clips, self.clips))
        return replace(
            self,
            clips=tuple(_within(clip, present) for clip in clips),
            classes=classes,
            timed=tuple(each for each in self.timed if 0 < n_kept[each.path] == n_all[each.path]),
        )

    def without_labels(self) -> "Dataset":
        """The same audio, with the times and bands of its events but no label or column."""
        clips = tuple(
            replace(_within(clip, set()), has_other_sounds=False, columns={}) for clip in self.clips
        )
        return Dataset(clips, classes=(), unlabelled=self.unlabelled)

    def restricted_to(self, classes: Iterable[SoundClass]) -> "Dataset":
        """The same clips, with every label outside `classes` turned into an unnamed sound."""
        classes = tuple(classes)
        kept = {name.label for name in classes}
        return replace(
            self, clips=tuple(_within(clip, kept) for clip in self.clips), classes=classes
        )


def _within(clip: Clip, kept: set[str]) -> Clip:
    labels = tuple(label for label in clip.labels if label in kept)
    return replace(
        clip,
        labels=labels,
        events=tuple(
            event if event.label in kept else replace(event, label="") for event in clip.events
        ),
        has_other_sounds=clip.has_other_sounds or len(labels) < len(clip.labels),
    )
