"""Which classes the student learns, and which days are held out to judge it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from msgspec.structs import replace

from harken.arrays import Booleans, Floats, Integers
from harken.errors import HarkenError
from harken.former_names import current_key
from harken.names import name_key
from harken.species import SoundClass
from harken.species.stage import AnySpecies
from harken.species_list import class_keys, listed_indices
from harken_offline.extension.examples import LabelledClip
from harken_offline.recipes.distillation.scoring import ScoredAudio

MAX_CLASSES = 1000
# Fewer detections are enough where the user or a range model expects the species.
_LEAST_DETECTIONS, _LEAST_EXPECTED_DETECTIONS = 5, 2
_EVERY_GROUP, _LEAST_GROUPS = 7, 3
_MOST_DEPLETING_SHARE = 0.25


class NothingToLearnError(HarkenError):
    """No student can be made from this audio with these settings."""


@dataclass(frozen=True)
class StudentTargets:
    """The student's classes: first those of the teacher's `columns`, then any that people added.

    The arrays are shaped (scored windows, classes).
    """

    classes: tuple[SoundClass, ...]
    columns: list[int]
    scores: Floats  # the teacher's
    present: Booleans  # by people's word
    absent: Booleans
    unheard: tuple[SoundClass, ...]  # listed by the user, but heard too seldom to learn

    @property
    def detected(self) -> Booleans:
        """The teacher's detections, corrected by people."""
        thresholds = np.array([each.threshold for each in self.classes], np.float32)
        return (self.scores >= thresholds) & ~self.absent | self.present


def with_names(labelled: Sequence[SoundClass], listed: Sequence[SoundClass]) -> list[SoundClass]:
    """People's labels, each with the names that a table of classes gives it, if it does."""
    names = {name_key(each.label): each for each in listed}
    if listed and not any(name_key(each.label) in names for each in labelled):
        raise HarkenError("found no label that is in --classes; to choose classes, use --species")
    return [replace(names.get(name_key(each.label), each), label=each.label) for each in labelled]


@dataclass(frozen=True)
class Candidates:
    """The classes that a student could learn: the teacher's, and then any that people added."""

    classes: tuple[SoundClass, ...]
    n_teachers: int
    places_of: dict[str, list[int]]  # by people's label: a species may have a song and a call
    is_labelled: Booleans
    is_wanted: Booleans
    is_listed: bool  # whether the user named them
    is_expected: bool  # by the user or by a range model

    @classmethod
    def of(
        cls,
        teacher: AnySpecies,
        clips: Sequence[LabelledClip],
        named: Sequence[SoundClass],
        *,
        species: Sequence[str],
        place: tuple[float, float] | None,
    ) -> "Candidates":
        """`named` gives the names of people's labels. This hears no audio, so it fails early."""
        names = {each.label: each for each in named}
        labels = dict.fromkeys(label for each in clips for label in each.clip.labels)
        doubted = {label for each in clips for label in each.absent}
        matches = _matches(
            [names.get(each) or SoundClass(label=each) for each in {*labels, *doubted}], teacher
        )
        own = [names.get(each) or SoundClass(label=each) for each in labels if each not in matches]
        offered, n_teachers = (*teacher.classes, *own), len(teacher.classes)
        matches |= {each.label: [at] for at, each in enumerate(own, start=n_teachers)}
        places = range(len(offered))
        is_labelled = np.isin(places, [at for label in labels for at in matches[label]])
        is_wanted = np.isin(places, listed_indices(offered, species, owner="the teacher"))
        if place and not species:
            is_wanted[:n_teachers] = _expected(teacher, place)
            is_wanted |= is_labelled
        is_expected = bool(species or place)
        return cls(offered, n_teachers, matches, is_labelled, is_wanted, bool(species), is_expected)

    def choose(self, audio: ScoredAudio) -> StudentTargets:
        """Those that people labelled, and those that the teacher hears often enough."""
        cells = audio.scores.tocoo()
        thresholds = np.array([each.threshold for each in self.classes], np.float32)
        detections = cells.col[cells.data >= thresholds[cells.col]]
        counts = np.bincount(detections, minlength=len(self.classes))
        least = _LEAST_EXPECTED_DETECTIONS if self.is_expected else _LEAST_DETECTIONS
        is_chosen = self.is_wanted & (self.is_labelled | (counts >= least))
        if not (chosen := np.flatnonzero(is_chosen).tolist()):
            which = "none of those classes" if self.is_expected else "no class"
            raise NothingToLearnError(
                f"the teacher detects {which} {least} times or more; give more audio"
            )
        if len(chosen) > MAX_CLASSES:
            raise NothingToLearnError(
                f"a student takes {MAX_CLASSES} classes at most; choose with --species"
            )

        columns = [at for at in chosen if at < self.n_teachers]
        n_own = len(chosen) - len(columns)
        scores = np.pad(audio.scores[:, columns].toarray(), ((0, 0), (0, n_own)))
        label_columns = {
            label: [chosen.index(at) for at in places if is_chosen[at]]
            for label, places in self.places_of.items()
            if is_chosen[places].any()
        }
        present, absent = audio.marked(label_columns, scores)
        is_unheard = self.is_wanted & ~is_chosen & self.is_listed
        classes, unheard = (tuple(compress(self.classes, each)) for each in (is_chosen, is_unheard))
        return StudentTargets(classes, columns, scores, present, absent, unheard)


def _expected(teacher: AnySpecies, place: tuple[float, float]) -> Booleans:
    """Which classes occur there at some time of the year. Those added to the teacher all do."""
    if (ranges := teacher.base.ranges()) is None:
        raise HarkenError("the teacher has no range model; choose its classes with --species")
    labels = [each.label for each in teacher.base.classes]
    expected = dict(zip(labels, ranges.expected(place)[0], strict=True))
    return np.array([expected.get(each.label, True) for each in teacher.classes])


def _matches(named: Sequence[SoundClass], teacher: AnySpecies) -> dict[str, list[int]]:
    """For each label that names a class of the teacher or one of its species, their columns."""
    columns: dict[str, set[int]] = {}
    for column, each in enumerate(teacher.classes):
        for key in class_keys(each):
            columns.setdefault(key, set()).add(column)
    exact = {each.label: column for column, each in enumerate(teacher.classes)}
    matches = {}
    for each in named:
        found = {
            at for key in class_keys(each) for at in columns.get(current_key(key, columns), ())
        }
        species = {teacher.classes[at].scientific_name or at for at in found}
        if each.label in exact:
            matches[each.label] = [exact[each.label]]
        elif len(species) == 1:
            matches[each.label] = sorted(found)
    return matches


def hold_out(audio: ScoredAudio, detected: Booleans) -> tuple[Booleans, str]:
    """About a seventh of the windows, in the largest units that can be spared; and their name."""
    held, names = _spare_units(audio, detected, among=np.ones(len(detected), np.bool_))
    if not names:
        raise NothingToLearnError(
            "too little audio to hold some out; give a few minutes at the least"
        )
    if not detected[held].any():  # as on a day of rain, which would test no class
        is_heard = np.isin(audio.clip_of, audio.clip_of[detected.any(axis=1)])
        more, more_names = _spare_units(audio, detected, among=is_heard)
        held, names = held | more, names + more_names
    return held, " and ".join(dict.fromkeys(names))


def _spare_units(
    audio: ScoredAudio, detected: Booleans, *, among: Booleans
) -> tuple[Booleans, list[str]]:
    """Whole units that have a window `among` these. Dated and undated audio are taken apart."""
    clips = [audio.clips[number] for number in audio.clip_of]
    hours = np.array([each.group for each in clips], str)
    units = {
        "days": np.array([each.group[:10] for each in clips], str),
        "hours": hours,
        "files": np.array([str(each.clip.path) for each in clips], str),
        "clips": audio.clip_of,
    }
    held, names = np.zeros(len(clips), np.bool_), []
    for is_in in (hours != "", hours == ""):
        for unit, values in units.items():
            rows = np.flatnonzero(is_in & np.isin(values, values[is_in & among]))
            distinct, groups = np.unique(values[rows], return_inverse=True)
            if len(distinct) >= _LEAST_GROUPS:
                held[rows] = _spare_groups(groups, detected[rows], detected[~held].sum(axis=0))
            if held[rows].any():
                names.append(unit)
                break
    return held, names


def _spare_groups(groups: Integers, detected: Booleans, totals: Integers) -> Booleans:
    """Evenly spaced groups, passing over any whose classes the rest could not teach."""
    n_groups = groups.max() + 1
    every = min(_EVERY_GROUP, n_groups)
    held, taken, due = np.zeros(len(groups), np.bool_), np.zeros_like(totals), every // 2
    for group in range(n_groups):
        counts = detected[groups == group].sum(axis=0)
        is_depleted = 2 * (taken + counts) > totals
        if group >= due and counts[is_depleted].sum() <= _MOST_DEPLETING_SHARE * counts.sum():
            held |= groups == group
            taken, due = taken + counts, due + every
    return held
