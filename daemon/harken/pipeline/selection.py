"""Which of a model's classes to report, and from what score."""

import logging
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from msgspec.structs import replace

from harken.arrays import Booleans, Integers
from harken.config import Config
from harken.model.file import Model
from harken.names import name_key
from harken.species import SoundClass
from harken.species_list import (
    listed_places,
    read_common_names,
    read_species,
)

DEFAULT_TOP = 5

log = logging.getLogger(__name__)


class Catalogue(NamedTuple):
    """The classes that are reported, and their columns among the model's scores."""

    classes: list[SoundClass]
    names: list[tuple[str, str | None, str | None]]
    columns: Integers
    expected: Booleans | None  # by week, where a range model limits the classes


@dataclass(frozen=True, kw_only=True)
class Selection:
    """`top` of 0 gives no rankings. `species` are labels or names; none means all."""

    top: int = DEFAULT_TOP
    species: tuple[str, ...] = ()
    threshold: float | None = None
    place: tuple[float, float] | None = None
    week: int | None = None  # by default that of the audio or, if unknown, the whole year
    common_names: dict[str, str] = field(default_factory=dict)
    # The last few models' catalogues: a season of short files must not rebuild one for each.
    _catalogues: list[tuple[Model, Catalogue]] = field(
        default_factory=list, compare=False, repr=False
    )

    @classmethod
    def of(cls, config: Config) -> Self:
        return cls(
            top=config.top,
            species=read_species(config.species),
            threshold=config.threshold,
            place=config.place,
            week=config.week,
            common_names=read_common_names(config.names) if config.names else {},
        )

    def catalogue(self, model: Model) -> Catalogue:
        for known, catalogue in self._catalogues:
            if known is model:
                return catalogue
        classes = model.species.classes if model.species else ()
        columns = listed_places(classes, self.species, owner=f"the model {model.name}")
        chosen = [classes[column] for column in columns]
        if self.threshold is not None:
            chosen = [replace(each, threshold=self.threshold) for each in chosen]
        names = [(each.label, each.scientific_name, self._common_name(each)) for each in chosen]
        expected = self._expected(model)
        catalogue = Catalogue(
            chosen,
            names,
            np.array(columns, np.int64),
            None if expected is None else expected[:, columns],
        )
        self._catalogues[:] = [(model, catalogue), *self._catalogues[:7]]
        return catalogue

    def _common_name(self, named: SoundClass) -> str | None:
        if not self.common_names:
            return named.common_name
        return self.common_names.get(name_key(named.scientific_name or ""), named.common_name)

    def _expected(self, model: Model) -> Booleans | None:
        if not (self.place and model.species):
            return None
        base = model.species.base
        if not (ranges := base.ranges()):
            log.info("%s has no range model, so the place limits no species", model.name)
            return None
        columns = {each.label: column for column, each in enumerate(base.classes)}
        own = np.array([columns.get(each.label, -1) for each in model.species.classes])
        return ranges.expected(self.place)[:, own] | (own < 0)


EVERYTHING = Selection()
