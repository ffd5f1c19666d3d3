import numpy as np
import torch
from sklearn.kernel_ridge import KernelRidge as Peer

from harken_offline.export import export_module
from harken_offline.heads.kernel import Factor, KernelRidge, choose_support

RANDOM = np.random.default_rng(0)
SUPPORT = torch.tensor(RANDOM.standard_normal((40, 6), np.float32))
SOFT_TARGETS = torch.tensor(RANDOM.random((40, 3), np.float32))
FACTORS = [Factor(slice(3), "squared", 0.2, offset=0.3), Factor(slice(3, 6), "euclidean", 0.5)]


def test_an_exported_head_agrees_with_scikit_learn_on_soft_targets():
    head = KernelRidge(SUPPORT, [Factor(slice(None), "squared", 0.2)], 0.1).fit(SOFT_TARGETS)
    new = 0.9 * SUPPORT.numpy()
    expected = Peer(alpha=0.1, kernel="rbf", gamma=0.2).fit(SUPPORT, SOFT_TARGETS).predict(new)
    graph = export_module(head, [new[:3]], name="head")
    np.testing.assert_allclose(graph(new), expected, atol=1e-4)


def test_holding_a_group_out_equals_fitting_without_it():
    regression, groups = KernelRidge(SUPPORT, FACTORS, 0.25), np.arange(40) % 4
    _, held_out = regression.fit_and_hold_out(SOFT_TARGETS, groups)
    without = regression.fit(SOFT_TARGETS, np.flatnonzero(groups != 1))
    np.testing.assert_allclose(held_out[groups == 1], without(SUPPORT[groups == 1]), atol=1e-3)


def test_far_from_its_support_a_head_gives_nothing():
    head = KernelRidge(SUPPORT, FACTORS, 0.25).fit(SOFT_TARGETS)
    assert head(SUPPORT + 50).abs().max() < 1e-6 < head(SUPPORT).min()


def test_a_rare_kind_stays_in_the_support():
    is_rare = np.arange(1000) < 5
    rows = choose_support(np.column_stack([is_rare, ~is_rare]), 50, np.random.default_rng(0))
    assert len(rows) == 50 and is_rare[rows].sum() == 5
