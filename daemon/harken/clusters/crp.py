"""The online Chinese restaurant process: each vector joins a cluster or opens one."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from harken.arrays import Doubles, Floats
from harken.clusters.components import NormalInverseWishart, Statistics, StudentT
from harken.clusters.memory import RECENT_VECTORS, Memory, dump_memory, parse_memory
from harken.clusters.part import ClusterPart, Mixture
from harken.clusters.upkeep import Change, make_room, review

__all__ = ["Assignment", "Change", "OnlineCRP", "predictive_densities"]

# Real sounds stray further than Gaussians do. However much a cluster has heard, its predictive
# keeps the tails of a Student-t with this many degrees of freedom.
TAIL_DOF = 30.0
# A cluster lighter than this learns from each vector at once.
_YOUNG_COUNT = 4


class _Pace(NamedTuple):
    """In vectors. All are counted from the first, so block size and restarts change nothing."""

    batch: int  # clusters learn this many at a time
    review: int  # one cluster is tried for a split or a merge this often; 0 is never
    memory: int  # a cluster's weight stops here, so it follows drift and leaves room for others


_UNIT_PACE = _Pace(batch=64, review=128, memory=1000)
# A mixture of frames tiles a continuum, in which splits and merges would mean nothing.
_FRAME_PACE = _Pace(batch=256, review=0, memory=100_000)


class Assignment(NamedTuple):
    """`changes` take effect after this vector."""

    cluster: int
    probability: float
    new: bool = False
    changes: tuple[Change, ...] = ()


def predictive_densities(mixture: Mixture, clusters: Statistics) -> StudentT:
    """Each cluster's posterior predictive times its weight; an empty one stands for a new one."""
    belief, size = mixture.prior.posterior(clusters), mixture.n_dimensions
    dof = np.minimum(belief.dof, TAIL_DOF + size - 1)
    scale = belief.scale * ((dof - size + 1) / (belief.dof - size + 1))[:, None, None]
    densities = NormalInverseWishart(belief.mean, belief.mean_weight, dof, scale).predictive()
    densities.log_peak += np.log(np.where(clusters.count, clusters.count, mixture.concentration))
    return densities


def with_empty_cluster(clusters: Statistics) -> Statistics:
    return Statistics.concatenate([clusters, clusters[:1].scaled(0)])


class OnlineCRP:
    """Starts from a model's mixture, or from the `dump` of an earlier run with the same model.

    Memory and the time for a vector are bounded. Raises `StateError` for any other `state`.
    """

    def __init__(self, part: ClusterPart, *, state: bytes | None = None) -> None:
        self.mixture = mixture = part.mixture
        self._pace = _UNIT_PACE if part.units else _FRAME_PACE
        self._memory = Memory.initial(mixture) if state is None else parse_memory(state, mixture)
        self._refresh()

    @property
    def numbers(self) -> list[int]:
        """The clusters that now exist."""
        return list(self._numbers)

    @property
    def n_heard(self) -> int:
        """How many vectors have been assigned, earlier runs included."""
        return self._memory.n_heard

    def dump(self) -> bytes:
        """A CRP started from these bytes goes on exactly as this one does."""
        return dump_memory(self._memory, self.mixture)

    def assign(self, vector: Floats) -> Assignment:
        """Choose the most probable cluster for a vector, and learn from it."""
        return self.assign_all(vector[None])[0]

    def assign_all(self, vectors: Floats | Sequence[Floats]) -> list[Assignment]:
        """The same as `assign` on each vector in turn, and several times faster."""
        vectors = np.asarray(vectors, np.float32)
        if not math.isfinite(vectors.sum()):
            raise ValueError("a vector is not finite")
        assignments: list[Assignment] = []
        while len(assignments) < len(vectors):
            n_left_in_batch = self._pace.batch - self._memory.n_heard % self._pace.batch
            assignments += self._assign_some(vectors[len(assignments) :][:n_left_in_batch])
        return assignments

    def _assign_some(self, vectors: Floats) -> list[Assignment]:
        """Assign vectors up to the first that changes a cluster."""
        memory, numbers, is_young = self._memory, self._numbers, self._is_young
        scores = self._densities.log_density(vectors)
        rows = scores.argmax(axis=1).tolist()
        assignments = []
        for row, probability in zip(rows, _best_probabilities(scores), strict=True):
            new = row == len(numbers)
            number = memory.next_number if new else numbers[row]
            memory.recent_numbers[(memory.n_heard + len(assignments)) % RECENT_VECTORS] = number
            assignments.append(Assignment(number, probability, new))
            if is_young[row]:
                break
        slot = memory.n_heard % RECENT_VECTORS  # a batch never wraps round the ring
        memory.recent[slot : slot + len(assignments)] = vectors[: len(assignments)]
        memory.n_heard += len(assignments)
        if is_young[row] or memory.n_heard % self._pace.batch == 0:
            changes = self._learn(opening=new)
            assignments[-1] = assignments[-1]._replace(changes=changes)
        return assignments

    def _learn(self, *, opening: bool) -> tuple[Change, ...]:
        """Add the vectors heard since the last time to their clusters."""
        memory, pace = self._memory, self._pace
        if opening:
            memory.add(memory.clusters[0].scaled(0))
        slot = memory.n_learned % RECENT_VECTORS
        slots = slice(slot, slot + memory.n_heard - memory.n_learned)
        members = memory.numbers[:, None] == memory.recent_numbers[slots]
        rows = members.any(axis=1).nonzero()[0]
        heard = Statistics.of(memory.recent[slots], members[rows])
        grown = memory.clusters[rows] + heard
        memory.clusters[rows] = grown = grown.scaled(np.minimum(1, pace.memory / grown.count))
        memory.last_heard[rows] = memory.n_learned = memory.n_heard
        memory.unreviewed[rows] += heard.count.astype(np.int64)

        changes = review(memory, self.mixture) if self._review_is_due() else ()
        if opening or changes:
            changes += make_room(memory, self.mixture)
            self._refresh()
        else:
            self._densities[rows] = predictive_densities(self.mixture, grown)
            self._note_clusters()
        return changes

    def _review_is_due(self) -> bool:
        return bool(self._pace.review) and self._memory.n_heard % self._pace.review == 0

    def _refresh(self) -> None:
        clusters = with_empty_cluster(self._memory.clusters)
        self._densities = predictive_densities(self.mixture, clusters)
        self._note_clusters()

    def _note_clusters(self) -> None:
        """Lists are faster than arrays one item at a time. The last row is a new cluster."""
        self._numbers: list[int] = self._memory.numbers.tolist()
        self._is_young: list[bool] = [*(self._memory.clusters.count < _YOUNG_COUNT).tolist(), True]


def _best_probabilities(scores: Doubles) -> list[float]:
    return (1 / np.exp(scores - scores.max(axis=1, keepdims=True)).sum(axis=1)).tolist()
