"""What holds for both estimators: awkward data, bad input and scikit-learn's conventions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn.exceptions import NotFittedError
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import check_estimator

from harken.clusters.components import NormalInverseWishart
from harken.errors import HarkenError
from harken_offline.mixtures import PAPER_MODELS, FiniteMixture, InfiniteMixture
from tests.docstrings import assert_documented, run_example
from tests.mixtures.planted import planted

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

ESTIMATORS = {
    "ml": lambda name: FiniteMixture(3, name, random_state=0),
    "map": lambda name: FiniteMixture(3, name, method="map", random_state=0),
    "gibbs": lambda name: InfiniteMixture(name, n_sweeps=6, random_state=0),
}
MATRIX, TRUTH = planted(240, 3, 3)
AWKWARD = {
    "duplicates": (np.repeat(MATRIX, 5, axis=0), np.repeat(TRUTH, 5)),
    "only three distinct rows": (9 * np.eye(3)[TRUTH], TRUTH),
    "constant column": (np.column_stack([MATRIX, np.full(240, 7.3)]), TRUTH),
    "large offset": (MATRIX + 1e12, TRUTH),
    "tiny units": (MATRIX * 1e-30, TRUTH),
    "huge units": (MATRIX * 1e30, TRUTH),
    "far apart": (MATRIX + 1e4 * TRUTH[:, None], TRUTH),
    "integers": (np.rint(MATRIX).astype(int), TRUTH),
}


@pytest.mark.parametrize("method", ESTIMATORS)
@pytest.mark.parametrize("name", PAPER_MODELS)
def test_awkward_data_break_nothing(method, name):
    for title, (matrix, truth) in AWKWARD.items():
        model = ESTIMATORS[method](name).fit(matrix)
        assert adjusted_rand_score(truth, model.predict(matrix)) == 1, title
        assert np.isfinite(model.score_samples(matrix)).all(), title


@pytest.mark.parametrize(("method", "name"), [("ml", "VVV"), ("map", "VEI"), ("gibbs", "VVV")])
def test_awkward_data_break_nothing_in_single_precision(method, name):
    matrix, truth = planted(20_000, 12, 3)
    silent = np.where(truth[:, None] == 0, matrix[truth == 0][0], matrix)
    plain = ESTIMATORS[method](name).fit(matrix).score(matrix)
    for changed in (silent, matrix + 1e3 * truth[:, None], matrix.astype(np.float32) + 1e4):
        assert adjusted_rand_score(truth, ESTIMATORS[method](name).fit_predict(changed)) == 1
    for factor, offset in ((1, 1e9), (1e-25, 0), (1e25, 0)):
        moved = matrix * factor + offset
        score = ESTIMATORS[method](name).fit(moved).score(moved)
        assert score + 12 * np.log(factor) == pytest.approx(plain, abs=1e-3)


@pytest.mark.parametrize("method", ESTIMATORS)
def test_columns_in_other_units_or_repeated_change_nothing(method):
    for matrix in (MATRIX * [1, 1e6, 1e-3], np.column_stack([MATRIX, MATRIX @ [1, -1, 0]])):
        assert adjusted_rand_score(TRUTH, ESTIMATORS[method]("VVV").fit_predict(matrix)) == 1


def test_a_wild_value_gets_a_component_of_its_own():
    matrix = np.vstack([MATRIX, np.full(3, 1e12)])
    for model in (FiniteMixture(4, random_state=0), ESTIMATORS["gibbs"]("VVV")):
        assert adjusted_rand_score([*TRUTH, 3], model.fit_predict(matrix)) == 1


@pytest.mark.parametrize("method", ESTIMATORS)
@given(
    name=st.sampled_from(PAPER_MODELS),
    matrix=arrays(
        np.float64,
        array_shapes(min_dims=2, max_dims=2, min_side=3, max_side=9),
        elements=st.floats(-1e30, 1e30) | st.sampled_from([0.0, 1.0]),
    ),
)
def test_any_finite_matrix_gives_a_proper_mixture(method, name, matrix):
    model = ESTIMATORS[method](name).fit(matrix)
    assert_allclose(model.weights_.sum(), 1)
    assert_allclose(model.predict_proba(matrix).sum(axis=1), 1)
    assert np.isfinite(model.score(matrix))


@pytest.mark.parametrize("method", ["ml", "gibbs"])
@pytest.mark.parametrize("name", PAPER_MODELS)
def test_scores_are_those_of_the_published_parameters(method, name):
    model = ESTIMATORS[method](name).fit(planted(240, 3, 3, model="VVV")[0])
    parts = zip(model.weights_, model.means_, model.covariances_, strict=True)
    joint = [np.log(w) + multivariate_normal.logpdf(MATRIX, mean, c) for w, mean, c in parts]
    assert_allclose(model.score_samples(MATRIX), logsumexp(joint, axis=0))

    covariances = model.covariances_
    volumes = np.linalg.det(covariances) ** (1 / 3)
    shapes = covariances / volumes[:, None, None]
    assert np.allclose(volumes, volumes[0]) == (name[0] == "E")
    assert np.allclose(shapes, shapes[0]) == (name[1] != "V")
    assert np.allclose(shapes, np.eye(3)) == (name[1] == "I")
    assert np.allclose(shapes, shapes * np.eye(3)) == (name[2] == "I")


def test_samples_follow_the_mixture():
    model = FiniteMixture(3, random_state=0).fit(MATRIX)
    rows, labels = model.sample(20_000)
    assert_allclose(np.bincount(labels) / 20_000, model.weights_, atol=0.01)
    assert_allclose(rows[labels == 1].mean(axis=0), model.means_[1], atol=0.05)
    assert_allclose(np.cov(rows[labels == 1].T), model.covariances_[1], atol=0.08)


@pytest.mark.parametrize("model", [FiniteMixture(2), InfiniteMixture(n_sweeps=2)], ids=repr)
def test_scikit_learns_own_checks(model):
    check_estimator(model, on_skip=None)


def with_value(value):
    matrix = MATRIX.astype(np.float32)
    matrix[5, 2] = value
    return matrix


@pytest.mark.parametrize(
    ("model", "matrix", "message"),
    [
        (FiniteMixture(), with_value(np.nan), r"X\[5, 2\] is nan"),
        (InfiniteMixture(), with_value(-np.inf), r"X\[5, 2\] is -inf"),
        (InfiniteMixture(), MATRIX * 1e200, "beyond 1e"),
        (InfiniteMixture(), MATRIX[:, 0], "Expected 2D array"),
        (InfiniteMixture(), MATRIX[:1], "minimum of 2"),
        (FiniteMixture(), [["a", "b"]] * 3, "convert string"),
        (FiniteMixture(), np.zeros((2, 5000)), "at most 4096 columns"),
        (FiniteMixture(241), MATRIX, "only 240 rows"),
        (FiniteMixture(2.5), MATRIX, "n_components must be a whole number"),
        (FiniteMixture([]), MATRIX, "at least one number"),
        (FiniteMixture(covariance="VEV"), MATRIX, "one of EII, VII"),
        (FiniteMixture(method="vb"), MATRIX, "'ml' or 'map'"),
        (FiniteMixture(criterion="mdl"), MATRIX, "icl, bic, aic"),
        (FiniteMixture(tol=-1), MATRIX, "tol"),
        (FiniteMixture(reg_covar=0), MATRIX, "reg_covar"),
        (FiniteMixture(random_state="x"), MATRIX, "random_state"),
        (InfiniteMixture(n_sweeps=5, burn_in=5), MATRIX, "under n_sweeps"),
        (InfiniteMixture(concentration=0), MATRIX, "concentration"),
        (InfiniteMixture(prior=NormalInverseWishart([0], 1, 5, [[1]])), MATRIX, "shapes"),
        (InfiniteMixture(prior=NormalInverseWishart([0] * 3, 1, 2, np.eye(3))), MATRIX, "dof"),
        (
            InfiniteMixture(prior=NormalInverseWishart([0] * 3, 1, 5, -np.eye(3))),
            MATRIX,
            "definite",
        ),
    ],
)
def test_bad_input_names_its_cause(model, matrix, message):
    with pytest.raises(HarkenError, match=message):
        model.fit(matrix)
    with pytest.raises(NotFittedError):
        model.predict(MATRIX)


@pytest.mark.parametrize("estimator", [FiniteMixture, InfiniteMixture])
def test_the_docstring_names_every_parameter_and_its_example_holds(estimator):
    assert_documented(estimator)
    run_example(estimator, {estimator.__name__: estimator})
