"""The recipe that trains its encoder on labels, for hours of audio; see docs/methods.md."""

from harken_offline.recipes.supervised.recipe import SupervisedRecipe

__all__ = ["SupervisedRecipe"]
