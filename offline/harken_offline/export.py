"""Trained models into ONNX graphs, each checked against its source before it is kept."""

import io
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import helper, numpy_helper

from harken.errors import HarkenError
from harken.runtime.graph import Graph

if TYPE_CHECKING:
    import torch

# Pinned, because the onnx package defaults to versions that onnxruntime does not yet run.
OPSET = 18
IR_VERSION = 8


class ExportError(HarkenError):
    """A graph does not compute what the trained model does."""


def check_graph(
    graph: Graph,
    reference: Callable[[NDArray[Any]], NDArray[Any]],
    examples: Sequence[NDArray[Any]],
    *,
    name: str,
    tolerance: float = 1e-3,
) -> Graph:
    """Return `graph` if onnxruntime agrees with `reference` on every example.

    `tolerance` is relative to the largest output. Give examples of two lengths, which shows
    that the first axis is free.
    """
    if not examples:
        raise ValueError("a graph cannot be checked without examples")
    for example in examples:
        expected = reference(example)
        try:
            actual = graph(example)
        except Exception as error:  # onnxruntime's errors share no narrower base
            reason = " ".join(str(error).split())
            raise ExportError(f"the exported {name} does not run: {reason}") from error
        if actual.shape != expected.shape:
            raise ExportError(f"the exported {name} gives {actual.shape}, not {expected.shape}")
        if not np.isfinite(expected).all():
            raise ExportError(f"the trained {name} gives values that are not finite")
        gap = float(np.abs(actual - expected).max())
        if not gap <= tolerance * max(float(np.abs(expected).max()), 1e-6):
            raise ExportError(f"the exported {name} differs from the trained one by {gap:.3g}")
    return graph


def export_module(
    module: "torch.nn.Module",
    examples: Sequence[NDArray[Any]],
    *,
    name: str,
    tolerance: float = 1e-3,
) -> Graph:
    """Export and check a module of one input and one output, both with a free first axis.

    The module is left on the CPU, in evaluation mode.
    """
    import torch

    def reference(example: NDArray[Any]) -> NDArray[Any]:
        with torch.no_grad():
            return module(torch.tensor(example)).numpy()

    graph = trace_module(module, examples[0])
    return check_graph(graph, reference, examples, name=name, tolerance=tolerance)


def trace_module(module: "torch.nn.Module", example: NDArray[Any]) -> Graph:
    """`export_module` without its check. Pass the result through `check_graph`."""
    import torch

    content = io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter warns that it is old. The new one needs seconds for each graph.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module.cpu().eval(),
            (torch.tensor(example),),
            content,  # type: ignore[arg-type]
            input_names=["input"],
            output_names=["output"],
            dynamic_axes={"input": {0: "n_inputs"}, "output": {0: "n_outputs"}},
            opset_version=OPSET,
            dynamo=False,
        )
    return Graph(content.getvalue())


class GraphBuilder:
    """Builds a graph by hand, from one float32 input shaped (any, `n_inputs`).

    >>> builder = GraphBuilder(3)
    >>> graph = builder.graph(builder.op("Add", builder.input, np.float32(1)))
    """

    input = "input"

    def __init__(self, n_inputs: int) -> None:
        self._n_inputs = n_inputs
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def op(self, kind: str, *inputs: str | ArrayLike, **attributes: Any) -> str:
        """Add a node and return its output's name. An input is such a name, or a constant."""
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        output = f"{kind}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, names, [output], **attributes))
        return output

    def cast(self, value: str, dtype: type[np.generic]) -> str:
        return self.op("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def graph(self, *outputs: str) -> Graph:
        """The graph with these float32 outputs. Pass it through `check_graph`."""
        float32 = onnx.TensorProto.FLOAT
        graph = helper.make_graph(
            self._nodes,
            "harken",
            [helper.make_tensor_value_info(self.input, float32, ["n", self._n_inputs])],
            [helper.make_tensor_value_info(output, float32, None) for output in outputs],
            self._constants,
        )
        opsets = [helper.make_opsetid("", OPSET)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)
        return Graph(model.SerializeToString())

    def constant(self, value: ArrayLike) -> str:
        """Store a value once, for several nodes to use."""
        name = f"constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name
