"""One run of expectation-maximisation."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from harken.clusters.components import Statistics
from harken_offline.mixtures.allocation import Responsibilities, normalise
from harken_offline.mixtures.covariance import CovarianceModel
from harken_offline.mixtures.gaussians import Gaussians
from harken_offline.mixtures.points import Points


@dataclass(frozen=True)
class EMRun:
    gaussians: Gaussians
    objectives: list[float]  # per point, before each iteration
    converged: bool
    degenerate: bool  # a component has too few points, so the likelihood means little


def run_em(
    points: Points, model: CovarianceModel, start: Statistics, *, max_iter: int, tol: float
) -> EMRun:
    """Iterate from the statistics of a partition until the objective gains less than `tol`."""
    statistics, gaussians, arithmetic = start, model.mode(start), None
    allocate, converged = Responsibilities(), False
    objectives: list[float] = []
    while len(objectives) < max_iter and not converged:
        log_prior = model.log_prior(gaussians)
        estimate = partial(model.mode, shapes=gaussians.shapes)
        statistics, gaussians, arithmetic = points.refit(gaussians, allocate, estimate, arithmetic)
        objectives.append((allocate.log_likelihood + log_prior) / len(points))
        converged = len(objectives) > 1 and abs(objectives[-1] - objectives[-2]) < tol
    degenerate = model.flat and bool(statistics.count.min() < model.min_count - 0.5)
    return EMRun(gaussians, objectives, converged, degenerate)


def information_criteria(
    points: Points, model: CovarianceModel, gaussians: Gaussians
) -> dict[str, float]:
    """AIC, BIC and ICL, for each of which lower is better."""
    log_likelihood = classified = 0.0
    for _, table in points.log_joint(gaussians, exact=True):
        classified += float(table.max(axis=0).sum())
        log_likelihood += float(normalise(table).sum())
    n_parameters = model.n_parameters(len(gaussians.weights))
    penalty = n_parameters * float(np.log(len(points)))
    return {
        "aic": 2 * n_parameters - 2 * log_likelihood,
        "bic": penalty - 2 * log_likelihood,
        "icl": penalty - 2 * classified,
    }
