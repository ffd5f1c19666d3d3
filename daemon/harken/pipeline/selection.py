"""Which of a model's classes to report, and from what score."""

import dataclasses
import functools
import logging
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from msgspec.structs import replace

from harken.arrays import Booleans, Floats, Integers
from harken.config import Config
from harken.errors import HarkenError
from harken.former_names import current_key
from harken.identity import digest_of
from harken.model.file import Model
from harken.model.languages import common_names_in
from harken.names import name_key
from harken.species import SoundClass
from harken.species.detections import window_threshold
from harken.species.range import NOT_COVERED
from harken.species_list import chosen_indices, read_common_names, read_species
from harken.thresholds import Thresholds, read_threshold_table, thresholds_by_index

DEFAULT_TOP = 5
Place = tuple[float, float]  # latitude and longitude
_MAX_CACHED_SELECTIONS = 32

log = logging.getLogger(__name__)


class ChosenClasses(NamedTuple):
    """The classes that are reported, and their columns among the model's scores."""

    classes: list[SoundClass]
    names: list[tuple[str, str | None, str | None]]
    columns: Integers
    thresholds: Floats
    expected: Booleans | None  # by week, where a range model limits the classes


@dataclass(frozen=True, kw_only=True)
class Selection:
    """`top` of 0 gives no rankings. `species` are labels or names; none means all.

    Its repr identifies the settings of an analysis, so it holds all that changes a detection.
    """

    top: int = DEFAULT_TOP
    species: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    threshold: float | None = None
    thresholds: Thresholds = ()  # these come before `threshold`
    place: Place | None = None
    ignore_range: bool = False  # whether the positions of sites are passed over too
    week: int | None = None  # by default that of the audio or, if unknown, the whole year
    language: str | None = None
    common_names: dict[str, str] = field(default_factory=dict)  # these come before `language`
    each_window: bool = False  # a detection for each window, with BirdNET-Analyzer's threshold
    levels: bool = field(default=False, repr=False)  # whether sound levels are measured too
    only_levels: bool = field(default=False, repr=False)  # so the model need not run

    def at(self, place: Place | None, model: Model) -> "Selection":
        """For a site at `place`, which changes nothing unless the model has a range model."""
        has_ranges = model.species and model.species.base.ranges()
        if place in (None, self.place) or self.ignore_range or not has_ranges:
            return self
        return dataclasses.replace(self, place=place)

    @classmethod
    def of(cls, config: Config) -> Self:
        if config.sensitivity is not None and not config.levels:
            raise HarkenError("--sensitivity calibrates sound levels, so it needs --levels")
        if config.sensitivity is not None and config.sensitivity < 0:
            log.warning("a negative sensitivity is added as it is; a data sheet's -170 means 170")
        return cls(
            top=config.top,
            species=read_species(config.species),
            exclude=read_species(config.exclude),
            threshold=config.threshold,
            thresholds=read_threshold_table(config.thresholds) if config.thresholds else (),
            place=None if config.ignore_range else config.place,
            ignore_range=config.ignore_range,
            week=config.week,
            levels=config.levels,
            language=config.language,
            common_names=read_common_names(config.names) if config.names else {},
        )

    def chosen_classes(self, model: Model) -> ChosenClasses:
        """The classes to report. They are cached in the model, since every file asks for them."""
        cache: dict[str, ChosenClasses] = model.derived.setdefault("chosen_classes", {})
        if (key := self._cache_key) not in cache:
            if self.place:
                anywhere = dataclasses.replace(self, place=None).chosen_classes(model)
                cache[key] = anywhere._replace(expected=self._expected(model, self.place, anywhere))
            else:
                cache[key] = self._build(model)
        cache[key] = cache.pop(key)  # moves it to the end, as the most recently used
        if len(cache) > _MAX_CACHED_SELECTIONS:
            del cache[next(iter(cache))]
        return cache[key]

    @functools.cached_property
    def _cache_key(self) -> str:
        return digest_of(repr(dataclasses.replace(self, top=0, week=None)).encode())

    def _build(self, model: Model) -> ChosenClasses:
        classes, owner = model.species.classes if model.species else (), f"the model {model.name}"
        columns = chosen_indices(classes, self.species, self.exclude, owner=owner)
        own = thresholds_by_index(classes, self.thresholds, owner=owner)
        chosen = []
        for at in columns:
            usual = classes[at].threshold
            given = own.get(at, self.threshold)
            threshold = given or (window_threshold(usual) if self.each_window else usual)
            chosen.append(
                classes[at] if threshold == usual else replace(classes[at], threshold=threshold)
            )
        common_names = common_names_in(self.language, model) if self.language else {}
        common_names |= self.common_names

        def common_name(named: SoundClass) -> str | None:
            key = name_key(named.scientific_name or named.label) if common_names else ""
            return common_names.get(current_key(key, common_names, exact=True), named.common_name)

        names = [(each.label, each.scientific_name, common_name(each)) for each in chosen]
        thresholds = np.array([each.threshold for each in chosen], np.float32)
        return ChosenClasses(chosen, names, np.array(columns, np.int64), thresholds, None)

    def _expected(self, model: Model, place: Place, chosen: ChosenClasses) -> Booleans | None:
        """Which of the classes are expected at `place`, by week; None if all are reported.

        A class that the user lists or adds, or that the range model does not cover, is always
        expected.
        """
        if not model.species:
            return None
        base, where = model.species.base, f"{place[0]:g}, {place[1]:g}"
        if not (ranges := base.ranges()):
            log.info("%s has no range model, so the place limits no species", model.name)
            return None
        if self.species:
            log.info(
                "the listed species are reported whether or not they are expected at %s", where
            )
            return None
        indices = {each.label: at for at, each in enumerate(base.classes)}
        own = np.array([indices.get(each.label, -1) for each in chosen.classes])
        is_free = (own < 0) | (ranges.outputs[own] == NOT_COVERED)
        try:
            expected = ranges.expected(place)[:, own] | is_free
        except ValueError as error:
            raise HarkenError(f"{model.name}: {error}") from error
        counts = expected[:, ~is_free].sum(axis=1)
        if self.week:
            seasons = f"{counts[self.week]} in week {self.week}"
        else:
            seasons = (
                f"{counts[1:].min()} to {counts[1:].max()}, depending on the week "
                f"({counts[0]} for undated audio)"
            )
        log.info(
            "at %s the model's %d species are limited to %s; %d other classes are always reported",
            *(where, np.count_nonzero(~is_free), seasons, np.count_nonzero(is_free)),
        )
        return expected


EVERYTHING = Selection()
