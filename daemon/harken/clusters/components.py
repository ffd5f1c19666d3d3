"""The conjugate maths of a Gaussian component, for Gibbs sampling, EM and the online CRP.

Every class holds either one component or a batch of them along leading axes, and broadcasts as
NumPy does. A matrix that is known to be diagonal may be held as its diagonal alone.
"""

import math
from collections.abc import Sequence
from typing import Any, Self

import msgspec
import numpy as np

from harken.arrays import Doubles

# Keeps a matrix positive definite when rounding has lost its smallest eigenvalue.
_RELATIVE_JITTER = 1e-12
_TINY = 1e-300


def cholesky(matrices: Doubles) -> Doubles:
    """Lower triangular roots of positive definite matrices [..., D, D]."""
    size = matrices.shape[-1]
    if size == 1:
        return np.sqrt(matrices)
    return np.asarray(np.linalg.cholesky(matrices * (1 + _RELATIVE_JITTER * np.eye(size))))


def log_diagonal_sum(roots: Doubles) -> Doubles:
    """Log determinants of triangular matrices [..., D, D]."""
    return np.log(roots.diagonal(axis1=-2, axis2=-1)).sum(axis=-1)


def log_gamma(values: Any) -> Doubles:
    """The log of the gamma function, without the cost of importing SciPy."""
    values = np.asarray(values)
    return np.array(list(map(math.lgamma, values.ravel().tolist()))).reshape(values.shape)


def _outer(vectors: Doubles, weights: Any, *, diagonal: bool) -> Doubles:
    weighted = vectors * np.asarray(weights)[..., None]
    return weighted * vectors if diagonal else weighted[..., :, None] * vectors[..., None, :]


class _Batched(msgspec.Struct, eq=False):
    """Arrays that share their leading axes, and are indexed together."""

    def __getitem__(self, index: Any) -> Self:
        return type(self)(*(np.asarray(array[index]) for array in msgspec.structs.astuple(self)))

    def __setitem__(self, index: Any, other: Self) -> None:
        for name in self.__struct_fields__:
            getattr(self, name)[index] = getattr(other, name)

    @classmethod
    def concatenate(cls, batches: Sequence[Self]) -> Self:
        """Join batches; `component[None]` is a batch of one."""
        fields = zip(*map(msgspec.structs.astuple, batches), strict=True)
        return cls(*map(np.concatenate, fields))


class Statistics(_Batched, eq=False):
    """The sufficient statistics of a Gaussian's points.

    The scatter is taken about the mean, so a large offset costs no precision.
    """

    count: np.ndarray  # [...], may be fractional
    mean: np.ndarray  # [..., D]
    scatter: np.ndarray  # [..., D, D], or its diagonal [..., D]

    @classmethod
    def of(cls, points: Any, weights: Any = None, *, diagonal: bool = False) -> Self:
        """Summarise points [N, D]. Weights [N] give one component, and [K, N] give K."""
        points = np.asarray(points, dtype=np.float64)
        weights = np.ones(len(points)) if weights is None else np.asarray(weights, np.float64)
        count = np.asarray(weights.sum(axis=-1))
        mean = weights @ points / np.maximum(count, _TINY)[..., None]
        offsets = points - mean[..., None, :]
        if diagonal:
            offsets *= offsets
            return cls(count, mean, (weights[..., None, :] @ offsets)[..., 0, :])
        offsets *= np.sqrt(weights)[..., None]
        return cls(count, mean, offsets.mT @ offsets)

    @classmethod
    def by_label(cls, points: Any, labels: Any, n_labels: int, *, diagonal: bool = False) -> Self:
        """One component for each label from 0 to `n_labels` - 1."""
        groups = (points[labels == label] for label in range(n_labels))
        return cls.concatenate([cls.of(group, diagonal=diagonal)[None] for group in groups])

    @property
    def diagonal(self) -> bool:
        return self.scatter.ndim == self.mean.ndim

    def __add__(self, other: "Statistics") -> "Statistics":
        """The statistics of both sets of points together."""
        count = np.asarray(self.count + other.count)
        share = np.asarray(other.count / np.maximum(count, _TINY))
        step = other.mean - self.mean
        between = _outer(step, self.count * share, diagonal=self.diagonal)
        mean = self.mean + share[..., None] * step
        return Statistics(count, mean, self.scatter + other.scatter + between)

    def scaled(self, factor: Any) -> "Statistics":
        """The same points with their weight multiplied, as when old ones are forgotten."""
        factor = np.asarray(factor)
        spread = factor[..., None] if self.diagonal else factor[..., None, None]
        return Statistics(np.asarray(self.count * factor), self.mean.copy(), self.scatter * spread)


class InverseWishart(msgspec.Struct, eq=False):
    """A distribution of covariance matrices. At size 1 it is inverse-gamma(dof/2, scale/2)."""

    dof: Any  # [...]
    scale: np.ndarray  # [..., D, D]

    def _log_normaliser(self) -> Doubles:
        size, dof = self.scale.shape[-1], np.asarray(self.dof)
        gammas = log_gamma((dof[..., None] - np.arange(size)) / 2).sum(axis=-1)
        constant = size * (size - 1) / 4 * math.log(math.pi)
        log_root = log_diagonal_sum(cholesky(self.scale))
        return gammas + constant + dof * (size / 2 * math.log(2) - log_root)

    def updated(self, count: Any, scatter: Doubles) -> "InverseWishart":
        """The posterior after `count` points with this scatter about a known mean."""
        return InverseWishart(self.dof + count, self.scale + scatter)

    def log_evidence(self, count: Any, scatter: Doubles) -> Doubles:
        """The log density of those points, with the covariance integrated out."""
        gain = self.updated(count, scatter)._log_normaliser() - self._log_normaliser()
        return gain - count * self.scale.shape[-1] / 2 * math.log(2 * math.pi)

    def log_density(self, covariances: Doubles) -> Doubles:
        root = cholesky(covariances)
        trace = np.square(np.linalg.solve(root, cholesky(self.scale))).sum(axis=(-2, -1))
        power = self.dof + self.scale.shape[-1] + 1
        return -power * log_diagonal_sum(root) - trace / 2 - self._log_normaliser()

    def mode(self) -> Doubles:
        return self.scale / (np.asarray(self.dof)[..., None, None] + self.scale.shape[-1] + 1)

    def sample(self, rng: "np.random.Generator") -> Doubles:
        """One draw for each component, by Bartlett's decomposition."""
        shape, size = self.scale.shape, self.scale.shape[-1]
        axis = np.arange(size)
        squares = rng.chisquare(np.asarray(self.dof)[..., None] - axis, size=shape[:-1])
        if size == 1:
            return self.scale / squares[..., None]
        bartlett = np.tril(rng.standard_normal(shape), -1)
        bartlett[..., axis, axis] = np.sqrt(squares)
        half = np.linalg.solve(bartlett, cholesky(self.scale).mT)
        return half.mT @ half


class StudentT(_Batched, eq=False):
    """Multivariate Student-t densities, factorised once so that each point is cheap."""

    mean: np.ndarray  # [..., D]
    whitener: np.ndarray  # [..., D, D], the inverse root of the shape matrix
    dof: np.ndarray  # [...]
    log_peak: np.ndarray  # [...]

    def log_density(self, points: Any) -> Doubles:
        """For K components, points [N, D] give [N, K] and one point [D] gives [K]."""
        offsets = np.atleast_2d(points) - self.mean[..., None, :]
        white = offsets @ self.whitener.mT
        distance = np.einsum("...nd,...nd->n...", white, white)
        power = (self.dof + self.mean.shape[-1]) / 2
        density = self.log_peak - power * np.log1p(distance / self.dof)
        return density[0] if np.ndim(points) == 1 else density


class NormalInverseWishart(msgspec.Struct, eq=False):
    """Belief about a Gaussian: S ~ IW(dof, scale) and centre ~ N(mean, S / mean_weight).

    A prior has plain floats for `mean_weight` and `dof`; the posterior of a batch has arrays.
    The expected covariance is scale / (dof - D - 1).
    """

    mean: np.ndarray  # [..., D]
    mean_weight: Any  # how many points the belief about the centre is worth
    dof: Any  # more than D - 1
    scale: np.ndarray  # [..., D, D]

    def update_mean(self, statistics: Statistics) -> Statistics:
        """The points pooled with the prior's pseudo-points at its mean.

        The count and mean are those of the posterior, and the scatter is what the points tell
        of the covariance once the centre is integrated out.
        """
        nothing = np.zeros((1,) * (self.mean.ndim + (not statistics.diagonal)))
        return Statistics(np.asarray(self.mean_weight), self.mean, nothing) + statistics

    def log_mean_factor(self, count: Any) -> Doubles:
        """What integrating out the centre adds to the log evidence of `count` points."""
        return -self.mean.shape[-1] / 2 * np.log1p(count / self.mean_weight)

    def posterior(self, statistics: Statistics) -> "NormalInverseWishart":
        pooled = self.update_mean(statistics)
        dof, scale = self.dof + statistics.count, self.scale + pooled.scatter
        return NormalInverseWishart(pooled.mean, pooled.count, dof, scale)

    def log_marginal(self, statistics: Statistics) -> Doubles:
        """The log density of each component's points, with centre and covariance integrated out."""
        scatter = self.update_mean(statistics).scatter
        evidence = InverseWishart(self.dof, self.scale).log_evidence(statistics.count, scatter)
        return evidence + self.log_mean_factor(statistics.count)

    def predictive(self) -> StudentT:
        """The density of the next point."""
        size = self.mean.shape[-1]
        dof = np.asarray(self.dof - size + 1.0)
        widening = np.asarray((self.mean_weight + 1) / (self.mean_weight * dof))
        root = cholesky(self.scale * widening[..., None, None])
        log_peak = (
            log_gamma((dof + size) / 2)
            - log_gamma(dof / 2)
            - size / 2 * np.log(dof * math.pi)
            - log_diagonal_sum(root)
        )
        return StudentT(self.mean, np.linalg.inv(root), dof, np.asarray(log_peak))


def log_split_odds(count_a: Any, count_b: Any, concentration: float) -> Doubles:
    """The CRP's log prior odds of two clusters of these sizes against their union."""
    gammas = log_gamma(count_a) + log_gamma(count_b) - log_gamma(count_a + count_b)
    return math.log(concentration) + gammas
