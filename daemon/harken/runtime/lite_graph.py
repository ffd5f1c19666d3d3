"""A TensorFlow Lite graph and the LiteRT interpreter that runs it (the `birdnet` extra)."""

import functools
import threading
from typing import Any

from numpy.typing import NDArray

from harken.runtime.network import THREADS, Network


class LiteGraph(Network):
    """Each thread gets its own interpreter, since one cannot be shared."""

    suffix = "tflite"

    @functools.cached_property
    def _local(self) -> threading.local:
        return threading.local()

    @property
    def interpreter(self) -> Any:
        if not hasattr(self._local, "interpreter"):
            from ai_edge_litert.interpreter import Interpreter

            self._local.interpreter = Interpreter(model_content=self.content, num_threads=THREADS)
            self._local.interpreter.allocate_tensors()
        return self._local.interpreter

    def run(self, *inputs: NDArray[Any]) -> list[NDArray[Any]]:
        interpreter = self.interpreter
        for detail, values in zip(interpreter.get_input_details(), inputs, strict=True):
            if tuple(detail["shape"]) != values.shape and -1 in detail["shape_signature"]:
                interpreter.resize_tensor_input(detail["index"], values.shape, strict=True)
                interpreter.allocate_tensors()
            interpreter.set_tensor(detail["index"], values)
        interpreter.invoke()
        return [interpreter.get_tensor(each["index"]) for each in interpreter.get_output_details()]
