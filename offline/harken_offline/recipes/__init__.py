"""Recipes: complete ways to train a species model, chosen by name or by a TOML file."""

import importlib
import tomllib
from pathlib import Path
from typing import TypeVar

import msgspec

from harken.errors import HarkenError
from harken.text import read_text
from harken_offline.recipe_base import Recipe, Settings, Trainer

__all__ = ["DEFAULT_RECIPE", "Recipe", "Trainer", "load_recipe", "load_settings"]

Kind = TypeVar("Kind", bound=Settings)

DEFAULT_RECIPE = "field"
# Imported on demand, since each brings in its own heavy libraries.
_CLASS_NAMES = {"field": "FieldRecipe", "supervised": "SupervisedRecipe", "paper": "PaperRecipe"}
RECIPE_NAMES = tuple(_CLASS_NAMES)


def load_recipe(name_or_path: str, *, seed: int | None = None) -> Recipe:
    """A named recipe, or a TOML file with `recipe = NAME` and the settings to change."""
    settings: dict[str, object] = (
        {"recipe": name_or_path} if name_or_path in _CLASS_NAMES else _read_toml(name_or_path)
    )
    name = str(settings.pop("recipe", DEFAULT_RECIPE)).strip().lower()
    if name not in _CLASS_NAMES:
        raise HarkenError(f"{name_or_path}: no recipe {name!r}; use {', '.join(_CLASS_NAMES)}")
    recipe_class = getattr(importlib.import_module(f"{__name__}.{name}"), _CLASS_NAMES[name])
    return _convert(settings, recipe_class, seed, source=name_or_path, owner=f"the {name} recipe")


def load_settings(kind: type[Kind], path: str | None, *, seed: int | None = None) -> Kind:
    """Settings of one kind, from a TOML file if there is one."""
    if path and not Path(path).is_file():
        raise HarkenError(f"{path}: no such file; here --recipe takes a TOML file of settings")
    return _convert(
        _read_toml(path) if path else {}, kind, seed, source=path, owner="this training"
    )


def _convert(
    settings: dict[str, object],
    kind: type[Kind],
    seed: int | None,
    *,
    source: str | None,
    owner: str,
) -> Kind:
    try:
        return msgspec.convert(
            settings | ({} if seed is None else {"seed": seed}), kind, strict=False
        )
    except msgspec.ValidationError as error:
        known = ", ".join(kind.__struct_fields__)
        hint = f"; {owner} has {known}" if "unknown field" in str(error) else ""
        raise HarkenError(f"{source}: {error}{hint}") from error


def _read_toml(name: str) -> dict[str, object]:
    if not Path(name).is_file():
        raise HarkenError(f"no recipe {name!r}: give {', '.join(_CLASS_NAMES)} or a TOML file")
    try:
        return tomllib.loads(read_text(Path(name)))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise HarkenError(f"{name}: not valid TOML: {error}") from error
