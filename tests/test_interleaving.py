import threading
from functools import partial

import numpy as np
import pytest
from greenlet import greenlet
from hypothesis import given
from hypothesis import strategies as st

from harken.runtime import network as base
from harken.runtime.interleaving import call_batched, pause, run_interleaved


class Network:
    def __init__(self, gain):
        self.gain, self.batch_sizes = gain, []

    def run(self, rows):
        self.batch_sizes.append(len(rows))
        return [self.gain * rows, rows.sum(axis=1)]


# A task is a list of steps. A step pauses, or gives one of two networks some rows.
STEPS = st.lists(st.none() | st.tuples(st.integers(0, 1), st.integers(0, 3)), max_size=5)


@given(st.lists(STEPS, max_size=6))
def test_tasks_get_what_they_would_get_alone(plans):
    networks = [Network(2), Network(-3)]

    def task(number, steps):
        rng, results = np.random.default_rng(number), []
        for step in steps:
            if step is None:
                pause()
            else:
                outputs = call_batched(networks[step[0]].run, rng.random((step[1], 2)))
                results.append([each.tolist() for each in outputs])
        return results

    tasks = [partial(task, *each) for each in enumerate(plans)]
    assert run_interleaved(tasks) == [each() for each in tasks]


def test_a_network_is_called_once_for_all_tasks():
    network = Network(1)
    run_interleaved([partial(call_batched, network.run, np.ones((n, 2))) for n in (1, 3, 2)])
    assert network.batch_sizes == [6]


def test_tasks_that_pause_unequally_often_still_share_a_call():
    network = Network(1)

    def task(n_pauses):
        for _ in range(n_pauses):
            pause()
        call_batched(network.run, np.ones((1, 2)))

    run_interleaved([partial(task, n_pauses) for n_pauses in (0, 3, 1)])
    assert network.batch_sizes == [3]


def test_rows_that_fill_a_batch_are_not_copied_to_join_others():
    overlapping, batches = np.lib.stride_tricks.sliding_window_view(np.arange(9.0), 2), []

    class Doubler(base.Network):
        batch_rows = 4

        def run(self, rows):
            batches.append((len(rows), np.shares_memory(rows, overlapping)))
            return [2 * rows]

    run_rows = partial(Doubler(b"").run_rows, in_batches=True)
    results = run_interleaved([partial(run_rows, overlapping[:n]) for n in (1, 8, 2)])
    assert batches == [(4, True), (4, True), (3, False)]
    assert np.array_equal(results[1][0], 2 * overlapping)


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
@pytest.mark.parametrize("is_in_network", [False, True])
def test_a_failure_reaches_the_caller_and_every_task_cleans_up(error, is_in_network):
    closed = []

    def fail(rows):
        raise error

    def task(number):
        try:
            pause()
            if number == 1:
                call_batched(fail, np.ones((1, 2))) if is_in_network else fail(None)
            pause()
            pause()
        finally:
            closed.append(number)

    with pytest.raises(error) as raised:  # whose traceback keeps the tasks from being collected
        run_interleaved([partial(task, number) for number in range(3)])
    assert sorted(closed) == [0, 1, 2] and raised.traceback


def test_other_greenlets_and_threads_are_never_paused():
    network, results = Network(2), []

    def alone():
        pause()
        results.append(call_batched(network.run, np.ones((1, 1)))[0].item())

    def start_thread():
        (thread := threading.Thread(target=alone)).start()
        thread.join()

    greenlet(alone).switch()
    run_interleaved([start_thread, start_thread])
    assert results == [2, 2, 2]
