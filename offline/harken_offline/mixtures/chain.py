"""The state of one Markov chain over partitions, and the moves that keep its posterior exact."""

import math

import numpy as np

from harken.arrays import Doubles, Integers
from harken.clusters.components import Statistics, log_gamma, log_split_odds
from harken_offline.mixtures.allocation import AnchoredDraw
from harken_offline.mixtures.covariance import CovarianceModel
from harken_offline.mixtures.gaussians import Gaussians
from harken_offline.mixtures.points import Points
from harken_offline.mixtures.splitting import log_odds, log_proposal, propose_halves

MOVES_PER_SWEEP = 2


class Chain:
    """The points' labels, the CRP's concentration, and the covariance shape if one is shared.

    A concentration that is not given is sampled, under a gamma(1, 1) prior.
    """

    def __init__(
        self,
        points: Points,
        model: CovarianceModel,
        labels: Integers,
        rng: np.random.Generator,
        *,
        concentration: float | None = None,
        max_clusters: int | None = None,
    ) -> None:
        self.points, self.rng = points, rng
        self.max_clusters = max_clusters or math.inf
        self._samples_concentration = concentration is None
        self.concentration = concentration or 1.0
        self.set_labels(labels)
        self.set_model(model)

    @property
    def n_clusters(self) -> int:
        return len(self.statistics.count)

    def set_model(self, model: CovarianceModel) -> None:
        self.model, self.shapes = model, model.typical(self.statistics, None).shapes

    def set_labels(self, labels: Integers) -> None:
        used, self.labels = np.unique(labels, return_inverse=True)
        self.statistics = self.points.statistics(self.labels, len(used))

    def sweep(self) -> None:
        """The Gibbs steps, followed by Metropolis-Hastings proposals to split or to merge."""
        self.reassign()
        for _ in range(MOVES_PER_SWEEP):
            if self.rng.random() < 0.5:
                self._try_split()
            else:
                self._try_merge()

    def reassign(self, first: int | None = None) -> None:
        """The Gibbs steps: the concentration, every component, then every label."""
        if self._samples_concentration:
            self._sample_concentration()
        gaussians = self.model.sample(self.statistics, self.shapes, self.rng)
        self.shapes = gaussians.shapes
        first = int(self.rng.integers(len(self.points))) if first is None else first
        draw = AnchoredDraw(self.labels, self.n_clusters, first, self.rng)
        self.statistics = self.points.refit(gaussians, draw, self.typical)[0]
        self.labels = draw.labels

    def typical(self, statistics: Statistics) -> Gaussians:
        return self.model.typical(statistics, self.shapes, hold_shape=True)

    def log_posterior(self) -> float:
        """The log joint density of the data, the partition and what the clusters share."""
        alpha, count = self.concentration, self.statistics.count
        total = len(count) * math.log(alpha) + log_gamma(count).sum()
        total += math.lgamma(alpha) - math.lgamma(alpha + len(self.points))
        total += self.model.log_marginal(self.statistics, self.shapes).sum()
        if self.model.shares != "nothing":
            total += self.model.log_shape_prior(self.shapes)
        return float(total - alpha * self._samples_concentration)

    def log_split_gain(self, first: Statistics, second: Statistics) -> Doubles:
        """The log posterior odds of each pair of clusters against its union."""
        three = Statistics.concatenate([first, second, first + second])
        one, other, union = self.model.log_marginal(three, self.shapes).reshape(3, -1)
        return one + other - union + log_split_odds(first.count, second.count, self.concentration)

    def members(self, pair: list[int]) -> tuple[Integers, Points]:
        """The rows and the points of one cluster, or of two."""
        rows = np.flatnonzero((self.labels == pair[0]) | (self.labels == pair[-1]))
        return rows, self.points.subset(rows)

    def propose(self, members: Points) -> Doubles:
        """Each point's log odds of going to the second half, whatever the present labels."""
        return log_odds(members, propose_halves(members, self.model, self.typical, self.rng))

    def split(self, cluster: int, leaving: Integers, halves: Statistics) -> None:
        self.labels[leaving] = self.n_clusters
        self.statistics = Statistics.concatenate([self.statistics, halves[1:]])
        self.statistics[cluster] = halves[0]

    def merge(self, pairs: list[list[int]]) -> None:
        """Join each of some disjoint pairs of clusters, and renumber them all."""
        target = np.arange(self.n_clusters)
        for kept, gone in pairs:
            self.statistics[kept] = self.statistics[kept] + self.statistics[gone]
            target[gone] = kept
        remaining, renumbered = np.unique(target, return_inverse=True)
        self.labels, self.statistics = renumbered[self.labels], self.statistics[remaining]

    def _try_split(self) -> None:
        cluster = int(self.rng.integers(self.n_clusters))
        if self.statistics.count[cluster] < 2 or self.n_clusters >= self.max_clusters:
            return
        rows, members = self.members([cluster])
        odds = self.propose(members)
        second = self.rng.logistic(size=len(odds)) < odds
        if second.all() or not second.any():
            return
        halves = members.statistics(second, 2)
        gain = self.log_split_gain(halves[:1], halves[1:])[0] - log_proposal(odds, second)
        # One cluster in K was picked; the way back picks one pair in K (K + 1) / 2.
        if gain + math.log(2 / (self.n_clusters + 1)) > -self.rng.exponential():
            self.split(cluster, rows[second], halves)

    def _try_merge(self) -> None:
        if self.n_clusters < 2:
            return
        pair = self.rng.permutation(self.n_clusters)[:2].tolist()
        gain = self.log_split_gain(self.statistics[pair[:1]], self.statistics[pair[1:]])[0]
        margin = self.rng.exponential() - gain - math.log(2 / self.n_clusters)
        if margin <= 0:  # the proposal's probability can only count against the merge
            return
        rows, members = self.members(pair)
        if margin + log_proposal(self.propose(members), self.labels[rows] == pair[1]) > 0:
            self.merge([pair])

    def _sample_concentration(self) -> None:
        """Draw it with the auxiliary variable of Escobar and West (1995)."""
        n_points, n_clusters = len(self.points), self.n_clusters
        rate = 1 - math.log(self.rng.beta(self.concentration + 1, n_points))
        more = self.rng.random() * (n_clusters + n_points * rate) < n_clusters
        self.concentration = float(self.rng.gamma(n_clusters + more) / rate)
