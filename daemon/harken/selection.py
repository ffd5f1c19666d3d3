"""Which of a model's classes to report, and from what score."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from msgspec.structs import replace

from harken.arrays import Integers
from harken.config import Config
from harken.errors import HarkenError
from harken.model.file import Model
from harken.species import SoundClass
from harken.species_list import class_keys, name_keys, read_species

DEFAULT_TOP = 5

log = logging.getLogger(__name__)


class Catalogue(NamedTuple):
    """The classes that are reported, and their columns among the model's scores."""

    classes: list[SoundClass]
    names: list[tuple[str, str | None, str | None]]
    columns: Integers


@dataclass(frozen=True, kw_only=True)
class Selection:
    """`top` of 0 gives no rankings. `species` are labels or names; none means all."""

    top: int = DEFAULT_TOP
    species: tuple[str, ...] = ()
    threshold: float | None = None
    # The last few models' catalogues: a season of short files must not rebuild one for each.
    _catalogues: list[tuple[Model, Catalogue]] = field(
        default_factory=list, compare=False, repr=False
    )

    @classmethod
    def of(cls, config: Config) -> Self:
        return cls(top=config.top, species=read_species(config.species), threshold=config.threshold)

    def catalogue(self, model: Model) -> Catalogue:
        for known, catalogue in self._catalogues:
            if known is model:
                return catalogue
        classes = model.species.classes if model.species else ()
        columns = self._listed(classes, model.name) if self.species else range(len(classes))
        chosen = [classes[column] for column in columns]
        if self.threshold is not None:
            chosen = [replace(each, threshold=self.threshold) for each in chosen]
        names = [(each.label, each.scientific_name, each.common_name) for each in chosen]
        catalogue = Catalogue(chosen, names, np.array(columns, np.int64))
        self._catalogues[:] = [(model, catalogue), *self._catalogues[:7]]
        return catalogue

    def _listed(self, classes: Sequence[SoundClass], model_name: str) -> list[int]:
        wanted = set().union(*map(name_keys, self.species))
        columns = [column for column, each in enumerate(classes) if class_keys(each) & wanted]
        if not columns:
            raise HarkenError(f"the model {model_name} knows none of the listed species")
        known = {key for each in classes for key in class_keys(each)}
        if unknown := [name for name in self.species if not name_keys(name) & known]:
            examples = ", ".join(unknown[:5]) + (", ..." if len(unknown) > 5 else "")
            log.warning(
                "%s does not know %d listed name(s): %s", model_name, len(unknown), examples
            )
        return columns


EVERYTHING = Selection()
