"""A species part with heads after its embedder."""

import msgspec
import numpy as np

from harken.arrays import Floats, Integers
from harken.identity import fingerprint
from harken.species.embedder import Head as Head
from harken.species.embedder import Needs, SoundClass, Space
from harken.species.part import SpeciesPart
from harken.species.waveform import WaveformPart


class ExtendedPart(msgspec.Struct, frozen=True, kw_only=True, tag="extended", tag_field="kind"):
    """Each class is scored by the last head that has its label, or else by the base.

    The features are the base's embedding, followed by that of `joined` if there is one.
    """

    classes: tuple[SoundClass, ...]
    base: SpeciesPart | WaveformPart
    heads: tuple[Head, ...]
    joined: SpeciesPart | None = None

    def __post_init__(self) -> None:
        if not self.classes or (self.columns() < 0).any():
            raise ValueError("nothing scores one of its labels")

    @property
    def needs(self) -> Needs:
        base = self.base.needs
        joined = self.joined.needs if self.joined else base
        memory_s = max(base.memory_s, joined.memory_s + joined.hop_s)
        return base._replace(front_ends=base.front_ends + joined.front_ends, memory_s=memory_s)

    @property
    def space(self) -> Space:
        """The base's, or the base's followed by that of `joined`."""
        if not self.joined:
            return self.base.space
        base, joined = self.base.space, self.joined.space
        width = base.width + joined.width
        return Space(fingerprint((base.id, joined.id)), width, joined.background_width)

    def columns(self) -> Integers:
        """Where each class lies among the base's scores followed by each head's."""
        labels = [each.label for each in self.base.classes]
        labels += [label for head in self.heads for label in head.labels]
        indices = {label: index for index, label in enumerate(labels)}
        return np.array([indices.get(each.label, -1) for each in self.classes], np.int64)

    def all_scores(self, features: Floats, base_scores: Floats) -> Floats:
        """The base's scores followed by each head's."""
        row = np.hstack([features, base_scores])
        for head in self.heads:
            row = np.hstack([row, head.graph(np.ascontiguousarray(row[:, : head.input_width]))])
        return row[:, features.shape[1] :]

    def check(self) -> None:
        """Raise `ValueError` unless each head runs and fits its labels."""
        for part in filter(None, (self.base, self.joined, *self.heads)):
            part.check()
