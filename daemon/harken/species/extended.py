"""A model with classes added on top of another's features."""

import msgspec
import numpy as np

from harken.arrays import Floats, Integers
from harken.model.graph import Graph
from harken.species.part import SoundClass, SpeciesPart
from harken.species.waveform import WaveformPart


class Head(msgspec.Struct, frozen=True, kw_only=True):
    """graph: the features (windows, width) and the base's scores -> (windows, labels), 0 to 1."""

    labels: tuple[str, ...]
    graph: Graph


class ExtendedPart(msgspec.Struct, frozen=True, kw_only=True, tag="extended", tag_field="kind"):
    """Each class is scored by the last head that has its label, or else by the base.

    The features are the base's, followed by those of `joined` if there is one.
    """

    classes: tuple[SoundClass, ...]
    base: SpeciesPart | WaveformPart
    heads: tuple[Head, ...]
    joined: SpeciesPart | None = None

    def __post_init__(self) -> None:
        if not self.classes or (self.columns() < 0).any():
            raise ValueError("nothing scores one of its labels")

    def columns(self) -> Integers:
        """Where each class lies among the base's scores followed by each head's."""
        labels = [each.label for each in self.base.classes]
        labels += [label for head in self.heads for label in head.labels]
        places = {label: place for place, label in enumerate(labels)}
        return np.array([places.get(each.label, -1) for each in self.classes], np.int64)

    def all_scores(self, features: Floats, base_scores: Floats) -> Floats:
        scores = [head.graph(features, base_scores) for head in self.heads]
        return np.concatenate([base_scores, *scores], axis=1)

    def check(self) -> None:
        """Raise `ValueError` unless each head takes the base's scores and fits its labels."""
        for part in filter(None, (self.base, self.joined)):
            part.check()
        base_scores = np.zeros((1, len(self.base.classes)), np.float32)
        for head in self.heads:
            try:
                features = np.zeros((1, head.graph.session.get_inputs()[0].shape[1]), np.float32)
                width = head.graph(features, base_scores).shape[1]
            except Exception as error:  # onnxruntime's errors share no narrower base
                raise ValueError(f"a head does not run: {' '.join(str(error).split())}") from error
            if width != len(head.labels):
                raise ValueError(f"a head has {len(head.labels)} labels but gives {width} scores")
