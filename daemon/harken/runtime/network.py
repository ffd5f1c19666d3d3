"""What ONNX and LiteRT graphs have in common: threads, batches and failures."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harken.errors import HarkenError
from harken.identity import Attachment
from harken.runtime.interleaving import call_batched

# harken spreads work over processes. Threads within a graph spin after each run, which costs more
# than they save.
THREADS = 1
# On a CPU, this many windows share each reading of the weights. More would cost memory.
BATCH_ROWS = 8


class Network(Attachment):
    """A serialised graph, which is prepared to run when it is first used."""

    def run(self, *inputs: NDArray[Any]) -> list[NDArray[Any]]:
        """Return all outputs for inputs given in the graph's order."""
        raise NotImplementedError

    def run_once(self, rows: NDArray[Any]) -> list[NDArray[Any]]:
        """Like `run_rows`, for a graph that is rarely needed: its weights are not kept."""
        return type(self)(self.content).run_rows(rows)

    @property
    def batch_rows(self) -> int:
        """How many rows suit its device, if the graph takes more than one."""
        return 1

    def run_rows(self, rows: NDArray[Any], *, in_batches: bool = False) -> list[NDArray[Any]]:
        """Run any number of rows: one by one or, if the graph allows it, `in_batches`."""
        if not in_batches:
            return self._run_each(rows, size=1)
        if len(rows) >= self.batch_rows:  # joining others would copy all overlapping windows
            return self._run_batches(rows)
        return call_batched(self._run_batches, rows)

    def _run_batches(self, rows: NDArray[Any]) -> list[NDArray[Any]]:
        return self._run_each(rows, size=self.batch_rows)

    def _run_each(self, rows: NDArray[Any], *, size: int) -> list[NDArray[Any]]:
        batches = [self.run(rows[first : first + size]) for first in range(0, len(rows), size)]
        return [np.concatenate(output) for output in zip(*batches, strict=True)]

    def __call__(self, *inputs: NDArray[Any]) -> NDArray[Any]:
        """Return the first output."""
        return self.run(*inputs)[0]


@contextmanager
def running(complaint: str) -> Iterator[None]:
    """Turn a runtime's failure into a `ValueError`. Their errors share no narrower base."""
    try:
        yield
    except (ImportError, HarkenError):
        raise
    except Exception as error:
        raise ValueError(f"{complaint}: {' '.join(str(error).split())}") from error
