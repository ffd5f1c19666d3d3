"""Notice a sound that keeps coming back inside a cluster too wide to describe it.

Field recordings leave some clusters nearly as wide as the prior. No single vector is unlikely
enough to leave such a cluster, but several that are almost the same are.
"""

import numpy as np

from harken.arrays import Booleans, Doubles, Floats, Integers
from harken.clusters.components import Statistics
from harken.clusters.part import Mixture
from harken.clusters.scoring import predictive_densities
from harken.clusters.separation import SPLIT_ABOVE, separation
from harken.clusters.state import RECENT_VECTORS, CRPState

_MIN_REPEATS = 5
_WINDOW = 256  # how many earlier vectors are searched for repeats


class RepeatFinder:
    """Looks at the vectors just before each of at most `max_vectors` new ones."""

    def __init__(self, mixture: Mixture, *, max_vectors: int) -> None:
        prior, size = mixture.prior, mixture.n_dimensions
        self._resolution = mixture.resolution
        # The mean squared distance between two vectors of a cluster that the prior expects.
        self._squared_radius = 2 * np.trace(prior.scale) / (prior.dof - size - 1)
        group = Statistics.of(np.tile(prior.mean, (_MIN_REPEATS, 1)))[None]
        # What a cluster of such repeats would score on a typical one of them.
        self._group_score = float(predictive_densities(mixture, group).log_peak[0]) - size / 2
        ages = np.arange(max_vectors)[:, None] - np.arange(-_WINDOW, max_vectors)
        self._in_window = (ages > 0) & (ages <= _WINDOW)

    def first(
        self, state: CRPState, vectors: Floats, numbers: Integers, scores: Doubles
    ) -> tuple[int, Integers] | None:
        """Find the first vector that fits its repeats better than its cluster in `numbers`.

        Returns its index, and the slots of those repeats in the ring of recent vectors.
        """
        suspects = (scores < self._group_score).nonzero()[0]
        if not len(suspects):
            return None
        slots = np.arange(state.n_heard - _WINDOW, state.n_heard + len(vectors)) % RECENT_VECTORS
        earlier = np.concatenate([state.recent[slots[:_WINDOW]], vectors], dtype=np.float64)
        is_repeat = self._are_close(earlier[_WINDOW + suspects], earlier)
        is_repeat &= self._in_window[suspects, : len(slots)]
        earlier_numbers = np.concatenate([state.recent_numbers[slots[:_WINDOW]], numbers])
        is_repeat &= numbers[suspects, None] == earlier_numbers
        for found in (is_repeat.sum(axis=1) >= _MIN_REPEATS).nonzero()[0].tolist():
            index, repeats = int(suspects[found]), is_repeat[found]
            host = state.clusters[state.numbers.searchsorted(numbers[index])]
            group = Statistics.of(earlier[repeats])
            if separation(host, group, resolution=self._resolution) > SPLIT_ABOVE:
                return index, slots[repeats]
        return None

    def _are_close(self, these: Doubles, those: Doubles) -> Booleans:
        excess = np.einsum("nd,nd->n", those, those) - 2 * these @ those.T
        return excess < (self._squared_radius - np.einsum("nd,nd->n", these, these))[:, None]
