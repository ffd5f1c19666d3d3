"""Pool the encoder's steps over a window that slides by one hop. No step is computed twice."""

from collections import deque
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from harken.arrays import Floats
from harken.features import Frames
from harken.runtime.interleaving import pause

if TYPE_CHECKING:
    from harken.species.part import SpeciesPart


class Windows(NamedTuple):
    """Consecutive windows and a row of pooled features for each."""

    spans_s: list[tuple[float, float]]
    features: Floats


class _Hop(NamedTuple):
    n_steps: int
    total: Floats
    peak: Floats


class WindowPool:
    """Encode frames and pool a window that ends with each hop.

    A step belongs to the hop of its last frame, so a window is ready when its audio has ended.
    Windows grow from one hop at the start of the audio.
    """

    def __init__(self, part: "SpeciesPart") -> None:
        self._part = part
        self._context_frames = part.span_frames - part.stride_frames
        self._context: Floats | None = None
        self._hops: deque[_Hop] = deque(maxlen=part.window_hops)
        self._n_frames = 0

    def push(self, frames: Frames, *, last: bool = False) -> Windows:
        """Take whole hops; with `last`, whatever the front end had left."""
        part, hop_frames = self._part, self._part.front_end.hop_frames
        if not len(frames):
            return Windows([], np.empty((0, 0), np.float32))
        first_frame = self._n_frames
        self._n_frames += len(frames)
        steps = self._encode(part.encoder_input(frames), last=last)

        spans_s, features = [], []
        # Without padding, the first steps of the audio lack context and do not exist.
        n_missing = max(0, len(frames) // part.stride_frames - len(steps))
        for start in range(0, len(frames), hop_frames):
            end = min(start + hop_frames, len(frames))
            first_step = max(0, start // part.stride_frames - n_missing)
            end_step = None if end == len(frames) else max(0, end // part.stride_frames - n_missing)
            if len(hop_steps := steps[first_step:end_step]):
                self._hops.append(_Hop(len(hop_steps), hop_steps.sum(0), hop_steps.max(0)))
                window_start = max(0, first_frame + start - (part.window_hops - 1) * hop_frames)
                to_seconds = part.front_end.frames_to_seconds
                spans_s.append((to_seconds(window_start), to_seconds(first_frame + end)))
                features.append(self._pooled())
        return Windows(spans_s, np.array(features, np.float32))

    def _encode(self, inputs: Floats, *, last: bool) -> Floats:
        part = self._part
        if self._context is None:
            self._context = self._padding(inputs[0], self._context_frames)
        pieces = [self._context, inputs]
        if last:
            if (n_frames := part.end_padding_frames) is None:
                n_frames = self._context_frames // 2 + part.stride_frames
            pieces.append(self._padding(inputs[-1], n_frames))
        inputs = np.concatenate(pieces)
        # A copy, since a view would keep all of the inputs in memory.
        self._context = inputs[max(0, len(inputs) - self._context_frames) :].copy()
        if len(inputs) < part.span_frames:
            if not last or self._hops:
                return np.empty((0, 0), np.float32)
            inputs = np.resize(inputs, (part.span_frames, inputs.shape[1]))  # repeats a tiny clip
        pause()
        steps = part.encoder(inputs)
        pause()
        return steps

    def _padding(self, edge: Floats, n_frames: int) -> Floats:
        """Frames like `edge` with nothing above the floor; none unless the model pads."""
        edge = edge.copy()
        if self._part.inputs[0] == "above_floor":
            edge[: self._part.front_end.n_bands] = 0
        return edge[None].repeat(n_frames if self._part.pad_edges else 0, axis=0)

    def _pooled(self) -> Floats:
        counts, totals, peaks = zip(*self._hops, strict=True)
        return np.concatenate(
            [
                np.add.reduce(totals) / sum(counts) if name == "mean" else np.maximum.reduce(peaks)
                for name in self._part.pooling
            ]
        )
