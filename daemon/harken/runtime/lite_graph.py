"""A TensorFlow Lite graph and the LiteRT interpreter that runs it (the `birdnet` extra)."""

import threading
from typing import Any

import numpy as np

from harken.arrays import Floats


class LiteGraph:
    """Runs like `Graph`. Each thread gets its own interpreter, since one cannot be shared."""

    suffix = "tflite"

    def __init__(self, content: bytes) -> None:
        self.content = content
        self._local = threading.local()

    def __reduce__(self) -> tuple[type["LiteGraph"], tuple[bytes]]:
        return LiteGraph, (self.content,)

    @property
    def interpreter(self) -> Any:
        if not hasattr(self._local, "interpreter"):
            from ai_edge_litert.interpreter import Interpreter

            self._local.interpreter = Interpreter(model_content=self.content, num_threads=1)
            self._local.interpreter.allocate_tensors()
        return self._local.interpreter

    def run(self, rows: Floats) -> list[Floats]:
        """Return all outputs, with a row for each row of the input."""
        interpreter, results = self.interpreter, []
        source = interpreter.get_input_details()[0]["index"]
        outputs = [each["index"] for each in interpreter.get_output_details()]
        for row in rows:
            interpreter.set_tensor(source, row[None])
            interpreter.invoke()
            results.append([interpreter.get_tensor(index) for index in outputs])
        return [np.concatenate(output) for output in zip(*results, strict=True)]
