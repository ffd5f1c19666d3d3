"""The recipe that trains its encoder on hours of labelled audio; see docs/methods/supervised.md."""

from harken_offline.recipes.supervised.recipe import SupervisedRecipe

__all__ = ["SupervisedRecipe"]
