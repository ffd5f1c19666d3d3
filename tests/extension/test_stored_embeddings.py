"""Retraining on an archive whose files have gone since they were checked."""

import shutil
from contextlib import closing

import numpy as np
import pytest
from msgspec.structs import replace

import harken
from harken.errors import HarkenError
from harken.species.stage import score_signal
from harken.store.database import open_for_notes
from harken.store.embeddings import keep_embeddings, read_embeddings
from harken.store.examples import TaughtSpan, forget, teach
from harken.store.sounds import ClipFinder
from harken_offline.extension.station import retrain
from tests.retrieval.scene import SWEEP_S, scene, write_scene
from tests.support import wait_until

RISING_S = [3.0, 31.0, 62.0, 88.0, 113.0, 145.0]
FALLING_S = [17.0, 46.0, 75.0, 100.0, 130.0]


@pytest.fixture
def archive(tmp_path):
    write_scene(tmp_path / "card/a.wav", RISING_S, FALLING_S, length_s=160)
    harken.analyze(tmp_path / "card", state=tmp_path / "state", keep_speech=True)
    return tmp_path / "card", tmp_path / "state"


def answer(state, birds, *, yes_s, no_s, name="sweep"):
    spans = [
        TaughtSpan(1, 1, time_s, time_s + SWEEP_S, 2000, 4000, time_s in yes_s)
        for time_s in (*yes_s, *no_s)
    ]
    with closing(open_for_notes(state)) as database:
        teach(database, ClipFinder(database, state), name, spans)
        keep_embeddings(database, state, lambda: birds.species)


def new_scores(part):
    return score_signal(part, scene([10.0], [25.0], length_s=40, seed=5), rate_hz=22_050).scores[
        :, -1
    ]


def test_answers_teach_the_same_without_their_audio(archive, birds):
    card, state = archive
    answer(state, birds, yes_s=RISING_S, no_s=FALLING_S)
    before = retrain(birds.species, [state], seed=0)
    shutil.rmtree(card)
    after = retrain(birds.species, [state], seed=0)
    assert not after.unfound and after.n_taught == before.n_taught == 11
    assert not after.compare(birds.species).is_worse
    scores = new_scores(after.candidate)
    np.testing.assert_allclose(scores, new_scores(before.candidate), atol=0.02)
    assert scores[:20].max() > after.candidate.classes[-1].threshold > scores[20:].max()

    with pytest.raises(HarkenError, match="no embedding by this model"):
        retrain(replace(birds.species, window_hops=3), [state], seed=0)


def test_the_dashboard_stores_those_of_a_cluster_that_is_named(archive, birds, start_dashboard):
    card, state = archive
    with closing(open_for_notes(state)) as database:
        query = "SELECT mixture, cluster FROM clips WHERE cluster ORDER BY abs(start_s - 31)"
        mixture, cluster = database.execute(query).fetchone()
    start_dashboard("--state", state).post("mark", mixture=mixture, cluster=cluster, name="sweep")
    wait_until(lambda: read_embeddings([state], birds.species))
    shutil.rmtree(card)
    result = retrain(birds.species, [state], seed=0)
    assert result.candidate.classes[-1].label == "sweep" and not result.unfound


def test_answers_that_contradict_each_other_give_no_detector(archive, birds):
    _, state = archive
    times_s = RISING_S + FALLING_S
    answer(state, birds, yes_s=times_s[::2], no_s=times_s[1::2])
    assert retrain(birds.species, [state], seed=0).unfound == ["sweep"]


@pytest.mark.parametrize("kept", ["audio", "embeddings", "nothing"])
def test_a_removed_name_stays_only_if_its_sounds_are_lost(archive, birds, kept):
    card, state = archive
    answer(state, birds, yes_s=RISING_S, no_s=FALLING_S, name="wrong name")
    first = retrain(birds.species, [state], seed=0).candidate
    # Other spans than before, as a second search would give.
    later_s = [[time_s + 0.1 for time_s in each] for each in (RISING_S, FALLING_S)]
    answer(state, birds, yes_s=later_s[0], no_s=later_s[1])
    with closing(open_for_notes(state)) as database, database:
        forget(database, "wrong name")
        if kept != "embeddings":
            database.execute("DELETE FROM embeddings WHERE clip LIKE '% wrong name'")
    if kept != "audio":
        shutil.rmtree(card)
    added = retrain(first, [state], seed=0).candidate.classes[len(birds.species.classes) :]
    assert [each.label for each in added] == ["wrong name"] * (kept == "nothing") + ["sweep"]
