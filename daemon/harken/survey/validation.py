"""Check a class: draw its sample, and learn its precision from the answers."""

from typing import NamedTuple

import numpy as np

from harken.errors import HarkenError
from harken.store import samples
from harken.store.database import Database
from harken.store.samples import Sample
from harken.survey.precision import MIN_ANSWERS, N_BINS, PrecisionFit, score_bins
from harken.survey.sample import sample_order


class Validation(NamedTuple):
    """`fit` is None while there are too few answers."""

    sample: Sample
    n_answers: int
    n_right: int
    fit: PrecisionFit | None


def draw_sample(database: Database, label: str) -> None:
    """It replaces the class's earlier sample, whose answers stay with their audio."""
    population = samples.read_population(database, label)
    if not population.candidates:
        raise HarkenError("no detection of this class has audio that could be checked")
    counts = np.bincount(score_bins(np.array(population.scores)), minlength=N_BINS)
    scores = np.array([score for _, score in population.candidates])
    # Seeded by the detections, so that nobody can draw again until the result pleases them.
    order = sample_order(scores, np.random.default_rng(counts))
    drawn = [population.candidates[index] for index in order]
    samples.save_sample(database, label, drawn, (counts * population.weight).tolist())


def read_validation(database: Database, label: str) -> Validation | None:
    if not (sample := samples.read_sample(database, label)):
        return None
    answered = [each for each in sample.members if each.verdict]
    is_right = np.array([each.verdict == "confirmed" for each in answered], bool)
    fit = None
    if len(answered) >= MIN_ANSWERS:
        scores = np.array([each.score for each in answered])
        fit = PrecisionFit(np.array(sample.population), scores, is_right)
    return Validation(sample, len(answered), int(is_right.sum()), fit)
