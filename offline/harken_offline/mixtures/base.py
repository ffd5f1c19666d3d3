"""What both estimators share: checks of their input, and the use of a fitted mixture."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from harken.arrays import Doubles, Integers
from harken.clusters.components import NormalInverseWishart
from harken.errors import HarkenError
from harken_offline.mixtures.allocation import normalise
from harken_offline.mixtures.covariance import MODELS, SKLEARN_NAMES, CovarianceModel
from harken_offline.mixtures.em import information_criteria
from harken_offline.mixtures.gaussians import Gaussians
from harken_offline.mixtures.points import Points
from harken_offline.mixtures.priors import default_ridge

MAX_MAGNITUDE = 1e100
MAX_FULL_FEATURES = 4096


class MixtureError(HarkenError, ValueError):
    """The data or a setting cannot be used. It is a ValueError, as scikit-learn expects."""


def require(holds: object, rule: str, value: object) -> None:
    if not holds:
        raise MixtureError(f"{rule}, not {value!r}")


def require_count(name: str, value: Any, least: int = 1) -> None:
    valid = isinstance(value, Integral) and int(value) >= least
    require(valid, f"{name} must be a whole number of at least {least}", value)


def require_positive(name: str, value: Any) -> None:
    valid = isinstance(value, Real) and 0 < float(value) < math.inf
    require(valid, f"{name} must be a positive number", value)


def _checked_prior(prior: Any, size: int) -> NormalInverseWishart:
    require(isinstance(prior, NormalInverseWishart), "prior must be a NormalInverseWishart", prior)
    mean, scale = np.asarray(prior.mean, np.float64), np.asarray(prior.scale, np.float64)
    shapes, wanted = (mean.shape, scale.shape), ((size,), (size, size))
    require(shapes == wanted, f"the prior's mean and scale must have shapes {wanted}", shapes)
    require_positive("the prior's mean_weight", prior.mean_weight)
    require_positive(f"the prior's dof less {size - 1}", prior.dof - size + 1)
    finite = np.isfinite(mean).all() and np.isfinite(scale).all()
    if not (finite and np.allclose(scale, scale.T) and np.linalg.eigvalsh(scale)[0] > 0):
        raise MixtureError("the prior must be finite, with a symmetric positive definite scale")
    return NormalInverseWishart(mean, float(prior.mean_weight), float(prior.dof), scale)


class BaseMixture(DensityMixin, BaseEstimator):
    """The methods of a fitted Gaussian mixture. Each `X` is shaped (n_samples, n_features)."""

    covariance: str
    prior: NormalInverseWishart | None
    reg_covar: float | None
    n_jobs: int | None
    random_state: Any

    @property
    def covariances_(self) -> Doubles:
        """Full matrices [K, D, D], for every covariance model."""
        check_is_fitted(self)
        return self._gaussians.covariances()

    @property
    def precisions_(self) -> Doubles:
        return np.asarray(np.linalg.inv(self.covariances_))

    @property
    def prior_(self) -> NormalInverseWishart | None:
        """The prior that was used; None for maximum likelihood."""
        check_is_fitted(self)
        prior = self._model.prior
        scale = np.diag(prior.scale) if prior.scale.ndim == 1 else prior.scale
        full = NormalInverseWishart(prior.mean, prior.mean_weight, prior.dof, scale)
        return None if self._model.flat else full

    def predict(self, X: Any) -> Integers:
        """The most probable component of each row."""
        return self._classify(self._new_points(X))

    def fit_predict(self, X: Any, y: None = None) -> Integers:
        return self.fit(X).predict(X)

    def predict_proba(self, X: Any) -> Doubles:
        """The probability [N, K] that each row comes from each component."""

        def responsibilities(table: Doubles) -> Doubles:
            normalise(table)
            return table.T

        return self._by_block(self._new_points(X), responsibilities)

    def score_samples(self, X: Any) -> Doubles:
        """The log density of each row."""
        return self._by_block(self._new_points(X), normalise)

    def score(self, X: Any, y: None = None) -> float:
        """The mean log density of the rows."""
        return float(self.score_samples(X).mean())

    def aic(self, X: Any) -> float:
        """Akaike's criterion; lower is better."""
        return information_criteria(self._new_points(X), self._model, self._gaussians)["aic"]

    def bic(self, X: Any) -> float:
        """The Bayesian information criterion; lower is better."""
        return information_criteria(self._new_points(X), self._model, self._gaussians)["bic"]

    def icl(self, X: Any) -> float:
        """BIC plus a penalty for components that overlap; lower is better."""
        return information_criteria(self._new_points(X), self._model, self._gaussians)["icl"]

    def sample(self, n_samples: int = 1) -> tuple[Doubles, Integers]:
        """Draw `n_samples` rows from the mixture. Returns them and the component of each."""
        check_is_fitted(self)
        require_count("n_samples", n_samples)
        rng = self._generators(1)[0]
        counts = rng.multinomial(n_samples, self.weights_)
        parts = zip(self.means_, self.covariances_, counts, strict=True)
        rows = [rng.multivariate_normal(*part, check_valid="ignore") for part in parts]
        return np.concatenate(rows), np.repeat(np.arange(len(counts)), counts)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_gaussians")

    def _prepare(self, X: Any) -> tuple[Points, CovarianceModel]:
        """Check the shared settings and the training data."""
        name = SKLEARN_NAMES.get(str(self.covariance).lower(), str(self.covariance).upper())
        require(name in MODELS, f"covariance must be one of {', '.join(MODELS)}", self.covariance)
        valid_jobs = self.n_jobs is None or (isinstance(self.n_jobs, Integral) and self.n_jobs != 0)
        require(valid_jobs, "n_jobs must be None or a whole number other than 0", self.n_jobs)
        matrix = self._matrix(X, reset=True, ensure_min_samples=2)
        size = matrix.shape[1]
        prior = None if self.prior is None else _checked_prior(self.prior, size)
        model = CovarianceModel(name, size, prior)
        rule = f"{name} takes at most {MAX_FULL_FEATURES} columns (diagonal models take more)"
        require(model.diagonal or size <= MAX_FULL_FEATURES, rule, size)
        if self.reg_covar is None:
            ridge = default_ridge(matrix)
        else:
            require_positive("reg_covar", self.reg_covar)
            ridge = np.full(size, float(self.reg_covar))
        return Points(matrix, ridge, diagonal=model.diagonal), model

    def _matrix(self, X: Any, **options: Any) -> np.ndarray:
        try:
            options.update(dtype=[np.float64, np.float32], order="C", ensure_all_finite=False)
            matrix = validate_data(self, X, **options)
        except ValueError as error:
            raise MixtureError(str(error)) from error
        if not max(float(matrix.max()), -float(matrix.min())) <= MAX_MAGNITUDE:
            row, column = np.argwhere(~(np.abs(matrix, dtype=np.float64) <= MAX_MAGNITUDE))[0]
            raise MixtureError(
                f"X[{row}, {column}] is {matrix[row, column]}; "
                f"no value may be NaN, infinite or beyond {MAX_MAGNITUDE:g}"
            )
        return matrix

    def _generators(self, count: int) -> list[np.random.Generator]:
        """A generator for each task, so that results do not depend on the number of workers."""
        seed = self.random_state
        if isinstance(seed, np.random.Generator):
            return seed.spawn(count)
        if seed is None or isinstance(seed, np.random.RandomState):
            seed = check_random_state(seed).randint(2**31 - 1)
        require_count("random_state", seed, least=0)
        return np.random.default_rng(seed).spawn(count)

    def _set_fitted(self, model: CovarianceModel, gaussians: Gaussians) -> None:
        self._model, self._gaussians = model, gaussians
        self.weights_, self.means_ = gaussians.weights, gaussians.means
        self.n_components_ = len(gaussians.weights)

    def _new_points(self, X: Any) -> Points:
        check_is_fitted(self)
        return self._points_to_score(self._matrix(X, reset=False))

    def _points_to_score(self, matrix: np.ndarray) -> Points:
        ridge, centre = np.zeros(matrix.shape[1]), self.weights_ @ self.means_
        return Points(matrix, ridge, diagonal=self._model.diagonal, centre=centre)

    def _classify(self, points: Points) -> Integers:
        return self._by_block(points, lambda table: table.argmax(axis=0))

    def _by_block(self, points: Points, reduce: Callable[[Doubles], np.ndarray]) -> np.ndarray:
        blocks = points.log_joint(self._gaussians, exact=True)
        return np.concatenate([reduce(table) for _, table in blocks])
