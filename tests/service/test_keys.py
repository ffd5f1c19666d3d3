"""Keys that come and go, and connections that hang."""

import json
import os
import shutil
import threading
import time
from contextlib import closing

import pytest
import zmq

import harken
from harken.subscriber import connect
from tests.relay import Relay
from tests.support import run_harken


def test_keys_are_private_and_never_replaced(tmp_path):
    keys = tmp_path / "keys"
    assert run_harken("keys", keys, "ann", umask=0).returncode == 0
    before = {path: path.is_file() and path.read_bytes() for path in [keys, *keys.rglob("*")]}
    assert not [path for path in before if path.stat().st_mode & 0o077]
    for folder, names in ((keys, ["bob", "ann"]), (keys / "subscribers/ann", ["bob"])):
        assert run_harken("keys", folder, *names).returncode == 1
    assert {p: p.is_file() and p.read_bytes() for p in [keys, *keys.rglob("*")]} == before


def test_only_other_machines_keys_are_to_be_moved(tmp_path):
    web, laptop, _, there = run_harken("keys", tmp_path, "web", "laptop").stdout.splitlines()
    assert web.startswith("web: leave ") and laptop.startswith("laptop: move ")
    assert there.endswith("--keys laptop")


def test_keys_that_root_adds_belong_to_the_station(tmp_path):
    if os.geteuid():
        pytest.skip("only root can give files away")
    os.chown(tmp_path, 1234, 1234)
    assert run_harken("keys", tmp_path, "ann").returncode == 0
    assert {path.stat().st_uid for path in tmp_path.rglob("*")} == {1234}


def test_a_key_works_once_it_is_allowed_and_stops_when_it_is_revoked(start_daemon, tmp_path):
    keys = tmp_path / "keys"
    run_harken("keys", keys, "ann", "bob")
    listed = (keys / "allowed/bob.key").rename(tmp_path / "bob.key")
    daemon = start_daemon("--demo", "--keys", keys)
    daemon.wait_for("status")

    def follow(name, **options):
        return closing(
            harken.subscribe(daemon.endpoint, keys=keys / "subscribers" / name, **options)
        )

    with follow("ann", timeout_s=60) as ann, follow("bob", timeout_s=60) as early:
        next(ann)
        threading.Timer(1, shutil.copy, [listed, keys / "allowed"]).start()
        next(early)  # though its first handshake was refused
    with follow("ann", timeout_s=60) as ann, follow("bob", timeout_s=9) as bob:
        next(ann), next(bob)
        (keys / "allowed/bob.key").unlink()
        revoked = time.time()
        with pytest.raises(TimeoutError):
            for message in bob:
                assert message.time.timestamp() < revoked + 20
        now = daemon.seq()
        assert any(message.seq > now for message in ann)


def test_a_subscriber_outlives_a_connection_that_hangs(start_daemon):
    daemon = start_daemon("--demo")
    with Relay(int(daemon.endpoint.rpartition(":")[2])) as relay:
        messages = harken.subscribe(f"tcp://127.0.0.1:{relay.port}", timeout_s=60)
        next(messages)
        relay.cut()
        relay.restore()
        lost = daemon.wait_for("status", after=daemon.seq())
        assert any(message.seq > lost["seq"] for message in messages)
        messages.close()


def test_a_revoked_key_gets_no_more_history(start_daemon, tmp_path):
    keys = tmp_path / "keys"
    run_harken("keys", keys, "ann")
    daemon = start_daemon("--demo", "--keys", keys, "--state", tmp_path / "state")
    history, problems = daemon.wait_for("status")["history"], []
    with (
        zmq.Context() as context,
        connect(context, zmq.REQ, history, keys=keys / "subscribers/ann") as asker,
    ):
        for _ in range(2):
            asker.send(b"{}")
            problems.append(json.loads(asker.recv_multipart()[0]).get("problem"))
            (keys / "allowed/ann.key").unlink(missing_ok=True)
    assert problems == [None, "this key has been revoked"]
