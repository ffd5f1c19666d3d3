"""Learn the few directions in which a set of units really differs."""

import numpy as np
import scipy.linalg

from harken.arrays import Doubles, Floats
from harken.clusters.description import part_sizes

N_DIMENSIONS = 12
# The spread of the patch, its spectrum and the duration, once each is scaled.
_PART_WEIGHTS = (0.4, 1.0, 0.6)
_PRINCIPAL_AXES = 40
_NEIGHBOURS = 10
_MAX_NEIGHBOUR_UNITS = 3000
# About the least that a whole repertoire spreads. Units that are more alike than this are not
# magnified further, or the renditions of a single sound would be taken for kinds.
_MIN_PART_SPREADS = (0.6, 0.3, 0.2)
# Added to the relative variance among neighbours, so that no direction is stretched far.
_SHRINK_DAMPING = 0.3


def fit_projection(descriptions: Floats, *, n_bands: int) -> tuple[Floats, Floats]:
    """Return the matrix and offset that make vectors of mean 0 and a total variance of at most 1.

    A unit's nearest neighbours are mostly renditions of the same sound. The directions in which
    they differ are shrunk before the principal axes are taken, which needs no labels.
    """
    centre = descriptions.mean(axis=0, dtype=np.float64).astype(np.float32)
    centred = descriptions - centre
    sizes = part_sizes(n_bands)
    variances = np.add.reduceat(centred.var(axis=0), np.cumsum([0, *sizes[:-1]]))
    spreads = np.sqrt(variances)
    weights = np.repeat(_PART_WEIGHTS / np.maximum(spreads, _MIN_PART_SPREADS), sizes)
    weighted = centred * weights.astype(np.float32)

    axes = _principal_axes(weighted, _PRINCIPAL_AXES)
    points = weighted @ axes
    shrink = _shrink_neighbour_differences(points)
    projection = shrink @ _principal_axes(points @ shrink, N_DIMENSIONS)
    spread = np.sqrt((points @ projection).var(axis=0).sum())
    wanted_spread = np.sqrt(weighted.var(axis=0).sum()) / np.linalg.norm(_PART_WEIGHTS)
    projection = weights[:, None] * (axes @ projection) * (wanted_spread + 1e-6) / (spread + 1e-6)
    return projection.astype(np.float32), (-centre @ projection).astype(np.float32)


def _principal_axes(centred: np.ndarray, n_axes: int) -> Doubles:
    size = centred.shape[1]
    scatter = (centred.T @ centred).astype(np.float64)
    _, axes = scipy.linalg.eigh(scatter, subset_by_index=(max(0, size - n_axes), size - 1))
    return axes[:, ::-1]


def _shrink_neighbour_differences(points: Doubles) -> Doubles:
    chosen = np.random.default_rng(0).permutation(len(points))[:_MAX_NEIGHBOUR_UNITS]
    points = points[chosen].astype(np.float32)
    n_neighbours = min(_NEIGHBOURS, len(points) - 1)
    # Squared distances, less a constant in each row. A point's nearest is itself.
    distances = points @ (-2 * points.T)
    distances += np.square(points).sum(axis=1)
    nearest = distances.argpartition(n_neighbours, axis=1)[:, : n_neighbours + 1]
    differences = (points[:, None] - points[nearest]).reshape(-1, points.shape[1])
    variances, axes = np.linalg.eigh((differences.T @ differences).astype(np.float64))
    return axes / np.sqrt(variances.clip(min=0) / max(variances.mean(), 1e-12) + _SHRINK_DAMPING)
