"""First guesses at a partition, by k-means on a sample."""

import numpy as np

from harken.arrays import Doubles, Integers
from harken.clusters.components import Statistics
from harken_offline.mixtures.k_means import draw, k_means
from harken_offline.mixtures.points import Points

_MIN_SAMPLE = 2000
# A column whose deviation is this many times the median one may be in other units.
_SAME_UNITS_RATIO = 5


def seed_labels(
    points: Points, n_clusters: int, rng: np.random.Generator, weights: Doubles | None = None
) -> Integers:
    """k-means in the data's units or, if that gives tighter clusters, in standard units."""
    rows = points.matrix - points.centre
    weights = np.ones(len(rows)) if weights is None else weights
    deviations = np.sqrt(np.einsum("nd,nd->d", rows, rows) / len(rows))
    varied = np.sort(deviations[deviations > 0])
    labels = k_means(rows, n_clusters, rng, weights)
    if len(varied) == 0 or varied[-1] < _SAME_UNITS_RATIO * varied[(len(varied) - 1) // 2]:
        return labels

    def log_likelihood(labels: Integers) -> float:
        clusters = Statistics.by_label(rows, labels, n_clusters, diagonal=True)
        count = clusters.count[clusters.count > 0]
        variances = clusters.scatter.sum(axis=0) / len(rows) + points.ridge
        return float(count @ np.log(count) - len(rows) / 2 * np.log(variances).sum())

    standard = rows / np.where(deviations > 0, deviations, 1)
    return max(labels, k_means(standard, n_clusters, rng, weights), key=log_likelihood)


def seed_statistics(points: Points, n_clusters: int, rng: np.random.Generator) -> Statistics:
    """The statistics of a k-means partition, estimated from a sample if the data are many."""
    n_features = len(points.centre)
    size = max(_MIN_SAMPLE, n_clusters * max(100, 0 if points.diagonal else 10 * n_features))
    if len(points) < 2 * size or n_clusters == 1:
        labels = seed_labels(points, n_clusters, rng) if n_clusters > 1 else np.zeros(len(points))
        return points.statistics(labels, n_clusters)
    # Far points are drawn more often and weigh less, so that a rare cluster is not missed.
    distances = points.squared_distances()
    chances = 1 + distances / max(float(distances.mean()), 1e-300)
    chosen = draw(chances, size, rng)
    weights = chances.sum() / size / chances[chosen]
    sample = points.subset(chosen, points.centre)
    labels = seed_labels(sample, n_clusters, rng, weights)
    clusters = [
        Statistics.of(sample.matrix[mine], weights[mine], diagonal=points.diagonal)[None]
        for mine in (labels == k for k in range(n_clusters))
    ]
    return points.with_ridge(Statistics.concatenate(clusters))
