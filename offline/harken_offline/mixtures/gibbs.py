"""One chain from start to finish: seed, burn in, sample, and summarise."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from harken.arrays import Doubles, Integers
from harken_offline.mixtures.allocation import Responsibilities
from harken_offline.mixtures.burn_in import burn_in, first_chain, merge_greedily
from harken_offline.mixtures.chain import Chain
from harken_offline.mixtures.covariance import CovarianceModel
from harken_offline.mixtures.gaussians import Gaussians
from harken_offline.mixtures.points import Points

_POLISH_ITERATIONS = 3


@dataclass(frozen=True)
class ChainResult:
    model: CovarianceModel
    gaussians: Gaussians
    log_posterior: float
    n_clusters: Integers  # after each kept sweep
    concentrations: Doubles


def run_chain(
    points: Points,
    model: CovarianceModel,
    rng: np.random.Generator,
    *,
    n_burn_in: int,
    n_kept: int,
    concentration: float | None,
    max_clusters: int | None,
) -> ChainResult:
    """Sample under the model's prior or, if it has none, under one learnt during burn-in."""
    points = points.subset(rng.permutation(len(points)), points.centre)
    new_chain = partial(Chain, rng=rng, concentration=concentration, max_clusters=max_clusters)
    chain = first_chain(points, model, new_chain, rng, max_clusters)
    burn_in(chain, points, n_burn_in, learns_prior=model.flat)

    n_clusters, concentrations, best = [], [], -math.inf
    for _ in range(n_kept):
        chain.sweep()
        n_clusters.append(chain.n_clusters)
        concentrations.append(chain.concentration)
        if (log_posterior := chain.log_posterior()) > best:
            best = log_posterior
            state = chain.labels.copy(), chain.statistics.scaled(1), chain.shapes
    chain.labels, chain.statistics, chain.shapes = state
    gaussians = _summarise(chain)
    return ChainResult(chain.model, gaussians, best, np.array(n_clusters), np.array(concentrations))


def _summarise(chain: Chain) -> Gaussians:
    """Merge a sample's short-lived clusters away, and refine the rest with a few EM iterations."""
    while merge_greedily(chain):
        pass
    gaussians = chain.model.typical(chain.statistics, chain.shapes)
    for _ in range(_POLISH_ITERATIONS):
        estimate = partial(chain.model.typical, shapes=gaussians.shapes)
        gaussians = chain.points.refit(gaussians, Responsibilities(), estimate)[1]
    return gaussians
