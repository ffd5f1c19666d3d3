"""An ONNX graph and the onnxruntime session that runs it."""

import functools
from typing import Any

import onnxruntime
from numpy.typing import NDArray


class Graph:
    """A serialised ONNX graph. Its session opens on first use and is shared by all streams."""

    suffix = "onnx"

    def __init__(self, content: bytes) -> None:
        self.content = content

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Graph) and self.content == other.content

    def __hash__(self) -> int:
        return hash(self.content)

    def __reduce__(self) -> tuple[type["Graph"], tuple[bytes]]:
        return Graph, (self.content,)  # a session cannot travel to a worker process

    @functools.cached_property
    def session(self) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        # Extra threads spin after each run, which costs more than these graphs do.
        options.intra_op_num_threads = 1
        options.log_severity_level = 4  # errors reach the user as exceptions
        return onnxruntime.InferenceSession(self.content, options, ["CPUExecutionProvider"])

    @functools.cached_property
    def _input_names(self) -> list[str]:
        return [node.name for node in self.session.get_inputs()]

    def run(self, *inputs: NDArray[Any]) -> list[NDArray[Any]]:
        """Return all outputs for inputs given in the graph's order."""
        return self.session.run(None, dict(zip(self._input_names, inputs, strict=True)))

    def __call__(self, *inputs: NDArray[Any]) -> NDArray[Any]:
        """Return the first output."""
        return self.run(*inputs)[0]
