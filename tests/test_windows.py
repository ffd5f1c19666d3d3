"""The commands on a simulated Windows: tests/windows/sitecustomize.py says what is taken away."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import PurePosixPath, PureWindowsPath
from urllib.request import urlopen

import numpy as np
import pytest
import soundfile

from harken.paths import distinguishing_paths
from tests.support import (
    ANY_PORT,
    HARKEN,
    REPOSITORY,
    free_port,
    json_lines,
    run_harken,
    started,
    wait_until,
)


@pytest.fixture
def windows(monkeypatch):
    folders = [str(REPOSITORY / "tests/windows"), os.environ.get("PYTHONPATH")]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(filter(None, folders)))
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    assert subprocess.run([sys.executable, "-c", "import fcntl"], capture_output=True).returncode


def succeed(*arguments, **options):
    result = run_harken(*arguments, **options)
    assert result.returncode == 0, result.stderr + result.stdout
    return result.stdout


def test_cards_give_the_same_results(request, chorus_file, tmp_path):
    for hour in (5, 6):
        samples, rate_hz = soundfile.read(chorus_file, start=hour * 1000, frames=250_000)
        soundfile.write(tmp_path / f"Żuraw_20270501_0{hour}0000.wav", samples, rate_hz)
    job = ("analyze", tmp_path, "--threshold", 0.05, "--format", "csv", "--workers")
    expected = succeed(*job, 1)
    request.getfixturevalue("windows")
    succeed(*job, 2, "--state", tmp_path / "state", "-o", tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text("utf-8-sig") == expected.lstrip("\ufeff")
    succeed("backup", "--state", tmp_path / "state", tmp_path / "copy")
    assert "Żuraw" in succeed("export", "--state", tmp_path / "copy")


def test_a_station_holds_its_folder_and_is_followed(windows, start_daemon, tmp_path):
    state = tmp_path / "state"
    daemon = start_daemon("--demo", "--watch", tmp_path, "--state", state)
    daemon.wait_for("ranking")
    second = run_harken("listen", "--demo", "--state", state, *ANY_PORT, timeout=120)
    assert second.returncode == 1 and "another harken" in second.stderr
    command = [*HARKEN, "subscribe", daemon.endpoint, "--json", "--resume", tmp_path / "place"]
    with started(command, stdout=subprocess.PIPE) as subscriber:
        lines = [subscriber.stdout.readline() for _ in range(2)]
    assert len(json_lines(b"".join(lines).decode())) == 2
    daemon.process.kill()
    assert start_daemon("--demo", "--state", state).wait_for("status")


def test_standard_input_is_heard_to_its_end(windows, tmp_path):
    noise = np.random.default_rng(0).integers(-3000, 3000, 6 * 48_000, dtype="<i2")
    noise.tofile(tmp_path / "raw")
    with (tmp_path / "raw").open("rb") as raw:
        options = ("--rate", 48_000, "--channels", 1, "--json", *ANY_PORT)
        output = succeed("listen", "-", *options, stdin=raw)
    assert json_lines(output, "status")[-1]["sources"][0]["analysed_s"] == pytest.approx(6)


def test_the_doctor_hears_a_microphone(windows, sound_server, tmp_path):
    options = ("--state", tmp_path / "state", "--bind", f"tcp://127.0.0.1:{free_port()}")
    result = run_harken("doctor", "mic:vmic", *options, env=sound_server.environment | os.environ)
    assert "a subscriber received status" in result.stdout and "birds: ran" in result.stdout


def test_cards_in_two_drives_keep_their_names_apart():
    def names(kind, *files):
        return distinguishing_paths(list(map(kind, files)))

    assert names(PureWindowsPath, r"E:\Data\a", r"F:\Data\a") == ["E/Data/a", "F/Data/a"]
    assert names(PureWindowsPath, r"E:\Data\a", r"E:\Data\x\a") == ["a", "x/a"]
    assert names(PurePosixPath, "/n/a", "/s/a") == ["n/a", "s/a"]


def test_the_dashboard_follows_a_daemon(windows, start_daemon, tmp_path):
    daemon, port = start_daemon("--demo"), free_port()

    def is_listening():
        with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/api/station") as answer:
            return b'"listening"' in answer.read()

    with started([*HARKEN, "web", "--connect", daemon.endpoint, "--port", port]) as web:
        wait_until(is_listening)
        web.terminate()
        assert web.wait(60) == 0
