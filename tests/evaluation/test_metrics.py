import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from harken_offline.evaluation import metrics

TARGETS = np.array([[1, 0, 0], [0, 1, 1], [0, 0, 0], [1, 0, 0]], bool)
SCORES = np.array([[0.9, 0.2, 0.1], [0.5, 0.5, 0.1], [0.3, 0.2, 0.1], [np.nan, 0.2, 0.1]])


def test_figures_worked_by_hand():
    assert metrics.auc_labelled(TARGETS, SCORES) == (1 + 0.25) / 2
    assert metrics.auc(TARGETS, SCORES) == (1 + 0.25 + 1) / 3
    assert metrics.top_k(TARGETS, SCORES, 1) == 1 / 3
    assert metrics.top_k(TARGETS, SCORES, 3) == 2 / 3
    assert metrics.best_cut_f1(TARGETS, SCORES) == pytest.approx((1 + 0.8 + 0) / 3)
    assert metrics.precision_recall_f1(TARGETS, SCORES >= 0.5) == (2 / 3, 2 / 4, 4 / 7)
    assert metrics.average_precisions(TARGETS, SCORES)[0] == (1 + 2 / 4) / 2
    assert metrics.confusions(TARGETS, SCORES).tolist() == [[1, 1, 0], [0.5, 0, 0], [0.5, 0, 0]]


@given(st.integers(0, 1000))
def test_auc_agrees_with_scikit_learn_among_ties(seed):
    random = np.random.default_rng(seed)
    targets, scores = random.random((4, 8)) < 0.3, random.integers(4, size=(4, 8)).astype(float)
    targets[:, :2] = [True, False]
    wanted = roc_auc_score(targets, scores, average="samples")
    assert metrics.auc(targets, scores) == pytest.approx(wanted)


def test_one_class_has_no_ranking():
    assert metrics.auc(TARGETS[:, :1], SCORES[:, :1]) is None
