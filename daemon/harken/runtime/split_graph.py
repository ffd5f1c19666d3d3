"""A large ONNX graph kept as several small ones.

While onnxruntime opens a graph it holds about four copies of the weights. Opening one piece at a
time keeps that peak small.
"""

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from onnxruntime import InferenceSession

from harken.runtime.graph import batch_rows_of, is_on_gpu, open_session
from harken.runtime.heap import large_blocks_apart
from harken.runtime.network import Network

_LENGTH_BYTES = 8
_LARGE_ROW_BYTES = 256 << 10  # a batch of these would outgrow the cache


class SplitGraph(Network):
    """Its content is each piece's length, little-endian, followed by that piece.

    The first piece takes the input and the last gives the outputs. Each takes, by name, what
    earlier ones gave.
    """

    suffix = "onnx-pieces"

    @classmethod
    def of(cls, pieces: Sequence[bytes]) -> Self:
        return cls(b"".join(len(each).to_bytes(_LENGTH_BYTES, "little") + each for each in pieces))

    @functools.cached_property
    def _pieces(self) -> list["_Subgraph"]:
        return list(self._open_each(on_gpu=True))

    @property
    def batch_rows(self) -> int:
        return batch_rows_of(self._pieces[0].session)

    def run(self, *inputs: NDArray[Any]) -> list[NDArray[Any]]:
        return _run(self._pieces, *inputs)

    def run_once(self, rows: NDArray[Any]) -> list[NDArray[Any]]:
        return _run(self._open_each(on_gpu=False), rows)

    def _open_each(self, *, on_gpu: bool) -> Iterator["_Subgraph"]:
        with large_blocks_apart(), self.open() as file:
            while length := int.from_bytes(file.read(_LENGTH_BYTES), "little"):
                session = open_session(file.read(length), on_gpu=on_gpu, is_piece=True)
                on_gpu = is_on_gpu(session)  # if a GPU cannot be had, onnxruntime says so once
                yield _Subgraph(session)


class _Subgraph:
    def __init__(self, session: InferenceSession) -> None:
        self.session = session
        self.inputs = [each.name for each in session.get_inputs()]
        self.outputs = [each.name for each in session.get_outputs()]

    def run(self, values: Mapping[str, NDArray[Any]]) -> list[NDArray[Any]]:
        """Early layers have few weights and large values, so a CPU runs them a row at a time."""
        given = {name: values[name] for name in self.inputs}
        largest = max(given.values(), key=lambda each: each.nbytes)
        if len(largest) == 1 or largest[0].nbytes < _LARGE_ROW_BYTES or is_on_gpu(self.session):
            return self.session.run(self.outputs, given)
        results = [
            self.session.run(
                self.outputs, {name: each[at : at + 1] for name, each in given.items()}
            )
            for at in range(len(largest))
        ]
        return [np.concatenate(output) for output in zip(*results, strict=True)]


def _run(pieces: Iterable[_Subgraph], rows: NDArray[Any]) -> list[NDArray[Any]]:
    values: dict[str, NDArray[Any]] = {}
    for piece in pieces:
        outputs = piece.run(values or {piece.inputs[0]: rows})
        values |= zip(piece.outputs, outputs, strict=True)
    return outputs
