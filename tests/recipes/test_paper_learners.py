from itertools import combinations

import numpy as np
import pytest
import torch
from scipy.stats import rankdata
from sklearn.svm import SVC

from harken_offline.evaluation import metrics
from harken_offline.recipes.paper import PaperRecipe
from harken_offline.recipes.paper.ensemble import Ensemble, mean_rank
from harken_offline.recipes.paper.presence import Presence
from harken_offline.recipes.paper.scale import FeatureScale
from harken_offline.recipes.paper.svm import PairwiseSVM
from harken_offline.recipes.paper.trees import RandomTrees

RECIPE = PaperRecipe(n_trees=300, n_hidden=64)


def sample(n_clips, seed):
    random = np.random.default_rng(seed)
    targets = random.random((n_clips, 5)) < 0.25
    signatures = np.random.default_rng(0).standard_normal((5, 20))
    return (targets @ signatures + 0.5 * random.standard_normal((n_clips, 20))).astype("f"), targets


def fit(names):
    features, targets = sample(120, seed=1)
    scale = FeatureScale(features)
    scaled = scale(torch.tensor(features))
    learners = [RECIPE.fit_learner(name, scaled, targets) for name in names]
    return Ensemble(scale, learners, Presence(scaled, targets), targets.mean(axis=0))


@pytest.mark.parametrize("names", [["svm"], ["trees"], ["network"], ["svm", "trees", "network"]])
def test_each_graph_ranks_new_clips_as_its_learners_do(names):
    ensemble = fit(names)
    features, targets = sample(60, seed=2)
    scores = ensemble.export([features[:3]])(features)
    alone = [each(ensemble.scale(torch.tensor(features))) for each in ensemble.learners]
    ranks = sum(rankdata(each.float(), axis=1) for each in alone) + ensemble.priors.numpy() / 4
    in_order = (scores.argsort() == ranks.argsort()).all(axis=1)
    assert in_order.mean() > 0.95  # rounding may part two labels that the trees score alike
    assert metrics.auc_labelled(targets, scores) > 0.95
    assert metrics.precision_recall_f1(targets, scores >= 0.5)[2] > 0.8
    assert scores.min() >= 0 and scores.max() <= 1


def test_a_sound_unlike_any_in_training_is_not_detected():
    assert fit(["svm"])(torch.full((1, 20), 50.0)).max() < 0.3


def test_pairs_agree_with_separate_svms():
    (features, targets), (new, _) = sample(80, seed=1), sample(10, seed=2)
    svm = PairwiseSVM(torch.tensor(features), targets, cost=10, gamma=0.5)
    for pair, (first, second) in enumerate(combinations(range(5), 2)):
        rows = targets[:, first] != targets[:, second]
        separate = SVC(C=10, gamma=0.5 / 40).fit(features[rows], targets[rows, first])
        decisions = svm.decisions(torch.tensor(new))[:, pair]
        np.testing.assert_allclose(decisions, separate.decision_function(new), atol=0.01)


def test_a_label_that_never_occurs_alone_loses_to_its_companion():
    targets = np.array([[1, 1], [0, 1], [0, 1]], bool)
    svm = PairwiseSVM(torch.eye(3), targets, cost=1, gamma=1)
    np.testing.assert_allclose(svm(torch.zeros(1, 3)), [[0 + 1 / 6, 1 + 1 / 2]])


def test_the_prior_breaks_a_tie_in_mean_rank_and_nothing_else():
    scores = [torch.tensor([[3, 2, 1]]), torch.tensor([[20, 30, 10]])]
    assert mean_rank(scores, torch.tensor([0.1, 0.2, 0.9]))[0].argsort().tolist() == [2, 0, 1]


def test_full_trees_recall_their_clips_and_survive_identical_ones():
    features, targets = sample(50, seed=1)
    features = torch.tensor(features)
    options = {"n_trees": 250, "max_depth": 50, "leaf_size": 1, "seed": 0}
    trees = RandomTrees(features, targets, **options)
    np.testing.assert_allclose(trees(features), targets, atol=0.01)
    stumps = RandomTrees(0 * features, targets, **options)
    np.testing.assert_allclose(stumps(features[:1])[0], targets.mean(axis=0), atol=0.1)
