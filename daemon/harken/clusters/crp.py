"""The online Chinese restaurant process: each vector joins a cluster or opens one."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from harken.arrays import Floats
from harken.clusters.components import Statistics
from harken.clusters.memory import RECENT_VECTORS, Memory, dump_memory, parse_memory
from harken.clusters.part import ClusterPart
from harken.clusters.scoring import best_rows, predictive_densities, score_table, with_empty_cluster
from harken.clusters.upkeep import Change, make_room, review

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


class OnlineCRP:
    """Starts from a model's mixture, or from the `dump` of an earlier run with the same model.

    Memory and the time for a vector are bounded. Raises `StateError` for any other `state`.
    """

    def __init__(self, part: ClusterPart, *, state: bytes | None = None) -> None:
        self._mixture = mixture = part.mixture
        self._pace = _UNIT_PACE if part.units else _FRAME_PACE
        self._memory = Memory.initial(mixture) if state is None else parse_memory(state, mixture)
        # The last row of the table is for a new cluster. Lists beat arrays one item at a time.
        clusters = self._memory.clusters
        self._table = score_table(predictive_densities(mixture, with_empty_cluster(clusters)))
        self._numbers: list[int] = self._memory.numbers.tolist()
        self._is_young = _young_rows(clusters)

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
        return dump_memory(self._memory, self._mixture)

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
        assignments: list[Assignment] = []
        for row, probability in zip(*best_rows(self._table, vectors), strict=True):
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
        memory.clusters[rows] = grown.scaled(np.minimum(1, pace.memory / grown.count))
        memory.last_heard[rows] = memory.n_learned = memory.n_heard
        memory.unreviewed[rows] += heard.count.astype(np.int64)
        changed = memory.numbers[rows].tolist()

        is_review_due = pace.review and memory.n_heard % pace.review == 0
        changes = review(memory, self._mixture) if is_review_due else ()
        changes += make_room(memory, self._mixture)
        self._update_table({*changed, *(number for change in changes for number in change[1:])})
        return changes

    def _update_table(self, changed: set[int]) -> None:
        """Follow the memory, working out only the rows of the `changed` clusters again."""
        clusters, numbers = self._memory.clusters, self._memory.numbers.tolist()
        if numbers != self._numbers:
            self._table = self._table[[*np.searchsorted(self._numbers, numbers), -1]]
            self._numbers = numbers
        rows = np.array([row for row, number in enumerate(numbers) if number in changed], np.int64)
        self._table[rows] = score_table(predictive_densities(self._mixture, clusters[rows]))
        self._is_young = _young_rows(clusters)


def _young_rows(clusters: Statistics) -> list[bool]:
    return [*(clusters.count < _YOUNG_COUNT).tolist(), True]
