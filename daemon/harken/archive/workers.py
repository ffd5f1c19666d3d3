"""Run batches of sections here, on local processes or on a Dask cluster."""

import os
import sys
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any, Protocol

from harken.archive.plan import Section
from harken.archive.section import Job
from harken.errors import HarkenError
from harken.runtime.graph import has_gpu_provider

_CONNECT_TIMEOUT_S = 15


class Pending(Protocol):
    def result(self) -> list[bytes]: ...


class Workers:
    """Runs batches in this process. `crash_errors` are those which mean that a worker died."""

    crash_errors: tuple[type[Exception], ...] = ()

    def __init__(self, job: Job) -> None:
        self._job = job

    def batches_in_flight(self) -> int:
        return 1

    def submit(self, sections: Sequence[Section]) -> Pending:
        done: Future[list[bytes]] = Future()
        done.set_result(self._job.run(sections))
        return done

    def close(self) -> None:
        pass


class LocalWorkers(Workers):
    def __init__(self, job: Job, n_workers: int) -> None:
        from harken.archive.processes import ProcessDiedError, ProcessPool

        self.crash_errors = (ProcessDiedError,)
        self._n_workers = n_workers
        # A forked worker has the libraries and the model already, but cannot use its parent's GPU.
        can_fork = sys.platform == "linux" and hasattr(os, "fork") and not has_gpu_provider()
        self._pool = ProcessPool(
            job.run, n_processes=n_workers, start_method="fork" if can_fork else "spawn"
        )

    def batches_in_flight(self) -> int:
        return 2 * self._n_workers + 1

    def submit(self, sections: Sequence[Section]) -> Pending:
        return self._pool.submit(sections)

    def close(self) -> None:
        self._pool.close()


class DaskWorkers(Workers):
    """Every worker needs the same harken, and the files under the same paths."""

    def __init__(self, job: Job, address: str) -> None:
        import distributed

        self.crash_errors = (distributed.KilledWorker,)
        try:
            self._client = distributed.Client(address, timeout=_CONNECT_TIMEOUT_S)
        except (OSError, ValueError) as error:
            raise HarkenError(f"no Dask scheduler answers at {address}") from error
        # The result of a task, not scattered data: if its worker dies, Dask makes it again.
        self._shared_job: Any = self._client.submit(_identity, job, pure=False)

    def batches_in_flight(self) -> int:
        return 3 * sum(self._client.nthreads().values()) + 1

    def submit(self, sections: Sequence[Section]) -> Pending:
        return self._client.submit(_BatchTask(sections), self._shared_job, pure=False)

    def close(self) -> None:
        self._client.close()


def _identity(job: Job) -> Job:
    return job


class _BatchTask:
    """Hides the sections from Dask, which would search them for tasks."""

    def __init__(self, sections: Sequence[Section]) -> None:
        self._sections = sections

    def __call__(self, job: Job) -> list[bytes]:
        return job.run(self._sections)


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
