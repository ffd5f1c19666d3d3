import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from harken.clusters.components import (
    InverseWishart,
    NormalInverseWishart,
    Statistics,
    log_split_odds,
)

SCALE = np.array([[2.0, 0.5, 0.0], [0.5, 1.0, 0.2], [0.0, 0.2, 3.0]])
PRIOR = NormalInverseWishart(np.array([1.0, 0.0, -1.0]), 0.3, 5.5, SCALE)
POINTS = np.random.default_rng(0).normal(size=(12, 3)) @ SCALE
LABELS = np.arange(12) % 3


@pytest.mark.parametrize("diagonal", [False, True])
@pytest.mark.parametrize("cut", [0, 1, 7, 12])
def test_statistics_add_up_even_far_from_the_origin(diagonal, cut):
    far = POINTS + 1e8
    first, second = (Statistics.of(part, diagonal=diagonal) for part in np.split(far, [cut]))
    both = first + second
    scatter = np.cov(POINTS.T, bias=True) * 12
    assert both.count == 12
    assert_allclose(both.mean - 1e8, POINTS.mean(axis=0), atol=1e-6)
    assert_allclose(both.scatter, np.diag(scatter) if diagonal else scatter, atol=1e-5)


def test_weights_labels_and_scaling_agree():
    weighted = Statistics.of(POINTS, 0.5 * (np.arange(3)[:, None] == LABELS))
    labelled = Statistics.by_label(POINTS, LABELS, 3).scaled(0.5)
    assert_allclose(weighted.count, [2, 2, 2])
    assert_allclose(weighted.mean, labelled.mean)
    assert_allclose(weighted.scatter, labelled.scatter)


def test_predictive_is_scipys_student_t():
    posterior = PRIOR.posterior(Statistics.by_label(POINTS, LABELS, 3))
    densities = posterior.predictive().log_density(POINTS)
    for k in range(3):
        dof, weight = posterior.dof[k] - 2, posterior.mean_weight[k]
        shape = posterior.scale[k] * (weight + 1) / (weight * dof)
        expected = stats.multivariate_t(posterior.mean[k], shape, dof).logpdf(POINTS)
        assert_allclose(densities[:, k], expected)
    assert_allclose(posterior.predictive().log_density(POINTS[4]), densities[4])


def test_marginal_is_the_product_of_predictives():
    steps = [
        PRIOR.posterior(Statistics.of(POINTS[:i])).predictive().log_density(POINTS[i])
        for i in range(12)
    ]
    assert_allclose(PRIOR.log_marginal(Statistics.of(POINTS)), sum(steps))


def test_inverse_wishart_is_scipys():
    ours, theirs = InverseWishart(9.0, SCALE), stats.invwishart(9.0, SCALE)
    assert_allclose(ours.log_density(np.eye(3) + 0.1), theirs.logpdf(np.eye(3) + 0.1))
    assert_allclose(ours.mode(), theirs.mode())
    draws = InverseWishart(9.0, np.tile(SCALE, (20_000, 1, 1))).sample(np.random.default_rng(0))
    assert_allclose(draws.mean(axis=0), theirs.mean(), atol=0.015)


def test_split_odds_follow_the_seating_rule():
    # Seating 2 + 3 guests has weight a * 1 * a * 1 * 2; seating 5 has a * 1 * 2 * 3 * 4.
    assert_allclose(np.exp(log_split_odds(2, 3, 0.7)), 0.7 * 2 / 24)
