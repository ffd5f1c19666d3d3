import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from scipy.stats import invgamma, invwishart, multivariate_normal
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

from benchmarks.mixtures_peers import run_mclust
from harken.clusters.components import NormalInverseWishart
from harken_offline.mixtures import PAPER_MODELS, FiniteMixture
from tests.mixtures.planted import planted
from tests.support import require_program

OVERLAPPING, TRUTH = planted(400, 3, 3, model="VVV", gap=2.0)
START = np.where(np.arange(400) % 3 == 0, np.arange(400) // 3 % 3, TRUTH)


@pytest.mark.parametrize("method", ["ml", "map"])
@pytest.mark.parametrize("name", PAPER_MODELS)
@pytest.mark.parametrize("seed", range(2))
def test_em_never_lowers_its_objective(name, method, seed):
    model = FiniteMixture(4 + 8 * seed, name, method=method, max_iter=25, tol=0, random_state=seed)
    objectives = model.fit(OVERLAPPING).lower_bounds_
    assert np.diff(objectives).min() > -1e-10
    assert objectives[-1] > objectives[0] + 1e-3


def sklearn_from(matrix, labels, kind, n_iterations):
    """scikit-learn's EM, started with an M step on this partition."""

    class Started(GaussianMixture):
        def _initialize_parameters(self, X, *_, **options):
            self._initialize(X, np.eye(self.n_components)[labels], **options)

    model = Started(labels.max() + 1, covariance_type=kind, max_iter=n_iterations, tol=0)
    with pytest.warns(ConvergenceWarning):
        return model.set_params(reg_covar=0).fit(matrix)


@pytest.mark.parametrize("kind", ["spherical", "diag", "tied", "full"])
@pytest.mark.parametrize(
    ("n_points", "n_features", "tolerance"),
    [(400, 3, 1e-6), (9000, 40, 1e-4), (1500, 50, 1e-4)],
    ids=["double precision", "single precision in blocks", "many features"],
)
def test_em_follows_scikit_learn(kind, n_points, n_features, tolerance):
    matrix, labels = planted(n_points, n_features, 3, model="VVV")
    matrix -= 0.9 * np.array([matrix[labels == k].mean(axis=0) for k in range(3)])[labels]
    labels[::2] = np.arange(len(labels[::2])) % 3
    theirs = sklearn_from(matrix, labels, kind, 4)
    ours = FiniteMixture(3, kind, max_iter=4, tol=0).fit(matrix, initial_labels=labels)
    assert_allclose(ours.weights_, theirs.weights_, atol=tolerance)
    assert_allclose(ours.means_, theirs.means_, atol=tolerance)
    assert_allclose(ours.lower_bound_, theirs.lower_bound_, atol=tolerance)
    assert_allclose(ours.score_samples(matrix), theirs.score_samples(matrix), atol=30 * tolerance)
    assert_allclose(ours.predict_proba(matrix), theirs.predict_proba(matrix), atol=10 * tolerance)
    assert_allclose(ours.bic(matrix), theirs.bic(matrix), rtol=1e-6)
    assert_allclose(ours.aic(matrix), theirs.aic(matrix), rtol=1e-6)


MCLUST_FITS = """
report <- function(title, name, fit) {
  say(paste0(title, ".means"), fit$parameters$mean)
  say(paste0(title, ".covariances"), fit$parameters$variance$sigma)
  say(paste0(title, ".weights"), fit$parameters$pro)
  say(paste0(title, ".parameters"), nMclustParams(name, 3, 3))
}
for (name in c("EII", "VII", "EEI", "VEI", "EEE", "VEE", "VVV")) {
  report(paste0(name, ".ml"), name, me(x, name, z, control = steps(8)))
}
# With a prior, mclust's me() for EEI divides by less than its mstep() does, so take single steps.
# Its EII leaves out the prior's scale and its EEI the shrinkage of means, so make those tiny.
for (name in c("EII", "VII", "EEI", "EEE", "VVV")) {
  prior <- switch(name,
    EII = priorControl(scale = 1e-9), EEI = priorControl(shrinkage = 1e-9), priorControl())
  fit <- mstep(x, name, z, prior = prior)
  for (i in 1:7) fit <- mstep(x, name, estep(x, name, fit$parameters)$z, prior = prior)
  report(paste0(name, ".map"), name, fit)
}
"""


@pytest.fixture(scope="module")
def mclust():
    require_program("Rscript")
    return run_mclust(MCLUST_FITS, OVERLAPPING, START)


@pytest.mark.parametrize(
    ("name", "method"),
    [(name, "ml") for name in PAPER_MODELS]
    + [(name, "map") for name in ("EII", "VII", "EEI", "EEE", "VVV")],
)
def test_em_follows_mclust(mclust, name, method):
    ours = FiniteMixture(3, name, method=method, max_iter=7, tol=0)
    # For EEI, mclust's default prior has the columns' mean variance; ours has each one's own.
    variance = OVERLAPPING.var(axis=0, ddof=1).mean() / 3 ** (2 / 3)
    changed = {"EII": (0.01, 1e-9), "EEI": (1e-9, variance)}
    if method == "map" and name in changed:
        weight, scale = changed[name]
        ours.prior = NormalInverseWishart(OVERLAPPING.mean(axis=0), weight, 5, np.eye(3) * scale)
    ours.fit(OVERLAPPING, initial_labels=START)
    for part in ("means", "covariances", "weights"):
        theirs = mclust[f"{name}.{method}.{part}"]
        assert_allclose(getattr(ours, f"{part}_").ravel(), theirs, atol=1e-6)
    n_parameters = ours.aic(OVERLAPPING) / 2 + ours.score(OVERLAPPING) * 400
    assert_allclose(n_parameters, mclust[f"{name}.{method}.parameters"])


@pytest.mark.parametrize("name", ["VEI", "VEE"])
def test_map_with_a_shared_shape_is_a_maximum_of_the_posterior(name):
    """mclust has no such prior, so the posterior is written out here and handed to SciPy."""
    matrix, labels = planted(40, 2, 2, model=name, gap=30)
    fit = FiniteMixture(2, name, method="map", max_iter=40, tol=0)
    prior = fit.fit(matrix, initial_labels=labels).prior_

    def covariances(values):
        root = np.array([[np.exp(values[0]), 0], [values[1] * (name == "VEE"), np.exp(values[2])]])
        return root @ root.T, np.exp(values[3:])

    def cost(values):
        shape, volumes = covariances(values)
        total = invgamma.logpdf(volumes, 2, scale=2).sum()
        if name == "VEE":
            total += invwishart.logpdf(shape, prior.dof, prior.scale)
        else:
            scales = np.diag(prior.scale) / 2
            total += invgamma.logpdf(np.diag(shape), prior.dof / 2, scale=scales).sum()
        for k, mean in enumerate(fit.means_):
            covariance = volumes[k] * shape
            total += multivariate_normal.logpdf(matrix[labels == k], mean, covariance).sum()
            total += multivariate_normal.logpdf(mean, prior.mean, covariance / prior.mean_weight)
        return -total

    best = optimize.minimize(cost, np.zeros(5))
    shape, volumes = covariances(best.x)
    assert_allclose(fit.covariances_, volumes[:, None, None] * shape, atol=1e-3)
    seating = np.log(fit.weights_[labels]).sum()
    assert_allclose(fit.lower_bound_ * 40, seating - best.fun, atol=1e-4)


@pytest.mark.parametrize("method", ["ml", "map"])
@pytest.mark.parametrize("name", PAPER_MODELS)
def test_icl_finds_planted_clusters(name, method):
    matrix, truth = planted(600, 4, 4, model=name)
    model = FiniteMixture(range(1, 8), name, method=method, random_state=0).fit(matrix)
    assert model.n_components_ == 4
    assert adjusted_rand_score(truth, model.predict(matrix)) == 1
    assert model.criteria_[4] == pytest.approx(model.icl(matrix), abs=1e-2)


def test_criteria_differ_on_clusters_that_overlap():
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(4000, 1)) + 2.2 * rng.integers(2, size=(4000, 1))
    chosen = {
        criterion: FiniteMixture([1, 2], criterion=criterion, random_state=0).fit(matrix)
        for criterion in ("icl", "bic", "aic")
    }
    assert [model.n_components_ for model in chosen.values()] == [1, 2, 2]


def test_a_component_collapsed_on_a_few_points_is_not_chosen():
    matrix, _ = planted(60, 3, 2)
    model = FiniteMixture(range(1, 100, 9), criterion="bic", random_state=0).fit(matrix)
    assert model.n_components_ == 1
    assert max(model.criteria_) == 55


def test_restarts_keep_the_best_whatever_the_number_of_cores():
    matrix = np.random.default_rng(0).random((20_000, 2))
    one, several, threaded = (
        FiniteMixture(7, n_init=n_init, n_jobs=n_jobs, random_state=0).fit(matrix)
        for n_init, n_jobs in ((1, 1), (6, 1), (6, 2))
    )
    assert several.lower_bound_ > one.lower_bound_
    assert np.array_equal(several.means_, threaded.means_)


@pytest.mark.parametrize(("n_features", "n_clusters", "gap"), [(2, 40, 9), (64, 12, 2)])
def test_one_start_finds_every_separate_cluster(n_features, n_clusters, gap):
    for seed in range(5):
        matrix, truth = planted(3000, n_features, n_clusters, gap=gap, seed=seed)
        labels = FiniteMixture(n_clusters, "EII", random_state=seed).fit_predict(matrix)
        assert adjusted_rand_score(truth, labels) > 0.99


def test_a_rare_far_cluster_is_not_lost_in_the_seeding_sample():
    matrix, _ = planted(100_000, 3, 3)
    matrix[:8] = 300 + np.random.default_rng(0).normal(size=(8, 3))
    labels = FiniteMixture(4, random_state=0).fit_predict(matrix)
    assert np.flatnonzero(labels == labels[0]).tolist() == list(range(8))


def test_stopping_early_is_reported():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = FiniteMixture(3, max_iter=2, tol=1e-9).fit(OVERLAPPING)
    assert (model.converged_, model.n_iter_) == (False, 2)
