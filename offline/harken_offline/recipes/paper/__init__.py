"""The method of Loza Mencía, Nam and Lee (2013); see docs/methods/paper.md."""

from harken_offline.recipes.paper.recipe import PaperRecipe, PaperTrainer

__all__ = ["PaperRecipe", "PaperTrainer"]
