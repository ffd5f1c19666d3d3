"""Each command from its input to its result, on synthesised audio, so that any clone can run it.

A test is named for its command and for the subcommand or recipe that it takes.
"""

import csv
import io
import json
import shutil
import subprocess
from collections import Counter
from contextlib import closing, redirect_stdout
from itertools import islice

import numpy as np
import pytest
import soundfile

import harken
from harken.audio import soundscape
from harken.cli import COMMANDS, main
from harken.model.station import load_station_model
from harken.store.database import open_for_notes
from harken.store.edits import mark_cluster
from harken_offline.recipes import RECIPE_NAMES
from tests.labelled_audio import PITCHES_HZ, QUICK_RECIPE, write_class_folders, write_sound
from tests.model.stand_ins import V3, write_perch, write_v3
from tests.outputs.test_notifications import configure, service  # noqa: F401 (a fixture)
from tests.support import (
    ANY_PORT,
    HARKEN,
    command_parser,
    free_port,
    json_lines,
    run_harken,
    started,
)
from tests.web.rigs import RunningDashboard

DAWN_S = 96
RECIPES = {
    "field": "n_steps = 20\nn_crops = 500",
    "supervised": 'recipe = "supervised"\nn_steps = 30',
    "paper": QUICK_RECIPE,
}


def run(*arguments):
    """The standard output of a command that succeeds. In this process, torch is imported once."""
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)) as output:
        assert main(list(map(str, arguments))) == 0
        return output.buffer.getvalue().decode("utf-8-sig")


def test_each_command_subcommand_and_recipe_has_a_test_here():
    wanted = {f"train_{name}" for name in RECIPE_NAMES}
    for command in COMMANDS:
        positionals = [each for each in command_parser(command)._actions if not each.option_strings]
        choices = [choice for each in positionals for choice in each.choices or ()]
        wanted |= {f"{command}_{choice}" for choice in choices} or {command}
    tests = [f"{name}_" for name in globals()]
    assert [n for n in sorted(wanted) if not any(t.startswith(f"test_{n}_") for t in tests)] == []


@pytest.fixture(scope="module")
def dawn(tmp_path_factory):
    """Four made-up singers take turns of six seconds."""
    (card := tmp_path_factory.mktemp("cards") / "wood").mkdir()
    samples = np.concatenate(list(islice(soundscape.synthesise(), DAWN_S // 6)))
    soundfile.write(path := card / "20270501_050000Z.wav", samples, soundscape.RATE_HZ)
    return path


@pytest.fixture(scope="module")
def state(dawn, tmp_path_factory):
    state = tmp_path_factory.mktemp("state")
    run("analyze", dawn.parent, "--state", state, "--threshold", 0.05, "--workers", 1)
    return state


@pytest.fixture(scope="module")
def chirps(tmp_path_factory):
    return write_class_folders(tmp_path_factory.mktemp("chirps"))


@pytest.fixture(scope="module")
def models(chirps, tmp_path_factory):
    """Gives the model that a recipe makes of the chirps, and trains it only once."""
    folder = tmp_path_factory.mktemp("models")

    def model_of(recipe):
        if not (model := folder / f"{recipe}.harken").exists():
            (settings := folder / f"{recipe}.toml").write_text(RECIPES[recipe])
            run("train", chirps, "--recipe", settings, "-o", model)
        return model

    return model_of


def best_label(model, audio):
    rankings = json_lines(run("analyze", audio, "--model", model, "--workers", 1), "ranking")
    return rankings[-1]["species"][0]["label"]


def assert_knows_new_chirps(model, folder, labels=tuple(PITCHES_HZ)):
    for label in labels:
        new = write_sound(folder / f"new {label}.wav", [PITCHES_HZ[label]], seed=99)
        assert best_label(model, new) == label


def units_of(output):
    return [(each["start_s"], each["cluster"]) for each in json_lines(output, "cluster")]


def test_analyze_and_export_give_the_same_sounds(dawn, state):
    units = units_of(run("analyze", dawn, "--workers", 1))
    assert len(units) > 100 and units_of(run("export", "--state", state)) == units


def test_export_writes_a_survey(state):
    rows = list(csv.DictReader(io.StringIO(run("export", "--state", state, "--format", "survey"))))
    assert {(row["site"], row["date"], row["minutes_listened"]) for row in rows} == {
        ("wood", "2027-05-01", "1.6")
    }


def test_listen_hears_what_analyze_does(dawn, state):
    heard = run_harken("listen", dawn, "--json", *ANY_PORT)
    assert heard.returncode == 0
    assert units_of(heard.stdout) == units_of(run("export", "--state", state))


@pytest.fixture
def keys(tmp_path):
    run("keys", tmp_path / "keys", "ann")
    return tmp_path / "keys"


def test_keys_are_made_and_allowed(keys):
    assert [each.name for each in (keys / "allowed").iterdir()] == ["ann.key"]


def test_subscribe_prints_what_is_published(keys, start_daemon):
    daemon = start_daemon("--demo", "--keys", keys)
    options = ("--json", "--topic", "ranking/", "--keys", keys / "subscribers/ann")
    with started(
        [*HARKEN, "subscribe", daemon.endpoint, *options], stdout=subprocess.PIPE
    ) as subscriber:
        printed = json.loads(subscriber.stdout.readline())
    assert daemon.wait_for("ranking", after=printed["seq"] - 1) == printed


def test_web_lists_the_days_species(state):
    stored = json_lines(run("export", "--state", state), "detection")
    species = {each["scientific_name"] or each["label"] for each in stored}
    with RunningDashboard("--state", state) as dashboard:
        assert b"<title>" in dashboard.request("/")[1]
        assert dashboard.get("firsts")["n_of_day"] == len(species) > 0


def test_search_finds_the_singer_again(dawn, state):
    for where in (("--in", dawn), ("--state", state)):
        hits = json_lines(run("search", dawn, "--start", 1, "--end", 3, *where, "--top", 3))
        assert [hit["start_s"] % 24 < 6 for hit in hits] == [True] * 3


def test_report_shows_the_site(state, tmp_path):
    run("report", "--state", state, "-o", tmp_path)
    page = (tmp_path / "index.html").read_text(encoding="utf-8")
    assert "wood" in page and "2027-05-01" in page


def test_backup_is_whole(state, tmp_path):
    run("backup", "--state", state, tmp_path / "copy")
    assert run("export", "--state", tmp_path / "copy") == run("export", "--state", state) != ""


def test_speech_finds_none_in_song(dawn, tmp_path):
    run_harken("listen", dawn, "--state", tmp_path, "--keep-speech", *ANY_PORT)
    clips = set(tmp_path.glob("clips/*/*.flac"))
    run("speech", "--state", tmp_path, "--remove")
    assert len(clips) > 10 and set(tmp_path.glob("clips/*/*.flac")) == clips


def test_devices_lists_a_microphone(sound_server):
    assert "mic:vmic " in run_harken("devices", env=sound_server.environment).stdout


def test_doctor_passes_the_demo(tmp_path):
    bind = ("--bind", f"tcp://127.0.0.1:{free_port()}")
    result = run_harken("doctor", "--demo", "--state", tmp_path, *bind)
    assert result.returncode == 0 and "a subscriber received status" in result.stdout, result


def test_notify_reaches_an_address(service, tmp_path):  # noqa: F811
    run("notify", "--config", configure(tmp_path, service.address))
    assert len(service.received) == 1


def test_models_list_has_those_that_are_shipped():
    assert ["birds", "shipped"] in [line.split()[:2] for line in run("models").splitlines()]


@pytest.fixture
def fetched(tmp_path, monkeypatch):
    monkeypatch.setenv("HARKEN_MODELS", str(tmp_path / "installed"))
    result = run_harken("models", "get", "birdnet-3", "--from", write_v3(tmp_path / "record"))
    assert result.returncode == 0, result.stderr
    return tmp_path / "installed/birdnet-3.harken"


def test_models_get_installs_by_name(fetched, chirps):
    assert best_label("birdnet-3", chirps / "low/0.wav").startswith("Parus major")


def test_models_upgrade_leaves_a_current_model(fetched):
    before = fetched.read_bytes()
    run("models", "upgrade", fetched)
    assert fetched.read_bytes() == before


def test_models_remove_deletes_it(fetched):
    run("models", "remove", "birdnet-3")
    assert not fetched.exists()


def test_import_birdnet(chirps, tmp_path):
    folder = write_v3(tmp_path / "v3")
    files = (folder / f"{V3}FP16.onnx", "--labels", folder / f"{V3}Labels.csv")
    run("import", "birdnet", *files, "-o", tmp_path / "m")
    assert best_label(tmp_path / "m", chirps / "low/0.wav").startswith("Parus major")


def test_import_perch(chirps, tmp_path):
    run("import", "perch", *write_perch(tmp_path), "-o", tmp_path / "m")
    assert best_label(tmp_path / "m", chirps / "low/0.wav") == "Parus major"


def test_import_onnx(chirps, tmp_path):
    options = ("--rate", 32_000, "--activation", "softmax", "-o", tmp_path / "m")
    run("import", "onnx", *write_perch(tmp_path), *options)
    assert best_label(tmp_path / "m", chirps / "low/0.wav") == "Parus major"


def test_train_field(models, tmp_path):
    assert_knows_new_chirps(models("field"), tmp_path)


def test_train_supervised(models, tmp_path):
    assert_knows_new_chirps(models("supervised"), tmp_path)


def test_train_paper(models, tmp_path):
    assert_knows_new_chirps(models("paper"), tmp_path)


def test_train_on_a_base(chirps, tmp_path):
    run("train", chirps, "--base", "birds", "-o", tmp_path / "m")
    assert_knows_new_chirps(tmp_path / "m", tmp_path)


def test_train_from_a_teacher(models, tmp_path):
    for day in range(1, 5):
        for hour, label in enumerate(["low", "high"]):
            path = tmp_path / f"days/2027050{day}_0{hour}0000.wav"
            write_sound(path, [PITCHES_HZ[label]], duration_s=8, seed=10 * day + hour)
    (settings := tmp_path / "quick.toml").write_text("n_windows = 200\nn_steps = 50")
    options = ("--teacher", models("field"), "--recipe", settings, "-o", tmp_path / "m")
    run("train", tmp_path / "days", *options)
    assert_knows_new_chirps(tmp_path / "m", tmp_path, ["low", "high"])


def test_rollback_undoes_a_retraining_on_a_named_cluster(state, birds, tmp_path):
    state = shutil.copytree(state, tmp_path / "state")
    see_saws = [each for each in harken.open_store(state).clusters() if each.start_s % 24 < 6]
    [(cluster, _)] = Counter((each.mixture, each.cluster) for each in see_saws).most_common(1)
    with closing(open_for_notes(state)) as database:
        mark_cluster(database, *cluster, name="See-saw")
    run("train", state)
    assert load_station_model("birds", state).running.species.classes[-1].label == "See-saw"
    run("rollback", state)
    assert load_station_model("birds", state).running.species.classes == birds.species.classes


def test_evaluate_a_model_and_a_recipe(models, chirps, tmp_path):
    new = write_class_folders(tmp_path / "new", n_each=2, seed=99)
    assert json.loads(run("evaluate", new, "--model", models("field"), "--json"))["top_1"] == 1
    options = ("--recipe", models("paper").with_suffix(".toml"), "--n-folds", 2, "--json")
    folds = json.loads(run("evaluate", chirps, *options))
    assert folds["n_clips"] == 20 and folds["auc"] > 0.95


def test_discover_tells_the_singers_apart(dawn, tmp_path):
    run("discover", dawn, "-o", tmp_path / "m", "--sweeps", 20, "--runs", 1)
    units, singers = units_of(run("analyze", dawn, "--model", tmp_path / "m", "--workers", 1)), {}
    for start_s, cluster in units:
        singers.setdefault(cluster, Counter())[start_s % 24 // 6] += 1
    n_own = sum(max(each.values()) for each in singers.values())
    assert 4 <= len(singers) <= 12 and n_own > 0.95 * len(units)
