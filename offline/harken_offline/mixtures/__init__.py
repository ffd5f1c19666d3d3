"""Gaussian mixtures in scikit-learn's style, after Bartcus, Chamroukhi, Razik and Glotin.

docs/methods/mixtures.md describes the methods. In the shapes of arrays, N counts points, D
features, K components, and B the points of one block.
"""

from harken_offline.mixtures.base import MixtureError
from harken_offline.mixtures.covariance import PAPER_MODELS
from harken_offline.mixtures.finite import FiniteMixture
from harken_offline.mixtures.infinite import InfiniteMixture

__all__ = ["PAPER_MODELS", "FiniteMixture", "InfiniteMixture", "MixtureError"]
