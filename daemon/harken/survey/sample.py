"""Draw the detections that a person checks: stratified by score, and spread over sites and days."""

from collections.abc import Sequence
from itertools import zip_longest

import numpy as np

from harken.arrays import Doubles

N_STRATA = 5
MAX_SAMPLE = 400
_USUAL_LEAST_SCORE = 0.1
_GOLDEN_RATIO = (5**0.5 - 1) / 2


def sample_order(scores: Doubles, random: np.random.Generator) -> list[int]:
    """Indices of detections, which must come in order of site and then of time.

    Each round takes one from every stratum, so a person may stop whenever they like. Within a
    stratum every detection has the same chance.
    """
    scores = _stretched(scores)
    edges = np.linspace(scores.min(), scores.max(), N_STRATA + 1)[1:-1]
    strata = np.searchsorted(edges, scores, side="right")
    queues = [_spread(np.flatnonzero(strata == each).tolist(), random) for each in range(N_STRATA)]
    order: list[int] = []
    for picks in zip_longest(*queues):
        # Shuffled, so that a clip's place gives no hint of its score.
        order += random.permutation([each for each in picks if each is not None]).tolist()
    return order[:MAX_SAMPLE]


def _stretched(scores: Doubles) -> Doubles:
    """Divide the scores' odds, if need be, so that the least score is at most `_USUAL_LEAST_SCORE`.

    Some models' scores all lie just under 1. Strata of equal width would then put nearly all the
    differences that matter in the highest one.
    """
    least = min(float(scores.min()), 0.9999)
    factor = max(1, least / (1 - least) * (1 - _USUAL_LEAST_SCORE) / _USUAL_LEAST_SCORE)
    return scores / (scores + factor * (1 - scores))


def _spread(members: Sequence[int], random: np.random.Generator) -> list[int]:
    """The members in an order whose every beginning is spread evenly (a golden-ratio sequence)."""
    n_steps = 3 * min(len(members), MAX_SAMPLE)  # enough to reach every one of a few members
    indices = (random.random() + _GOLDEN_RATIO * np.arange(n_steps)) % 1 * len(members)
    return [members[index] for index in dict.fromkeys(indices.astype(int).tolist())]
