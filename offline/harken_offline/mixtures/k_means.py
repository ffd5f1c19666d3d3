"""Weighted k-means for small samples, for which scikit-learn's input checks cost the most time."""

import math

import numpy as np

from harken.arrays import Doubles, Integers

_MAX_ROUNDS = 15
_SPLIT_CANDIDATES = 2


def draw(weights: Doubles, count: int, rng: np.random.Generator) -> Integers:
    """Indices, each with a chance in proportion to its weight."""
    totals = weights.cumsum()
    return totals.searchsorted(rng.random(count) * totals[-1]).clip(max=len(weights) - 1)


def k_means(rows: Doubles, n_clusters: int, rng: np.random.Generator, weights: Doubles) -> Integers:
    """The cluster of each row. Centre the rows first, or their distances lose precision.

    Lloyd's iterations cannot move a spare centre to a cluster that lacks one, so afterwards the
    closest two clusters are merged and the loosest is split while that lowers the sum of squares.
    """
    labels, centres = _lloyd(rows, weights, _seeds(rows, weights, n_clusters, rng), _MAX_ROUNDS)
    squares = weights * np.einsum("nd,nd->n", rows, rows)
    for _ in range(n_clusters if n_clusters > 2 else 0):
        counts = np.bincount(labels, weights, n_clusters)
        costs = _merge_costs(centres, counts)
        kept, freed = divmod(int(costs.argmin()), n_clusters)
        looseness = np.bincount(labels, squares, n_clusters) - counts * (centres**2).sum(axis=1)
        looseness[[kept, freed]] = 0
        for loose in np.argsort(-looseness)[:_SPLIT_CANDIDATES]:
            if looseness[loose] <= costs[kept, freed]:
                return labels
            mine = labels == loose
            sides, halves = halve(rows[mine], weights[mine], rng)
            if _merge_costs(halves, np.bincount(sides, weights[mine], 2)).min() > costs.min():
                break
        else:
            return labels
        share = counts[freed] / max(counts[kept] + counts[freed], 1e-300)
        centres[kept] += share * (centres[freed] - centres[kept])
        centres[[loose, freed]] = halves
        labels, centres = _lloyd(rows, weights, centres, 2)
    return labels


def halve(rows: Doubles, weights: Doubles, rng: np.random.Generator) -> tuple[Integers, Doubles]:
    """The labels and centres of a rough 2-means."""
    return _lloyd(rows, weights, _seeds(rows, weights, 2, rng), 4)


def _merge_costs(centres: Doubles, counts: np.ndarray) -> Doubles:
    """What joining each pair adds to the sum of squares (Ward's criterion)."""
    products = centres @ centres.T
    distances = products.diagonal() + products.diagonal()[:, None] - 2 * products
    costs = distances * counts * counts[:, None] / np.maximum(counts + counts[:, None], 1e-300)
    np.fill_diagonal(costs, np.inf)
    return costs


def _seeds(rows: Doubles, weights: Doubles, count: int, rng: np.random.Generator) -> Doubles:
    """Greedy k-means++."""
    norms = np.einsum("nd,nd->n", rows, rows)

    def distances(seeds: Integers) -> Doubles:
        table = (-2 * rows[seeds]) @ rows.T
        table += norms
        table += norms[seeds, None]
        return table

    seeds, n_trials = draw(weights, 1, rng).repeat(count), 2 + int(math.log(count))
    nearest = distances(seeds[:1])[0]
    for k in range(1, count):
        trials = draw(weights * np.maximum(nearest, 0), n_trials, rng)
        outcomes = np.minimum(distances(trials), nearest)
        best = (outcomes @ weights).argmin()
        seeds[k], nearest = trials[best], outcomes[best]
    return rows[seeds]


def _lloyd(
    rows: Doubles, weights: Doubles, centres: Doubles, max_rounds: int
) -> tuple[Integers, Doubles]:
    labels = np.full(len(rows), -1)
    for _ in range(max_rounds):
        closeness = rows @ centres.T
        closeness -= np.einsum("kd,kd->k", centres, centres) / 2
        last, labels = labels, closeness.argmax(axis=1)
        members = closeness
        members.fill(0)
        members[np.arange(len(rows)), labels] = weights
        counts = np.bincount(labels, weights, len(centres))[:, None]
        np.divide(members.T @ rows, counts, out=centres, where=counts > 0)
        if np.count_nonzero(labels != last) <= len(rows) // 100:
            break
    return labels, centres
