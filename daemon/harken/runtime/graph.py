"""An ONNX graph and the onnxruntime session that runs it."""

import functools
from contextlib import suppress
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from harken.runtime.heap import large_blocks_apart
from harken.runtime.network import BATCH_ROWS, THREADS, Network

_CPU = "CPUExecutionProvider"
_GPU = "CUDAExecutionProvider"
# A smaller graph, as harken's own are, runs on the CPU in less time than a GPU needs for copying.
_LARGE_BYTES = 16 << 20
_GPU_BATCH_ROWS = 64
_SHARED_ARENA_BYTES = 32 << 20  # only the part that is used becomes resident


def has_gpu_provider() -> bool:
    """Whether the user has installed onnxruntime-gpu."""
    return _GPU in onnxruntime.get_available_providers()


def open_session(
    content: bytes, *, on_gpu: bool, is_piece: bool = False
) -> onnxruntime.InferenceSession:
    """`on_gpu` takes effect only where there is a provider for one.

    The pieces of a graph share their working memory.
    """
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    options.log_severity_level = 4  # errors reach the user as exceptions
    if is_piece:
        _register_shared_arena()
        options.enable_mem_pattern = False
        options.add_session_config_entry("session.use_env_allocators", "1")
        options.add_session_config_entry("session.use_device_allocator_for_initializers", "1")
    providers: list[Any] = [_CPU]
    if on_gpu and has_gpu_provider():
        providers.insert(0, (_GPU, {"use_tf32": 0}))  # TF32 keeps only three digits
    session = onnxruntime.InferenceSession(content, options, providers)
    # A session keeps a copy of the graph, only so that it can fall back to another provider.
    session.disable_fallback()
    session._model_bytes = None
    return session


@functools.cache
def _register_shared_arena() -> None:
    kind, memory = onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, onnxruntime.OrtMemType.DEFAULT
    arena = onnxruntime.OrtArenaCfg({"initial_chunk_size_bytes": _SHARED_ARENA_BYTES})
    with suppress(Exception):  # a program that embeds harken may have registered its own
        onnxruntime.create_and_register_allocator(
            onnxruntime.OrtMemoryInfo("Cpu", kind, 0, memory), arena
        )


def is_on_gpu(session: onnxruntime.InferenceSession) -> bool:
    return _GPU in session.get_providers()


def batch_rows_of(session: onnxruntime.InferenceSession) -> int:
    return _GPU_BATCH_ROWS if is_on_gpu(session) else BATCH_ROWS


class Graph(Network):
    """Its session opens on first use and is shared by all streams."""

    suffix = "onnx"

    @functools.cached_property
    def session(self) -> onnxruntime.InferenceSession:
        content = self.content
        if len(content) < _LARGE_BYTES:
            return open_session(content, on_gpu=False)
        with large_blocks_apart():
            return open_session(content, on_gpu=True)

    @property
    def batch_rows(self) -> int:
        return batch_rows_of(self.session)

    @functools.cached_property
    def _inputs(self) -> list[tuple[str, bool]]:
        """Each one's name, and whether it takes 16-bit floats."""
        return [(each.name, each.type == "tensor(float16)") for each in self.session.get_inputs()]

    def run(self, *inputs: NDArray[Any]) -> list[NDArray[Any]]:
        named = {
            name: values.astype(np.float16) if is_half else values
            for (name, is_half), values in zip(self._inputs, inputs, strict=True)
        }
        return self.session.run(None, named)
