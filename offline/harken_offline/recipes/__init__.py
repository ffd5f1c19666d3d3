"""Recipes: complete ways to train a species model, chosen by name or by a TOML file."""

import importlib
import tomllib
from pathlib import Path

import msgspec

from harken.errors import HarkenError
from harken.text import read_text
from harken_offline.recipes.base import Recipe, Trainer

__all__ = ["DEFAULT_RECIPE", "Recipe", "Trainer", "load_recipe"]

DEFAULT_RECIPE = "field"
# Imported on demand, since each brings in its own heavy libraries.
_CLASS_NAMES = {"field": "FieldRecipe", "paper": "PaperRecipe"}


def load_recipe(name_or_path: str, *, seed: int | None = None) -> Recipe:
    """A named recipe, or a TOML file with `recipe = NAME` and the settings to change."""
    settings: dict[str, object] = (
        {"recipe": name_or_path} if name_or_path in _CLASS_NAMES else _read_toml(name_or_path)
    )
    name = str(settings.pop("recipe", DEFAULT_RECIPE)).strip().lower()
    if name not in _CLASS_NAMES:
        raise HarkenError(f"{name_or_path}: no recipe {name!r}; use {' or '.join(_CLASS_NAMES)}")
    if seed is not None:
        settings["seed"] = seed
    recipe_class = getattr(importlib.import_module(f"{__name__}.{name}"), _CLASS_NAMES[name])
    try:
        return msgspec.convert(settings, recipe_class, strict=False)
    except msgspec.ValidationError as error:
        known = ", ".join(recipe_class.__struct_fields__)
        hint = f"; the {name} recipe has {known}" if "unknown field" in str(error) else ""
        raise HarkenError(f"{name_or_path}: {error}{hint}") from error


def _read_toml(name: str) -> dict[str, object]:
    if not Path(name).is_file():
        raise HarkenError(f"no recipe {name!r}: give {', '.join(_CLASS_NAMES)} or a TOML file")
    try:
        return tomllib.loads(read_text(Path(name)))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise HarkenError(f"{name}: not valid TOML: {error}") from error
