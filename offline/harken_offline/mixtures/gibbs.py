"""One chain from start to finish: seed, burn in, sample, and summarise."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from harken.arrays import Doubles, Integers
from harken_offline.mixtures.allocation import Responsibilities
from harken_offline.mixtures.chain import Chain
from harken_offline.mixtures.covariance import CovarianceModel
from harken_offline.mixtures.gaussians import Gaussians
from harken_offline.mixtures.points import Points
from harken_offline.mixtures.priors import learn_prior
from harken_offline.mixtures.search import burn_in, merge_greedily, stage_sizes
from harken_offline.mixtures.seeding import seed_labels

_MAX_FIRST_CLUSTERS = 32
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
    first = points.subset(slice(stage_sizes(len(points))[0]), points.centre)
    # Too many clusters at first: they show how wide a cluster is, and merging is the easier way.
    n_seeds = min(math.isqrt(len(first)), _MAX_FIRST_CLUSTERS, max_clusters or len(first))
    labels = seed_labels(first, n_seeds, rng)
    if learns_prior := model.flat:
        model = learn_prior(model, first.statistics(labels, n_seeds)[np.unique(labels)])
    chain = Chain(first, model, labels, rng, concentration=concentration, max_clusters=max_clusters)
    burn_in(chain, points, n_burn_in, learns_prior=learns_prior)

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
    """A sample less its passing clusters and the noise of its draws."""
    while merge_greedily(chain):
        pass
    gaussians = chain.model.typical(chain.statistics, chain.shapes)
    for _ in range(_POLISH_ITERATIONS):
        estimate = partial(chain.model.typical, shapes=gaussians.shapes)
        gaussians = chain.points.refit(gaussians, Responsibilities(), estimate)[1]
    return gaussians
