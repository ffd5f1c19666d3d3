"""Any of the learners, merged by mean rank into one classifier graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.stats import rankdata

from harken.arrays import Doubles, Floats
from harken.runtime.graph import Graph
from harken_offline.classifiers.kernel import Distances, FeatureScale
from harken_offline.classifiers.network import Network
from harken_offline.classifiers.presence import Presence
from harken_offline.classifiers.svm import PairwiseSVM
from harken_offline.classifiers.trees import RandomTrees
from harken_offline.export import GraphBuilder, check_graph

Learner = PairwiseSVM | RandomTrees | Network

# How much lower the last label scores than the first, for its place alone.
_RANK_WEIGHT = 0.1


def learner_scores(learner: Learner, scaled: Floats, distances: Distances) -> Doubles:
    if isinstance(learner, PairwiseSVM):
        return learner.scores(distances(scaled))
    return learner.scores(scaled)


def mean_rank(scores: Sequence[Doubles], priors: Doubles) -> Doubles:
    """Merge learners' scores, to between 0 and 1. The commoner label wins a tie."""
    ranks = sum(rankdata(each, axis=1) for each in scores) + priors / 4
    return ranks / (len(scores) * len(priors) + 0.25)


@dataclass(frozen=True)
class Ensemble:
    """Scores labels in the learners' order, each no higher than its probability of presence."""

    scale: FeatureScale
    distances: Distances
    learners: Sequence[Learner]
    presence: Presence
    priors: Doubles

    def _alone(self, learner: Learner, features: Floats) -> Doubles:
        return learner_scores(learner, self.scale(features), self.distances)

    def scores(self, features: Floats) -> Doubles:
        return self._merge([self._alone(each, features) for each in self.learners], features)

    def export(self, examples: Sequence[Floats]) -> Graph:
        """Check each learner alone, then the merge of what they gave.

        Checked as a whole, rounding that swaps two near-equal labels would look like a fault.
        """
        alone = [self._checked_scores(learner, examples) for learner in self.learners]
        by_example = dict(zip(map(id, examples), zip(*alone, strict=True), strict=True))

        def reference(features: Floats) -> Doubles:
            return self._merge(by_example[id(features)], features)

        return check_graph(
            self._graph(self.learners, merged=True), reference, examples, name="classifier"
        )

    def _checked_scores(self, learner: Learner, examples: Sequence[Floats]) -> list[Doubles]:
        graph = self._graph([learner], merged=False)
        check_graph(graph, partial(self._alone, learner), examples, name=type(learner).__name__)
        return [graph(features) for features in examples]

    def _merge(self, scores: Sequence[Doubles], features: Floats) -> Doubles:
        rank = mean_rank(scores, self.priors)
        presence = self.presence.probabilities(self.distances(self.scale(features)))
        is_behind = rank[:, None, :] < rank[:, :, None]
        ceiling = np.where(is_behind, 1, presence[:, None, :]).min(axis=2)
        return ceiling * (1 - _RANK_WEIGHT + _RANK_WEIGHT * rank)

    def _graph(self, learners: Sequence[Learner], *, merged: bool) -> Graph:
        builder = GraphBuilder(len(self.scale.mean))
        op = builder.op
        scaled = self.scale.add_to(builder, builder.input)
        distances = self.distances.add_to(builder, scaled)
        scores = [
            learner.add_to(builder, distances if isinstance(learner, PairwiseSVM) else scaled)
            for learner in learners
        ]
        if not merged:
            return builder.graph(builder.cast(scores[0], np.float32))

        def lead(values: str) -> str:
            """Of each label over each other, shaped (windows, labels, labels)."""
            return op("Sub", op("Unsqueeze", values, [2]), op("Unsqueeze", values, [1]))

        # A label's rank is (labels + 1 + those it beats - those that beat it) / 2.
        n_labels, n_learners = len(self.priors), len(learners)
        signs = [op("Sign", lead(builder.cast(each, np.float32))) for each in scores]
        balance = builder.cast(op("ReduceSum", op("Sum", *signs), [2], keepdims=0), np.float64)
        doubled = op("Add", balance, n_learners * (n_labels + 1) + self.priors / 2)
        rank = op("Div", doubled, 2 * n_learners * n_labels + 0.5)
        presence = op("Unsqueeze", self.presence.add_to(builder, distances), [1])
        ahead = op("Where", op("Greater", lead(rank), 0.0), 1.0, presence)
        weight = op("Add", op("Mul", rank, _RANK_WEIGHT), 1 - _RANK_WEIGHT)
        score = op("Mul", op("ReduceMin", ahead, [2], keepdims=0), weight)
        return builder.graph(builder.cast(score, np.float32))
