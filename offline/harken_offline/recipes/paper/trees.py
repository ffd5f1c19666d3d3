"""Random decision trees: tests drawn without looking at labels, and label shares in the leaves."""

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from harken.arrays import Booleans, Floats
from harken.errors import HarkenError
from harken_offline.progress import progress

Indices = NDArray[np.int32]

MAX_NODES = 50_000_000
_TREES_PER_BATCH = 200
_MAX_TRIES_PER_SPLIT = 16


class RandomTrees(nn.Module):
    """Gives the mean, over trees, of each label's share of the leaf reached.

    All trees' nodes lie in flat arrays. A feature above a node's threshold leads to `left + 1`,
    any other to `left`. A leaf leads to itself. It lists its training clips, padded with the
    number of clips, in place of a share for each label; that is far smaller.
    """

    def __init__(
        self,
        scaled: Tensor,
        targets: Booleans,
        *,
        n_trees: int,
        max_depth: int,
        leaf_size: int,
        seed: int,
    ) -> None:
        super().__init__()
        columns, random = scaled.T.contiguous().numpy(), np.random.default_rng(seed)
        batches, n_nodes, n_leaves = [], 0, 0
        for first in progress(range(0, n_trees, _TREES_PER_BATCH), "random trees", unit="batch"):
            n_grown = min(_TREES_PER_BATCH, n_trees - first)
            batch = _grow(columns, n_grown, max_depth, leaf_size, n_nodes, n_leaves, random)
            batches.append(batch)
            n_nodes, n_leaves = n_nodes + len(batch[1]), n_leaves + len(batch[5])
            if (n_most := MAX_NODES * (first + n_grown) // n_nodes) < n_trees:
                raise HarkenError(f"so many clips leave room for about {n_most} trees (n_trees)")
        self.roots, self.feature, self.threshold, self.left, self.leaf, self.members = (
            # As parameters, each is stored once in the graph however many steps read it.
            nn.Parameter(torch.from_numpy(np.concatenate(arrays)), requires_grad=False)
            for arrays in zip(*batches, strict=True)
        )
        self._shares = torch.tensor(np.pad(targets, ((0, 1), (0, 0)))).float() / n_trees
        self._max_depth = max_depth

    def forward(self, scaled: Tensor) -> Tensor:
        """All trees take a step at once. ONNX's own tree operator needs many times the memory."""
        n_rows, n_clips = scaled.shape[0], len(self._shares) - 1
        node = self.roots.expand(n_rows, -1)

        def look_up(table: Tensor) -> Tensor:
            # In onnxruntime `gather` is several times faster than indexing, for single values.
            return table.gather(0, node.reshape(-1)).reshape(-1, len(self.roots))

        for _ in range(self._max_depth):
            goes_right = scaled.gather(1, look_up(self.feature)) > look_up(self.threshold)
            node = look_up(self.left) + goes_right.int()
        members = self.members[look_up(self.leaf)].long()
        is_clip = (members < n_clips).float()
        weights = is_clip / is_clip.sum(2, keepdim=True)
        totals = scaled.new_zeros(n_rows, n_clips + 1)
        return totals.scatter_add(1, members.flatten(1), weights.flatten(1)) @ self._shares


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
            for _ in range(_MAX_TRIES_PER_SPLIT if size > leaf_size and depth < max_depth else 0):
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
