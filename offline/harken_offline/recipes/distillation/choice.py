"""Which classes the student learns, and which days are held out to judge it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from harken.arrays import Booleans, Floats, Integers
from harken.errors import HarkenError
from harken.former_names import current_key
from harken.names import name_key
from harken.species import SoundClass
from harken.species.stage import AnySpecies
from harken.species_list import class_keys, listed_indices
from harken_offline.recipes.distillation.scoring import ScoredAudio

MAX_CLASSES = 1000
# Fewer detections are enough where the user or a range model expects the species.
_LEAST_DETECTIONS, _LEAST_EXPECTED_DETECTIONS = 5, 2
_EVERY_GROUP, _LEAST_GROUPS = 7, 3
_MOST_DEPLETING_SHARE = 0.25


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


def choose_classes(
    teacher: AnySpecies,
    audio: ScoredAudio,
    named: Sequence[SoundClass],
    *,
    species: Sequence[str],
    place: tuple[float, float] | None,
) -> StudentTargets:
    """`named` gives the names of people's labels, which are learnt whatever the teacher hears."""
    names = {each.label: each for each in named}
    labels = dict.fromkeys(label for each in audio.clips for label in each.clip.labels)
    doubted = {label for each in audio.clips for label in each.absent}
    matches = _matches(
        [names.get(each) or SoundClass(label=each) for each in {*labels, *doubted}], teacher
    )
    own = [names.get(label) or SoundClass(label=label) for label in labels if label not in matches]
    offered = [*teacher.classes, *own]
    matches |= {each.label: at for at, each in enumerate(own, start=len(teacher.classes))}

    cells = audio.scores.tocoo()
    thresholds = np.array([each.threshold for each in teacher.classes], np.float32)
    counts = np.bincount(cells.col[cells.data >= thresholds[cells.col]], minlength=len(offered))
    is_labelled = np.isin(range(len(offered)), [matches[label] for label in labels])
    is_wanted = np.isin(range(len(offered)), listed_indices(offered, species, owner="the teacher"))
    if place and not species:
        is_wanted[: len(teacher.classes)] = _expected(teacher, place)
        is_wanted |= is_labelled
    least = _LEAST_EXPECTED_DETECTIONS if species or place else _LEAST_DETECTIONS
    chosen = np.flatnonzero(is_wanted & (is_labelled | (counts >= least))).tolist()
    if not chosen:
        which = "none of those classes" if species or place else "no class"
        raise HarkenError(f"the teacher detects {which} {least} times or more; give more audio")
    if len(chosen) > MAX_CLASSES:
        raise HarkenError(f"a student takes {MAX_CLASSES} classes at most; choose with --species")

    columns = [at for at in chosen if at < len(teacher.classes)]
    scores = np.pad(audio.scores[:, columns].toarray(), ((0, 0), (0, len(chosen) - len(columns))))
    present, absent = audio.marked(
        {label: chosen.index(at) for label, at in matches.items() if at in chosen}, scores
    )
    unheard = [offered[at] for at in np.flatnonzero(is_wanted) if species and at not in chosen]
    classes = tuple(offered[at] for at in chosen)
    return StudentTargets(classes, columns, scores, present, absent, tuple(unheard))


def _expected(teacher: AnySpecies, place: tuple[float, float]) -> Booleans:
    """Which classes occur there at some time of the year. Those added to the teacher all do."""
    if (ranges := teacher.base.ranges()) is None:
        raise HarkenError("the teacher has no range model; choose its classes with --species")
    labels = [each.label for each in teacher.base.classes]
    expected = dict(zip(labels, ranges.expected(place)[0], strict=True))
    return np.array([expected.get(each.label, True) for each in teacher.classes])


def _matches(named: Sequence[SoundClass], teacher: AnySpecies) -> dict[str, int]:
    """For each label that names exactly one of the teacher's classes, that class's column."""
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
        if each.label in exact or len(found) == 1:
            matches[each.label] = exact.get(each.label, min(found))
    return matches


def hold_out(audio: ScoredAudio, detected: Booleans) -> tuple[Booleans, str]:
    """About a seventh of the windows, in the largest units that can be spared; and their name."""
    clips = [audio.clips[number] for number in audio.clip_of]
    hours = np.array([each.group for each in clips], str)
    units = {
        "days": np.array([each.group[:10] for each in clips], str),
        "hours": hours,
        "files": np.array([str(each.clip.path) for each in clips], str),
        "clips": audio.clip_of,
    }
    held, names = np.zeros(len(clips), np.bool_), []
    for rows in (np.flatnonzero(hours != ""), np.flatnonzero(hours == "")):
        for unit, values in units.items():
            distinct, groups = np.unique(values[rows], return_inverse=True)
            if len(distinct) >= _LEAST_GROUPS:
                held[rows] = _spare_groups(groups, detected[rows], detected[~held].sum(axis=0))
            if held[rows].any():
                names.append(unit)
                break
    if not names:
        raise HarkenError("too little audio to hold some out; give a few minutes at the least")
    return held, " and ".join(dict.fromkeys(names))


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
