"""The default recipe; see docs/methods.md."""

from harken_offline.recipes.field.recipe import FieldRecipe

__all__ = ["FieldRecipe"]
