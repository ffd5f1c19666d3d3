"""Whether two groups of units are variants of one kind of sound, going by their order too.

A singer shapes a syllable to suit its place in the song, so with enough data each place gets a
Gaussian of its own. Variants lie close together and often stand between the same neighbours,
while two sounds of which one always follows the other are two notes of a phrase.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from harken.arrays import Booleans, Doubles, Integers
from harken.clusters.components import Statistics
from harken.clusters.separation import separation

# These were chosen on three labelled finches; docs/figures/clusters.md says how much they matter.
VARIANTS_BELOW = 1.92
_NEIGHBOURS_WEIGHT = 1.25
# The weight in choosing which pair is joined first. It is higher, so that a variant which lies
# between two kinds joins the one whose neighbours it shares.
_NEIGHBOURS_WEIGHT_IN_ORDER = 3.0


class Order(NamedTuple):
    """How each two labels are related in a sequence, as symmetric matrices."""

    shared: Doubles  # how much more than most pairs they have the same neighbours; at most 1
    succession: Doubles  # 1 if they only ever come as a pair, and 0 if they never do

    @classmethod
    def of(cls, labels: Integers, follows: Booleans, n_labels: int) -> Self:
        """`follows` says whether each unit came straight after the one before it."""
        pairs = (labels[:-1] * n_labels + labels[1:])[follows[1:]]
        transitions = np.bincount(pairs, minlength=n_labels**2).reshape(n_labels, n_labels)
        after, before = (
            counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
            for counts in (transitions, transitions.T)
        )
        succession = np.minimum(after, before.T)
        overlap = np.zeros((n_labels, n_labels))
        for shares in (after, before):
            # Only third labels count: in `a a b`, that both follow `a` does not make `b` an `a`.
            np.fill_diagonal(shares, 0)
            overlap += np.minimum(shares[:, None], shares).sum(axis=2) / 2
        # Where sounds come in no order, every pair shares its neighbours, and that shows nothing.
        counts = np.bincount(labels, minlength=n_labels)
        shared, weights = np.sqrt(overlap), np.triu(np.outer(counts, counts), 1)
        shared -= (shared * weights).sum() / max(weights.sum(), 1)
        return cls(shared, np.maximum(succession, succession.T))

    def corrected(self, separations: Doubles, first: Any, second: Any) -> Doubles:
        """The separation of these pairs, given their order. Variants are below `VARIANTS_BELOW`."""
        shared, succession = self.shared[first, second], self.succession[first, second]
        return separations + succession - _NEIGHBOURS_WEIGHT * shared


def group_variants(
    components: Statistics, labels: Integers, follows: Booleans, *, resolution: float
) -> Integers:
    """Each component's group, from 0. `labels` has the component of each unit, in order of time.

    One pair is joined after another, until no pair is left or half of the components have gone.
    """
    groups = np.arange(len(components.count))
    pooled = components[groups]
    while (n_groups := len(pooled.count)) > math.ceil(len(groups) / 2):
        first, second = np.triu_indices(n_groups, 1)
        order = Order.of(groups[labels], follows, n_groups)
        apart = separation(pooled[first], pooled[second], resolution=resolution)
        apart = order.corrected(apart, first, second)
        if not len(pairs := np.flatnonzero(apart < VARIANTS_BELOW)):
            break
        apart -= (_NEIGHBOURS_WEIGHT_IN_ORDER - _NEIGHBOURS_WEIGHT) * order.shared[first, second]
        pair = pairs[apart[pairs].argmin()]
        kept, lost = first[pair], second[pair]
        pooled[kept] = pooled[kept] + pooled[lost]
        pooled = pooled[np.arange(n_groups) != lost]
        groups[groups == lost] = kept
        groups[groups > lost] -= 1
    return groups
