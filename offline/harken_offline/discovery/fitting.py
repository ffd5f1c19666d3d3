"""Fit a mixture, and turn it into the clusters and the prior that the online CRP starts from."""

import warnings
from dataclasses import dataclass, field, replace

import msgspec
import numpy as np
from sklearn.exceptions import ConvergenceWarning

from harken.arrays import Booleans, Floats, Integers
from harken.clusters.components import NormalInverseWishart, Statistics, StudentT
from harken.clusters.part import Mixture, Variants
from harken.clusters.scoring import predictive_densities
from harken.clusters.separation import separation
from harken.clusters.variants import group_variants
from harken.errors import HarkenError
from harken_offline.mixtures import FiniteMixture, InfiniteMixture

# The constants here were chosen on the data sets of docs/figures/clusters.md.
# The variance below which units do not differ. Their vectors have a total variance of at most 1.
UNIT_RESOLUTION = 0.007
_COARSE_SHARE = 0.75
# Clusters wider than this hold many sounds each, as in field recordings, and have no variants.
_MAX_STEREOTYPED_VARIANCE = 2 * UNIT_RESOLUTION
_UNIT_RIDGE = 2e-4
_FRAME_RIDGE = 1e-3
_FRAME_PRIOR_SHARE = 0.004
# Fewer units than this are strays, and go to the cluster that suits them best.
_MIN_CLUSTER_UNITS = 4.5
_EM_SIZES = (*range(1, 17), 18, 20, 22, 24, 27, 30, 34, 38, 43, 48, 54, 60)
_ROWS_PER_EM_COMPONENT = 20
# The belief that a new cluster is spread like the known ones is worth this many vectors.
_SHAPE_WEIGHT = 10.0
_MAX_MEAN_WEIGHT = 0.1
# Higher than the sampler's own, which only has to explain the sounds it was given. A needless
# new cluster is merged back later; a missed one is a sound that nobody is told of.
_UNIT_CONCENTRATION = 10.0
_FRAME_CONCENTRATION = 1e-3
_Estimator = InfiniteMixture | FiniteMixture


@dataclass(frozen=True, slots=True, kw_only=True)
class FitSettings:
    """`n_components` fixes what EM otherwise chooses by ICL. `n_runs` is chains, or restarts."""

    method: str = "gibbs"
    covariance: str = "VVV"
    n_components: int | None = None
    n_sweeps: int = 60
    n_runs: int = 2
    seed: int = 0


@dataclass(frozen=True, slots=True)
class Fit:
    """Gibbs sampling gives the `posterior` of the number of components; EM gives its `icl`."""

    settings: FitSettings
    mixture: Mixture
    n_components: int  # before any were joined
    posterior: dict[int, float] = field(default_factory=dict)
    icl: dict[int, float] = field(default_factory=dict)

    @property
    def densities(self) -> StudentT:
        """One for each Gaussian; `mixture.component_numbers` has their clusters."""
        return predictive_densities(self.mixture, self.mixture.by_component().clusters)

    def components_of(self, vectors: Floats) -> Integers:
        return self.densities.log_density(vectors).argmax(axis=1)


def fit_units(vectors: Floats, follows: Booleans, settings: FitSettings) -> Fit:
    """A kind of sound is seldom one Gaussian, so components that are not apart are joined.

    `follows` says whether each unit came straight after the one in the row before.
    """
    estimator = _estimator(settings, len(vectors), ridge=_UNIT_RIDGE)
    fit = _fit(vectors, estimator, settings, resolution=UNIT_RESOLUTION)
    if settings.n_components or _variance(fit.mixture.clusters) > _MAX_STEREOTYPED_VARIANCE:
        return fit
    return replace(fit, mixture=_with_variants(fit, vectors, follows))


def fit_frames(mfcc: Floats, settings: FitSettings) -> Fit:
    """Each component is a cluster, as in Bartcus et al.

    Frames vary continuously, so more audio would only give more and smaller components. The prior
    therefore expects components as wide as all the frames, and gains weight with their number.
    """
    everything, size = Statistics.of(mfcc), mfcc.shape[1]
    covariance = everything.scatter / everything.count + _FRAME_RIDGE * np.eye(size)
    weight = 1 + _FRAME_PRIOR_SHARE * len(mfcc)
    prior = NormalInverseWishart(
        everything.mean, _MAX_MEAN_WEIGHT, size + 1 + weight, weight * covariance
    )
    estimator = _estimator(settings, len(mfcc), ridge=_FRAME_RIDGE, prior=prior)
    return _fit(mfcc, estimator, settings, resolution=0.0)


def join_overlapping(components: Statistics, *, resolution: float, fewest: int = 1) -> Statistics:
    """Join the least separated pair, again and again, until every pair is apart."""
    groups = components[np.arange(len(components.count))]
    while (n_groups := len(groups.count)) > fewest:
        first, second = np.triu_indices(n_groups, 1)
        scores = separation(groups[first], groups[second], resolution=resolution)
        pair = scores.argmin()
        if scores[pair] >= 1:
            break
        groups[first[pair]] = groups[first[pair]] + groups[second[pair]]
        groups = groups[np.arange(n_groups) != second[pair]]
    return groups


def _kinds_of_unit(components: Statistics, *, resolution: float) -> Statistics:
    groups = join_overlapping(components, resolution=resolution)
    groups = groups[groups.count >= min(_MIN_CLUSTER_UNITS, groups.count.sum() / 100)]
    # Where every kind varies widely, as in whale song, fine differences mean less. Such kinds
    # shade into each other, so the joining must be stopped before it chains them all.
    coarser = max(resolution, _COARSE_SHARE * _variance(groups))
    return join_overlapping(groups, resolution=coarser, fewest=round(2 * len(groups.count) / 3))


def _variance(groups: Statistics) -> float:
    """The variance within the groups, averaged over the dimensions."""
    return float(groups.scatter.sum(axis=0).diagonal().mean() / groups.count.sum())


def _with_variants(fit: Fit, vectors: Floats, follows: Booleans) -> Mixture:
    """Variants keep their own Gaussians, so a new sound is noticed as readily as without them."""
    used, labels = np.unique(fit.components_of(vectors), return_inverse=True)
    heard = Statistics.by_label(vectors, labels, len(used))
    groups = group_variants(heard, labels, follows, resolution=UNIT_RESOLUTION)
    components, n_groups = fit.mixture.clusters[used], int(groups.max()) + 1
    pooled = Statistics.of(components.mean, (groups == np.c_[:n_groups]) * components.count)
    np.add.at(pooled.scatter, groups, components.scatter)
    order = np.argsort(-pooled.count, kind="stable")
    variants = Variants(components=components, numbers=order.argsort()[groups] + 1)
    return msgspec.structs.replace(fit.mixture, clusters=pooled[order], variants=variants)


def _fit(points: Floats, estimator: _Estimator, settings: FitSettings, *, resolution: float) -> Fit:
    with warnings.catch_warnings():
        # Of many runs of EM the best is kept; one that was still creeping upward is no fault.
        warnings.simplefilter("ignore", ConvergenceWarning)
        estimator.fit(points)
    counts = estimator.weights_ * len(points)
    components = Statistics(
        counts, estimator.means_, estimator.covariances_ * counts[:, None, None]
    )
    clusters = components[counts > 0]
    if resolution and settings.n_components is None:
        clusters = _kinds_of_unit(clusters, resolution=resolution)
    clusters = clusters[np.argsort(-clusters.count, kind="stable")]
    mixture = Mixture(
        clusters=clusters,
        prior=_prior(clusters, points, max_variance=resolution or np.inf),
        concentration=_UNIT_CONCENTRATION if resolution else _FRAME_CONCENTRATION,
        resolution=resolution,
    )
    if isinstance(estimator, InfiniteMixture):
        return Fit(settings, mixture, len(counts), posterior=estimator.n_components_posterior_)
    return Fit(settings, mixture, len(counts), icl=estimator.criteria_)


def _estimator(
    settings: FitSettings, n_points: int, *, ridge: float, prior: NormalInverseWishart | None = None
) -> _Estimator:
    if settings.method == "gibbs":
        return InfiniteMixture(
            settings.covariance,
            n_sweeps=settings.n_sweeps,
            n_chains=settings.n_runs,
            prior=prior,
            max_components=_EM_SIZES[-1],
            reg_covar=ridge,
            random_state=settings.seed,
        )
    if (settings.n_components or 0) > n_points:
        raise HarkenError(f"{n_points} sounds cannot fill {settings.n_components} clusters")
    sizes = [size for size in _EM_SIZES if size <= max(1, n_points // _ROWS_PER_EM_COMPONENT)]
    return FiniteMixture(
        settings.n_components or sizes,
        settings.covariance,
        method=settings.method.removeprefix("em-"),
        n_init=settings.n_runs,
        reg_covar=ridge,
        random_state=settings.seed,
    )


def _prior(clusters: Statistics, points: Floats, *, max_variance: float) -> NormalInverseWishart:
    """A new cluster is shaped like the known ones, and lies anywhere that they might.

    Clusters of field recordings hold many sounds each; a new one starts no wider than one sound.
    """
    size = clusters.mean.shape[1]
    everything = Statistics.of(points)
    within = clusters.scatter.sum(axis=0) / clusters.count.sum()
    within *= min(1, max_variance * size / np.trace(within))
    widening = np.trace(np.linalg.solve(within, everything.scatter / everything.count)) / size
    return NormalInverseWishart(
        mean=everything.mean,
        mean_weight=1 / max(float(widening), 1 / _MAX_MEAN_WEIGHT),
        dof=size + 1 + _SHAPE_WEIGHT,
        scale=within * _SHAPE_WEIGHT,
    )
