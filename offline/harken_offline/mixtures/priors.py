"""Defaults that follow the data's own scale, so that its units do not matter."""

import numpy as np

from harken.arrays import Doubles
from harken.clusters.components import NormalInverseWishart, Statistics
from harken_offline.mixtures.covariance import CovarianceModel
from harken_offline.mixtures.gaussians import Shapes
from harken_offline.mixtures.points import spread_sample

_RELATIVE_RIDGE = 1e-9
_MAX_MEAN_WEIGHT = 0.3
_MCLUST_MEAN_WEIGHT = 0.01  # the default `shrinkage` of mclust's prior


def default_ridge(matrix: np.ndarray) -> Doubles:
    """A billionth of each column's variance, measured so that outliers do not inflate it."""
    sample = np.sort(spread_sample(matrix, 256), axis=0)
    quarter = len(sample) // 4
    spread = sample[-1 - quarter] - sample[quarter]
    if (mostly_constant := spread < 1e-100).any():
        spread[mostly_constant] = np.ptp(matrix[:, mostly_constant].astype(np.float64), axis=0)
    if (constant := spread < 1e-100).any():
        spread[constant] = 1.0 if constant.all() else np.median(spread[~constant])
    return _RELATIVE_RIDGE * spread**2


def fraley_raftery_prior(everything: Statistics, n_components: int) -> NormalInverseWishart:
    """mclust's weak prior (Fraley and Raftery, 2007), from the statistics of all the data."""
    size = len(everything.mean)
    covariance = everything.scatter / max(float(everything.count) - 1, 1)
    scale = covariance / n_components ** (2 / size)
    return NormalInverseWishart(everything.mean, _MCLUST_MEAN_WEIGHT, size + 2.0, scale)


def _typical_covariance(statistics: Statistics) -> Doubles:
    """The clusters' common shape at their median volume, which is robust to an odd cluster."""
    if (statistics.count > 1.5).any():
        statistics = statistics[statistics.count > 1.5]
    size, dof = statistics.mean.shape[1], np.maximum(statistics.count - 1, 1)
    scatter = statistics.scatter
    variances = (scatter if statistics.diagonal else scatter.diagonal(0, 1, 2)) / dof[:, None]
    volumes = (variances / np.median(variances, axis=0)).mean(axis=1)
    pooled = np.tensordot(1 / volumes, scatter, axes=1) * np.median(volumes) / dof.sum()
    if statistics.diagonal:
        return pooled
    # Correlations from few points are mostly noise, so they are shrunk towards zero.
    kept_share = dof.sum() / (dof.sum() + 2 * size)
    return kept_share * pooled + (1 - kept_share) * np.diag(np.diag(pooled))


def learn_prior(model: CovarianceModel, statistics: Statistics) -> CovarianceModel:
    """The model with a prior under which these clusters are typical (empirical Bayes).

    A prior taken from the covariance of all the data expects every cluster to be as wide as the
    gaps between them, and with many features it then merges clusters that are plainly apart.
    """
    size = model.size
    covariance = _typical_covariance(statistics)
    shapes = Shapes(covariance[None])
    centre = np.median(statistics.mean, axis=0)
    white = shapes.apply(shapes.whiteners, statistics.mean - centre)
    # With few centres the spread is underestimated, so two pseudo-values of ten deviations join it.
    spread = (float(np.square(white).sum()) + 2 * 10**2) / (white.size + 2)
    mean_weight = min(1 / spread, _MAX_MEAN_WEIGHT)

    def candidate(dof: float, scale: float) -> CovarianceModel:
        return model.with_prior(NormalInverseWishart(centre, mean_weight, dof, scale * covariance))

    if model.shares != "nothing":
        return candidate(size + 2.0, size + 2.0)
    candidates = [candidate(size + 2.0, scale) for scale in (1.0, size + 2.0)]
    candidates += [candidate(times * (size + 2.0), times * (size + 2.0)) for times in (2, 4, 8)]
    return max(candidates, key=lambda model: model.log_marginal(statistics, shapes).sum())
