"""A retraining reaches the station, is judged against what it runs, and can be undone."""

import shutil
from collections import Counter
from contextlib import closing

import numpy as np
import pytest
import soundfile
from msgspec.structs import replace

from harken.cli import main
from harken.model.file import load_model, save_model
from harken.model.station import load_station_model, retrained_paths
from harken.store.clusters import accepted_units
from harken.store.database import open_for_notes
from harken.store.edits import accept_examples, mark_cluster
from harken_offline.extension import station
from harken_offline.extension.fitting import Fitted
from tests.support import json_lines, run_harken

RATE_HZ, NAME = 44_100, "Siren"


@pytest.fixture(scope="module")
def heard(chorus, tmp_path_factory):
    """A state folder after `birds` has heard a made-up call, and the call's mixture and cluster."""
    folder = tmp_path_factory.mktemp("heard")
    time_s = np.arange(RATE_HZ // 2) / RATE_HZ
    call = np.sin(2 * np.pi * 1500 * time_s + 30 * np.sin(2 * np.pi * 12 * time_s)) / 4
    samples = np.random.default_rng(0).normal(0, 0.002, 100 * RATE_HZ)
    for start in range(3 * RATE_HZ, len(samples) - RATE_HZ, 7 * RATE_HZ):
        samples[start : start + len(call)] += call * np.hanning(len(call))
    soundfile.write(folder / "calls.wav", np.concatenate([samples, chorus / 2**15]), RATE_HZ)
    options = ("--state", folder / "state", "--json", "--bind", "tcp://127.0.0.1:*")
    units = json_lines(run_harken("listen", folder / "calls.wav", *options).stdout, "cluster")
    calls = Counter((each["mixture"], each["cluster"]) for each in units if each["end_s"] < 100)
    return folder / "state", calls.most_common(1)[0][0]


@pytest.fixture
def run(heard, tmp_path, monkeypatch, capsys, caplog):
    """Runs a command line beside a copy of the state folder in which the call has a name."""
    shutil.copytree(heard[0], tmp_path / "state")
    monkeypatch.chdir(tmp_path)
    rename(heard, tmp_path / "state", NAME)

    def run(command, status=0):
        caplog.clear()
        result = main(command.split())
        said = capsys.readouterr().out + caplog.text
        assert result == status, said
        return said

    return run


def rename(heard, state, name):
    with closing(open_for_notes(state)) as database:
        mark_cluster(database, *heard[1], name=name)


def last_label(state, name="birds"):
    return load_station_model(name, state).running.species.classes[-1].label


def test_the_default_station_learns_and_a_rollback_lasts(run, heard, birds, start_daemon, tmp_path):
    state, plain = tmp_path / "state", birds.species.classes[-1].label
    daemon = start_daemon("--demo", "--state", state)
    daemon.wait_for("status")
    assert "now runs station" in run("train state --base birds -o station.harken")
    assert daemon.wait_for_source("listening")["model"] == "station" and last_label(state) == NAME
    assert "current model (station)" in run("train state")

    assert "now runs birds" in run("rollback station.harken --state state")
    assert "already undone" in run("rollback state")
    assert "rolled back" in run("train state", status=3)
    assert last_label(state) == last_label(None, "station.harken") == plain

    daemon.stop()
    rename(heard, state, "Alarm")
    assert "no daemon is running" in run("train state")
    assert "nothing new" in run("train state")
    run("backup --state state copy")
    assert last_label(tmp_path / "copy") == "Alarm"


def test_accepting_more_examples_lifts_a_rollback(run, heard, tmp_path):
    with closing(open_for_notes(tmp_path / "state")) as database:
        latest = max(accepted_units(database))
        database.execute("UPDATE clips SET keep = 0 WHERE event = ?", (latest,))
        database.commit()
        run("train state")
        run("rollback state")
        run("train state", status=3)
        accept_examples(database, *heard[1], [latest])
    assert "wrote" in run("train state")


def test_the_doctor_tries_the_retrained_model(run, clip, tmp_path):
    run("train state")
    doctor = ("doctor", clip, "--state", tmp_path / "state", "--bind", "tcp://127.0.0.1:*")
    assert "birds-retrained: ran" in run_harken(*doctor).stdout
    retrained_paths(tmp_path / "state")[0].write_bytes(b"damaged")
    result = run_harken(*doctor)
    assert result.returncode == 1 and "FAIL  retraining" in result.stdout


def test_a_file_keeps_its_own_cluster_part(run, birds, tmp_path):
    own = load_model("humpback").clusters
    save_model(replace(birds, clusters=own), tmp_path / "station.harken")
    run("train state --base birds -o station.harken")
    assert load_model("station.harken").clusters.id == own.id
    assert load_station_model("birds", tmp_path / "state").running.clusters.id == birds.clusters.id


def test_a_model_of_another_kind_leaves_the_station_alone(run, tmp_path):
    assert "does not run humpback" in run("train state --base humpback", status=1)
    assert not retrained_paths(tmp_path / "state")


def test_a_candidate_that_never_finds_its_new_class_is_refused(run, monkeypatch, tmp_path):
    fit = station.fit_heads

    def fit_too_strictly(*arguments, **options):
        part, useless = fit(*arguments, **options)
        *old, new = part.classes
        return Fitted(replace(part, classes=(*old, replace(new, threshold=1.0))), useless)

    monkeypatch.setattr(station, "fit_heads", fit_too_strictly)
    assert f"finds {NAME!r} in no held-out clip" in run("train state", status=3)
    assert not retrained_paths(tmp_path / "state")


def test_with_nothing_checked_it_says_so(run, heard, tmp_path):
    rename(heard, tmp_path / "state", "")
    assert "nothing to learn" in run("train state", status=1)


def test_a_hidden_foreign_or_damaged_retraining_is_named_and_stops_nothing(run, clip, tmp_path):
    run("train state")
    listen = ("listen", clip, "--state", tmp_path / "state", "--bind", "tcp://127.0.0.1:*")
    assert f"added: {NAME}" in run_harken(*listen, "--species", "Parus major").stderr
    assert "was of another model" in run_harken(*listen, "--model", "humpback").stderr
    retrained_paths(tmp_path / "state")[0].write_bytes(b"damaged")
    result = run_harken(*listen)
    assert "birds runs without it" in result.stderr and " ranking " in result.stdout
