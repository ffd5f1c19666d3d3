"""harken's own kind of embedder: an encoder that convolves frames, and its classifier."""

import functools
from typing import Literal

import numpy as np

from harken.arrays import Floats
from harken.features import Frames, FrontEndSettings
from harken.identity import fingerprint
from harken.runtime.graph import Graph
from harken.runtime.interleaving import call_batched
from harken.runtime.network import running
from harken.species.embedder import (
    ALWAYS,
    NOTHING,
    Embedder,
    FramesBySettings,
    Needs,
    Scored,
    SoundClass,
    Space,
    Span,
    Stage,
)
from harken.species.pooling import WindowPool

EncoderInput = Literal["mfcc", "above_floor", "floor"]


class SpeciesPart(Embedder, frozen=True, kw_only=True, tag="frames", tag_field="kind"):
    """An encoder that convolves frames, and a classifier of its pooled steps.

    encoder:    (frames, inputs side by side) -> ((frames - span) // stride + 1, channels)
    classifier: (windows, poolings side by side) -> (windows, classes), each 0 to 1
    """

    front_end: FrontEndSettings
    classes: tuple[SoundClass, ...]
    encoder: Graph
    classifier: Graph
    span_frames: int
    window_hops: int
    stride_frames: int = 1
    inputs: tuple[EncoderInput, ...] = ("mfcc",)
    pooling: tuple[Literal["mean", "max"], ...] = ("mean",)
    # Whether the audio is taken to have nothing above the floor before its start and after its
    # end. Otherwise only steps that lie wholly inside the audio count.
    pad_edges: bool = False
    # How many such frames follow the end. By default, enough to centre a step's span on it.
    end_padding_frames: int | None = None
    # Pooled steps to the space in which added classes compare windows: the sound, and then
    # `background_width` values for its background. It runs only when embeddings are wanted.
    embedder: Graph | None = None
    background_width: int = 0
    # A sample of the training audio in that space: what an added class must be told apart from.
    references: np.ndarray | None = None

    def __post_init__(self) -> None:
        labels = [sound_class.label for sound_class in self.classes]
        if not labels or len(set(labels)) < len(labels):
            raise ValueError("labels must be present and distinct")
        if not 0 < self.stride_frames <= self.span_frames or self.window_hops < 1:
            raise ValueError("0 < stride_frames <= span_frames and 0 < window_hops must hold")
        if self.front_end.hop_frames % self.stride_frames or self.span_frames % self.stride_frames:
            raise ValueError("stride_frames must divide hop_frames and span_frames")
        if not 0 <= (self.end_padding_frames or 0) <= self.span_frames:
            raise ValueError("0 <= end_padding_frames <= span_frames must hold")

    def encoder_input(self, frames: Frames) -> Floats:
        columns = [
            frames.log_bands - frames.floor if name == "above_floor" else getattr(frames, name)
            for name in self.inputs
        ]
        return columns[0] if len(columns) == 1 else np.concatenate(columns, axis=1)

    @property
    def needs(self) -> Needs:
        settings = self.front_end
        memory_s = (settings.floor_hops + self.window_hops) * settings.hop_s
        memory_s += settings.frames_to_seconds(self.span_frames)
        band_hz = (settings.low_hz, settings.high_hz)
        return Needs((settings,), settings.rate_hz, band_hz, settings.hop_s, memory_s)

    @functools.cached_property
    def space(self) -> Space:
        steps = (self.front_end, self.inputs, self.encoder, self.span_frames, self.stride_frames)
        windows = (self.window_hops, self.pooling, self.pad_edges, self.embedder)
        width = self.embed(self._silent_window()).shape[1]
        is_prepared = self.embedder is not None
        return Space(fingerprint((steps, windows)), width, self.background_width, is_prepared)

    @property
    def reference_embeddings(self) -> Floats | None:
        return self.references

    def embed(self, pooled: Floats) -> Floats:
        """A batch of pooled windows, in its space."""
        return call_batched(self.embedder.run, pooled)[0] if self.embedder else pooled

    def open(self, *, source_rate_hz: int, embed: bool, wanted_s: Span = ALWAYS) -> Stage:
        return _FrameStage(self, embed=embed)

    def check(self) -> None:
        """Run both graphs once; raise `ValueError` unless they fit the settings and labels."""
        with running("its graphs do not run"):
            scores = self.classifier(self._silent_window())
        if scores.shape != (1, len(self.classes)):
            raise ValueError(f"it has {len(self.classes)} labels but gives scores {scores.shape}")

    def _silent_window(self) -> Floats:
        bands = np.zeros((self.span_frames, self.front_end.n_bands), np.float32)
        mfcc = np.zeros((self.span_frames, self.front_end.n_mfcc), np.float32)
        steps = self.encoder(self.encoder_input(Frames(0, bands, bands, mfcc)))
        return np.tile(steps, len(self.pooling))


class _FrameStage:
    def __init__(self, part: SpeciesPart, *, embed: bool) -> None:
        self._part = part
        self._embed = embed
        self._pool = WindowPool(part)

    def push(self, samples: Floats, frames: FramesBySettings, *, last: bool) -> Scored:
        settings = self._part.front_end
        # Audio that ends with a whole hop gets no padding: a live stream could not have known.
        ends_inside_hop = last and len(frames[settings]) % settings.hop_frames > 0
        spans_s, pooled = self._pool.push(frames[settings], last=ends_inside_hop)
        if not spans_s:
            return NOTHING
        embeddings = self._part.embed(pooled) if self._embed else pooled[:, :0]
        return Scored(spans_s, call_batched(self._part.classifier.run, pooled)[0], embeddings)

    def seconds_to_next_window(self) -> float:
        return np.inf
