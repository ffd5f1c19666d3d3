"""The operators and constants of a TensorFlow Lite graph."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray

from harken.runtime.lite_graph import LiteGraph

_KINDS = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
_DTYPES = {
    schema.TensorType.FLOAT32: "<f4",
    schema.TensorType.FLOAT16: "<f2",
    schema.TensorType.INT32: "<i4",
}


class UnrecognisedError(Exception):
    """The graph has something that the translation does not cover."""


class Operator(NamedTuple):
    """Tensors are known by number. An optional input that is absent is left out."""

    kind: str
    inputs: list[int]
    output: int
    options: Any


class SourceGraph:
    def __init__(self, network: LiteGraph) -> None:
        network.interpreter.get_input_details()  # LiteRT verifies the file; the parser would not
        self._model = schema.ModelT.InitFromPackedBuf(content := network.content, 0)
        self._n_bytes = len(content)
        self._graph = graph = self._model.subgraphs[0]
        self.input = int(graph.inputs[0])
        self.outputs = [int(each) for each in graph.outputs]
        self.operators: list[Operator] = []
        self._producers: dict[int, Operator] = {}
        for each in graph.operators:
            code = self._model.operatorCodes[each.opcodeIndex]
            kind = _KINDS.get(max(code.builtinCode, code.deprecatedBuiltinCode), "unknown")
            inputs = [int(tensor) for tensor in each.inputs if tensor >= 0]
            self.operators.append(Operator(kind, inputs, int(each.outputs[0]), each.builtinOptions))
            self._producers |= dict.fromkeys(map(int, each.outputs), self.operators[-1])

    def shape(self, tensor: int) -> list[int]:
        """Only the rank and the last axis can be trusted: others may be set when it runs."""
        shape = self._graph.tensors[tensor].shape
        return [] if shape is None else [int(size) for size in shape]

    def producer(self, tensor: int) -> Operator | None:
        return self._producers.get(tensor)

    def is_constant(self, tensor: int) -> bool:
        if producer := self.producer(tensor):
            return producer.kind == "DEQUANTIZE" and self.is_constant(producer.inputs[0])
        return tensor != self.input

    def constant(self, tensor: int) -> NDArray[Any]:
        """Its values, with 16-bit floats widened."""
        if not self.is_constant(tensor):
            raise UnrecognisedError("a weight that is not constant")
        if producer := self.producer(tensor):
            return self.constant(producer.inputs[0]).astype(np.float32)
        described = self._graph.tensors[tensor]
        data = self._model.buffers[described.buffer].data
        if described.type not in _DTYPES or data is None:
            raise UnrecognisedError("quantised weights")
        return np.frombuffer(data, _DTYPES[described.type]).reshape(self.shape(tensor))

    def between(self, given: Iterable[int], wanted: int) -> list[Operator]:
        """The operators, in order, that carry values from `given` to `wanted`.

        Those that only work out the shape for a RESHAPE are left out.
        """
        given, needed, chosen = set(given), {wanted}, []
        for operator in reversed(self.operators):
            if operator.output in needed - given and not self.is_constant(operator.output):
                needed.update(
                    operator.inputs[:1] if operator.kind == "RESHAPE" else operator.inputs
                )
                chosen.append(operator)
        if self.input in needed - given:
            raise UnrecognisedError("a path around its spectrograms")
        return chosen[::-1]

    def with_outputs(self, outputs: list[int]) -> LiteGraph:
        """The same graph with other outputs.

        LiteRT shows an inner tensor only with its optimised kernels turned off.
        """
        self._graph.outputs = outputs
        builder = flatbuffers.Builder(self._n_bytes + (1 << 20))
        builder.Finish(self._model.Pack(builder), file_identifier=b"TFL3")
        return LiteGraph(bytes(builder.Output()))
