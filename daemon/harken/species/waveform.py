"""An imported model, such as BirdNET: a network that scores a window of raw samples."""

import bisect
import functools
from typing import Literal

import numpy as np

from harken.arrays import Floats
from harken.audio.recording import MAX_RATE_HZ
from harken.audio.resample import Resampler
from harken.identity import fingerprint
from harken.runtime.lite_graph import LiteGraph
from harken.runtime.network import BATCH_ROWS, Network, running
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
from harken.species.range import RangeModel
from harken.species.translations import Translations

MAX_WINDOW_SAMPLES = 1 << 24
Activation = Literal["sigmoid", "softmax", "none"]

# A last window with less new audio than this share is nearly all padding, and is left out.
_MIN_LAST_SHARE = 1 / 6
_MIN_LOGIT = -80  # much lower, and its exponential would overflow float32


class WaveformPart(Embedder, frozen=True, kw_only=True, tag="waveform", tag_field="kind"):
    """Exactly one of `onnx` and `litert` holds the network."""

    classes: tuple[SoundClass, ...]
    rate_hz: int
    high_hz: float
    window_samples: int
    hop_samples: int
    activation: Activation
    onnx: Network | None = None
    litert: LiteGraph | None = None
    input_rank: int = 2
    score_output: int = 0
    embedding_output: int | None = None
    range_model: LiteGraph | None = None  # V2.4's, as format 1 holds it
    takes_batches: bool = False
    occurrence: RangeModel | None = None
    translations: Translations | None = None

    def __post_init__(self) -> None:
        if (self.onnx is None) == (self.litert is None):
            raise ValueError("it needs exactly one network")
        if not 0 < self.hop_samples <= self.window_samples <= MAX_WINDOW_SAMPLES:
            raise ValueError(f"0 < hop <= window <= {MAX_WINDOW_SAMPLES} samples must hold")
        if not 0 < self.rate_hz <= MAX_RATE_HZ:
            raise ValueError(f"the rate must be 1 to {MAX_RATE_HZ} Hz")
        if self.occurrence and self.occurrence.outputs.shape != (len(self.classes),):
            raise ValueError("its range model does not fit its labels")

    @property
    def network(self) -> Network:
        network = self.onnx or self.litert
        assert network
        return network

    @property
    def needs(self) -> Needs:
        hop_s, window_s = self.hop_samples / self.rate_hz, self.window_samples / self.rate_hz
        batch_s = BATCH_ROWS * hop_s if self.takes_batches else 0
        return Needs((), self.rate_hz, (0, self.high_hz), hop_s, window_s + hop_s, batch_s)

    @functools.cached_property
    def space(self) -> Space:
        settings = (self.network, self.rate_hz, self.window_samples, self.embedding_output)
        embeddings = self.infer(np.zeros((1, self.window_samples), np.float32))[1]
        return Space(fingerprint(settings), embeddings.shape[1])

    def ranges(self) -> RangeModel | None:
        if not self.range_model:
            return self.occurrence
        labels = [each.label for each in self.classes]
        return RangeModel.of_birdnet_v2(self.range_model, labels, range(len(labels)))

    def common_names(self, language: str) -> list[str] | None:
        return self.translations.names_in(language) if self.translations else None

    def open(self, *, source_rate_hz: int, embed: bool, wanted_s: Span = ALWAYS) -> Stage:
        return _WaveformStage(self, source_rate_hz, wanted_s)

    def infer(self, windows: Floats) -> tuple[Floats, Floats]:
        """The scores and embeddings of a batch shaped (windows, samples)."""
        scores, embeddings = self.outputs(windows)
        if self.activation == "sigmoid":
            scores = np.reciprocal(1 + np.exp(-scores.clip(min=_MIN_LOGIT)))
        elif self.activation == "softmax":
            scores = np.exp(scores - scores.max(axis=1, keepdims=True))
            scores /= scores.sum(axis=1, keepdims=True)
        # Some networks divide by the level, and so give NaN for silence.
        if not (np.isfinite(scores).all() and np.isfinite(embeddings).all()):
            scores, embeddings = np.nan_to_num(scores), np.nan_to_num(embeddings)
        return scores.clip(0, 1), embeddings

    def check(self) -> None:
        """Run the network once; raise `ValueError` unless it fits the settings and labels."""
        # A chirp that aliases into noise at about -26 dB of full scale, and is always the same.
        noise = (np.sin(np.arange(self.window_samples)[None] ** 2) / 14).astype(np.float32)
        with running("its network does not run"):
            scores = self.outputs(noise)[0][0]
        if len(scores) != len(self.classes):
            raise ValueError(
                f"there are {len(self.classes)} labels, but the network has {len(scores)}"
            )
        if self.activation == "none" and not 0 <= scores.min() <= scores.max() <= 1 + 1e-4:
            raise ValueError("its scores are not from 0 to 1, so it needs an activation")

    def outputs(self, windows: Floats) -> tuple[Floats, Floats]:
        """Like `infer`, before the activation."""
        n_windows = len(windows)
        if self.input_rank == 1:  # it has no axis for a batch
            each_window = [self.network.run(window) for window in windows]
            outputs = [np.stack(output) for output in zip(*each_window, strict=True)]
        else:
            shape = (n_windows, *[1] * (self.input_rank - 2), -1)
            outputs = self.network.run_rows(windows.reshape(shape), in_batches=self.takes_batches)
        # A network that answers for each of its own frames is pooled over them.
        scores, embeddings = (
            np.zeros((n_windows, 1, 0), np.float32)
            if index is None
            else outputs[index].reshape(n_windows, -1, outputs[index].shape[-1]).astype(np.float32)
            for index in (self.score_output, self.embedding_output)
        )
        return scores.max(axis=1), embeddings.mean(axis=1)


class _WaveformStage:
    """Windows start at 0 and at each hop after it. The last is padded with silence."""

    def __init__(self, part: WaveformPart, source_rate_hz: int, wanted_s: Span) -> None:
        self._wanted_s = wanted_s
        self._part = part
        self._resampler = Resampler(from_hz=source_rate_hz, to_hz=part.rate_hz)
        self._held: list[Floats] = []  # from the start of the next window
        self._first_sample = 0

    def push(self, samples: Floats, frames: FramesBySettings, *, last: bool) -> Scored:
        size, hop = self._part.window_samples, self._part.hop_samples
        audio = self._resampler.push(samples, last=last)
        if not last and self._n_held() + len(audio) < size:
            self._held.append(audio.copy())  # the caller may reuse its block
            return NOTHING
        audio = np.concatenate([*self._held, audio]) if self._n_held() else audio
        n_samples, n_windows = len(audio), max(0, (len(audio) - size) // hop + 1)
        is_first = not (self._first_sample or n_windows)
        needed = 1 if is_first else size - hop + _MIN_LAST_SHARE * hop
        if last and n_samples - n_windows * hop >= needed:
            audio = np.pad(audio, (0, n_windows * hop + size - n_samples))
            n_windows += 1
        first, rate_hz = self._first_sample, self._part.rate_hz
        self._held = [audio[n_windows * hop :].copy()]
        self._first_sample += n_windows * hop
        spans_s = [
            ((first + start) / rate_hz, (first + min(start + size, n_samples)) / rate_hz)
            for start in range(0, n_windows * hop, hop)
        ]
        ends_s = [end_s for _, end_s in spans_s]
        wanted = slice(*(bisect.bisect(ends_s, edge_s) for edge_s in self._wanted_s))
        if not spans_s[wanted]:
            return NOTHING
        windows = np.lib.stride_tricks.sliding_window_view(audio, size)[::hop]
        return Scored(spans_s[wanted], *self._part.infer(windows[wanted]))

    def seconds_to_next_window(self) -> float:
        n_missing = self._part.window_samples - self._n_held() - self._resampler.held_samples()
        return n_missing / self._part.rate_hz

    def _n_held(self) -> int:
        return sum(map(len, self._held))
