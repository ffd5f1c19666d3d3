"""The online Chinese restaurant process: each vector joins a cluster or opens one."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from harken.arrays import Floats, Integers
from harken.clusters.components import Statistics
from harken.clusters.part import ClusterPart
from harken.clusters.repeats import RepeatFinder
from harken.clusters.scoring import best_rows, predictive_densities, score_table, with_empty_cluster
from harken.clusters.state import RECENT_VECTORS, CRPState, dump_state, parse_state
from harken.clusters.upkeep import Change, make_room, review

# A cluster with a lower count than this is updated after each vector, and not after each batch.
_YOUNG_COUNT = 4
_NEW = -1


class _UpdateIntervals(NamedTuple):
    """Numbers of vectors, counted from the first ever, so blocks and restarts change nothing."""

    batch: int  # clusters learn this many at a time
    review: int  # one cluster is tried for a split or a merge this often; 0 is never
    memory: int  # a cluster's weight stops here, so it follows drift and leaves room for others


_UNIT_INTERVALS = _UpdateIntervals(batch=64, review=128, memory=1000)
# Frames vary continuously and form no distinct kinds, so splits and merges would mean nothing.
_FRAME_INTERVALS = _UpdateIntervals(batch=256, review=0, memory=100_000)


class Assignment(NamedTuple):
    """`changes` take effect after this vector."""

    cluster: int
    probability: float
    new: bool = False
    changes: tuple[Change, ...] = ()


class OnlineCRP:
    """Starts from a model's mixture, or from the `dump` of an earlier run with the same model.

    Memory and the time for a vector are bounded. Raises `StateError` for any other `state`.

    Each variant of a cluster is learnt separately. So the numbers in its state are those of
    Gaussians, and are translated to cluster numbers only in what it returns.
    """

    def __init__(self, part: ClusterPart, *, state: bytes | None = None) -> None:
        self._mixture = mixture = part.mixture.by_component()
        self._has_variants = part.mixture.variants is not None
        self._model_numbers = part.mixture.component_numbers.tolist()
        self._n_extra = len(self._model_numbers) - len(part.mixture.clusters.count)
        self._intervals = _UNIT_INTERVALS if part.units else _FRAME_INTERVALS
        self._memory = CRPState.initial(mixture) if state is None else parse_state(state, mixture)
        # The last row of the table is for a new cluster.
        clusters = self._memory.clusters
        self._table = score_table(predictive_densities(mixture, with_empty_cluster(clusters)))
        self._label_rows()
        self._repeat_finder = (
            RepeatFinder(mixture, max_vectors=self._intervals.batch) if part.units else None
        )

    @property
    def numbers(self) -> list[int]:
        """The clusters that now exist."""
        return sorted(set(map(self._cluster_number, self._memory.numbers.tolist())))

    @property
    def n_heard(self) -> int:
        """How many vectors have been assigned, earlier runs included."""
        return self._memory.n_heard

    def skip_numbers(self, highest: int) -> None:
        """Give no new cluster a number up to this one, since those have meant something else."""
        self._memory.next_number = max(self._memory.next_number, highest + self._n_extra + 1)

    def dump(self) -> bytes:
        """A CRP started from these bytes goes on exactly as this one does."""
        return dump_state(self._memory, self._mixture)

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
            n_left_in_batch = self._intervals.batch - self._memory.n_heard % self._intervals.batch
            assignments += self._assign_some(vectors[len(assignments) :][:n_left_in_batch])
        return list(map(self._in_clusters, assignments)) if self._n_extra else assignments

    def _cluster_number(self, number: int) -> int:
        is_models = 1 <= number <= len(self._model_numbers)
        return self._model_numbers[number - 1] if is_models else number - self._n_extra

    def _in_clusters(self, assignment: Assignment) -> Assignment:
        number, probability, new, changes = assignment
        changes = tuple(Change(kind, *map(self._cluster_number, pair)) for kind, *pair in changes)
        return Assignment(self._cluster_number(number), probability, new, changes)

    def _assign_some(self, vectors: Floats) -> list[Assignment]:
        """Assign vectors up to the first that changes a cluster."""
        memory = self._memory
        rows, scores, probabilities = best_rows(self._table, vectors, self._row_clusters)
        is_young = self._is_young[rows]
        n_taken = int(is_young.argmax()) + 1 if is_young.any() else len(rows)
        numbers = self._numbers[rows[:n_taken]]
        repeats = self._repeat_finder and self._repeat_finder.first(
            memory, vectors[:n_taken], numbers, scores[:n_taken]
        )
        if repeats:
            n_taken = repeats[0] + 1
        assignments = list(map(Assignment, numbers[:n_taken].tolist(), probabilities))

        slot = memory.n_heard % RECENT_VECTORS  # a batch never wraps round the ring
        memory.recent[slot : slot + n_taken] = vectors[:n_taken]
        memory.recent_numbers[slot : slot + n_taken] = numbers[:n_taken]
        memory.n_heard += n_taken
        if repeats or is_young[n_taken - 1] or memory.n_heard % self._intervals.batch == 0:
            assignments[-1] = self._settle(assignments[-1], repeats[1] if repeats else None)
        return assignments

    def _settle(self, last: Assignment, repeat_slots: Integers | None) -> Assignment:
        """Bring the clusters up to date, and return the last vector's final assignment."""
        memory, (number, probability, _, changes) = self._memory, last
        new = number == _NEW or repeat_slots is not None
        if new:
            number = memory.add(memory.clusters[0].scaled(0))
            memory.recent_numbers[(memory.n_heard - 1) % RECENT_VECTORS] = number
        changed = self._learn()
        if repeat_slots is not None:
            memory.clusters[-1] = memory.clusters[-1] + Statistics.of(memory.recent[repeat_slots])
            memory.recent_numbers[repeat_slots] = number
            changes += (Change("split", last.cluster, number),)
        if self._intervals.review and memory.n_heard % self._intervals.review == 0:
            changes += review(memory, self._mixture, has_variants=self._has_variants)
        changes += make_room(memory, self._mixture)
        self._update_table([*changed, *(each for change in changes for each in change[1:])])
        return Assignment(number, probability, new, changes)

    def _learn(self) -> list[int]:
        """Add the vectors heard since the last time to their clusters; return their numbers."""
        memory = self._memory
        slot = memory.n_learned % RECENT_VECTORS
        slots = slice(slot, slot + memory.n_heard - memory.n_learned)
        members = memory.numbers[:, None] == memory.recent_numbers[slots]
        rows = members.any(axis=1).nonzero()[0]
        heard = Statistics.of(memory.recent[slots], members[rows])
        grown = memory.clusters[rows] + heard
        memory.clusters[rows] = grown.scaled(np.minimum(1, self._intervals.memory / grown.count))
        memory.last_heard[rows] = memory.n_learned = memory.n_heard
        memory.unreviewed[rows] += heard.count.astype(np.int64)
        return memory.numbers[rows].tolist()

    def _update_table(self, changed: list[int]) -> None:
        """Match the score table to the state, computing only the rows of `changed` clusters."""
        clusters, numbers = self._memory.clusters, self._memory.numbers
        if not np.array_equal(numbers, self._numbers[:-1]):
            self._table = self._table[np.append(self._numbers[:-1].searchsorted(numbers), -1)]
        rows = (numbers[:, None] == changed).any(axis=1).nonzero()[0]
        self._table[rows] = score_table(predictive_densities(self._mixture, clusters[rows]))
        self._label_rows()

    def _label_rows(self) -> None:
        self._numbers = np.append(self._memory.numbers, _NEW)
        numbers = map(self._cluster_number, self._numbers.tolist())
        self._row_clusters = np.array(list(numbers)) if self._n_extra else None
        self._is_young = np.append(self._memory.clusters.count < _YOUNG_COUNT, True)
