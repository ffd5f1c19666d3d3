"""The parameters of a mixture, factorised for evaluation."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dtrtri

from harken.arrays import Doubles
from harken.clusters.components import cholesky, log_diagonal_sum

# Below this size one batched general inverse beats a loop of triangular ones.
_BATCHED_INVERSE_SIZE = 8


class Shapes:
    """Covariance matrices [S, D, D], or their diagonals [S, D]. S is 1 when all share one.

    Raises LinAlgError unless they are positive definite.
    """

    def __init__(self, matrices: Doubles) -> None:
        self.matrices = matrices
        self.diagonal = matrices.ndim == 2
        self.variances = matrices if self.diagonal else matrices.diagonal(axis1=1, axis2=2)
        if not self.variances.min() > 0:
            raise np.linalg.LinAlgError("a variance is not positive")
        self.roots = np.sqrt(matrices) if self.diagonal else cholesky(matrices)
        self.log_roots = (
            np.log(self.roots).sum(axis=1) if self.diagonal else log_diagonal_sum(self.roots)
        )

    @cached_property
    def whiteners(self) -> Doubles:
        if self.diagonal:
            return 1 / self.roots
        if self.roots.shape[1] <= _BATCHED_INVERSE_SIZE:
            return np.asarray(np.linalg.inv(self.roots))
        return np.array([dtrtri(root, lower=True)[0] for root in self.roots])

    @cached_property
    def precisions(self) -> Doubles:
        return 1 / self.matrices if self.diagonal else self.whiteners.mT @ self.whiteners

    @property
    def precision_diagonals(self) -> Doubles:
        return self.precisions if self.diagonal else self.precisions.diagonal(axis1=1, axis2=2)

    def apply(self, matrices: Doubles, vectors: Doubles) -> Doubles:
        """Multiply vectors [K, D] by matrices that are laid out as these shapes are."""
        return matrices * vectors if self.diagonal else (matrices @ vectors[..., None])[..., 0]

    def traces(self, scatters: Doubles) -> Doubles:
        """The total squared Mahalanobis length in each scatter, under the shared shape."""
        return scatters.reshape(len(scatters), -1) @ self.precisions.ravel()


@dataclass(frozen=True, eq=False)
class Gaussians:
    """K weighted Gaussians. The covariance of each is its volume times its shape."""

    weights: Doubles  # [K]
    means: Doubles  # [K, D]
    shapes: Shapes
    volumes: Doubles  # [K]

    def log_peaks(self, ridge: Doubles) -> Doubles:
        """Each weighted log density at its mean, averaged over noise of variance `ridge`."""
        size = self.means.shape[1]
        ridge_penalty = self.shapes.precision_diagonals @ ridge / self.volumes
        spread = self.shapes.log_roots + size / 2 * np.log(2 * math.pi * self.volumes)
        return np.log(self.weights) - spread - ridge_penalty / 2

    def noise(self, rng: np.random.Generator) -> Doubles:
        """One draw [K, D] from each Gaussian, less its mean."""
        normal = rng.standard_normal(self.means.shape) * np.sqrt(self.volumes)[:, None]
        return self.shapes.apply(self.shapes.roots, normal)

    def covariances(self) -> Doubles:
        """Full matrices [K, D, D], however they are held."""
        matrices = self.shapes.matrices
        if self.shapes.diagonal:
            matrices = matrices[:, None, :] * np.eye(matrices.shape[1])
        return matrices * self.volumes[:, None, None]

    def select(self, index: np.ndarray) -> "Gaussians":
        """Some of the components, with weights that again sum to one."""
        shared = len(self.shapes.matrices) == 1
        shapes = self.shapes if shared else Shapes(self.shapes.matrices[index])
        weights = self.weights[index]
        return Gaussians(weights / weights.sum(), self.means[index], shapes, self.volumes[index])
