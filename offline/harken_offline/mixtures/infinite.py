"""A Gaussian mixture that finds its own number of components, by Gibbs sampling."""

from functools import partial
from typing import Any, Self

import numpy as np

from harken.arrays import Integers
from harken.clusters.components import NormalInverseWishart
from harken_offline.mixtures.base import BaseMixture, require, require_count, require_positive
from harken_offline.mixtures.gibbs import ChainResult, run_chain
from harken_offline.mixtures.parallel import run_all
from harken_offline.mixtures.points import Points
from harken_offline.mixtures.ties import rounding_variances, without_replication


class InfiniteMixture(BaseMixture):
    """A Dirichlet process mixture of Gaussians, fitted by Gibbs sampling with splits and merges.

    Parameters
    ----------
    covariance : str
        One of mclust's EII, VII, EEI, VEI, EEE, VEE, VVV and VVI, or a name of scikit-learn's.
    n_sweeps : int
        The number of sweeps in each chain.
    n_chains : int
        The number of chains. The one that reaches the highest posterior gives the result.
    burn_in : int, optional
        How many of the first sweeps are not kept. The default is half of them.
    prior : NormalInverseWishart, optional
        The prior of each component. By default it is learnt during burn-in.
    concentration : float, optional
        The alpha of the Chinese restaurant process. By default it is sampled.
    max_components : int, optional
        A limit on the number of components.
    reg_covar : float, optional
        A variance that is added to every feature. The default is scaled to each feature.
    n_jobs : int, optional
        The number of cores for the chains. The default is as many as BLAS may use.
    random_state : int, RandomState or Generator, optional
        The seed. Results do not depend on `n_jobs`.

    Attributes
    ----------
    n_components_, weights_, means_, covariances_, precisions_, prior_
        The mixture. The matrices are shaped (n_components, n_features, n_features).
    labels_ : array shaped (n_samples,)
        The component of each row. Components are numbered from the largest down.
    n_components_posterior_ : dict
        For each number of components, its share of the best chain's kept sweeps.
    n_components_trace_ : array shaped (n_chains, kept sweeps)
        The number of components after each kept sweep.
    concentration_ : float
        The posterior mean of the concentration.
    log_posteriors_, log_posterior_
        Each chain's highest log joint density, and the highest of those.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> X, _ = make_blobs(600, centers=[(0, 0), (10, 0), (0, 10)], random_state=0)
    >>> mixture = InfiniteMixture(n_sweeps=20, random_state=0).fit(X)
    >>> mixture.n_components_
    3
    >>> mixture.labels_.shape
    (600,)
    """

    def __init__(
        self,
        covariance: str = "VVV",
        *,
        n_sweeps: int = 100,
        n_chains: int = 1,
        burn_in: int | None = None,
        prior: NormalInverseWishart | None = None,
        concentration: float | None = None,
        max_components: int | None = None,
        reg_covar: float | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.covariance = covariance
        self.n_sweeps = n_sweeps
        self.n_chains = n_chains
        self.burn_in = burn_in
        self.prior = prior
        self.concentration = concentration
        self.max_components = max_components
        self.reg_covar = reg_covar
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: None = None) -> Self:
        """Cluster the rows of X. Components are numbered from the largest down."""
        self._check_settings()
        given, model = self._prepare(X)
        rounding = rounding_variances(given.matrix) if self.reg_covar is None else 0
        matrix = without_replication(given.matrix)
        points = Points(matrix, given.ridge + rounding, diagonal=model.diagonal)
        n_burn_in = self.n_sweeps // 2 if self.burn_in is None else self.burn_in
        run = partial(
            run_chain,
            n_burn_in=n_burn_in,
            n_kept=self.n_sweeps - n_burn_in,
            concentration=self.concentration,
            max_clusters=self.max_components,
        )
        tasks = [partial(run, points, model, rng) for rng in self._generators(self.n_chains)]
        # Only the order of magnitude matters: it decides whether workers are worth starting.
        sweep_s = 0.002 + 1e-10 * len(points) * model.n_parameters(20)
        estimate_s = self.n_chains * (0.3 + self.n_sweeps * sweep_s)
        chains = run_all(tasks, n_jobs=self.n_jobs, n_points=len(points), estimate_s=estimate_s)

        best = max(chains, key=lambda chain: chain.log_posterior)
        self._keep_components(best, given.matrix)
        self.log_posterior_ = best.log_posterior
        self.log_posteriors_ = np.array([chain.log_posterior for chain in chains])
        self.concentration_ = float(best.concentrations.mean())
        self.n_components_trace_ = np.array([chain.n_clusters for chain in chains])
        sizes, counts = np.unique(best.n_clusters, return_counts=True)
        shares = (counts / counts.sum()).tolist()
        self.n_components_posterior_ = dict(zip(sizes.tolist(), shares, strict=True))
        return self

    def fit_predict(self, X: Any, y: None = None) -> Integers:
        return self.fit(X).labels_

    def _keep_components(self, chain: ChainResult, matrix: np.ndarray) -> None:
        """Keep the components that are the most probable for at least one row."""
        self._set_fitted(chain.model, chain.gaussians)
        labels = self._classify(self._points_to_score(matrix))
        counts = np.bincount(labels)
        order = np.argsort(-counts, kind="stable")
        self._set_fitted(chain.model, chain.gaussians.select(order[: np.count_nonzero(counts)]))
        self.labels_: Integers = np.argsort(order)[labels]

    def _check_settings(self) -> None:
        require_count("n_sweeps", self.n_sweeps)
        require_count("n_chains", self.n_chains)
        if self.burn_in is not None:
            require_count("burn_in", self.burn_in, least=0)
            require(self.burn_in < self.n_sweeps, "burn_in must be under n_sweeps", self.burn_in)
        if self.concentration is not None:
            require_positive("concentration", self.concentration)
        if self.max_components is not None:
            require_count("max_components", self.max_components)
