"""How the online CRP revises its clusters: splits, merges, and room for new ones."""

from typing import Literal, NamedTuple

import numpy as np

from harken.arrays import Booleans, Doubles, Integers
from harken.clusters.components import Statistics
from harken.clusters.memory import Memory
from harken.clusters.part import Mixture
from harken.clusters.separation import MERGE_BELOW, SPLIT_ABOVE, bisect, separation
from harken.clusters.variants import VARIANTS_BELOW, Order

MAX_LEARNED_CLUSTERS = 100
# The model's own clusters were judged on more evidence, and users may have named them.
_MERGE_MODEL_CLUSTERS_BELOW = 0.4
_MIN_SPLIT_UNITS = 12
_NEIGHBOURS = 3


class Change(NamedTuple):
    """split: `other` is new, and takes part of `cluster`.
    merge: `other` has joined `cluster`.
    retire: `cluster` was dropped to make room; `other` repeats its number.
    """

    kind: Literal["split", "merge", "retire"]
    cluster: int
    other: int


def review(memory: Memory, mixture: Mixture, *, has_variants: bool) -> tuple[Change, ...]:
    """Try a merge, or else a split, on the cluster that has changed most since its last trial.

    If the model `has_variants`, variants are kept together here too, and its own clusters apart.
    """
    row = int((memory.unreviewed / np.sqrt(memory.clusters.count)).argmax())
    memory.unreviewed[row] = 0
    change = _try_merge(memory, mixture, row, has_variants) or _try_split(
        memory, mixture, row, has_variants
    )
    return (change,) if change else ()


def make_room(memory: Memory, mixture: Mixture) -> tuple[Change, ...]:
    """Past the limit, retire the learned clusters that are lightest for how long they have been
    silent. Those of the model are never retired."""
    changes = []
    first = int(memory.numbers.searchsorted(len(mixture.clusters.count), side="right"))
    while len(memory.numbers) - first > MAX_LEARNED_CLUSTERS:
        staleness = (memory.n_heard - memory.last_heard[first:]) / memory.clusters.count[first:]
        row = first + int(staleness.argmax())
        number = int(memory.numbers[row])
        changes.append(Change("retire", number, number))
        memory.remove(row)
    return tuple(changes)


def _try_merge(memory: Memory, mixture: Mixture, row: int, has_variants: bool) -> Change | None:
    clusters = memory.clusters
    nearest = np.square(clusters.mean - clusters.mean[row]).sum(axis=1).argsort()
    others = nearest[nearest != row][:_NEIGHBOURS]
    if not len(others):
        return None
    n_from_model = len(mixture.clusters.count)
    from_model = np.maximum(memory.numbers[others], memory.numbers[row]) <= n_from_model
    among_models = -np.inf if has_variants else _MERGE_MODEL_CLUSTERS_BELOW
    limits = np.where(from_model, among_models, MERGE_BELOW)
    margins = separation(clusters[others], clusters[row], resolution=mixture.resolution) - limits
    if margins.min() >= 0:
        return None
    pair = sorted([row, int(others[margins.argmin()])])
    # The model's number survives, or else the one that has been given to more units.
    if memory.numbers[pair[0]] > n_from_model:
        pair.sort(key=lambda each: -clusters.count[each])
    kept, lost = pair
    change = Change("merge", int(memory.numbers[kept]), int(memory.numbers[lost]))
    clusters[kept] = clusters[kept] + clusters[lost]
    memory.last_heard[kept] = memory.last_heard[pair].max()
    memory.recent_numbers[memory.recent_numbers == change.other] = change.cluster
    memory.remove(lost)
    return change


def _try_split(memory: Memory, mixture: Mixture, row: int, has_variants: bool) -> Change | None:
    number = int(memory.numbers[row])
    slots = (memory.recent_numbers == number).nonzero()[0]
    if len(slots) < 2 * _MIN_SPLIT_UNITS:
        return None
    points = memory.recent[slots].astype(np.float64)
    leaving = bisect(points)
    if np.count_nonzero(leaving) < _MIN_SPLIT_UNITS:
        return None
    sides = Statistics.of(points, [~leaving, leaving])
    apart = separation(sides[0], sides[1], resolution=mixture.resolution)
    if apart <= SPLIT_ABOVE:
        return None
    may_be_variants = has_variants and not _holds_newcomer(mixture, number, sides)
    if may_be_variants and _are_variants(memory, slots, leaving, apart):
        return None
    # The number stays with the side that is more like what it first stood for.
    if number <= len(mixture.clusters.count):
        distances = np.square(sides.mean - mixture.clusters.mean[number - 1]).sum(axis=1)
        swap = distances[1] < distances[0]
    else:
        swap = leaving[((slots - memory.n_heard) % len(memory.recent)).argmin()]
    if swap:
        sides, leaving = sides[::-1], ~leaving
    memory.clusters[row] = sides[0]
    other = memory.add(sides[1])
    memory.recent_numbers[slots[leaving]] = other
    return Change("split", number, other)


def _holds_newcomer(mixture: Mixture, number: int, sides: Statistics) -> bool:
    """Whether a side of one of the model's clusters lies further out than its units used to."""
    if number > len(mixture.clusters.count):
        return False
    known, size = mixture.clusters[number - 1], mixture.n_dimensions
    covariance = known.scatter / known.count + mixture.resolution * np.eye(size)
    offsets = sides.mean - known.mean
    return bool((offsets * np.linalg.solve(covariance, offsets.T).T).sum(axis=1).max() > size)


def _are_variants(memory: Memory, slots: Integers, leaving: Booleans, apart: Doubles) -> bool:
    """Whether the two sides of these recent vectors, which are so far `apart`, are one kind."""
    numbers = memory.recent_numbers.copy()
    numbers[slots] = np.where(leaving, -2, -1)  # so that they become labels 0 and 1
    oldest_first = np.arange(max(0, memory.n_heard - len(numbers)), memory.n_heard) % len(numbers)
    known, labels = np.unique(numbers[oldest_first], return_inverse=True)
    order = Order.of(labels, np.ones(len(labels), np.bool_), len(known))
    return bool(order.corrected(apart, 0, 1) < VARIANTS_BELOW)
