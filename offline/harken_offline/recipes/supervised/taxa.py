"""Which classes are sounds of one species, such as its song and its call."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from harken.arrays import Integers
from harken.species import SoundClass
from harken_offline.datasets import Clip


@dataclass(frozen=True)
class Taxa:
    """Classes with one scientific name share a species. Any other class is a species alone."""

    classes: tuple[SoundClass, ...]
    species: Integers  # of each class, numbered from 0
    # A label that is just the scientific name, beside others of that species, says that the
    # species sounds and not how. It teaches the species, and is no class of the model.
    species_of_label: dict[str, int]

    @classmethod
    def of(cls, classes: Sequence[SoundClass], *, unreported: Collection[int] = ()) -> "Taxa":
        """The `unreported` species are learnt, to be told from the rest, but get no class."""
        names = [each.scientific_name or each.label for each in classes]
        numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
        species = {each.label: numbers[name] for each, name in zip(classes, names, strict=True)}
        kept = tuple(
            each
            for each, name in zip(classes, names, strict=True)
            if (each.label != name or names.count(name) == 1) and numbers[name] not in unreported
        )
        return cls(kept, np.array([species[each.label] for each in kept]), species)

    @classmethod
    def apart(cls, classes: Sequence[SoundClass]) -> "Taxa":
        """Each class as a species of its own."""
        numbers = {each.label: number for number, each in enumerate(classes)}
        return cls(tuple(classes), np.arange(len(classes)), numbers)

    @property
    def n_species(self) -> int:
        return max(self.species_of_label.values()) + 1

    def count_recordings(self, clips: Sequence[Clip]) -> Integers:
        """In how many files each species sounds."""
        pairs = {(clip.path, self.species_of_label[each]) for clip in clips for each in clip.labels}
        return np.bincount([species for _, species in pairs], minlength=self.n_species)
