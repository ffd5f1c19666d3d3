"""How well each cluster predicts a vector."""

import numpy as np

from harken.arrays import Doubles, Floats, Integers
from harken.clusters.components import NormalInverseWishart, Statistics, StudentT
from harken.clusters.part import Mixture

# Real sounds have heavier tails than a Gaussian. However large a cluster grows, its predictive
# keeps the tails of a Student-t with this many degrees of freedom.
_TAIL_DOF = 30.0


def predictive_densities(mixture: Mixture, clusters: Statistics) -> StudentT:
    """Each cluster's posterior predictive times its weight; an empty one stands for a new one."""
    belief, size = mixture.prior.posterior(clusters), mixture.n_dimensions
    dof = np.minimum(belief.dof, _TAIL_DOF + size - 1)
    scale = belief.scale * ((dof - size + 1) / (belief.dof - size + 1))[:, None, None]
    densities = NormalInverseWishart(belief.mean, belief.mean_weight, dof, scale).predictive()
    densities.log_peak += np.log(np.where(clusters.count, clusters.count, mixture.concentration))
    return densities


def with_empty_cluster(clusters: Statistics) -> Statistics:
    return Statistics.concatenate([clusters, clusters[:1].scaled(0)])


def score_table(densities: StudentT) -> Doubles:
    """A row for each density: its log peak, its power, and the quadratic form under that power.

    With the forms side by side, one product scores a few vectors against every cluster.
    """
    n_clusters, size = densities.mean.shape
    whitener = densities.whitener
    affine = np.concatenate([whitener, -whitener @ densities.mean[:, :, None]], axis=2)
    table = np.empty((n_clusters, 2 + (size + 1) ** 2))
    table[:, 0] = densities.log_peak
    table[:, 1] = (densities.dof + size) / 2
    table[:, 2:] = (affine.mT @ affine).reshape(n_clusters, -1) / densities.dof[:, None]
    table[:, -1] += 1
    return table


def best_rows(
    table: Doubles, vectors: Floats, numbers: Integers | None = None
) -> tuple[Integers, Doubles, list[float]]:
    """The most probable row of `table` for each vector, with its score and its probability.

    With `numbers`, the probability is that of all the rows that have the same number as that one.
    """
    padded = np.ones((len(vectors), vectors.shape[1] + 1))
    padded[:, :-1] = vectors
    products = (padded[:, :, None] * padded[:, None]).reshape(len(vectors), -1)
    scores = table[:, 0] - table[:, 1] * np.log(products @ table[:, 2:].T)
    best = scores.max(axis=1)
    # Single precision is enough here, and its exponential is several times faster.
    odds = np.exp(scores - best[:, None], dtype=np.float32)
    rows = scores.argmax(axis=1)
    own = 1 if numbers is None else (odds * (numbers == numbers[rows, None])).sum(axis=1)
    return rows, best, (own / odds.sum(axis=1)).tolist()
