"""A model with classes added on top of another's features."""

import msgspec
import numpy as np

from harken.arrays import Floats, Integers
from harken.runtime.graph import Graph
from harken.species.part import SoundClass, SpeciesPart
from harken.species.waveform import WaveformPart


class Head(msgspec.Struct, frozen=True, kw_only=True):
    """graph: features, then the scores so far, side by side -> (windows, labels), each 0 to 1.

    `taught_by` names the station's clips that it learnt from, if it came from a state folder.
    """

    labels: tuple[str, ...]
    graph: Graph
    taught_by: tuple[str, ...] = ()

    @property
    def input_width(self) -> int:
        """Scores that were added after it was trained lie beyond this."""
        return self.graph.session.get_inputs()[0].shape[1]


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

    def columns(self) -> Integers:
        """Where each class lies among the base's scores followed by each head's."""
        labels = [each.label for each in self.base.classes]
        labels += [label for head in self.heads for label in head.labels]
        places = {label: place for place, label in enumerate(labels)}
        return np.array([places.get(each.label, -1) for each in self.classes], np.int64)

    def all_scores(self, features: Floats, base_scores: Floats) -> Floats:
        """The base's scores followed by each head's."""
        row = np.hstack([features, base_scores])
        for head in self.heads:
            row = np.hstack([row, head.graph(np.ascontiguousarray(row[:, : head.input_width]))])
        return row[:, features.shape[1] :]

    def check(self) -> None:
        """Raise `ValueError` unless each head runs and fits its labels."""
        for part in filter(None, (self.base, self.joined)):
            part.check()
        for head in self.heads:
            try:
                width = head.graph(np.zeros((1, head.input_width), np.float32)).shape[1]
            except Exception as error:  # onnxruntime's errors share no narrower base
                raise ValueError(f"a head does not run: {' '.join(str(error).split())}") from error
            if width != len(head.labels):
                raise ValueError(f"a head has {len(head.labels)} labels but gives {width} scores")
