"""Random decision trees: tests drawn without looking at labels, and label shares in the leaves."""

from dataclasses import dataclass

import numba
import numpy as np
from numpy.typing import NDArray

from harken.arrays import Booleans, Doubles, Floats
from harken.errors import HarkenError
from harken_offline.export import GraphBuilder
from harken_offline.progress import progress

Indices = NDArray[np.int32]

MAX_NODES = 50_000_000
_TREES_PER_BATCH = 200


@dataclass(frozen=True)
class RandomTrees:
    """All trees' nodes in flat arrays.

    A feature above a node's threshold leads to `left + 1`, any other to `left`. A leaf leads to
    itself. It lists its training clips, padded with the number of clips, in place of a share for
    each label; that is far smaller.
    """

    roots: Indices
    feature: Indices
    threshold: Floats
    left: Indices
    leaf: Indices
    members: NDArray[np.int16]
    targets: Floats
    max_depth: int

    @classmethod
    def fit(
        cls,
        features: Floats,
        targets: Booleans,
        *,
        n_trees: int,
        max_depth: int,
        leaf_size: int,
        seed: int,
    ) -> "RandomTrees":
        columns, random = np.ascontiguousarray(features.T), np.random.default_rng(seed)
        batches, n_nodes, n_leaves = [], 0, 0
        for first in progress(range(0, n_trees, _TREES_PER_BATCH), "random trees", unit="batch"):
            n_grown = min(_TREES_PER_BATCH, n_trees - first)
            batch = _grow(columns, n_grown, max_depth, leaf_size, n_nodes, n_leaves, random)
            batches.append(batch)
            n_nodes, n_leaves = n_nodes + len(batch[1]), n_leaves + len(batch[5])
            if (n_most := MAX_NODES * (first + n_grown) // n_nodes) < n_trees:
                raise HarkenError(f"so many clips leave room for about {n_most} trees (n_trees)")
        roots, feature, threshold, left, leaf, members = map(
            np.concatenate, zip(*batches, strict=True)
        )
        shares = targets.astype(np.float32)
        return cls(roots, feature, threshold, left, leaf, members, shares, max_depth)

    def scores(self, features: Floats) -> Doubles:
        """The mean, over trees, of each label's share of the leaf reached."""
        nodes = (self.roots, self.feature, self.threshold, self.left, self.leaf, self.members)
        return _clip_weights(features, len(self.targets), *nodes) @ self.targets / len(self.roots)

    def add_to(self, builder: GraphBuilder, features: str) -> str:
        """All trees take a step at once. ONNX's own tree operator needs many times the memory."""
        op, n_clips = builder.op, len(self.targets)
        feature, threshold, left = map(builder.constant, (self.feature, self.threshold, self.left))
        n_rows = op("Shape", features, end=1)
        node = op("Expand", self.roots, op("Concat", n_rows, [1], axis=0))

        def look_up(table: str, node: str) -> str:
            # GatherElements is several times faster than Gather for single values.
            found = op("GatherElements", table, op("Reshape", node, [-1]))
            return op("Reshape", found, [-1, len(self.roots)])

        for _ in range(self.max_depth):
            value = op("GatherElements", features, look_up(feature, node), axis=1)
            goes_right = builder.cast(op("Greater", value, look_up(threshold, node)), np.int32)
            node = op("Add", look_up(left, node), goes_right)
        members = builder.cast(
            op("Gather", self.members, look_up(builder.constant(self.leaf), node)), np.int32
        )
        is_clip = builder.cast(op("Less", members, np.int32(n_clips)), np.float32)
        shares = op("Div", is_clip, op("ReduceSum", is_clip, [2]))
        weights = op(
            "ScatterElements",
            op("ConstantOfShape", op("Concat", n_rows, [n_clips + 1], axis=0)),
            op("Flatten", members),
            op("Flatten", shares),
            axis=1,
            reduction="add",
        )
        targets = np.pad(self.targets, ((0, 1), (0, 0))) / np.float32(len(self.roots))
        return builder.cast(op("MatMul", weights, targets), np.float64)


@numba.njit(cache=True)
def _grow(
    columns: Floats,
    n_trees: int,
    max_depth: int,
    leaf_size: int,
    first_node: int,
    first_leaf: int,
    random: np.random.Generator,
) -> tuple[Indices, Indices, Floats, Indices, Indices, NDArray[np.int16]]:
    n_features, n_clips = columns.shape
    most_nodes = 2 * n_clips * n_trees
    roots = np.empty(n_trees, np.int32)
    feature, leaf = np.zeros(most_nodes, np.int32), np.zeros(most_nodes, np.int32)
    threshold, left = np.empty(most_nodes, np.float32), np.empty(most_nodes, np.int32)
    members = np.empty((n_clips * n_trees, leaf_size), np.int16)
    order = np.arange(n_clips)
    n_nodes = n_leaves = 0
    for tree in range(n_trees):
        roots[tree] = first_node + n_nodes
        pending = [(n_nodes, 0, n_clips, 0)]
        n_nodes += 1
        while pending:
            node, start, end, depth = pending.pop()
            size, middle = end - start, end
            # A drawn test may not part the clips, as when the feature is constant among them.
            for _ in range(16 if size > leaf_size and depth < max_depth else 0):
                feature[node] = int(random.random() * n_features)
                values = columns[feature[node]]
                one = values[order[start + int(random.random() * size)]]
                other = values[order[start + int(random.random() * size)]]
                threshold[node] = (one + other) / 2
                middle = start
                for at in range(start, end):
                    clip = order[at]
                    order[at], order[middle] = order[middle], clip
                    middle += values[clip] <= threshold[node]
                if start < middle < end:
                    break
            if start < middle < end:
                left[node] = first_node + n_nodes
                pending.append((n_nodes, start, middle, depth + 1))
                pending.append((n_nodes + 1, middle, end, depth + 1))
                n_nodes += 2
                continue
            threshold[node], left[node] = np.inf, first_node + node
            leaf[node] = first_leaf + n_leaves
            if size > leaf_size:
                random.shuffle(order[start:end])  # a random few stand for a crowded leaf
            for slot in range(leaf_size):
                members[n_leaves, slot] = order[start + slot] if slot < size else n_clips
            n_leaves += 1
    return (
        roots,
        feature[:n_nodes].copy(),
        threshold[:n_nodes].copy(),
        left[:n_nodes].copy(),
        leaf[:n_nodes].copy(),
        members[:n_leaves].copy(),
    )


@numba.njit(cache=True)
def _clip_weights(
    features: Floats,
    n_clips: int,
    roots: Indices,
    feature: Indices,
    threshold: Floats,
    left: Indices,
    leaf: Indices,
    members: NDArray[np.int16],
) -> Doubles:
    """How much each training clip counts for each row of `features`, summed over the trees."""
    weights = np.zeros((len(features), n_clips + 1))
    for root in roots:
        for row in range(len(features)):
            node = root
            while left[node] != node:
                node = left[node] + (features[row, feature[node]] > threshold[node])
            clips, size = members[leaf[node]], 0
            for clip in clips:
                size += clip < n_clips
            for clip in clips:
                weights[row, clip] += 1 / size
    return weights[:, :n_clips]
