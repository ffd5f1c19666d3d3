import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import adjusted_rand_score

from harken.clusters.components import NormalInverseWishart
from harken_offline.mixtures import PAPER_MODELS, InfiniteMixture
from harken_offline.mixtures.burn_in import split_greedily
from harken_offline.mixtures.chain import Chain
from harken_offline.mixtures.covariance import CovarianceModel
from harken_offline.mixtures.points import Points
from tests.mixtures.planted import planted


@pytest.mark.parametrize("name", PAPER_MODELS)
@pytest.mark.parametrize(("n_features", "n_clusters"), [(1, 3), (2, 1), (6, 7)])
def test_planted_clusters_are_recovered(name, n_features, n_clusters):
    matrix, truth = planted(700, n_features, n_clusters, model=name)
    model = InfiniteMixture(name, n_sweeps=20, random_state=0).fit(matrix)
    assert model.n_components_ == n_clusters
    assert adjusted_rand_score(truth, model.labels_) > 0.99


@pytest.mark.parametrize(
    ("n_points", "n_features", "n_clusters"), [(30, 2, 3), (300, 60, 4), (2500, 5, 45)]
)
def test_few_points_many_features_and_many_clusters(n_points, n_features, n_clusters):
    matrix, truth = planted(n_points, n_features, n_clusters, model="VVV")
    labels = InfiniteMixture(n_sweeps=20, random_state=0).fit_predict(matrix)
    assert adjusted_rand_score(truth, labels) == 1


def test_a_cluster_too_rare_for_the_first_sample_is_found():
    matrix, truth = planted(40_000, 4, 3)
    matrix[:10], truth[:10] = 30 + np.random.default_rng(0).normal(size=(10, 4)), 3
    model = InfiniteMixture(n_sweeps=40, random_state=0).fit(matrix)
    assert np.flatnonzero(model.labels_ == 3).tolist() == list(range(10))
    assert model.n_components_ == 4


def test_clusters_with_one_centre_are_told_apart_by_their_spread():
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(1000, 5)) * np.repeat([1, 8], 500)[:, None]
    labels = InfiniteMixture(n_sweeps=20, random_state=0).fit_predict(matrix)
    assert adjusted_rand_score(np.arange(1000) // 500, labels) > 0.95


def test_a_rounded_gaussian_is_one_cluster_but_a_recurring_row_is_its_own():
    rng = np.random.default_rng(0)
    model = InfiniteMixture(n_sweeps=20, random_state=0)
    assert model.fit(np.rint(2 * rng.normal(size=(3000, 2))) / 10).n_components_ == 1
    labels = model.fit_predict(np.vstack([rng.normal(size=(300, 4)), np.full((900, 4), -3.0)]))
    assert labels.tolist() == [1] * 300 + [0] * 900


def test_the_best_chain_gives_the_result():
    matrix = np.random.default_rng(0).random((300, 2))
    model = InfiniteMixture(n_sweeps=25, burn_in=5, n_chains=3, random_state=0).fit(matrix)
    assert len(set(model.log_posteriors_)) == 3
    assert model.log_posterior_ == model.log_posteriors_.max()
    assert model.n_components_trace_.shape == (3, 20)
    trace = model.n_components_trace_[model.log_posteriors_.argmax()]
    assert model.n_components_posterior_ == {k: np.mean(trace == k) for k in set(trace)}
    assert np.array_equal(model.labels_, model.predict(matrix))
    assert np.all(np.diff(np.bincount(model.labels_)) <= 0)


def test_given_settings_are_obeyed():
    matrix, _ = planted(400, 2, 6)
    prior = NormalInverseWishart(np.zeros(2), 0.01, 4.0, np.eye(2))
    model = InfiniteMixture(n_sweeps=20, prior=prior, concentration=0.3, max_components=4)
    model.set_params(random_state=0).fit(matrix)
    assert model.n_components_ == model.n_components_trace_.max() == 4
    assert model.concentration_ == pytest.approx(0.3)
    assert_allclose(model.prior_.scale, prior.scale)


def test_at_the_limit_a_better_split_displaces_a_worse():
    rng = np.random.default_rng(0)
    blob = np.arange(800) % 4
    matrix = rng.normal(size=(800, 1)) + np.array([0, 6, 100, 150])[blob, None]
    model = CovarianceModel("VVV", 1, NormalInverseWishart(np.zeros(1), 1e-4, 3.0, np.eye(1)))
    points = Points(matrix, np.full(1, 1e-9), diagonal=False)
    chain = Chain(points, model, np.minimum(blob, 2), rng, max_clusters=3)
    assert split_greedily(chain) == 1
    assert adjusted_rand_score(np.maximum(blob, 1), chain.labels) == 1


def test_the_learnt_prior_expects_clusters_of_the_width_found():
    matrix, _ = planted(1500, 4, 5)
    prior = InfiniteMixture(n_sweeps=10, random_state=0).fit(3 * matrix).prior_
    assert_allclose(prior.scale / prior.dof, 9 * np.eye(4), atol=1.2)
