"""Helpers that tests of several packages share."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[1]
HARKEN = [sys.executable, "-m", "harken"]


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


def json_lines(text, kind=None):
    messages = [json.loads(line) for line in text.splitlines()]
    return [message for message in messages if kind in (None, message["type"])]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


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
