"""What ONNX and LiteRT graphs have in common: their bytes, and running rows in batches."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from harken.identity import digest_of

# harken spreads work over processes. Threads within a graph spin after each run, which costs more
# than they save.
THREADS = 1


class Network(ABC):
    """A serialised graph, which is prepared to run when it is first used.

    `content` may be a function that reads the bytes, so that a large network is not held in memory
    beside its own weights. Its `digest` is then given too.
    """

    suffix: str

    def __init__(self, content: bytes | Callable[[], bytes], digest: str | None = None) -> None:
        self._content = content
        if digest:
            self.digest = digest

    @property
    def content(self) -> bytes:
        return self._content if isinstance(self._content, bytes) else self._content()

    @functools.cached_property
    def digest(self) -> str:
        return digest_of(self.content)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Network) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __reduce__(self) -> tuple[type[Self], tuple[bytes]]:
        return type(self), (self.content,)  # a session cannot travel to a worker process

    @abstractmethod
    def run(self, *inputs: NDArray[Any]) -> list[NDArray[Any]]:
        """Return all outputs for inputs given in the graph's order."""

    @property
    def batch_rows(self) -> int:
        """How many rows to run at once. On a CPU, one keeps the layers in the cache."""
        return 1

    def run_rows(self, rows: NDArray[Any]) -> list[NDArray[Any]]:
        """Run any number of rows, in batches that suit the graph and the device."""
        size = self.batch_rows
        batches = [self.run(rows[first : first + size]) for first in range(0, len(rows), size)]
        return [np.concatenate(output) for output in zip(*batches, strict=True)]

    def __call__(self, *inputs: NDArray[Any]) -> NDArray[Any]:
        """Return the first output."""
        return self.run(*inputs)[0]
