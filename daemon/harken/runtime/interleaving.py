"""Run several analyses on one thread, a stage at a time, so that they share calls to a network.

One stream or one short file gives a network a row or two, and reading its weights then costs as
much as using them. Each analysis here runs as a coroutine (a greenlet), which pauses where it calls
a network until the others have got that far. So the stages stay ordinary functions of one stream.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
from greenlet import getcurrent, greenlet
from numpy.typing import NDArray

_Result = TypeVar("_Result")
Outputs = list[NDArray[Any]]
# Takes rows, and gives arrays with a row for each that does not depend on the other rows.
RowFunction = Callable[[NDArray[Any]], Outputs]


class _Call(NamedTuple):
    function: RowFunction
    rows: NDArray[Any]


class _Coroutine(greenlet):
    """Tells a task of `run_interleaved` from the greenlets of a program that embeds harken."""


def run_interleaved(tasks: Sequence[Callable[[], _Result]]) -> list[_Result]:
    """The result of each task. An exception in one ends them all."""
    if len(tasks) == 1:
        return [tasks[0]()]
    coroutines = [_Coroutine(task) for task in tasks]
    try:
        # A paused task has given a `_Call` or None, and a finished one its result.
        given = {each: each.switch() for each in coroutines}
        while paused := {each: given[each] for each in coroutines if not each.dead}:
            # Calls wait until no task can go on without one, so that as many as possible share it.
            replies = {each: None for each, call in paused.items() if not call} or _answer(paused)
            given |= {each: each.switch(reply) for each, reply in replies.items()}
        return [given[each] for each in coroutines]
    finally:
        for each in filter(None, coroutines):  # those that have begun and not ended
            each.throw()  # which closes their files


def pause() -> None:
    """Let the other tasks reach this stage, so that its code and weights stay in the cache."""
    if isinstance(current := getcurrent(), _Coroutine) and current.parent is not None:
        current.parent.switch(None)


def call_batched(function: RowFunction, rows: NDArray[Any]) -> Outputs:
    """`function(rows)`, in one call with the rows that other tasks have for the same function."""
    if isinstance(current := getcurrent(), _Coroutine) and current.parent is not None:
        return current.parent.switch(_Call(function, rows))
    return function(rows)


def _answer(calls: dict[_Coroutine, _Call]) -> dict[_Coroutine, Outputs]:
    callers = defaultdict(list)
    for coroutine, call in calls.items():
        callers[call.function].append(coroutine)
    replies: dict[_Coroutine, Outputs] = {}
    for function, coroutines in callers.items():
        outputs = function(np.concatenate([calls[each].rows for each in coroutines]))
        edges = accumulate((len(calls[each].rows) for each in coroutines), initial=0)
        for each, (first, stop) in zip(coroutines, pairwise(edges), strict=True):
            replies[each] = [output[first:stop] for output in outputs]
    return replies
