"""How alike two windows are, in the features of a base model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from harken.arrays import Floats
from harken_offline.export import GraphBuilder

# A window at an unknown place still counts this much of one at the same place.
_ELSEWHERE = 0.3
_BACKGROUND_DECAY = 2.0


class Block(NamedTuple):
    """Columns of the features. A `prepared` sound is already centred on the base's own data."""

    columns: slice
    kind: Literal["raw", "prepared", "background"]


@dataclass(frozen=True)
class _Space:
    block: Block
    take_root: bool
    centre: Floats

    def __call__(self, features: Floats) -> Floats:
        values = features[:, self.block.columns]
        values = (np.sqrt(values.clip(min=0)) if self.take_root else values) - self.centre
        if self.block.kind == "background":
            return values
        return values / np.sqrt(np.square(values).sum(axis=1, keepdims=True) + np.float32(1e-12))

    def add_to(self, builder: GraphBuilder) -> str:
        op, columns = builder.op, self.block.columns
        values = op("Slice", builder.input, [columns.start], [columns.stop], [1])
        values = op(
            "Sub", op("Sqrt", op("Relu", values)) if self.take_root else values, self.centre
        )
        if self.block.kind == "background":
            return values
        length = op("Sqrt", op("Add", op("ReduceSumSquare", values, [1]), np.float32(1e-12)))
        return op("Div", values, length)


class Likeness:
    """A kernel against remembered windows: 1 for the same sound, falling with the angle."""

    def __init__(self, remembered: Floats, blocks: Sequence[Block], *, sharpness: float) -> None:
        self._spaces = []
        for block in blocks:
            values = remembered[:, block.columns]
            # Rectified features are dominated by a few loud ones.
            take_root = block.kind == "raw" and bool(values.min() >= 0)
            centre = (np.sqrt(values) if take_root else values).mean(axis=0) * (block.kind == "raw")
            self._spaces.append(_Space(block, take_root, centre))
        self._remembered = [space(remembered) for space in self._spaces]
        n_sounds = sum(block.kind != "background" for block in blocks)
        self._sharpness = np.float32(sharpness / n_sounds)

    def __call__(self, features: Floats) -> Floats:
        kernel = np.ones((len(features), len(self._remembered[0])), np.float32)
        for space, known in zip(self._spaces, self._remembered, strict=True):
            rows = space(features)
            if space.block.kind == "background":
                squares = np.square(rows).sum(axis=1)[:, None] + np.square(known).sum(axis=1)
                distances = np.sqrt((squares - 2 * rows @ known.T).clip(min=0) + 1e-3)
                kernel *= _ELSEWHERE + np.exp(-_BACKGROUND_DECAY * distances)
            else:
                kernel *= np.exp(self._sharpness * (rows @ known.T - 1))
        return kernel

    def add_to(self, builder: GraphBuilder) -> str:
        op, single = builder.op, np.float32
        kernel = builder.constant(single(1))
        for space, known in zip(self._spaces, self._remembered, strict=True):
            rows = space.add_to(builder)
            if space.block.kind == "background":
                products = op(
                    "Gemm", rows, known, np.square(known).sum(axis=1), alpha=-2.0, transB=1
                )
                squares = op("Relu", op("Add", products, op("ReduceSumSquare", rows, [1])))
                distances = op("Sqrt", op("Add", squares, single(1e-3)))
                nearness = op("Exp", op("Mul", distances, single(-_BACKGROUND_DECAY)))
                factor = op("Add", nearness, single(_ELSEWHERE))
            else:
                cosines = op("Gemm", rows, known, transB=1)
                factor = op("Exp", op("Mul", op("Sub", cosines, single(1)), self._sharpness))
            kernel = op("Mul", kernel, factor)
        return kernel
