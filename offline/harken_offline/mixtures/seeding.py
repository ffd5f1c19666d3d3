"""First guesses at a partition, by k-means on a sample."""

import math

import numpy as np

from harken.arrays import Doubles, Integers
from harken.clusters.components import Statistics
from harken_offline.mixtures.points import Points

_MIN_SAMPLE = 4096
_MAX_ROUNDS = 30
# Columns whose deviations differ by more than this may be in different units.
_SAME_UNITS_RATIO = 8


def _draw(weights: Doubles, count: int, rng: np.random.Generator) -> Integers:
    totals = weights.cumsum(dtype=np.float64)
    return totals.searchsorted(rng.random(count) * totals[-1]).clip(max=len(weights) - 1)


def k_means(
    rows: Doubles,
    n_clusters: int,
    rng: np.random.Generator,
    *,
    weights: Doubles | None = None,
    max_rounds: int = _MAX_ROUNDS,
) -> Integers:
    """Labels for rows near the origin, by greedy k-means++ and Lloyd's iterations.

    scikit-learn's KMeans spends longer on its checks than this does on a small sample.
    """
    weights = np.ones(len(rows)) if weights is None else weights
    # With these two more columns, squared distances are one matrix product.
    norms, ones = np.einsum("nd,nd->n", rows, rows), np.ones(len(rows))
    padded = np.vstack([rows.T, norms, ones])

    def coefficients(centres: Doubles) -> Doubles:
        return np.column_stack([-2 * centres, ones[:1].repeat(len(centres)), (centres**2).sum(1)])

    seeds, n_trials = list(_draw(weights, 1, rng)), 2 + int(3 * math.log(n_clusters))
    to_rows = np.column_stack([-2 * rows, ones, norms])
    nearest = to_rows[seeds[0]] @ padded
    for _ in range(1, n_clusters):
        trials = _draw(weights * np.maximum(nearest, 0), n_trials, rng)
        outcomes = np.minimum(to_rows[trials] @ padded, nearest)
        best = (outcomes @ weights).argmin()
        seeds.append(trials[best])
        nearest = outcomes[best]

    centres, labels = rows[seeds], np.full(len(rows), -1)
    for _ in range(max_rounds):
        last, labels = labels, (padded.T @ coefficients(centres).T).argmin(axis=1)
        if np.count_nonzero(labels != last) <= len(rows) // 100:
            break
        members = np.zeros((n_clusters, len(rows)))
        members[labels, np.arange(len(rows))] = weights
        sums = members @ padded.T
        np.divide(sums[:, :-2], sums[:, -1:], out=centres, where=sums[:, -1:] > 0)
    return labels


def seed_labels(
    points: Points, n_clusters: int, rng: np.random.Generator, weights: Doubles | None = None
) -> Integers:
    """k-means in the data's units or, if that gives tighter clusters, in standard units."""
    rows = points.matrix - points.centre
    deviations = np.sqrt(np.einsum("nd,nd->d", rows, rows) / len(rows))
    varied = deviations[deviations > 0]
    labels = k_means(rows, n_clusters, rng, weights=weights)
    if len(varied) == 0 or varied.max() < _SAME_UNITS_RATIO * varied.min():
        return labels

    def log_likelihood(labels: Integers) -> float:
        clusters = Statistics.by_label(rows, labels, n_clusters, diagonal=True)
        count = clusters.count[clusters.count > 0]
        variances = clusters.scatter.sum(axis=0) / len(rows) + points.ridge
        return float(count @ np.log(count) - len(rows) / 2 * np.log(variances).sum())

    standard = rows / np.where(deviations > 0, deviations, 1)
    return max(labels, k_means(standard, n_clusters, rng, weights=weights), key=log_likelihood)


def seed_statistics(points: Points, n_clusters: int, rng: np.random.Generator) -> Statistics:
    """The statistics of a k-means partition, estimated from a sample if the data are many."""
    n_features = len(points.centre)
    size = max(_MIN_SAMPLE, n_clusters * (200 if points.diagonal else max(200, 5 * n_features)))
    if len(points) < 2 * size or n_clusters == 1:
        labels = seed_labels(points, n_clusters, rng) if n_clusters > 1 else np.zeros(len(points))
        return points.statistics(labels, n_clusters)
    # Far points are drawn more often and weigh less, so that a rare cluster is not missed.
    distances = points.squared_distances()
    chances = 1 + distances / max(float(distances.mean()), 1e-300)
    chosen = _draw(chances, size, rng)
    weights = chances.sum() / size / chances[chosen]
    sample = points.subset(chosen, points.centre)
    labels = seed_labels(sample, n_clusters, rng, weights)
    clusters = [
        Statistics.of(sample.matrix[mine], weights[mine], diagonal=points.diagonal)[None]
        for mine in (labels == k for k in range(n_clusters))
    ]
    return points.blurred(Statistics.concatenate(clusters))
