"""How the online CRP revises its clusters: splits, merges, and room for new ones."""

from typing import Literal, NamedTuple

import numpy as np

from harken.arrays import Booleans, Doubles, Integers
from harken.clusters.components import Statistics
from harken.clusters.part import Mixture
from harken.clusters.separation import MERGE_BELOW, SPLIT_ABOVE, bisect, separation
from harken.clusters.state import CRPState
from harken.clusters.variants import VARIANTS_BELOW, Order

MAX_LEARNED_CLUSTERS = 100
# The model's own clusters were judged on more evidence, and users may have named them.
_MERGE_MODEL_CLUSTERS_BELOW = 0.4
_MIN_SPLIT_UNITS = 12
_NEIGHBOURS = 3


class Change(NamedTuple):
    """A change of the clusters, of one of three kinds.

    split: `other` is new, and takes part of `cluster`.
    merge: `other` has joined `cluster`.
    retire: `cluster` was dropped to make room; `other` repeats its number.
    """

    kind: Literal["split", "merge", "retire"]
    cluster: int
    other: int


def review(state: CRPState, mixture: Mixture, *, has_variants: bool) -> tuple[Change, ...]:
    """Try a merge, or else a split, on the cluster that has changed most since its last trial.

    If the model `has_variants`, no cluster is split into mere variants, and the model's own
    clusters are never merged with each other.
    """
    row = int((state.unreviewed / np.sqrt(state.clusters.count)).argmax())
    state.unreviewed[row] = 0
    change = _try_merge(state, mixture, row, has_variants) or _try_split(
        state, mixture, row, has_variants
    )
    return (change,) if change else ()


def make_room(state: CRPState, mixture: Mixture) -> tuple[Change, ...]:
    """Past the limit, retire the learned clusters with the longest silence for their count.

    The model's own clusters are never retired.
    """
    changes = []
    first = int(state.numbers.searchsorted(len(mixture.clusters.count), side="right"))
    while len(state.numbers) - first > MAX_LEARNED_CLUSTERS:
        staleness = (state.n_heard - state.last_heard[first:]) / state.clusters.count[first:]
        row = first + int(staleness.argmax())
        number = int(state.numbers[row])
        changes.append(Change("retire", number, number))
        state.remove(row)
    return tuple(changes)


def _try_merge(state: CRPState, mixture: Mixture, row: int, has_variants: bool) -> Change | None:
    clusters = state.clusters
    nearest = np.square(clusters.mean - clusters.mean[row]).sum(axis=1).argsort()
    others = nearest[nearest != row][:_NEIGHBOURS]
    if not len(others):
        return None
    n_from_model = len(mixture.clusters.count)
    from_model = np.maximum(state.numbers[others], state.numbers[row]) <= n_from_model
    among_models = -np.inf if has_variants else _MERGE_MODEL_CLUSTERS_BELOW
    limits = np.where(from_model, among_models, MERGE_BELOW)
    margins = separation(clusters[others], clusters[row], resolution=mixture.resolution) - limits
    if margins.min() >= 0:
        return None
    pair = sorted([row, int(others[margins.argmin()])])
    # The model's number survives, or else the one that has been given to more units.
    if state.numbers[pair[0]] > n_from_model:
        pair.sort(key=lambda each: -clusters.count[each])
    kept, lost = pair
    change = Change("merge", int(state.numbers[kept]), int(state.numbers[lost]))
    clusters[kept] = clusters[kept] + clusters[lost]
    state.last_heard[kept] = state.last_heard[pair].max()
    state.recent_numbers[state.recent_numbers == change.other] = change.cluster
    state.remove(lost)
    return change


def _try_split(state: CRPState, mixture: Mixture, row: int, has_variants: bool) -> Change | None:
    number = int(state.numbers[row])
    slots = (state.recent_numbers == number).nonzero()[0]
    if len(slots) < 2 * _MIN_SPLIT_UNITS:
        return None
    points = state.recent[slots].astype(np.float64)
    leaving = bisect(points)
    if np.count_nonzero(leaving) < _MIN_SPLIT_UNITS:
        return None
    sides = Statistics.of(points, [~leaving, leaving])
    apart = separation(sides[0], sides[1], resolution=mixture.resolution)
    if apart <= SPLIT_ABOVE:
        return None
    may_be_variants = has_variants and not _holds_new_sound(mixture, number, sides)
    if may_be_variants and _are_variants(state, slots, leaving, apart):
        return None
    # The number stays with the side that is more like what it first stood for.
    if number <= len(mixture.clusters.count):
        distances = np.square(sides.mean - mixture.clusters.mean[number - 1]).sum(axis=1)
        swap = distances[1] < distances[0]
    else:
        swap = leaving[((slots - state.n_heard) % len(state.recent)).argmin()]
    if swap:
        sides, leaving = sides[::-1], ~leaving
    state.clusters[row] = sides[0]
    other = state.add(sides[1])
    state.recent_numbers[slots[leaving]] = other
    return Change("split", number, other)


def _holds_new_sound(mixture: Mixture, number: int, sides: Statistics) -> bool:
    """Whether a side of one of the model's clusters lies further out than its units used to."""
    if number > len(mixture.clusters.count):
        return False
    known, size = mixture.clusters[number - 1], mixture.n_dimensions
    covariance = known.scatter / known.count + mixture.resolution * np.eye(size)
    offsets = sides.mean - known.mean
    return bool((offsets * np.linalg.solve(covariance, offsets.T).T).sum(axis=1).max() > size)


def _are_variants(state: CRPState, slots: Integers, leaving: Booleans, apart: Doubles) -> bool:
    """Whether the two sides of these recent vectors, which are so far `apart`, are one kind."""
    numbers = state.recent_numbers.copy()
    numbers[slots] = np.where(leaving, -2, -1)  # so that they become labels 0 and 1
    oldest_first = np.arange(max(0, state.n_heard - len(numbers)), state.n_heard) % len(numbers)
    known, labels = np.unique(numbers[oldest_first], return_inverse=True)
    order = Order.of(labels, np.ones(len(labels), np.bool_), len(known))
    return bool(order.corrected(apart, 0, 1) < VARIANTS_BELOW)
