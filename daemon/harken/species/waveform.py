"""An imported model, such as BirdNET: a network that scores a window of raw samples."""

from typing import Literal

import msgspec
import numpy as np

from harken.arrays import Floats
from harken.audio.recording import MAX_RATE_HZ
from harken.runtime.graph import Graph
from harken.runtime.lite_graph import LiteGraph
from harken.species.part import SoundClass

MAX_WINDOW_SAMPLES = 1 << 24
Activation = Literal["sigmoid", "softmax", "none"]


class WaveformPart(msgspec.Struct, frozen=True, kw_only=True, tag="waveform", tag_field="kind"):
    """Exactly one of `onnx` and `litert` holds the network, which takes one window at a time.

    range_model: (latitude, longitude, week from 1 to 48) -> how likely each class is there.
    """

    classes: tuple[SoundClass, ...]
    rate_hz: int
    high_hz: float
    window_samples: int
    hop_samples: int
    activation: Activation
    onnx: Graph | None = None
    litert: LiteGraph | None = None
    input_rank: int = 2
    score_output: int = 0
    embedding_output: int | None = None
    range_model: LiteGraph | None = None

    def __post_init__(self) -> None:
        if (self.onnx is None) == (self.litert is None):
            raise ValueError("it needs exactly one network")
        if not 0 < self.hop_samples <= self.window_samples <= MAX_WINDOW_SAMPLES:
            raise ValueError(f"0 < hop <= window <= {MAX_WINDOW_SAMPLES} samples must hold")
        if not 0 < self.rate_hz <= MAX_RATE_HZ:
            raise ValueError(f"the rate must be 1 to {MAX_RATE_HZ} Hz")

    def infer(self, window: Floats) -> tuple[Floats, Floats]:
        """The scores and the embedding, which is empty if the network gives none."""
        scores, embedding = self._raw(window)
        if self.activation == "sigmoid":
            scores = np.reciprocal(1 + np.exp(-scores.clip(min=-80)))
        elif self.activation == "softmax":
            scores = np.exp(scores - scores.max())
            scores /= scores.sum()
        # Some networks divide by the level, and so give NaN for silence.
        return np.nan_to_num(scores).clip(0, 1), np.nan_to_num(embedding)

    def check(self) -> None:
        """Run the network once; raise `ValueError` unless it fits the settings and labels."""
        noise = np.random.default_rng(0).normal(0, 0.05, self.window_samples).astype(np.float32)
        try:
            widths = [len(scores := self._raw(noise)[0])]
            if self.range_model:
                widths.append(self.range_model.run(np.ones((1, 3), np.float32))[0].size)
        except ImportError:
            raise
        except Exception as error:  # the runtimes' errors share no narrower base
            raise ValueError(f"its network does not run: {' '.join(str(error).split())}") from error
        for width, name in zip(widths, ("network", "range model"), strict=False):
            if width != len(self.classes):
                raise ValueError(
                    f"there are {len(self.classes)} labels, but the {name} has {width}"
                )
        if self.activation == "none" and not 0 <= scores.min() <= scores.max() <= 1 + 1e-4:
            raise ValueError("its scores are not from 0 to 1, so it needs an activation")

    def _raw(self, window: Floats) -> tuple[Floats, Floats]:
        network = self.onnx or self.litert
        assert network
        outputs = network.run(window.reshape([1] * (self.input_rank - 1) + [-1]))
        # A network that answers for each of its own frames is pooled over them.
        scores, embedding = (
            np.zeros((1, 0), np.float32)
            if index is None
            else outputs[index].reshape(-1, outputs[index].shape[-1]).astype(np.float32)
            for index in (self.score_output, self.embedding_output)
        )
        return scores.max(axis=0), embedding.mean(axis=0)
