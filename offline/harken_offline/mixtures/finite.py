"""A Gaussian mixture with a set number of components, fitted by EM."""

import warnings
from collections.abc import Sequence
from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from harken.arrays import Integers
from harken.clusters.components import NormalInverseWishart
from harken_offline.mixtures.base import BaseMixture, MixtureError, require, require_count
from harken_offline.mixtures.covariance import CovarianceModel
from harken_offline.mixtures.em import EMRun, information_criteria, run_em
from harken_offline.mixtures.parallel import run_all
from harken_offline.mixtures.points import Points
from harken_offline.mixtures.priors import fraley_raftery_prior
from harken_offline.mixtures.seeding import seed_statistics

CRITERIA = ("icl", "bic", "aic")


class FiniteMixture(BaseMixture):
    """A Gaussian mixture fitted by EM, for maximum likelihood or for the posterior mode.

    Parameters
    ----------
    n_components : int or sequence of int
        The number of components, or several numbers from which `criterion` chooses.
    covariance : str
        One of mclust's EII, VII, EEI, VEI, EEE, VEE, VVV and VVI, or a name of scikit-learn's.
    method : "ml" or "map"
        Maximum likelihood, or the posterior mode.
    criterion : "icl", "bic" or "aic"
        The information criterion that chooses among several `n_components`.
    max_iter, tol : int and float
        EM stops after `max_iter` iterations, or when its objective per point gains under `tol`.
    n_init : int
        The number of starts for each number of components. The highest objective wins.
    prior : NormalInverseWishart, optional
        The prior for "map". The default is mclust's, which is scaled to the data.
    reg_covar : float, optional
        A variance that is added to every feature. The default is scaled to each feature.
    n_jobs : int, optional
        The number of cores for the starts. The default is as many as BLAS may use.
    random_state : int, RandomState or Generator, optional
        The seed. Results do not depend on `n_jobs`.

    Attributes
    ----------
    n_components_, weights_, means_, covariances_, precisions_, prior_
        The mixture. The matrices are shaped (n_components, n_features, n_features).
    lower_bounds_, lower_bound_, n_iter_, converged_
        The objective per point at each iteration, its last value, and how EM ended.
    criteria_ : dict
        The criterion for each number of components, if there were several.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> X, _ = make_blobs(600, centers=[(0, 0), (10, 0), (0, 10)], random_state=0)
    >>> mixture = FiniteMixture(range(1, 6), "VEI", random_state=0).fit(X)
    >>> mixture.n_components_
    3
    >>> mixture.predict_proba(X[:2]).shape
    (2, 3)
    """

    def __init__(
        self,
        n_components: int | Sequence[int] = 1,
        covariance: str = "VVV",
        *,
        method: str = "ml",
        criterion: str = "icl",
        max_iter: int = 100,
        tol: float = 1e-3,
        n_init: int = 1,
        prior: NormalInverseWishart | None = None,
        reg_covar: float | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.covariance = covariance
        self.method = method
        self.criterion = criterion
        self.max_iter = max_iter
        self.tol = tol
        self.n_init = n_init
        self.prior = prior
        self.reg_covar = reg_covar
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: None = None, *, initial_labels: Any = None) -> Self:
        """Fit the rows of X, from k-means or from the partition `initial_labels`."""
        self._check_settings()
        points, model = self._prepare(X)
        sizes = self._sizes(len(points))
        labels = None if initial_labels is None else _checked_labels(initial_labels, points, sizes)
        models = self._models(points, model, sizes)
        starts = [size for size in sizes for _ in range(self.n_init if labels is None else 1)]
        tasks = [
            partial(_restart, points, models[size], size, labels, rng, self.max_iter, self.tol)
            for size, rng in zip(starts, self._generators(len(starts)), strict=True)
        ]
        # Only the order of magnitude matters: it decides whether workers are worth starting.
        estimate_s = sum(0.005 + 2e-9 * len(points) * model.n_parameters(k) for k in starts)
        runs = run_all(tasks, n_jobs=self.n_jobs, n_points=len(points), estimate_s=estimate_s)

        ranked = sorted(runs, key=lambda run: (not run.degenerate, run.objectives[-1]))
        best = dict(sorted({len(run.gaussians.weights): run for run in ranked}.items()))
        self.criteria_: dict[int, float] = {}
        if len(sizes) > 1:
            for size, run in best.items():
                value = information_criteria(points, model, run.gaussians)[self.criterion.lower()]
                self.criteria_[size] = np.inf if run.degenerate else value
        size = min(sizes, key=lambda size: self.criteria_.get(size, 0))
        self._keep(models[size], best[size])
        return self

    def _keep(self, model: CovarianceModel, run: EMRun) -> None:
        self._set_fitted(model, run.gaussians)
        self.lower_bounds_, self.lower_bound_ = run.objectives, run.objectives[-1]
        self.n_iter_, self.converged_ = len(run.objectives), run.converged
        if self.tol > 0 and not run.converged:
            message = f"EM did not converge in {self.max_iter} iterations; raise max_iter or tol"
            warnings.warn(message, ConvergenceWarning, stacklevel=3)

    def _check_settings(self) -> None:
        method = str(self.method).lower()
        require(method in ("ml", "map"), "method must be 'ml' or 'map'", self.method)
        require(self.prior is None or method == "map", "a prior needs method 'map'", self.method)
        rule = f"criterion must be one of {', '.join(CRITERIA)}"
        require(str(self.criterion).lower() in CRITERIA, rule, self.criterion)
        require_count("max_iter", self.max_iter)
        require_count("n_init", self.n_init)
        require(isinstance(self.tol, Real) and self.tol >= 0, "tol must be 0 or more", self.tol)

    def _sizes(self, n_points: int) -> list[int]:
        """The numbers of components to try, leaving out those beyond the number of rows."""
        wanted = np.ravel(self.n_components).tolist()
        require(wanted, "n_components must hold at least one number", self.n_components)
        for size in wanted:
            require_count("n_components", size)
        if min(wanted) > n_points:
            raise MixtureError(f"n_components is {min(wanted)}, but X has only {n_points} rows")
        return sorted({size for size in wanted if size <= n_points})

    def _models(
        self, points: Points, model: CovarianceModel, sizes: list[int]
    ) -> dict[int, CovarianceModel]:
        if self.method.lower() == "ml" or not model.flat:
            return dict.fromkeys(sizes, model)
        everything = points.statistics(np.zeros(len(points)), 1)[0]
        return {size: model.with_prior(fraley_raftery_prior(everything, size)) for size in sizes}


def _checked_labels(given: Any, points: Points, sizes: list[int]) -> Integers:
    names, labels = np.unique(given, return_inverse=True)
    require(labels.shape == (len(points),), "initial_labels needs one for each row", labels.shape)
    require(sizes == [len(names)], "initial_labels must take n_components values", len(names))
    return labels


def _restart(
    points: Points,
    model: CovarianceModel,
    size: int,
    labels: Integers | None,
    rng: np.random.Generator,
    max_iter: int,
    tol: float,
) -> EMRun:
    start = (
        seed_statistics(points, size, rng) if labels is None else points.statistics(labels, size)
    )
    return run_em(points, model, start, max_iter=max_iter, tol=tol)
