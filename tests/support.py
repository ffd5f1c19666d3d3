"""Helpers that tests of several packages share."""

import argparse
import importlib
import json
import os
import random
import shutil
import socket
import subprocess
import sys
import time
from collections import deque
from contextlib import contextmanager
from pathlib import Path

import pytest

from harken.cli import COMMANDS

REPOSITORY = Path(__file__).parents[1]
HARKEN = [sys.executable, "-m", "harken"]
ANY_PORT = ("--bind", "tcp://127.0.0.1:*")
# Below the ports that any system gives to outgoing connections and to servers that ask for port 0.
_TEST_PORTS = range(20_000, 32_000)
_reservations = deque()


def absent(what):
    """Skip for want of `what`, except in CI, where everything must be present."""
    if os.environ.get("CI") == "true":
        pytest.fail(f"CI needs {what}")
    pytest.skip(f"needs {what}")


def require_program(name):
    return shutil.which(name) or absent(f"the program {name}")


def run_harken(*arguments, **options):
    """Run the real command. No input may ever produce a traceback."""
    command = [*HARKEN, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
    assert "Traceback" not in result.stderr, result.stderr
    return result


@contextmanager
def started(command, **options):
    """A process that is killed on leaving the block, where a plain `Popen` would wait for it."""
    with subprocess.Popen([*map(str, command)], **options) as process:
        try:
            yield process
        finally:
            process.kill()


def json_lines(text, kind=None):
    messages = [json.loads(line) for line in text.splitlines()]
    return [message for message in messages if kind is None or kind == message["type"]]


def command_parser(command):
    parser = argparse.ArgumentParser(exit_on_error=False)
    importlib.import_module(COMMANDS[command][0]).add_arguments(parser)
    return parser


def free_port():
    """A TCP port that nothing else will take before the test's server has bound it.

    Test processes keep off each other's ports by holding the UDP port of the same number.
    """
    while True:
        address = ("127.0.0.1", random.SystemRandom().choice(_TEST_PORTS))
        reservation = socket.socket(type=socket.SOCK_DGRAM)
        try:
            reservation.bind(address)
            socket.create_server(address).close()
        except OSError:
            reservation.close()
            continue
        _reservations.append(reservation)
        if len(_reservations) > 50:
            _reservations.popleft().close()
        return address[1]


def wait_until(condition, timeout_s=60):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return value


def exported(state, *options):
    """What `harken export` gives for a state folder."""
    result = run_harken("export", "--state", state, *options)
    assert result.returncode == 0, result.stderr
    return json_lines(result.stdout)


def events_of(messages):
    """The messages that a store keeps."""
    return [each for each in messages if each["type"] not in ("ranking", "status")]


def content(messages):
    """Messages without the fields that differ between two runs over the same audio."""
    numbering = ("run", "seq", "topic_seq", "first")
    return [{key: value for key, value in m.items() if key not in numbering} for m in messages]
