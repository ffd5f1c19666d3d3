"""Burn-in: a greedy search that brings a chain to a good partition. Its states are not samples.

An exact sampler needs very long to undo a needless split of a large cluster. The search instead
takes every split and merge that raises an estimate of the evidence with the labels summed out.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from harken.arrays import Booleans, Integers
from harken.clusters.components import Statistics
from harken_offline.mixtures.allocation import normalise
from harken_offline.mixtures.chain import Chain
from harken_offline.mixtures.covariance import CovarianceModel
from harken_offline.mixtures.points import Points
from harken_offline.mixtures.priors import learn_prior
from harken_offline.mixtures.seeding import seed_labels
from harken_offline.mixtures.splitting import log_odds, log_proposal

_FIRST_STAGE_POINTS = 1500  # at least; each later stage has `_GROWTH` times as many
_FIRST_STAGE_SWEEPS = 40
_GROWTH = 4
_QUIET_ROUNDS = 2  # the search has settled after so many rounds with no split or merge
_MERGE_CANDIDATES = 2  # the nearest neighbours that each cluster is tried with
_MAX_SEEDS = 32
_OVERLAP_PER_POINT = 0.03  # nats of label cost, above which the clusters count as overlapping

NewChain = Callable[[Points, CovarianceModel, Integers], Chain]


class _Split(NamedTuple):
    gain: float
    cluster: int
    leaving: Integers
    halves: Statistics


def _stage_sizes(n_points: int) -> list[int]:
    """The search starts on a sample, where it is cheap and the chain moves freely."""
    sizes = [n_points]
    while sizes[0] >= _GROWTH * _FIRST_STAGE_POINTS:
        sizes.insert(0, sizes[0] // _GROWTH)
    return sizes


def first_chain(
    points: Points,
    model: CovarianceModel,
    new_chain: NewChain,
    rng: np.random.Generator,
    max_clusters: int | None,
) -> Chain:
    """A settled chain on the first stage of the points. A model with no prior learns one."""
    first = points.subset(slice(_stage_sizes(len(points))[0]), points.centre)

    def settled(labels: Integers) -> Chain:
        statistics = first.statistics(labels, labels.max() + 1)[np.unique(labels)]
        # Small clusters make a shared covariance small, which in turn keeps them from merging.
        free = model.unshared()
        chain = new_chain(first, learn_prior(free, statistics) if model.flat else free, labels)
        _settle(chain, _FIRST_STAGE_SWEEPS, learns_prior=model.flat)
        if model.shares != "nothing":
            chain.set_model(learn_prior(model, chain.statistics) if model.flat else model)
            _settle(chain, _FIRST_STAGE_SWEEPS, learns_prior=model.flat)
        return chain

    # Start with too many clusters: they show how wide one is, and merging is easier than splitting.
    n_seeds = min(math.isqrt(len(first)), _MAX_SEEDS, max_clusters or _MAX_SEEDS)
    merged = settled(seed_labels(first, n_seeds, rng))
    if _total_label_cost(merged) < _OVERLAP_PER_POINT * len(first):
        return merged
    # Overlapping clusters may be pieces of one Gaussian, although no two of them gain by merging.
    # A second search, which starts from one cluster, finds that out.
    divided = settled(np.zeros(len(first), dtype=np.int64))
    return max(merged, divided, key=lambda chain: chain.log_posterior() + _total_label_cost(chain))


def burn_in(chain: Chain, points: Points, n_sweeps: int, *, learns_prior: bool) -> None:
    """Grow the first chain, stage by stage, to hold all the points."""
    later = _stage_sizes(len(points))[1:]
    share = max(n_sweeps // len(later), 1) if later else 0
    for size in later:
        chain.points = points if size == len(points) else points.subset(slice(size), points.centre)
        # With `first=0` every anchor is an old point, so the padded labels are drawn, never read.
        chain.labels = np.pad(chain.labels, (0, size - len(chain.labels)))
        chain.reassign(first=0)
        n_sweeps -= 1 + _settle(chain, share - 1, learns_prior=learns_prior)
    for _ in range(n_sweeps):
        chain.reassign()


def _settle(chain: Chain, max_sweeps: int, *, learns_prior: bool) -> int:
    """Search until nothing changes; return the number of sweeps that took."""
    quiet = n_sweeps = 0
    while quiet < _QUIET_ROUNDS and n_sweeps + 2 <= max_sweeps:
        if learns_prior:
            chain.model = learn_prior(chain.model, chain.statistics)
        chain.reassign()
        chain.reassign()
        n_sweeps += 2
        n_clusters, n_merges = chain.n_clusters, merge_greedily(chain)
        # While the first guess is still shrinking fast, looking for splits is wasted.
        n_splits = split_greedily(chain) if 8 * n_merges <= n_clusters else 0
        quiet = 0 if n_merges or n_splits else quiet + 1
    return n_sweeps


def _label_cost(chain: Chain, members: Points, halves: Statistics, second: Booleans) -> float:
    """Minus the log probability of the members' labels, given the two halves.

    Adding it to the log posterior of a split estimates the evidence with the labels summed out.
    """
    return -log_proposal(log_odds(members, chain.typical(halves)), second)


def _total_label_cost(chain: Chain) -> float:
    """Minus the log probability of all the labels, given the clusters."""
    table = chain.points.table(chain.typical(chain.statistics))
    own = table[chain.labels, np.arange(len(chain.labels))]
    return float((normalise(table) - own).sum())


def _gainful_splits(chain: Chain) -> Iterator[_Split]:
    """One attempt to split each cluster; yields those that would raise the evidence."""
    for cluster in np.flatnonzero(chain.statistics.count >= 2).tolist():
        rows, members = chain.members([cluster])
        second = chain.rng.logistic(size=len(rows)) < chain.propose(members)
        if second.any() and not second.all():
            halves = members.statistics(second, 2)
            gain = chain.log_split_gain(halves[:1], halves[1:])[0]
            if (gain := gain + _label_cost(chain, members, halves, second)) > 0:
                yield _Split(gain, cluster, rows[second], halves)


def _merge_candidates(chain: Chain, max_loss: float) -> list[tuple[float, list[int]]]:
    """Disjoint pairs of neighbours whose merging loses less evidence than `max_loss`."""
    statistics, n_clusters = chain.statistics, chain.n_clusters
    if n_clusters < 2:
        return []
    centres = Points(statistics.mean, chain.points.ridge, diagonal=chain.points.diagonal)
    affinity = centres.table(chain.typical(statistics))
    np.fill_diagonal(affinity, -np.inf)
    neighbours = np.argsort(-affinity, axis=0)[: min(_MERGE_CANDIDATES, n_clusters - 1)]
    clusters = np.tile(np.arange(n_clusters), len(neighbours))
    pairs = np.unique(np.sort(np.column_stack([neighbours.ravel(), clusters]), axis=1), axis=0)
    least = chain.log_split_gain(statistics[pairs[:, 0]], statistics[pairs[:, 1]])

    def label_cost(pair: list[int]) -> float:
        rows, members = chain.members(pair)
        return _label_cost(chain, members, statistics[pair], chain.labels[rows] == pair[1])

    candidates = zip(least[least < max_loss], pairs[least < max_loss].tolist(), strict=True)
    merges: list[tuple[float, list[int]]] = []
    taken: set[int] = set()
    for total, pair in sorted((bound + label_cost(pair), pair) for bound, pair in candidates):
        if total < max_loss and taken.isdisjoint(pair):
            merges.append((total, pair))
            taken.update(pair)
    return merges


def merge_greedily(chain: Chain) -> int:
    pairs = [pair for _, pair in _merge_candidates(chain, 0)]
    chain.merge(pairs)
    return len(pairs)


def split_greedily(chain: Chain) -> int:
    """Make the splits that gain, the best first, and return their number.

    At the limit on clusters, a split is made only if it gains more than a merge elsewhere loses.
    """
    splits = sorted(_gainful_splits(chain), key=lambda split: -split.gain)
    room = int(min(chain.max_clusters - chain.n_clusters, len(splits)))
    accepted, waiting = splits[:room], splits[room:]
    taken, pairs = {split.cluster for split in accepted}, []
    for loss, pair in _merge_candidates(chain, waiting[0].gain) if waiting else []:
        split = next((split for split in waiting if split.cluster not in {*taken, *pair}), None)
        if split and split.gain > loss and taken.isdisjoint(pair):
            accepted.append(split)
            pairs.append(pair)
            taken.update([split.cluster, *pair])
    for split in accepted:
        chain.split(split.cluster, split.leaving, split.halves)
    chain.merge(pairs)
    return len(accepted)
