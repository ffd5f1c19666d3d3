"""Whether two groups of units are two kinds of sound. Offline and online use the same rule."""

import numpy as np

from harken.arrays import Booleans, Doubles
from harken.clusters.components import Statistics, cholesky, log_diagonal_sum

# Online, the gap between these keeps a borderline pair from splitting and merging by turns.
SPLIT_ABOVE = 1.3
MERGE_BELOW = 0.9
_TWO_MEANS_STEPS = 4


def separation(first: Statistics, second: Statistics, *, resolution: float) -> Doubles:
    """How distinct two groups are, by minimum description length.

    It is the length saved by giving each group its own Gaussian, divided by the length needed to
    say which group each unit is in. Below 1, a single Gaussian is the shorter description. Every
    covariance has the variance `resolution` added.

    The halves of a Gaussian score at most 0.73, and those of a uniform spread at most 1, however
    many units there are. The Bayesian evidence for a split would instead grow with their number.
    """
    both = first + second
    share = first.count / both.count
    volumes = [_log_volume(group, resolution) for group in (both, first, second)]
    saving = volumes[0] - share * volumes[1] - (1 - share) * volumes[2]
    return saving / -(share * np.log(share) + (1 - share) * np.log1p(-share))


def bisect(points: Doubles) -> Booleans:
    """Two-means, started from a cut across the widest axis. True marks the smaller side."""
    centred = points - points.mean(axis=0)
    side = centred @ np.linalg.eigh(centred.T @ centred).eigenvectors[:, -1] > 0
    for _ in range(_TWO_MEANS_STEPS):
        n_inside = np.count_nonzero(side)
        if not 0 < n_inside < len(side):
            break
        total = side @ centred
        inside, outside = total / n_inside, total / (n_inside - len(side))
        side = centred @ (inside - outside) > (inside @ inside - outside @ outside) / 2
    return side if 2 * np.count_nonzero(side) <= len(side) else ~side


def _log_volume(group: Statistics, resolution: float) -> Doubles:
    blur = resolution * np.eye(group.mean.shape[-1])
    return log_diagonal_sum(cholesky(group.scatter / group.count[..., None, None] + blur))
