"""Subscribers that come late, go away, get stuck, or are not allowed."""

import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from datetime import UTC, datetime
from itertools import islice, takewhile

import pytest
import zmq

import harken
from harken.access import AccessControl, is_local
from harken.messages import Cluster, Numbering, Position, Ranking, Score, Status, encode
from harken.outputs.history import PAGE_EVENTS, HistoryServer
from harken.outputs.publisher import Publisher
from harken.outputs.store.writer import StoreWriter
from harken.store.entries import Batch, Published
from harken.subscriber import BEGINNING
from tests.outputs.stores import Scribe
from tests.support import HARKEN, events_of, exported, free_port, run_harken, wait_until

EVENT_TOPICS = ("detection/", "cluster/")


def plain(messages):
    return [json.loads(encode(message)) for message in messages]


def until_stopped(messages):
    for message in messages:
        yield message
        if message.type == "status" and message.state == "stopped":
            return


def test_a_late_subscriber_gets_everything_once(start_daemon, chorus, tmp_path):
    state, raw = tmp_path / "state", ("-", "--rate", 44_100)
    earlier = start_daemon(*raw, "--state", state, stdin=subprocess.PIPE)
    earlier.process.communicate(chorus.tobytes())
    daemon = start_daemon("--demo", "--state", state)
    daemon.wait_for("cluster")

    received, messages = [], harken.subscribe(daemon.endpoint, after=BEGINNING, timeout_s=60)
    for message in until_stopped(messages):
        received.append(message)
        if message.type == "ranking" and received[-2].type == "cluster":
            daemon.process.terminate()
    daemon.process.wait(30)
    assert events_of(earlier.messages())
    assert events_of(plain(received)) == events_of(earlier.messages() + daemon.messages())


def test_a_subscriber_starts_from_a_position_or_a_time(start_daemon, tmp_path):
    daemon = start_daemon("--demo", "--state", tmp_path / "state")
    daemon.wait_for("cluster", lambda each: each["topic_seq"] == 5)
    units = daemon.messages("cluster")
    for start in (
        {"after": Position(units[1]["run"], units[1]["seq"])},
        {"since": datetime.fromisoformat(units[2]["time"])},
    ):
        messages = harken.subscribe(daemon.endpoint, topics="cluster/", timeout_s=60, **start)
        assert plain(islice(messages, 3)) == units[2:5]


def test_the_command_resumes_through_its_own_and_the_daemons_restart(start_daemon, tmp_path):
    state, printed = tmp_path / "state", tmp_path / "printed"
    first = start_daemon("--demo", "--state", state)
    options = ["--json", "--since", "all", "--resume", tmp_path / "place"]

    def subscribe_until(message):
        with printed.open("ab") as output:
            process = subprocess.Popen(
                [*HARKEN, "subscribe", first.endpoint, *options], stdout=output
            )
        wait_until(lambda: json.dumps(message, separators=(",", ":")) in printed.read_text())
        process.terminate()
        assert process.wait(30) == 0

    subscribe_until(first.wait_for("cluster"))
    first.wait_for("cluster", after=first.seq())
    first.stop()
    second = start_daemon("--demo", "--state", state, endpoint=first.endpoint)
    subscribe_until(last := second.wait_for("cluster"))
    second.stop()
    received = events_of(map(json.loads, printed.read_text().splitlines()))
    assert received == exported(state)[: len(received)] and last in received


def test_a_stuck_subscriber_blocks_nothing_and_catches_up(tmp_path):
    gate, numbering = AccessControl(keys=None, allow_unencrypted=False), Numbering()
    publisher = Publisher(gate, f"tcp://127.0.0.1:{free_port()}")
    store = StoreWriter(tmp_path, run=numbering.run, clip_quota_bytes=0)
    history = HistoryServer(gate, publisher.endpoint, store, port=0)
    scribe = Scribe(store, numbering)
    scribe.begin(None, source="s")
    where = dict.fromkeys(["file", "time", "time_source"]) | {
        "source": "s",
        "channel": 1,
        "model": "m",
    }
    unit = Cluster(
        **where,
        start_s=0,
        end_s=1,
        mixture="x",
        cluster=1,
        probability=1,
        new=False,
        low_hz=0,
        high_hz=1,
    )
    status = Status(time=datetime.now(UTC), state="ok", sources=[], history=history.endpoint)

    def publish(message):
        numbering.stamp(message := copy(message))
        if isinstance(message, Cluster):
            store.add(Batch([Published(scribe.analysis, message)]))
        publisher.send(message)
        return message.seq

    def beat(until):
        while not until.done():
            publish(status)
            time.sleep(0.02)
        return until.result()

    messages = harken.subscribe(publisher.endpoint, timeout_s=60)
    with ThreadPoolExecutor(1) as reader:
        beat(reader.submit(next, messages))
        # Far more than the queues on the way hold. The rankings, never stored, show the loss.
        ranking = Ranking(**where, start_s=0, end_s=1, species=[Score("x" * 999, None, None, 0)])
        units = [publish(unit) for _ in range(15_000) if publish(ranking)]
        received = beat(reader.submit(list, takewhile(lambda m: m.seq <= units[-1], messages)))
        reader.submit(messages.close)
    assert [each.seq for each in received if each.type == "cluster"] == units
    assert sum(each.type == "ranking" for each in received) < len(units) - 2 * PAGE_EVENTS
    for output in (store, publisher):
        output.close(10)
    gate.close()


def test_only_listed_keys_receive(start_daemon, tmp_path):
    keys = tmp_path / "keys"
    assert run_harken("keys", keys, "ann", "bob").returncode == 0
    assert (keys / "station.key_secret").stat().st_mode & 0o077 == 0
    (keys / "allowed/bob.key").unlink()
    daemon = start_daemon("--demo", "--keys", keys, "--state", tmp_path / "state")
    unit = daemon.wait_for("cluster")
    ann = harken.subscribe(
        daemon.endpoint, topics="cluster/", keys=keys / "subscribers/ann", after=BEGINNING
    )
    assert plain([next(ann)]) == [unit]
    for stranger in (keys / "subscribers/bob", None):
        with pytest.raises(TimeoutError):
            next(harken.subscribe(daemon.endpoint, keys=stranger, timeout_s=2.5))
    with zmq.Context() as context, context.socket(zmq.REQ) as asker:
        asker.linger = 0
        asker.connect(daemon.messages("status")[0]["history"])
        asker.send(b"{}")
        assert not asker.poll(1000)


def test_a_bad_history_request_gets_an_answer(start_daemon, tmp_path):
    history = start_daemon("--demo", "--state", tmp_path / "state").wait_for("status")["history"]
    with zmq.Context() as context, context.socket(zmq.REQ) as asker:
        asker.linger, asker.rcvtimeo = 0, 30_000
        asker.connect(history)
        for request in (b"\xff", b'{"after": 3}', b'{"since": "2027-01-01T00:00:00"}', b"[" * 4000):
            asker.send(request)
            assert json.loads(asker.recv_multipart()[0])["problem"]


def test_another_interface_needs_keys_or_an_explicit_setting():
    result = run_harken("listen", "--demo", "--bind", f"tcp://0.0.0.0:{free_port()}")
    assert result.returncode == 1 and "harken keys" in result.stderr


def test_which_endpoints_are_local():
    local = ["tcp://127.0.0.1:1", "tcp://localhost:1", "tcp://[::1]:1", "tcp://lo:1", "ipc://x"]
    others = ["tcp://*:1", "tcp://0.0.0.0:1", "tcp://[::]:1", "tcp://eth0:1", "tcp://127.example:1"]
    assert all(map(is_local, local)) and not any(map(is_local, others))
