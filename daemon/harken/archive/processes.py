"""A pool of processes that goes on working when any of them is killed.

The standard library's `ProcessPoolExecutor` waits for ever if a process dies while it holds the
lock of the shared queue, or halfway through sending a result. Here each process has a pipe of its
own, so that its death is always seen as the end of that pipe.
"""

import multiprocessing
import os
import signal
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")


class ProcessDiedError(Exception):
    """The process that had a task ended before it answered."""


class ProcessPool(Generic[Task, Result]):
    """Calls `function` on each task in one of several processes. Use it from one thread."""

    def __init__(
        self, function: Callable[[Task], Result], *, n_processes: int, start_method: str
    ) -> None:
        self._processes = [_Process(function, start_method) for _ in range(n_processes)]
        self._idle: SimpleQueue[_Process] = SimpleQueue()
        for process in self._processes:
            self._idle.put(process)
        # A thread waits on each pipe, so that the processes work on while the caller is busy.
        self._waiters = ThreadPoolExecutor(n_processes)

    def submit(self, task: Task) -> Future[Result]:
        """The future raises what `function` raised, or `ProcessDiedError`."""
        for process in self._processes:
            # Not in the waiting thread: its fork could copy a lock that this thread holds.
            if process.has_died:
                process.start()
        return self._waiters.submit(self._run, task)

    def close(self) -> None:
        """Stop at once, and abandon any unfinished tasks."""
        for process in self._processes:
            process.kill()
        self._waiters.shutdown(cancel_futures=True)

    def _run(self, task: Task) -> Any:
        process = self._idle.get()
        try:
            return process.call(task)
        finally:
            self._idle.put(process)


class _Process:
    def __init__(self, function: Callable[[Any], object], start_method: str) -> None:
        self._function = function
        self._context: Any = multiprocessing.get_context(start_method)
        self.start()

    def start(self) -> None:
        self._pipe, far_end = self._context.Pipe()
        with far_end:
            self._process = self._context.Process(
                target=_serve, args=(self._function, far_end), daemon=True
            )
            self._process.start()
        self.has_died = False

    def call(self, task: object) -> Any:
        if self.has_died:
            raise ProcessDiedError
        try:
            self._pipe.send(task)
            result, error = self._pipe.recv()
        except (EOFError, OSError):
            self.has_died = True
            raise ProcessDiedError from None
        if error:
            raise error
        return result

    def kill(self) -> None:
        self._process.kill()
        self._process.join()


def _serve(function: Callable[[Any], object], pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        while True:
            pipe.send(_outcome(function, pipe.recv()))
    except (EOFError, ConnectionError):
        return


def _outcome(function: Callable[[Any], object], task: object) -> tuple[object, Exception | None]:
    try:
        return function(task), None
    except Exception as error:
        error.add_note(traceback.format_exc())  # pickling drops the traceback itself
        return None, error


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
    os._exit(1)
