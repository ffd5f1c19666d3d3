"""The mixture as an ONNX graph, checked against the maths that the daemon runs."""

import numpy as np
from scipy.special import softmax

from harken.arrays import Doubles, Floats
from harken.clusters.components import StudentT
from harken.clusters.part import Mixture
from harken.clusters.scoring import predictive_densities, with_empty_cluster
from harken.runtime.graph import Graph
from harken_offline.export import GraphBuilder, check_graph

_CHECKED_VECTORS = 500


def export_mixture(mixture: Mixture, vectors: Floats) -> Graph:
    """A graph of the posterior predictive probabilities, checked on some of `vectors`."""
    densities = predictive_densities(mixture, with_empty_cluster(mixture.by_component().clusters))
    n_clusters = len(mixture.clusters.count)
    membership = np.eye(n_clusters + 1)[np.append(mixture.component_numbers - 1, n_clusters)]

    def reference(example: Floats) -> Doubles:
        return softmax(densities.log_density(example), axis=1) @ membership

    spread = vectors[:: 1 + len(vectors) // _CHECKED_VECTORS]
    # Points between two clusters are the ones whose probabilities show a small error.
    between = (spread + spread[::-1]) / 2
    graph = _graph(densities, membership if mixture.variants else None)
    return check_graph(graph, reference, [spread, between, spread[:1]], name="mixture")


def _graph(densities: StudentT, membership: Doubles | None) -> Graph:
    n_clusters, size = densities.mean.shape
    builder = GraphBuilder(size)

    def constant(values: Doubles) -> Floats:
        return values.astype(np.float32)

    # Subtracting before whitening keeps float32 exact enough for data with a large offset.
    rows = builder.op("Unsqueeze", builder.input, np.array([0]))
    offsets = builder.op("Sub", rows, constant(densities.mean[:, None]))
    whitener = densities.whitener.mT / np.sqrt(densities.dof)[:, None, None]
    white = builder.op("MatMul", offsets, constant(whitener))
    distance = builder.op("ReduceSumSquare", white, np.array([2]), keepdims=0)
    log_base = builder.op(
        "Log", builder.op("Add", builder.op("Transpose", distance), np.float32(1))
    )
    fall = builder.op("Mul", log_base, constant((densities.dof + size) / 2))
    scores = builder.op("Sub", constant(densities.log_peak.reshape(1, n_clusters)), fall)
    probabilities = builder.op("Softmax", scores, axis=1)
    if membership is not None:  # a cluster's probability is the sum of its variants'
        probabilities = builder.op("MatMul", probabilities, constant(membership))
    return builder.graph(probabilities)
