"""The species part of a model: what its graphs take and give."""

from typing import Literal

import msgspec
import numpy as np

from harken.arrays import Floats
from harken.features import Frames, FrontEndSettings
from harken.runtime.graph import Graph

EncoderInput = Literal["mfcc", "above_floor", "floor"]


class SoundClass(msgspec.Struct, frozen=True, kw_only=True):
    """One output of the classifier. A score at or above `threshold` is a detection."""

    label: str
    scientific_name: str | None = None
    common_name: str | None = None
    threshold: float = 0.5


class SpeciesPart(msgspec.Struct, frozen=True, kw_only=True, tag="frames", tag_field="kind"):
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
    # Pooled steps to the space in which added classes compare windows: the sound, and then
    # `background_width` values for its background. It runs only in a model with added classes.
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

    def encoder_input(self, frames: Frames) -> Floats:
        columns = [
            frames.log_bands - frames.floor if name == "above_floor" else getattr(frames, name)
            for name in self.inputs
        ]
        return columns[0] if len(columns) == 1 else np.concatenate(columns, axis=1)

    def check(self) -> None:
        """Run both graphs once; raise `ValueError` unless they fit the settings and labels."""
        bands = np.zeros((self.span_frames, self.front_end.n_bands), np.float32)
        mfcc = np.zeros((self.span_frames, self.front_end.n_mfcc), np.float32)
        try:
            steps = self.encoder(self.encoder_input(Frames(0, bands, bands, mfcc)))
            scores = self.classifier(np.tile(steps, len(self.pooling)))
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise ValueError(f"its graphs do not run: {' '.join(str(error).split())}") from error
        if scores.shape != (1, len(self.classes)):
            raise ValueError(f"it has {len(self.classes)} labels but gives scores {scores.shape}")
