"""Data whose clusters are known."""

import numpy as np


def planted(n_points, n_features, n_clusters, *, model="EII", gap=9.0, seed=0):
    """Clusters of unequal size that follow a covariance model, with centres `gap` or more apart."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(1, n_features))
    while len(centres) < n_clusters:
        centre = rng.normal(size=n_features) * gap * n_clusters ** (1 / n_features) / 2
        if np.linalg.norm(centres - centre, axis=1).min() > gap:
            centres = np.vstack([centres, centre])

    def root():
        stretch = rng.uniform(0.5, 1.2, n_features) if model[1] != "I" else np.ones(n_features)
        turn = np.linalg.qr(rng.normal(size=(n_features, n_features)))[0]
        return np.diag(stretch) if model[2] == "I" else stretch[:, None] * turn

    shares = rng.uniform(1, 3, n_clusters)
    labels = rng.choice(n_clusters, n_points, p=shares / shares.sum())
    matrix, shared = centres[labels], root()
    for k in range(n_clusters):
        noise = rng.normal(size=(np.count_nonzero(labels == k), n_features))
        volume = rng.uniform(0.5, 1.1) if model[0] == "V" else 1
        matrix[labels == k] += volume * noise @ (root() if model[1] == "V" else shared)
    return matrix, labels
