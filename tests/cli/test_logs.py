"""What a command says when something goes wrong that nobody foresaw."""

import subprocess
import sys

import pytest

import harken
from tests.support import run_harken

FAULT = """
import sys, threading
from harken.cli import devices, main
from harken.audio.sources import playback
from harken.outputs.store import writer
def fault(*arguments, **options):
    raise ZeroDivisionError("at rtsp://me:" + "hunter" + "2@camera/")
def in_thread(_):
    (thread := threading.Thread(target=fault, name="helper")).start()
    return thread.join()
{}
sys.exit(main(sys.argv[1:]))
"""
LISTEN = ["listen", "--bind", "tcp://127.0.0.1:*", "--demo"]
FAULTY_SOURCE = "playback.DemoSource.run = fault"


@pytest.mark.parametrize(
    ("planted", "command", "n_faults", "status"),
    [
        ("devices.run = fault", ["devices"], 1, 1),
        ("devices.run = in_thread", ["devices"], 1, 0),
        (f"{FAULTY_SOURCE}; writer.save_batch = fault", [*LISTEN, "--state", "state"], 2, 1),
    ],
)
def test_an_unexpected_error_is_logged_once_with_its_traceback_and_no_password(
    tmp_path, planted, command, n_faults, status
):
    program = [sys.executable, "-c", FAULT.format(planted), *command]
    result = subprocess.run(program, capture_output=True, text=True, cwd=tmp_path)
    assert result.stderr.count("unexpected error") == result.stderr.count(", in fault") == n_faults
    assert result.returncode == status and "hunter2" not in result.stderr + result.stdout


def test_verbose_gives_the_versions_and_where_a_refusal_came_from(tmp_path):
    assert run_harken("--version").stdout == f"harken {harken.__version__}\n"
    assert run_harken("export", "--state", tmp_path).stderr.count("\n") == 1
    for words in (["export", "--verbose"], ["--verbose", "export"]):
        command = [sys.executable, "-m", "harken", *words, "--state", tmp_path]
        log = subprocess.run(command, capture_output=True, text=True).stderr
        assert f"harken {harken.__version__}, Python" in log and "Traceback" in log
