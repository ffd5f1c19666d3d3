"""What a recipe is: settings, and the two steps that turn labelled audio into a species part."""

from typing import Annotated, Protocol

import msgspec

from harken.species.stage import AnySpecies
from harken_offline.datasets import Dataset

Count = Annotated[int, msgspec.Meta(ge=1, le=100_000_000)]
Positive = Annotated[float, msgspec.Meta(gt=0, le=1e12)]
Share = Annotated[float, msgspec.Meta(ge=0, lt=1)]


class Trainer(Protocol):
    """Holds whatever was learned or cached without labels."""

    def fit(self, dataset: Dataset) -> AnySpecies:
        """Train on some or all of the prepared clips, which `Clip.key` identifies.

        The part's classes are among `dataset.classes`, in that order. Cross-validation calls this
        once for each fold, so it must leave the trainer as it found it.
        """
        ...


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Fields that a TOML file can set."""

    seed: Annotated[int, msgspec.Meta(ge=0, lt=2**32)] = 0


class Recipe(Settings, frozen=True, kw_only=True):
    def prepare(self, audio: Dataset) -> Trainer:
        """Do the work that folds can share. `audio` is a `Dataset.without_labels()`."""
        raise NotImplementedError
