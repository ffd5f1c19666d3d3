"""What every species part is: an embedder, followed by heads.

An embedder turns each window of audio into a vector in its space, and scores its own classes.
Heads score further classes from that vector. Only the embedders know what kind they are.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple, Protocol, Self

import msgspec
import numpy as np

from harken.arrays import Floats
from harken.features import Frames, FrontEndSettings
from harken.runtime.graph import Graph
from harken.runtime.network import running
from harken.species.range import RangeModel

FramesBySettings = Mapping[FrontEndSettings, Frames]
Span = tuple[float, float]
ALWAYS = (-math.inf, math.inf)


class SoundClass(msgspec.Struct, frozen=True, kw_only=True):
    """One output of the classifier. A score at or above `threshold` is a detection."""

    label: str
    scientific_name: str | None = None
    common_name: str | None = None
    threshold: float = 0.5


class Needs(NamedTuple):
    """What a species part asks of the pipeline."""

    front_ends: tuple[FrontEndSettings, ...]
    rate_hz: int
    band_hz: tuple[float, float]
    hop_s: float
    memory_s: float  # how long before its end a window's score can be affected
    batch_s: float = 0.0  # it runs fastest when it gets this much audio at a time


class Space(NamedTuple):
    """An embedder's embedding space. Vectors can be compared only if their `id` is the same."""

    id: str
    width: int  # 0 for an imported network that gives no embedding
    background_width: int = 0  # this many last values describe the background, not the sound
    is_prepared: bool = False  # whether it is already scaled for comparing windows


class Scored(NamedTuple):
    """Consecutive windows, with a row of scores and an embedding (`features`) for each."""

    spans_s: list[tuple[float, float]]
    scores: Floats
    features: Floats


NOTHING = Scored([], np.empty((0, 0), np.float32), np.empty((0, 0), np.float32))


class Stage(Protocol):
    """The windows of one channel."""

    def push(self, samples: Floats, frames: FramesBySettings, *, last: bool) -> Scored:
        """Take the next samples, and the frames that they completed in each front end."""

    def seconds_to_next_window(self) -> float:
        """How much more audio its next window needs. Infinite if it works from frames."""


class Head(msgspec.Struct, frozen=True, kw_only=True):
    """A classifier that is added after an embedder.

    Its `graph` takes each window's embedding followed by the scores so far, and gives a score from
    0 to 1 for each of its `labels`. `taught_by` names the station's clips that it learnt from, if
    it came from a state folder.
    """

    labels: tuple[str, ...]
    graph: Graph
    taught_by: tuple[str, ...] = ()

    @property
    def input_width(self) -> int:
        """How many values it takes. The scores of heads that were added later lie beyond them."""
        return self.graph.session.get_inputs()[0].shape[1]

    def check(self) -> None:
        with running("a head does not run"):
            width = self.graph(np.zeros((1, self.input_width), np.float32)).shape[1]
        if width != len(self.labels):
            raise ValueError(f"a head has {len(self.labels)} labels but gives {width} scores")


class Embedder(msgspec.Struct, frozen=True, kw_only=True, dict=True):
    """An embedder with its own classifier, which is also a whole species part with no heads."""

    @property
    def base(self) -> Self:
        return self

    @property
    def joined(self) -> None:
        return None

    @property
    def heads(self) -> tuple[Head, ...]:
        return ()

    @property
    def needs(self) -> Needs:
        raise NotImplementedError

    @property
    def space(self) -> Space:
        raise NotImplementedError

    @property
    def reference_embeddings(self) -> Floats | None:
        """A sample of the training audio in its space, if it has one."""
        return None

    def ranges(self) -> RangeModel | None:
        """Where and when its own classes occur, if it knows."""
        return None

    def common_names(self, language: str) -> list[str] | None:
        """Of its own classes, if it has names in other languages."""
        return None

    def open(self, *, source_rate_hz: int, embed: bool, wanted_s: Span = ALWAYS) -> Stage:
        """A stage for one channel.

        To save work, it may leave the embeddings empty without `embed`, and may leave out windows
        that end outside `wanted_s`.
        """
        raise NotImplementedError
