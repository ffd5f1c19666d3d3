"""The sampler against posteriors that are worked out here without its code.

HARKEN_PROOF_SWEEPS lengthens the chains, and so tightens every bound.
"""

import math
import os

import numpy as np
import pytest
from scipy import integrate, special, stats

from harken.clusters.components import NormalInverseWishart
from harken_offline.mixtures.chain import Chain
from harken_offline.mixtures.covariance import CovarianceModel
from harken_offline.mixtures.points import Points

N_SWEEPS = int(os.environ.get("HARKEN_PROOF_SWEEPS", "1000"))
MATRIX = np.array([[0.0, 0.1], [0.7, -0.4], [1.9, 1.5], [-1.2, 2.1]])
MEAN, WEIGHT, DOF, SCALE = np.array([0.3, 0.5]), 0.5, 5.0, np.array([[3.0, 1.0], [1.0, 4.5]])
PRIOR = NormalInverseWishart(MEAN, WEIGHT, DOF, SCALE)


def partitions(n_points):
    found = [(0,)]
    for _ in range(n_points - 1):
        found = [(*labels, k) for labels in found for k in range(max(labels) + 2)]
    return found


def canonical(labels):
    names = {}
    return tuple(names.setdefault(label, len(names)) for label in labels.tolist())


def log_crp(labels):
    """With the concentration integrated over its gamma(1, 1) prior."""
    counts = np.bincount(labels)

    def integrand(alpha):
        return alpha ** len(counts) * math.exp(-alpha) / special.poch(alpha, len(labels))

    return math.log(integrate.quad(integrand, 0, np.inf)[0]) + special.gammaln(counts).sum()


def log_likelihood(name, labels, rows):
    """Points of one cluster are correlated through its mean, which makes them a matrix t."""
    if name[0] == "V":
        shared = {"VII": "EII", "VVI": "EEI", "VVV": "EEE"}[name]
        return sum(
            log_likelihood(shared, labels[labels == k], rows[labels == k]) for k in set(labels)
        )
    among = np.eye(len(rows)) + (labels[:, None] == labels) / WEIGHT
    offsets = rows - MEAN
    if name == "EII":
        shape = np.kron(among, np.eye(2)) * np.trace(SCALE) / 2 / DOF
        return stats.multivariate_t(shape=shape, df=DOF).logpdf(offsets.ravel())
    if name == "EEI":
        columns = (stats.multivariate_t(shape=among * SCALE[j, j] / DOF, df=DOF) for j in (0, 1))
        return sum(column.logpdf(offsets[:, j]) for j, column in enumerate(columns))
    dof, scale = DOF + len(rows), SCALE + offsets.T @ np.linalg.solve(among, offsets)
    return (
        special.multigammaln(dof / 2, 2)
        - special.multigammaln(DOF / 2, 2)
        + DOF / 2 * math.log(np.linalg.det(SCALE))
        - dof / 2 * math.log(np.linalg.det(scale))
        - math.log(np.linalg.det(among) * math.pi ** len(rows))
    )


def posterior(name, candidates):
    arrays = map(np.array, candidates)
    return special.softmax([log_crp(z) + log_likelihood(name, z, MATRIX) for z in arrays])


def as_points(matrix, model):
    return Points(matrix, np.full(2, 1e-10), diagonal=model.diagonal)


def start(name, labels=(0, 0, 1, 1)):
    model = CovarianceModel(name, 2, PRIOR)
    return Chain(as_points(MATRIX, model), model, np.array(labels), np.random.default_rng(1))


def standard_error(series):
    """By batch means, since successive sweeps are correlated."""
    batches = np.array([batch.mean(axis=0) for batch in np.array_split(series, 40)])
    return batches.std(axis=0, ddof=1) / math.sqrt(40)


def assert_frequencies(chain, step, candidates, expected):
    visits = np.zeros((N_SWEEPS, len(candidates)))
    for visit in visits:
        step()
        visit[candidates.index(canonical(chain.labels))] = 1
    # Each partition, and each number of clusters, which shows a small bias sooner.
    sizes = np.array([max(labels) for labels in candidates])
    events = np.column_stack([np.eye(len(candidates)), sizes[:, None] == np.arange(4)])
    visits, expected = visits @ events, expected @ events
    error = np.maximum(
        standard_error(visits), np.sqrt(np.abs(expected * (1 - expected)) / N_SWEEPS)
    )
    assert np.all(np.abs(visits.mean(axis=0) - expected) <= 4 * error + 1e-9)
    assert error.max() < 2.5 / math.sqrt(N_SWEEPS), "the chain mixes too slowly to prove anything"


@pytest.mark.parametrize("name", ["EII", "VII", "EEI", "EEE", "VVV"])
def test_partition_frequencies_match_enumeration(name):
    chain, candidates = start(name), partitions(4)
    assert_frequencies(chain, chain.sweep, candidates, posterior(name, candidates))


@pytest.mark.parametrize("name", ["EEE", "VVI", "VVV"])
def test_gibbs_steps_alone_match_enumeration_of_two_clusters(name):
    chain, candidates = start(name), [labels for labels in partitions(4) if max(labels) == 1]
    assert_frequencies(chain, chain.reassign, candidates, posterior(name, candidates))


def draw_shape(name, rng):
    if name == "VEI":
        return np.diag(np.diag(SCALE) / rng.chisquare(DOF, 2))
    normal = rng.normal(size=(int(DOF), 2)) @ np.linalg.cholesky(np.linalg.inv(SCALE)).T
    return np.linalg.inv(normal.T @ normal)


def draw_seating(rng):
    concentration, labels = rng.exponential(), [0]
    for seated in range(1, 4):
        alone = rng.random() < concentration / (concentration + seated)
        labels.append(max(labels) + 1 if alone else labels[rng.integers(seated)])
    return concentration, np.array(labels)


def draw_data(labels, shape, rng):
    volumes = 2 / rng.gamma(2, size=4)
    noise = rng.normal(size=(4, 2))[labels] / math.sqrt(WEIGHT) + rng.normal(size=(4, 2))
    return MEAN + np.sqrt(volumes[labels, None]) * noise @ np.linalg.cholesky(shape).T


def summary(concentration, labels, shape, matrix):
    """Includes how the data relate to the state, which a sampler deaf to them would get wrong."""
    distance, together = math.log(np.linalg.norm(matrix[0] - matrix[1])), labels[0] == labels[1]
    spread, variances = np.log(matrix.var(axis=0)), np.log(np.diag(shape))
    correlation = shape[0, 1] / math.exp(variances.mean())
    ratios = (spread[0] - spread[1]) * (variances[0] - variances[1])
    return [concentration, max(labels), together * distance, correlation, ratios, *variances]


@pytest.mark.parametrize("name", ["VEI", "VEE"])
def test_geweke_where_there_is_no_closed_form(name):
    """Sweeps in turn with fresh data must have the distribution of plain draws from the model."""
    rng, chain = np.random.default_rng(2), start(name)

    def shape_of(shapes):
        return np.diag(shapes.matrices[0]) if shapes.diagonal else shapes.matrices[0]

    direct, chained = [], []
    for _ in range(N_SWEEPS):
        (concentration, labels), shape = draw_seating(rng), draw_shape(name, rng)
        direct.append(summary(concentration, labels, shape, draw_data(labels, shape, rng)))
        matrix = draw_data(chain.labels, shape_of(chain.shapes), rng)
        chain.points = as_points(matrix, chain.model)
        chain.set_labels(chain.labels)
        chain.sweep()
        chained.append(summary(chain.concentration, chain.labels, shape_of(chain.shapes), matrix))
    direct, chained = np.array(direct), np.array(chained)
    error = np.hypot(standard_error(direct), standard_error(chained))
    assert np.all(np.abs(direct.mean(axis=0) - chained.mean(axis=0)) <= 4 * error + 1e-9)
    assert np.all(error <= 6 * direct.std(axis=0) / math.sqrt(N_SWEEPS))


def test_chains_are_ranked_by_the_true_posterior():
    candidates = partitions(4)
    expected = [
        special.gammaln(np.bincount(z)).sum() + log_likelihood("VVV", np.array(z), MATRIX)
        for z in candidates
    ]
    ours = [start("VVV", labels).log_posterior() for labels in candidates]
    # At a concentration of 1 the CRP's constant is 1 / 4!, and its prior density is 1 / e.
    np.testing.assert_allclose(ours, np.array(expected) - math.log(24) - 1)
