"""Build an ONNX graph node by node."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from harken.runtime.split_graph import SplitGraph

PIECE_BYTES = 4 << 20
_OPSET = 17
_IR_VERSION = 8


class GraphWriter:
    """The graph has one input, named `INPUT` and shaped (rows, `width`)."""

    INPUT = "input"

    def __init__(self, width: int) -> None:
        self._types = {
            self.INPUT: helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, ["rows", width])
        }
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[str, onnx.TensorProto] = {}

    def node(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node and return its output's name. An input is a name, or a constant's values."""
        names = [
            each if isinstance(each, str) else self.constant(_narrowed(each)) for each in inputs
        ]
        output = f"{kind}_{len(self._nodes)}"
        self._nodes.append(
            node := helper.make_node(kind, names, [output], name=output, **attributes)
        )
        types = {name: self._types[name] for name in names}
        # Small constants may say something of the shape, as a slice's bounds do.
        small = {each.name: each for each in self._constants_of([node]) if len(each.raw_data) < 100}
        schema = onnx.defs.get_schema(kind, _OPSET)
        self._types |= onnx.shape_inference.infer_node_outputs(schema, node, types, small)
        return output

    def shape(self, name: str) -> list[int]:
        """The inferred shape of a tensor, with 0 for the number of rows."""
        return [each.dim_value for each in self._types[name].tensor_type.shape.dim]

    def constant(self, values: NDArray[Any]) -> str:
        name = f"constant_{len(self._constants)}"
        self._constants[name] = tensor = numpy_helper.from_array(values, name)
        self._types[name] = helper.make_tensor_type_proto(tensor.data_type, values.shape)
        return name

    def finish(self, *outputs: str) -> SplitGraph:
        results = [self.node("Identity", each) for each in outputs]
        nodes = self._nodes_for(results)
        pieces: list[bytes] = []
        wanted: dict[str, None] = {}  # by later pieces
        for piece in reversed(self._cut(nodes)):
            made = [node.output[0] for node in piece]
            taken = [name for node in piece for name in node.input if name not in self._constants]
            given = [name for name in made if name in wanted] if pieces else results
            inputs = dict.fromkeys(name for name in taken if name not in made)
            wanted |= inputs
            ports = (
                [helper.make_value_info(name, self._types[name]) for name in side]
                for side in (inputs, given)
            )
            pieces.append(self._model(piece, *ports).SerializeToString())
        return SplitGraph.of(pieces[::-1])

    def _nodes_for(self, outputs: list[str]) -> list[onnx.NodeProto]:
        used, nodes = set(outputs), []
        for node in reversed(self._nodes):
            if node.output[0] in used:
                used.update(node.input)
                nodes.append(node)
        return nodes[::-1]

    def _cut(self, nodes: list[onnx.NodeProto]) -> list[list[onnx.NodeProto]]:
        """Cut only before a layer with many weights, which leaves each with its activation."""
        pieces: list[list[onnx.NodeProto]] = [[]]
        n_bytes = 0
        for node in nodes:
            size = sum(each.ByteSize() for each in self._constants_of([node]))
            if n_bytes and n_bytes + size > PIECE_BYTES and size > PIECE_BYTES // 12:
                pieces.append([])
                n_bytes = 0
            pieces[-1].append(node)
            n_bytes += size
        return pieces

    def _constants_of(self, nodes: list[onnx.NodeProto]) -> list[onnx.TensorProto]:
        names = (name for node in nodes for name in node.input)
        return [self._constants[name] for name in names if name in self._constants]

    def _model(
        self,
        nodes: list[onnx.NodeProto],
        inputs: list[onnx.ValueInfoProto],
        outputs: list[onnx.ValueInfoProto],
    ) -> onnx.ModelProto:
        graph = helper.make_graph(nodes, "translated", inputs, outputs, self._constants_of(nodes))
        opsets = [helper.make_opsetid("", _OPSET)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)


def _narrowed(values: Any) -> NDArray[Any]:
    """In the types that ONNX's operators take: int64 and float32."""
    array = np.asarray(values)
    return array.astype(np.int64 if array.dtype.kind == "i" else np.float32, copy=False)
