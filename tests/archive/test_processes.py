"""The pool behind `analyze` survives the death of a process at any moment."""

import os
import random
import signal
import threading
import time
from contextlib import closing, suppress
from multiprocessing import active_children

import pytest

from harken.archive.processes import ProcessDiedError, ProcessPool
from harken.errors import HarkenError
from tests.support import wait_until

LARGER_THAN_A_PIPE = 3_000_000


def act(task):
    if task == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    if task == "refuse":
        raise HarkenError("refused")
    if task == "hang":
        threading.Event().wait()
    return os.getpid(), bytes(task)


@pytest.fixture
def pool():
    with closing(ProcessPool(act, n_processes=2, start_method="fork")) as pool:
        yield pool


def test_a_process_that_dies_is_replaced(pool):
    for _ in range(3):
        with pytest.raises(ProcessDiedError):
            pool.submit("die").result(60)
    assert len({pool.submit(1).result(60)[0] for _ in range(4)}) == 2


def test_an_error_arrives_with_its_message_and_its_place(pool):
    with pytest.raises(HarkenError) as raised:
        pool.submit("refuse").result(60)
    assert str(raised.value) == "refused" and "in act" in raised.value.__notes__[0]


def test_closing_does_not_wait_for_a_task():
    others = set(active_children())
    pool = ProcessPool(act, n_processes=2, start_method="fork")
    running = pool.submit("hang")
    wait_until(running.running)
    pool.close()
    assert isinstance(running.exception(60), ProcessDiedError)
    assert set(active_children()) <= others


def test_every_task_ends_whenever_a_process_is_killed():
    """The kills land while a process starts, while it waits, and halfway through its answer."""
    rng, others, n_failed = random.Random(0), set(active_children()), 0
    for _ in range(25):
        with closing(ProcessPool(act, n_processes=2, start_method="fork")) as pool:
            victim = rng.choice(sorted(set(active_children()) - others, key=lambda each: each.pid))
            futures = [pool.submit(LARGER_THAN_A_PIPE) for _ in range(6)]
            time.sleep(rng.uniform(0, 0.02))
            victim.kill()
            for future in futures:
                with suppress(ProcessDiedError):
                    assert len(future.result(60)[1]) == LARGER_THAN_A_PIPE
                n_failed += future.exception() is not None
    assert n_failed
