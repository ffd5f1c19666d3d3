"""Proposals to cut a cluster in two."""

from collections.abc import Callable

import numpy as np

from harken.arrays import Booleans, Doubles
from harken.clusters.components import Statistics
from harken_offline.mixtures.allocation import Responsibilities
from harken_offline.mixtures.covariance import CovarianceModel
from harken_offline.mixtures.gaussians import Gaussians
from harken_offline.mixtures.k_means import halve
from harken_offline.mixtures.points import Points

_EM_ITERATIONS = 3
_MIN_SAMPLE, _MAX_SAMPLE = 512, 2048
_CONCENTRIC_SHARE = 0.2  # of the proposals start from a core and a rim, and the rest from 2-means


def propose_halves(
    members: Points,
    model: CovarianceModel,
    estimate: Callable[[Statistics], Gaussians],
    rng: np.random.Generator,
) -> Gaussians:
    """Two Gaussians fitted quickly to a sample of the members, from a random start."""
    size = min(max(8 * (model.size + model.shape_parameters), _MIN_SAMPLE), _MAX_SAMPLE)
    if len(members) > size:
        members = members.subset(rng.choice(len(members), size, replace=False), members.centre)
    scale = model.prior.scale
    rows = (members.matrix - members.centre) / np.sqrt(scale if scale.ndim == 1 else np.diag(scale))
    if model.shares != "covariance" and rng.random() < _CONCENTRIC_SHARE:
        radii = np.einsum("nd,nd->n", rows, rows)
        labels = radii > radii.mean()
    else:
        labels = halve(rows, np.ones(len(rows)), rng)[0]
    halves, arithmetic = estimate(members.statistics(labels, 2)), None
    for _ in range(_EM_ITERATIONS if len(members) > 4 * _EM_ITERATIONS else 0):
        _, halves, arithmetic = members.refit(halves, Responsibilities(), estimate, arithmetic)
    return halves


def log_odds(members: Points, halves: Gaussians) -> Doubles:
    """Each member's log odds of belonging to the second half."""
    table = members.table(halves)
    return np.subtract(table[1], table[0], dtype=np.float64)


def log_proposal(odds: Doubles, second: Booleans) -> float:
    """The log probability that these odds give this cut, under either naming of its halves."""
    log_normaliser = np.log1p(np.exp(-np.abs(odds).clip(max=100))).sum()
    against = np.where(second, -odds, odds)
    namings = np.logaddexp(-np.maximum(against, 0).sum(), np.minimum(against, 0).sum())
    return float(namings - log_normaliser)
