"""Check a class: draw its sample, and learn its precision from the answers."""

import json
import time
from typing import NamedTuple

import numpy as np

from harken.errors import HarkenError
from harken.store import samples
from harken.store.database import Database
from harken.store.journal import editing
from harken.store.model_classes import ModelClass
from harken.store.samples import CheckedSample
from harken.survey.precision import MIN_ANSWERS, SCORE_EDGES, Estimate, PrecisionFit, score_bins
from harken.survey.sample import sample_order


class Validation(NamedTuple):
    """`fit` is None while there are too few answers."""

    sample: CheckedSample
    n_answers: int
    n_right: int
    fit: PrecisionFit | None

    def precision(self, threshold: float | None) -> Estimate | None:
        """Of the detections that score this much. None if none does, or without a fit."""
        least = threshold or 0
        keeps_any = any(score >= least for score, _ in self.sample.population)
        return self.fit.precision(least) if self.fit and keeps_any else None


def draw_sample(database: Database, of: ModelClass, *, token: str | None = None) -> None:
    """It replaces the class's earlier sample, whose answers stay with their audio."""
    population = samples.read_population(database, of)
    if not population.candidates:
        raise HarkenError("no detection of this class has audio that could be checked")
    counts = np.bincount(score_bins(np.array(population.scores)))
    scores = np.array([score for _, score in population.candidates])
    # Seeded by the detections, so that nobody can draw again until the result pleases them.
    order = sample_order(scores, np.random.default_rng(counts))
    binned = [(SCORE_EDGES[at], counts[at] * population.weight) for at in np.flatnonzero(counts)]
    # The top bin keeps its highest score, which tells whether a threshold leaves any detection.
    binned[-1] = (max(population.scores), binned[-1][1])
    row = {
        "drawn_time": time.time(),
        "population": json.dumps(binned),
        "members": json.dumps([population.candidates[index] for index in order]),
    }
    with editing(database, token) as edit:
        if not edit.is_repeat:
            edit.put("samples", of, [row])


def read_validation(database: Database, of: ModelClass) -> Validation | None:
    if not (sample := samples.read_sample(database, of)):
        return None
    answered = [each for each in sample.members if each.verdict]
    is_right = np.array([each.verdict == "confirmed" for each in answered], bool)
    fit = None
    if len(answered) >= MIN_ANSWERS:
        scores = np.array([each.score for each in answered])
        all_scores, counts = np.array(sample.population).T
        fit = PrecisionFit(
            np.bincount(score_bins(all_scores), counts).astype(float), scores, is_right
        )
    return Validation(sample, len(answered), int(is_right.sum()), fit)
