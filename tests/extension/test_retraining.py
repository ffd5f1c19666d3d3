"""From an unknown sound to a named species, and back again."""

import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import asdict

import harken
from benchmarks.retraining import commonest_labels, teach_by_search
from harken.errors import HarkenError
from harken.model.file import fingerprint, save_model
from harken.model.station import load_station_model
from harken.outputs.store.labelled import stored_clips
from harken.store.database import open_for_notes
from harken.store.edits import mark_cluster, review
from harken.web.search import ExampleChoice
from harken_offline.evaluation.metrics import auc
from harken_offline.evaluation.scoring import score_clips
from harken_offline.extension import station
from tests.extension.scenario import Scenario, without_class
from tests.store.rigs import analyse, events
from tests.support import json_lines, run_harken
from tests.web.rigs import name_cluster

# A stereotyped song, so that the tests of the way from page to daemon do not hang on quality.
LABEL, NAME = "Cisjun_song", "Zitting cisticola"


@pytest.fixture(scope="module")
def scenario(shared_data):
    return Scenario(shared_data, LABEL)


def test_a_cluster_named_in_the_page_is_then_detected_by_name(
    scenario, birds, start_daemon, start_dashboard, page, tmp_path
):
    model, state, inbox = tmp_path / "station.harken", tmp_path / "state", tmp_path / "in"
    save_model(lacking := without_class(birds, LABEL), model)
    inbox.mkdir()
    (tmp_path / "harken.toml").write_text('[[sources]]\ninput = "in"\nwatch = true\nsettle_s = 0')
    options = ("--config", tmp_path / "harken.toml", "--model", model, "--state", state)
    daemon = start_daemon(*options)

    def play(clips, kind):
        for clip in clips:
            shutil.copy(clip.path, inbox)
        origins = {str(inbox / clip.path.name): str(clip.path) for clip in clips}
        daemon.wait_until_stored(state, [inbox / clip.path.name for clip in clips])
        return [
            m | {"file": origins[m["file"]]} for m in daemon.messages(kind) if m["file"] in origins
        ]

    cluster = scenario.cluster_to_name(play(scenario.played, "cluster"))
    name_cluster(page, start_dashboard("--state", state, endpoint=daemon.endpoint), cluster, NAME)
    result = run_harken("train", state)
    assert result.returncode == 0 and "now runs station-retrained" in result.stdout, result
    assert daemon.stop() == 0
    daemon = start_daemon(*options)

    others = scenario.unheard_others[::8]
    found = {m["file"] for m in play(scenario.unheard + others, "detection") if m["label"] == NAME}
    assert np.mean([str(clip.path) in found for clip in scenario.unheard]) >= 0.6
    assert np.mean([str(clip.path) in found for clip in others]) <= 0.05
    labels = [each.label for each in lacking.species.classes]
    targets = np.array([[label in clip.labels for label in labels] for clip in others])
    before, after = (
        auc(targets, score_clips(each.species, others)[0][:, : len(labels)])
        for each in (lacking, load_station_model(str(model), state).running)
    )
    assert after > before - 0.01

    assert "now runs birds" in run_harken("rollback", state).stderr
    assert daemon.wait_for_source("waiting")["model"] == "birds"
    assert fingerprint(harken.load_model(model)) == fingerprint(lacking)


@pytest.fixture(scope="module")
def heard(scenario, tmp_path_factory):
    """A state folder after `birds` has heard the scenario's clips."""
    state = tmp_path_factory.mktemp("heard")
    files = [clip.path for clip in scenario.played]
    result = run_harken("listen", *files, "--state", state, "--json", "--bind", "tcp://127.0.0.1:*")
    return state, json_lines(result.stdout, "cluster")


@pytest.fixture
def state(heard, tmp_path):
    return shutil.copytree(heard[0], tmp_path / "state")


def judge(state, clips, verdict):
    with closing(open_for_notes(state)) as database:
        for clip in clips:
            review(database, clip.event, verdict)


def test_rejections_lower_that_class_alone(state, birds, scenario):
    judge(state, [each for each in stored_clips(state) if each.label == LABEL], "rejected")
    result = station.retrain(birds.species, [state], seed=0)
    clips = scenario.unheard + scenario.unheard_others[::40]
    before, after = (score_clips(part, clips)[0] for part in (birds.species, result.candidate))
    column, n_own = (
        [each.label for each in birds.species.classes].index(LABEL),
        len(scenario.unheard),
    )
    assert after[:n_own, column].mean() < before[:n_own, column].mean() - 0.2
    np.testing.assert_array_equal(np.delete(after, column, 1), np.delete(before, column, 1))


def test_a_candidate_that_does_worse_changes_nothing(birds, clip, tmp_path):
    # The same song is confirmed in the copies that are held out, and rejected in all the rest.
    state, copies = (
        tmp_path / "state",
        [tmp_path / f"202705{day}_060000.flac" for day in range(10, 22)],
    )
    for copy in copies:
        copy.symlink_to(clip)
    run_harken("listen", *copies, "--state", state, "--bind", "tcp://127.0.0.1:*")
    clips = [each for each in stored_clips(state) if each.label]
    judge(state, clips, "rejected")
    held_out = {each.clip.path for each in station.retrain(birds.species, [state], seed=0).held_out}
    assert held_out
    judge(state, [each for each in clips if each.path in held_out], "confirmed")
    save_model(birds, model := tmp_path / "station.harken")
    before = model.read_bytes()
    result = run_harken("train", state, "-o", model)
    assert (
        result.returncode == 3 and "does worse" in result.stdout and "Sylmel_song" in result.stdout
    )
    assert model.read_bytes() == before
    assert "nothing to go back to" in run_harken("rollback", model).stderr


def test_a_class_outlives_its_clips_and_a_new_name_replaces_it(
    state, heard, birds, scenario, tmp_path
):
    unit = next(each for each in heard[1] if each["cluster"] == scenario.cluster_to_name(heard[1]))

    def retrain_with_name(part, folder, name):
        with closing(open_for_notes(folder)) as database:
            mark_cluster(database, unit["mixture"], unit["cluster"], name=name)
        candidate = station.retrain(part, [folder], seed=0).candidate
        return candidate, [each.label for each in candidate.classes[len(birds.species.classes) :]]

    first, added = retrain_with_name(birds.species, state, "zip")
    assert added == ["zip"]
    renamed, added = retrain_with_name(first, state, "zit")
    assert added == ["zit"] and len(renamed.heads) == len(first.heads)

    elsewhere = tmp_path / "elsewhere"
    files = [clip.path for clip in scenario.unheard]
    run_harken("listen", *files, "--state", elsewhere, "--bind", "tcp://127.0.0.1:*")
    judge(elsewhere, [each for each in stored_clips(elsewhere) if each.label], "confirmed")
    assert station.retrain(renamed, [elsewhere], seed=0).candidate.classes[-1].label == "zit"


def test_typical_classes_are_learnt_from_a_search(shared_data, birds, tmp_path):
    """Three of the ten commonest classes, chosen by their rank and not by their results."""
    found, false = [], []
    for label in commonest_labels()[1::3]:
        scenario, folder = Scenario(shared_data, label), tmp_path / label
        (card := folder / "card").mkdir(parents=True)
        save_model(lacking := without_class(birds, label), folder / "model")
        for clip in scenario.played:
            (card / clip.path.name).symlink_to(clip.path)
        assert analyse(card, state=folder / "state", model=str(folder / "model"))
        units = [
            asdict(unit) | {"file": str(Path(unit.file).readlink())}
            for unit in events(folder / "state", "cluster")
        ]
        wanted = ExampleChoice(mixture=units[0]["mixture"], cluster=scenario.cluster_to_name(units))
        teach_by_search(scenario, folder / "state", wanted, 20)
        try:
            part = station.retrain(lacking.species, [folder / "state"], seed=0).candidate
        except HarkenError:  # too few examples were found
            found += [False] * len(scenario.unheard)
            continue
        assert part.classes[-1].label == "new"
        found += score_clips(part, scenario.unheard)[1][:, -1].tolist()
        false += score_clips(part, scenario.unheard_others[::30])[1][:, -1].tolist()
    assert np.mean(found) >= 0.3 and np.mean(false) <= 0.1
