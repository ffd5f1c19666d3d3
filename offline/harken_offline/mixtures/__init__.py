"""Gaussian mixtures in scikit-learn's style, with the covariance models of the whale paper."""

from harken_offline.mixtures.base import MixtureError
from harken_offline.mixtures.covariance import PAPER_MODELS
from harken_offline.mixtures.finite import FiniteMixture
from harken_offline.mixtures.infinite import InfiniteMixture

__all__ = ["PAPER_MODELS", "FiniteMixture", "InfiniteMixture", "MixtureError"]
