"""An ONNX graph and the onnxruntime session that runs it."""

import functools
from typing import Any

import onnxruntime
from numpy.typing import NDArray

from harken.runtime.network import THREADS, Network


class Graph(Network):
    """Its session opens on first use and is shared by all streams."""

    suffix = "onnx"

    @functools.cached_property
    def session(self) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = THREADS
        options.log_severity_level = 4  # errors reach the user as exceptions
        return onnxruntime.InferenceSession(self.content, options, ["CPUExecutionProvider"])

    @functools.cached_property
    def _input_names(self) -> list[str]:
        return [node.name for node in self.session.get_inputs()]

    def run(self, *inputs: NDArray[Any]) -> list[NDArray[Any]]:
        return self.session.run(None, dict(zip(self._input_names, inputs, strict=True)))
