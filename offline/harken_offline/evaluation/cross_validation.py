"""Training a recipe once for each fold, and scoring the clips that it did not see."""

import hashlib
import sys
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from harken import __version__
from harken.errors import HarkenError
from harken.model.file import Model, load_model, save_model
from harken.species.stage import AnySpecies
from harken_offline.datasets import Dataset
from harken_offline.evaluation.events import EventCounts
from harken_offline.evaluation.folds import fold_name, whole_recordings
from harken_offline.evaluation.scoring import Evaluation, score_clips
from harken_offline.recipe_base import Recipe


def in_order(folds: Collection[str]) -> list[str]:
    """The distinct folds, with 2 before 10."""
    return sorted(set(folds), key=lambda name: (name.isdigit() and len(name), name))


def cross_validate(
    recipe: Recipe,
    dataset: Dataset,
    folds: Sequence[str],
    *,
    only: Collection[str] = (),
    cache_folder: Path | None = None,
) -> Evaluation:
    """Score each clip with a model that was trained on the other folds.

    `folds` names each clip's fold. With `only`, the result holds just those folds' clips.

    `cache_folder` keeps each fold's model under a digest of its recipe, audio and labels, so a
    run that was stopped, or divided among processes, goes on from there.
    """
    chosen = in_order([fold_name(name) for name in only] or folds)
    if missing := set(chosen) - set(folds):
        raise HarkenError(f"no fold {min(missing)!r}; there are {', '.join(in_order(folds))}")
    trainer = cache(lambda: recipe.prepare(dataset.without_labels()))

    def train(training: Dataset) -> AnySpecies:
        if cache_folder is None:
            return trainer().fit(training)
        path = cache_folder / f"{_digest(recipe, dataset, training)}.harken"
        if path.exists() and (part := load_model(path).species):
            return part
        part = trainer().fit(training)
        save_model(Model(name=path.stem, species=part), path)
        return part

    fold_of_clip = np.array(folds)
    column = {label: index for index, label in enumerate(dataset.labels)}
    scores = np.full((len(folds), len(column)), np.nan)
    detected = np.zeros(scores.shape, np.bool_)
    events, recordings_of = EventCounts(), whole_recordings(dataset, folds)
    for number, fold in enumerate(chosen, start=1):
        print(f"fold {fold} ({number} of {len(chosen)})", file=sys.stderr)
        training = dataset.subset(np.flatnonzero(fold_of_clip != fold))
        if not training.classes:
            raise HarkenError(f"fold {fold} holds every labelled clip, leaving none to train on")
        part = train(training)
        rows = np.flatnonzero(fold_of_clip == fold)
        cells = np.ix_(rows, np.array([column[name.label] for name in part.classes]))
        scores[cells], detected[cells] = score_clips(part, [dataset.clips[row] for row in rows])
        events.score(part, recordings_of[fold], {label: [label] for label in dataset.labels})

    rows = np.flatnonzero(np.isin(fold_of_clip, chosen))
    problems = (*dataset.problems, *events.problems)
    if n_unseen := int((np.isnan(scores) & dataset.targets())[rows].sum()):
        problems += (f"{n_unseen} labels of clips had no example outside their fold; not ranked",)
    scored = replace(dataset, clips=tuple(dataset.clips[row] for row in rows), problems=problems)
    fold_names = fold_of_clip[rows].tolist()
    return Evaluation(scored, scores[rows], detected[rows], part, fold_names, events)


def _digest(recipe: Recipe, dataset: Dataset, training: Dataset) -> str:
    audio = [
        (clip.key, clip.path.stat().st_size, clip.path.stat().st_mtime_ns)
        for clip in dataset.clips + dataset.unlabelled
    ]
    times = [clip.events for clip in dataset.without_labels().clips]
    labels = [(clip.key, clip.labels, clip.events, clip.is_empty) for clip in training.clips]
    described = (__version__, recipe, audio, times, labels, training.classes)
    return hashlib.sha256(ascii(described).encode()).hexdigest()[:16]
