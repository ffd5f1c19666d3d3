"""Any of the learners, merged by mean rank into one classifier graph."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from harken.arrays import Doubles, Floats
from harken.runtime.graph import Graph
from harken_offline.export import check_graph, export_module, trace_module
from harken_offline.recipes.paper.presence import Presence
from harken_offline.recipes.paper.scale import FeatureScale

# The share of a score that depends on the label's rank. The rest is its probability of presence.
_RANK_WEIGHT = 0.1


def mean_rank(scores: Sequence[Tensor], priors: Tensor) -> Tensor:
    """Merge learners' scores, to between 0 and 1. The commoner label wins a tie."""
    # A label's rank is (labels + 1 + those it beats - those that beat it) / 2.
    balance = sum(_leads(each.float()).sign().sum(2) for each in scores)
    ranks = (torch.as_tensor(balance).double() + len(scores) * (len(priors) + 1)) / 2
    return (ranks + priors / 4) / (len(scores) * len(priors) + 0.25)


class Ensemble(nn.Module):
    """Scores labels in the learners' order, each no higher than its probability of presence."""

    def __init__(
        self,
        scale: FeatureScale,
        learners: Sequence[nn.Module],
        presence: Presence,
        priors: Doubles,
    ) -> None:
        super().__init__()
        self.scale, self.learners, self.presence = scale, nn.ModuleList(learners), presence
        self.priors = torch.tensor(priors)

    def forward(self, features: Tensor) -> Tensor:
        scaled = self.scale(features)
        return self._merge([learner(scaled) for learner in self.learners], scaled)

    def export(self, examples: Sequence[Floats]) -> Graph:
        """Check each learner alone, then the merge of what their graphs give.

        Checked as a whole, rounding that swaps two near-equal labels would look like a fault.
        """
        alone = [
            export_module(nn.Sequential(self.scale, each), examples, name=type(each).__name__)
            for each in self.learners
        ]

        def reference(features: Floats) -> Floats:
            scores = [torch.tensor(graph(features)) for graph in alone]
            return self._merge(scores, self.scale(torch.tensor(features))).numpy()

        graph = trace_module(self, examples[0])
        return check_graph(graph, reference, examples, name="classifier")

    def _merge(self, scores: Sequence[Tensor], scaled: Tensor) -> Tensor:
        rank = mean_rank(scores, self.priors)
        # No label may score above the presence of any that ranks ahead of it.
        ceiling = torch.maximum(self.presence(scaled)[:, None], (_leads(rank) > 0).double()).amin(2)
        return (ceiling * (1 - _RANK_WEIGHT + _RANK_WEIGHT * rank)).float()


def _leads(values: Tensor) -> Tensor:
    """By how much each label's value exceeds each other's, shaped (windows, labels, labels)."""
    return values[:, :, None] - values[:, None]
