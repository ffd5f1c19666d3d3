"""The default recipe; see docs/methods/field.md."""

from harken_offline.recipes.field.recipe import FieldRecipe

__all__ = ["FieldRecipe"]
