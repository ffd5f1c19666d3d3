"""Restarts and chains on all cores."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import joblib
from threadpoolctl import ThreadpoolController

Result = TypeVar("Result")

# Workers take about a second to start, and threads help only when the arrays are long.
_PROCESSES_FROM_S = 4.0
_THREADS_FROM_POINTS = 20_000


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The matrix products of one block are so short that BLAS's threads would slow them down."""
    with _blas().limit(limits=1):
        yield


def run_all(
    tasks: Sequence[Callable[[], Result]], *, n_jobs: int | None, n_points: int, estimate_s: float
) -> list[Result]:
    """The results in order. By default use as many cores as BLAS is allowed to."""
    workers = 1
    if len(tasks) > 1:
        allowed = [library["num_threads"] for library in _blas().info()]
        workers = joblib.effective_n_jobs(n_jobs or min([*allowed, joblib.cpu_count()]))
    threads = n_points >= _THREADS_FROM_POINTS
    with one_blas_thread():
        if workers == 1 or not (threads or estimate_s > _PROCESSES_FROM_S):
            return [task() for task in tasks]
        pool = joblib.Parallel(min(workers, len(tasks)), prefer="threads" if threads else None)
        return pool(joblib.delayed(task)() for task in tasks)
