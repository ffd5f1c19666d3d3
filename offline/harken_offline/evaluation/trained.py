"""Scoring a finished model on data that may name its classes in another way."""

from collections import defaultdict
from dataclasses import replace

import msgspec
import numpy as np

from harken.errors import HarkenError
from harken.former_names import current_key
from harken.names import name_key
from harken.species import SoundClass
from harken.species.stage import AnySpecies
from harken_offline.datasets import Dataset
from harken_offline.datasets.spelling import MIN_LETTERS_TO_MERGE
from harken_offline.evaluation.events import EventCounts
from harken_offline.evaluation.scoring import Evaluation, narrow_band_problems, score_clips


def evaluate_model(part: AnySpecies, dataset: Dataset) -> Evaluation:
    """Match by label, scientific name or common name, whichever finds most of the data's labels.

    By name, the classes of one species, such as its call and its song, count as one.
    """
    candidates = [
        _match(part, dataset, field) for field in ("label", "scientific_name", "common_name")
    ]
    columns = max(candidates, key=lambda found: sum(name in found for name in dataset.classes))
    unknown = [name.label for name in dataset.classes if name not in columns]
    if unknown and len(unknown) == len(dataset.classes):
        raise HarkenError(
            f"the model knows none of the labels, such as {unknown[0]!r}; "
            "--classes can give their scientific names"
        )
    problems = narrow_band_problems(dataset.clips, part)
    if unknown:
        problems.append(f"labels the model lacks, so not scored: {', '.join(map(repr, unknown))}")
    scores, detected = score_clips(part, dataset.clips)
    model_labels_of = {
        name.label: [part.classes[column].label for column in columns[name]]
        for name in dataset.classes
        if name in columns
    }
    events = EventCounts()
    events.score(part, dataset.timed, model_labels_of)
    problems += events.problems
    # Labels that the model cannot tell apart would each count as a mistake for the other.
    alike = defaultdict(list)
    for name, group in columns.items():
        alike[tuple(group)].append(name)
    joined = {_joined(names): [name.label for name in names] for names in alike.values()}
    return Evaluation(
        replace(_relabelled(dataset, joined), problems=(*dataset.problems, *problems)),
        np.column_stack([scores[:, group].max(axis=1) for group in alike]),
        np.column_stack([detected[:, group].any(axis=1) for group in alike]),
        part,
        events=events,
        joined_labels={name.label: labels for name, labels in joined.items()},
    )


def _joined(names: list[SoundClass]) -> SoundClass:
    return msgspec.structs.replace(names[0], label=" or ".join(name.label for name in names))


def _relabelled(dataset: Dataset, labels_of: dict[SoundClass, list[str]]) -> Dataset:
    """With only these classes, each of which takes the clips of the labels that it stands for."""
    new = {label: name.label for name, labels in labels_of.items() for label in labels}
    clips = tuple(
        replace(clip, labels=tuple(dict.fromkeys(new.get(each, each) for each in clip.labels)))
        for clip in dataset.clips
    )
    return replace(dataset, clips=clips).restricted_to(labels_of)


def _match(part: AnySpecies, dataset: Dataset, field: str) -> dict[SoundClass, list[int]]:
    """The model's columns for each class, matched by `field`.

    A class that the data lacks is kept under the model's name, since it still competes in rankings.
    """
    groups = defaultdict(list)
    for column, own in enumerate(part.classes):
        groups[_key(getattr(own, field) or own.label)].append(column)
    theirs = defaultdict(list)
    for name in dataset.classes:
        theirs[current_key(_key(getattr(name, field) or name.label), groups)].append(name)
    columns = {}
    for key, group in groups.items():
        own = part.classes[group[0]]
        for name in theirs[key] or [SoundClass(label=getattr(own, field) or own.label)]:
            columns[name] = group
    return columns


def _key(name: str) -> str:
    return name_key(name) if len(name) >= MIN_LETTERS_TO_MERGE else name
