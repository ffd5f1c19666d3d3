"""Fit heads on a base model to labelled clips."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from harken.errors import HarkenError
from harken.former_names import current_key
from harken.model.file import Model, fingerprint, load_model
from harken.names import name_key
from harken.species import SoundClass, SpeciesPart
from harken.species.extended import ExtendedPart, Head
from harken.species.stage import AnySpecies
from harken_offline.datasets import Dataset
from harken_offline.extension.examples import (
    EmbeddingCache,
    LabelledClip,
    LabelledWindows,
    extended,
    searched_labels,
)
from harken_offline.extension.heads import HeadFitter, support_windows
from harken_offline.progress import progress
from harken_offline.recipe_base import Recipe

_MIN_RECORDINGS_TO_GROUP = 4


class Fitted(NamedTuple):
    part: ExtendedPart
    useless: set[str]  # new classes from searches, that cannot tell their yes from their no


def fit_heads(
    cache: EmbeddingCache,
    examples: Sequence[LabelledClip],
    classes: Sequence[SoundClass],
    *,
    keep_base: bool,
    seed: int = 0,
    taught_by: tuple[str, ...] = (),
) -> Fitted:
    """Add the classes that the model lacks. Those that it keeps are corrected where they err."""
    part = cache.part
    kept = {each.label: each for each in part.classes} if keep_base else {}
    labels = [each.label for each in classes]
    windows = cache.windows(examples, labels)
    windows = support_windows(windows, np.random.default_rng(seed))
    fitter = HeadFitter(windows, cache.blocks())
    heads, added, useless = list(part.heads), [], set()

    if new := [column for column, label in enumerate(labels) if label not in kept]:
        hints = np.array([_same_species(classes[column], part.base.classes) for column in new])
        is_searched = np.isin([labels[column] for column in new], list(searched_labels(examples)))
        # What a station cuts out, or a search finds, stands above the floor and so is not steady.
        graph, thresholds, works = fitter.new_classes(
            np.array(new), hints, is_searched, may_be_steady=not taught_by
        )
        useless = {labels[new[at]] for at in np.flatnonzero(~works)}
        added = [
            replace(classes[column], threshold=threshold)
            for column, threshold in zip(new, thresholds.tolist(), strict=True)
        ]
        heads.append(Head(labels=tuple(labels[c] for c in new), graph=graph, taught_by=taught_by))

    score_columns = dict(zip(kept, part.columns().tolist(), strict=False))
    if wrong := [
        column
        for column, label in enumerate(labels)
        if label in kept and _errs(windows, column, score_columns[label], kept[label].threshold)
    ]:
        names = tuple(labels[column] for column in wrong)
        graph = fitter.corrections(
            np.array(wrong),
            np.array([score_columns[name] for name in names]),
            np.array([kept[name].threshold for name in names]),
        )
        heads.append(Head(labels=names, graph=graph, taught_by=taught_by))
    return Fitted(replace(part, classes=(*kept.values(), *added), heads=tuple(heads)), useless)


def _errs(windows: LabelledWindows, column: int, score_column: int, threshold: float) -> bool:
    is_wrong = (windows.scores[:, score_column] >= threshold) != windows.present[:, column]
    return bool((is_wrong & windows.known[:, column]).any())


def _same_species(named: SoundClass, base_classes: Sequence[SoundClass]) -> int:
    """The one class of the base with this scientific name or, failing that, common name; or -1."""
    for field in ("scientific_name", "common_name"):
        keys = [name_key(getattr(each, field) or "") for each in base_classes]
        key = current_key(name_key(getattr(named, field) or named.label), keys, exact=True)
        matches = [index for index, each in enumerate(keys) if each == key]
        if len(matches) == 1:
            return matches[0]
    return -1


def species_to_build_on(model: Model) -> AnySpecies:
    if (part := model.species) is None:
        raise HarkenError(f"{model.name}: has no species part to build on")
    if not part.base.space.width:
        raise HarkenError(
            f"{model.name}: gives no embedding to build on; import it with --embedding"
        )
    return part


class BaseRecipe(Recipe, frozen=True, kw_only=True):
    """`harken train --base`: heads on another model's features. Its repr identifies the weights."""

    part: ExtendedPart
    keep_base: bool

    def __repr__(self) -> str:
        return f"BaseRecipe({fingerprint(self.part)}, {self.keep_base}, {self.seed})"

    @classmethod
    def load(
        cls, base: str, *, join: str | None, keep_base: bool, seed: int | None
    ) -> "BaseRecipe":
        part = species_to_build_on(load_model(base))
        joined = species_to_build_on(load_model(join)) if join else None
        if not isinstance(joined, SpeciesPart | None) or (joined and part is not part.base):
            raise HarkenError(
                "--join takes a model made by a recipe, and a base without added classes"
            )
        part = extended(part, joined=joined, heads=None if keep_base else ())
        return cls(part=part, keep_base=keep_base, seed=seed or 0)

    def prepare(self, audio: Dataset) -> "BaseTrainer":
        cache = EmbeddingCache(self.part)
        for clip in progress(audio.clips, "embedding", unit="clip"):
            cache.embed(clip)
        return BaseTrainer(self, cache)


@dataclass(frozen=True)
class BaseTrainer:
    recipe: BaseRecipe
    cache: EmbeddingCache

    def fit(self, dataset: Dataset) -> ExtendedPart:
        by_recording = len({clip.path for clip in dataset.clips}) >= _MIN_RECORDINGS_TO_GROUP
        examples = [
            LabelledClip(clip, str(clip.path if by_recording else clip.key))
            for clip in dataset.clips
        ]
        settings = self.recipe
        return fit_heads(
            self.cache, examples, dataset.classes, keep_base=settings.keep_base, seed=settings.seed
        ).part
