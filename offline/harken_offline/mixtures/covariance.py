"""The parsimonious covariance models, under mclust's names.

A model has a form (spherical, diagonal or full) and says what the components share. Each form is
held as a stack of inverse-Wishart blocks: a full matrix is one block of size D, a diagonal is D
blocks of size 1, and a sphere is one block of size 1. So the same algebra serves all three.
Maximum likelihood is the case of a prior with no weight, which is called `flat`.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from harken.arrays import Doubles
from harken.clusters.components import InverseWishart, NormalInverseWishart, Statistics
from harken_offline.mixtures.gaussians import Gaussians, Shapes

# name: (form, what the components share)
MODELS = {
    "EII": ("spherical", "covariance"),
    "VII": ("spherical", "nothing"),
    "EEI": ("diagonal", "covariance"),
    "VEI": ("diagonal", "shape"),
    "EEE": ("full", "covariance"),
    "VEE": ("full", "shape"),
    "VVV": ("full", "nothing"),
    "VVI": ("diagonal", "nothing"),
}
PAPER_MODELS = tuple(MODELS)[:7]
SKLEARN_NAMES = {"spherical": "VII", "diag": "VVI", "tied": "EEE", "full": "VVV"}

# Volumes that multiply a shared shape are inverse-gamma(2, 2): near 1, with a long tail.
VOLUME_PRIOR = InverseWishart(4.0, np.array([[4.0]]))

_MAX_SHAPE_ROUNDS = 30
_SHAPE_TOLERANCE = 1e-6

Choose = Callable[[InverseWishart], Doubles]


def _typical(posterior: InverseWishart) -> Doubles:
    """The inverse of the expected precision."""
    return posterior.scale / np.asarray(posterior.dof)[..., None, None]


class CovarianceModel:
    """Estimates, samples and scores components, from a batch of their statistics.

    Where components share a shape, `shapes` is its current value; other models ignore it.
    """

    def __init__(self, name: str, size: int, prior: NormalInverseWishart | None = None) -> None:
        self.name, self.size = name, size
        self.form, self.shares = MODELS[name]
        self.diagonal = self.form != "full"
        self.flat = prior is None
        # A sphere has one variance, of which each of a point's features is an observation.
        self._observations_per_point = size if self.form == "spherical" else 1
        if prior is None:
            self.prior = NormalInverseWishart(np.zeros(size), 0.0, 0.0, np.zeros(size))
            self._shape_prior = self._volume_prior = InverseWishart(0.0, np.zeros((1, 1)))
        else:
            self.prior = prior
            scale = np.diag(prior.scale) if self.diagonal and prior.scale.ndim == 2 else prior.scale
            self._shape_prior = InverseWishart(
                prior.dof, self._blocks(scale) / self._observations_per_point
            )
            self._volume_prior = VOLUME_PRIOR

    def with_prior(self, prior: NormalInverseWishart) -> "CovarianceModel":
        return CovarianceModel(self.name, self.size, prior)

    def unshared(self) -> "CovarianceModel":
        """The model of the same form in which every component has its own covariance."""
        name = next(name for name, kind in MODELS.items() if kind == (self.form, "nothing"))
        return CovarianceModel(name, self.size, None if self.flat else self.prior)

    @property
    def shape_parameters(self) -> int:
        counts = {"spherical": 1, "diagonal": self.size, "full": self.size * (self.size + 1) // 2}
        return counts[self.form]

    def n_parameters(self, n_components: int) -> int:
        shape = self.shape_parameters
        more = {"nothing": shape, "shape": 1, "covariance": 0}[self.shares]
        return self.size + shape + (n_components - 1) * (1 + self.size + more)

    @property
    def min_count(self) -> int:
        """The fewest points from which maximum likelihood can estimate a component."""
        if self.shares == "covariance":
            return 1
        return self.size + 1 if self.name == "VVV" else 2

    def mode(self, statistics: Statistics, shapes: Shapes | None = None) -> Gaussians:
        """EM's M step. Volumes and a shared shape are found in turn, starting from `shapes`."""
        # The prior on a mean depends on its covariance, and so counts as one more point.
        choose, extra = (_typical, 0) if self.flat else (InverseWishart.mode, 1)
        gaussians = self._estimate(statistics, shapes, choose, extra=extra)
        for _ in range(_MAX_SHAPE_ROUNDS if self.shares == "shape" else 0):
            last = gaussians
            gaussians = self._estimate(statistics, last.shapes, choose, extra=extra)
            if np.ptp(gaussians.volumes / last.volumes) < _SHAPE_TOLERANCE:
                break
        return gaussians

    def typical(
        self, statistics: Statistics, shapes: Shapes | None, *, hold_shape: bool = False
    ) -> Gaussians:
        """A point estimate: the posterior means of the components' means and precisions."""
        return self._estimate(statistics, shapes, _typical, hold_shape=hold_shape)

    def sample(self, statistics: Statistics, shapes: Shapes, rng: np.random.Generator) -> Gaussians:
        """A Gibbs draw of the volumes, the shapes, the means and the weights, in that order."""
        gaussians = self._estimate(statistics, shapes, lambda posterior: posterior.sample(rng))
        deviation = 1 / np.sqrt(statistics.count + self.prior.mean_weight)
        means = gaussians.means + gaussians.noise(rng) * deviation[:, None]
        return replace(gaussians, means=means, weights=rng.dirichlet(statistics.count))

    def log_marginal(self, statistics: Statistics, shapes: Shapes) -> Doubles:
        """The log density of each cluster's points, given only what the clusters share."""
        count, scatter = statistics.count, self.prior.update_mean(statistics).scatter
        if self.shares == "nothing":
            n_observations = count[:, None] * self._observations_per_point
            evidence = self._shape_prior.log_evidence(n_observations, self._blocks(scatter)).sum(
                axis=1
            )
        else:
            traces, n_values = shapes.traces(scatter), count * self.size
            if self.shares == "shape":
                evidence = self._volume_prior.log_evidence(n_values, traces[:, None, None])
            else:
                evidence = -(traces + n_values * math.log(2 * math.pi)) / 2
            evidence = evidence - count * shapes.log_roots
        return evidence + self.prior.log_mean_factor(count)

    def log_shape_prior(self, shapes: Shapes) -> float:
        blocks = self._blocks(shapes.matrices) / self._observations_per_point
        return float(self._shape_prior.log_density(blocks).sum())

    def log_prior(self, gaussians: Gaussians) -> float:
        """The term that EM-MAP adds to the log likelihood."""
        if self.flat:
            return 0.0
        shapes, volumes = gaussians.shapes, gaussians.volumes / self.prior.mean_weight
        white = shapes.apply(shapes.whiteners, gaussians.means - self.prior.mean)
        spread = shapes.log_roots + self.size / 2 * np.log(2 * math.pi * volumes)
        total = -(np.square(white).sum(axis=1) / volumes / 2 + spread).sum()
        if self.shares == "shape":
            total += self._volume_prior.log_density(gaussians.volumes[:, None, None]).sum()
        return float(total) + self.log_shape_prior(shapes)

    def _estimate(
        self,
        statistics: Statistics,
        shapes: Shapes | None,
        choose: Choose,
        *,
        extra: int = 0,
        hold_shape: bool = False,
    ) -> Gaussians:
        pooled = statistics if self.flat else self.prior.update_mean(statistics)
        count, scatter = statistics.count + extra, pooled.scatter
        volumes = np.ones(len(count))
        if self.shares == "shape" and shapes is not None:
            traces = shapes.traces(scatter)[:, None, None]
            volumes = choose(self._volume_prior.updated(count * self.size, traces))[:, 0, 0]
            if not volumes.min() > 0:
                raise np.linalg.LinAlgError("a volume is not positive")
        if self.shares == "nothing":
            shapes = self._shapes(count, scatter, choose)
        elif shapes is None or not hold_shape:
            total = (1 / volumes) @ scatter.reshape(len(count), -1)
            shapes = self._shapes(count.sum()[None], total.reshape(scatter[:1].shape), choose)
        return Gaussians(statistics.count / statistics.count.sum(), pooled.mean, shapes, volumes)

    def _shapes(self, count: Doubles, scatter: Doubles, choose: Choose) -> Shapes:
        n_observations = count[:, None] * self._observations_per_point
        blocks = choose(self._shape_prior.updated(n_observations, self._blocks(scatter)))
        if self.form == "spherical":
            return Shapes(blocks[:, :, 0, 0].repeat(self.size, axis=1))
        return Shapes(blocks[:, :, 0, 0] if self.diagonal else blocks[:, 0])

    def _blocks(self, matrices: Doubles) -> Doubles:
        if self.form == "spherical":
            matrices = matrices.sum(axis=-1, keepdims=True)
        return matrices[..., None, None] if self.diagonal else matrices[..., None, :, :]
