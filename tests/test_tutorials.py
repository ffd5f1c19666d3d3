"""The commands of each tutorial, as they are written, on synthesised audio.

Only the ports are changed, and BirdNET is installed beforehand in place of its download.
"""

import csv
import os
import re
import shlex
import sys
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import soundfile

import harken
from harken.audio import soundscape
from harken.messages import DEFAULT_ENDPOINT
from tests.rigs import RunningDaemon
from tests.support import HARKEN, REPOSITORY, free_port, json_lines, run_harken, started, wait_until
from tests.test_docs import code_blocks
from tests.web.rigs import RunningDashboard

TUTORIALS = REPOSITORY / "docs/tutorials"


def page_of(name):
    return (TUTORIALS / f"{name}.md").read_text().replace("\\\n", " ")


def commands_of(name):
    blocks = code_blocks(page_of(name), "sh")
    return [shlex.split(line, comments=True) for block in blocks for line in block.splitlines()]


def save(name, language, path):
    """Save the page's one block in this language, under the name that the page gives it."""
    [text] = code_blocks(page_of(name), language)
    assert f"as `{path}`" in page_of(name)
    Path(path).write_text(text)


def run(command, *more, **options):
    assert command[0] == "harken"
    result = run_harken(*command[1:], *more, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def rows_of(path, **options):
    with Path(path).open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file, **options))


def write_song(path, *, n_scenes, rate_hz=soundscape.RATE_HZ):
    """Scenes of six seconds; at a lower rate they are deeper and slower."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    samples = np.concatenate(list(islice(soundscape.synthesise(), n_scenes)))
    soundfile.write(path, samples, rate_hz)
    return samples


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def fetch(birdnet, tmp_path, monkeypatch):
    (folder := tmp_path / "installed").mkdir()
    (folder / "birdnet.harken").symlink_to(birdnet)
    monkeypatch.setenv("HARKEN_MODELS", str(folder))
    return lambda command: run(command, "--from", folder)


def test_each_tutorial_has_a_test_here():
    assert all(f"test_{page.stem}" in globals() for page in TUTORIALS.iterdir())


def test_station(fetch, sound_server, tmp_path):
    get, devices, doctor, listen, web, export, backup = commands_of("station")
    alsa = Path(sound_server.environment["ALSA_CONFIG_PATH"])
    alsa.write_text('pcm.default { type pulse  device "mic.monitor" }')
    environment = sound_server.environment | os.environ
    fetch(get)
    assert "the default" in run(devices, env=environment).stdout
    save("station", "toml", "station.toml")
    write_song("song.wav", n_scenes=30)
    sound_server.play("song.wav")
    run(doctor, "--bind", f"tcp://127.0.0.1:{free_port()}", env=environment)

    assert (listen[1], web[1]) == ("listen", "web")
    with (
        RunningDaemon(*listen[2:], folder=tmp_path, env=environment) as daemon,
        RunningDashboard(*web[2:], endpoint=daemon.endpoint) as dashboard,
    ):
        assert daemon.wait_for("ranking")["model"] == "birdnet"
        assert daemon.wait_for("cluster")["site"] == "garden"
        wait_until(lambda: dashboard.get("clusters")["clusters"])
        run(export)
        run(backup)
    assert "common_name,score,site,local_time" in Path("detections.csv").read_text()
    assert harken.open_store("state-copy").clusters()


def test_survey(fetch):
    get, analyze, web, *hand_over = commands_of("survey")
    fetch(get)
    save("survey", "csv", "sites.csv")
    sites = rows_of("sites.csv")
    for hour, site in enumerate(sites, 10):
        write_song(f"{site['folder']}/20270501_{hour}0000.wav", n_scenes=1)
    run(analyze)
    assert web[1] == "web"
    with RunningDashboard(*web[2:]) as dashboard:
        assert dashboard.request("/")[0] == 200
    for command in hand_over:
        run(command)
    survey = rows_of("survey.csv")
    assert sorted((row["site"], row["date"], row["minutes_listened"]) for row in survey) == sorted(
        [(site["site"], "2027-05-01", "0.1") for site in sites] * 3
    )
    assert sum(int(row["detections"]) for row in survey) == len(rows_of("detections.csv"))
    assert sites[0]["site"] in Path("report/index.html").read_text(encoding="utf-8")


def test_hydrophone():
    analyze, web, *results = commands_of("hydrophone")
    rate_hz = soundscape.RATE_HZ // 3
    samples = write_song("deployment/20270501_050000.wav", n_scenes=5, rate_hz=rate_hz)
    soundfile.write("call.wav", samples[2 * rate_hz : 8 * rate_hz], rate_hz)
    run(analyze)
    assert web[1] == "web"
    with RunningDashboard(*web[2:]) as dashboard:
        assert dashboard.get("clusters")["clusters"]
    for command in results:
        run(command)
    assert [(row["time"], row["reference"]) for row in rows_of("levels.csv")] == [
        ("2027-05-01T05:00:00Z", "calibrated"),
        ("2027-05-01T05:01:00Z", "calibrated"),
    ]
    # The first singer has the first 18 s of every 72.
    assert float(rows_of("hits.csv")[0]["start_s"]) % 72 < 18
    assert len(rows_of("sounds.selections.txt", delimiter="\t")) > 10
    assert "Sound levels" in Path("report/index.html").read_text(encoding="utf-8")


def test_subscriber():
    listen, subscribe, (*keep_log, append, log), program = commands_of("subscriber")
    assert (append, program) == (">>", ["python", "watch.py"])
    endpoint = f"tcp://127.0.0.1:{free_port()}"
    save("subscriber", "python", "watch.py")
    Path("watch.py").write_text(Path("watch.py").read_text().replace(DEFAULT_ENDPOINT, endpoint))

    with ExitStack() as processes:

        def start(command, output):
            with Path(output).open("ab") as file:
                return processes.enter_context(started(command, stdout=file))

        def stop_when(process, output, text, count=1):
            wait_until(lambda: Path(output).read_text().count(text) >= count)
            process.terminate()
            process.wait()

        start([*HARKEN, *listen[1:], "--bind", endpoint], os.devnull)
        stop_when(start([*HARKEN, *subscribe[1:], endpoint], "lines"), "lines", " ranking ")
        stop_when(start([*HARKEN, *keep_log[1:], endpoint], log), log, '"cluster",')
        stop_when(start([sys.executable, "-u", "watch.py"], "printed"), "printed", "of cluster")
        n_before = Path(log).read_text().count('"cluster",')
        stop_when(start([*HARKEN, *keep_log[1:], endpoint], log), log, '"cluster",', n_before + 5)

    logged = [each for each in json_lines(Path(log).read_text()) if "cluster" in each]
    numbers = [each["topic_seq"] for each in logged]
    assert numbers == list(range(numbers[0], numbers[0] + len(numbers)))
    assert re.match(r"\d{4}-\d\d-\d\d ", Path("printed").read_text())
