import shutil
import sqlite3
import subprocess
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

import harken
from harken.archive.searching import searched_state
from harken.audio.recording import Recording
from harken.pipeline.analysis import Analyser
from harken.pipeline.sketches import RECORD
from harken.retrieval import stored
from harken.retrieval.answers import HitAnswer
from harken.retrieval.example import Limits, read_example
from harken.retrieval.hits import Searched
from harken.retrieval.query import SearchQuery
from harken.store import sketches
from harken.store.database import open_for_writing
from harken.window_scores import WindowScores
from tests.retrieval.scene import scene, starts_s, sweep, write_scene
from tests.support import HARKEN

RISING_S = [3.0, 41.0, 100.0]


@pytest.fixture
def example(tmp_path):
    return write_scene(tmp_path / "call.wav", [1.0], length_s=3, seed=9)


@pytest.fixture
def state(tmp_path):
    write_scene(tmp_path / "marsh/20270501_050000.wav", RISING_S, [20.0], length_s=120)
    harken.analyze(tmp_path / "marsh", state=tmp_path / "state", timezone="UTC")
    return tmp_path / "state"


def execute(state, query):
    with closing(sqlite3.connect(state / "harken.sqlite")) as database, database:
        return database.execute(query).fetchall()


def stored_search(example, state):
    return searched_state(SearchQuery([read_example(example, Limits())], None), state, top=20)


def test_sketches_lead_to_the_sounds_when_little_audio_is_read(example, state, monkeypatch):
    monkeypatch.setattr(stored, "_LEAST_READ_S", 30)
    hits = harken.search(example, state=state, top=3)
    assert starts_s(hits) == RISING_S
    assert {(each.site, each.time.hour) for each in hits} == {("marsh", 5)}


def test_a_recording_that_is_analysed_again_is_there_once(example, state, tmp_path):
    size = "SELECT sum(length(windows)) FROM sketches"
    assert execute(state, size) == [(120 * RECORD.itemsize,)]
    harken.analyze(tmp_path / "marsh", state=state, threshold=0.3)
    assert execute(state, size) == [(120 * RECORD.itemsize,)]
    harken.analyze(tmp_path / "marsh", state=state, model="humpback")
    for model in (None, "birds"):  # the store's, and one with another embedding
        hits = harken.search(example, state=state, top=5, model=model)
        assert starts_s(hits[:3]) == RISING_S and not set(starts_s(hits[3:])) & set(RISING_S)


def test_recordings_without_sketches_are_searched_in_their_files(example, state, tmp_path):
    for table in ("sketches", "spaces"):
        execute(state, f"DELETE FROM {table}")
    assert starts_s(harken.search(example, state=state, top=3)) == RISING_S
    shutil.rmtree(tmp_path / "marsh")
    assert "files are gone" in harken.search(example, state=state).problems[0]


def test_with_the_files_gone_sketches_still_say_when(example, state, tmp_path):
    shutil.rmtree(tmp_path / "marsh")
    hits = harken.search(example, state=state, top=3)
    assert starts_s(hits) == pytest.approx(RISING_S, abs=1)


def test_live_audio_is_found_in_its_clips(example, tmp_path):
    samples = (scene([4.0, 15.0], [9.0], length_s=20) * 32767).astype("<i2")
    options = ["--rate", "22050", "--state", tmp_path / "live", "--bind", "tcp://127.0.0.1:*"]
    subprocess.run([*HARKEN, "listen", "-", *options], input=samples.tobytes(), check=True)
    hits = harken.search(example, state=tmp_path / "live", top=2)
    assert starts_s(hits) == [4, 15] and all(each.time and not each.file for each in hits)


def test_an_example_outside_the_models_band_is_refused(state):
    call = scene([0.05], length_s=0.15, rate_hz=384_000, scale=20)
    with pytest.raises(harken.HarkenError, match="with --in"):
        harken.search(call, rate_hz=384_000, state=state)


def test_only_live_sketches_are_bounded_and_the_oldest_go(tmp_path, monkeypatch):
    monkeypatch.setattr(sketches, "MAX_LIVE_BYTES", 100 * RECORD.itemsize)
    with closing(open_for_writing(tmp_path)) as database:
        for second in range(400):
            record = np.array([(second, 0, 0)], RECORD).tobytes()
            for analysis in (1, 2):
                windows = [WindowScores(1, 0, second, b"", b"", record)]
                sketches.save_sketches(database, analysis, windows, is_live=analysis == 1)
    live, archived = (
        np.frombuffer(b"".join(each for (each,) in execute(tmp_path, query)), RECORD)["end_s"]
        for query in (f"SELECT windows FROM sketches WHERE analysis = {n}" for n in (1, 2))
    )
    assert archived.tolist() == list(range(400))
    assert 100 <= len(live) < 125 and live.tolist() == list(range(400 - len(live), 400))


def test_sketches_do_not_depend_on_the_block_size(birds):
    samples = scene([1.2], length_s=6, rate_hz=44_100)[:, None]
    samples[4 * 44_100 :][: round(0.3 * 44_100), 0] += 0.05 * sweep(44_100, 500, 500)

    def peaks(block):
        analyser = Analyser(birds, Recording(source="a", rate_hz=44_100), keeps_scores=True)
        found = [
            f for at in range(0, len(samples), block) for f in analyser.push(samples[at:][:block])
        ]
        content = [
            each.sketch for each in found + analyser.finish() if isinstance(each, WindowScores)
        ]
        return np.frombuffer(b"".join(content), RECORD)["peaks"]

    np.testing.assert_array_equal(whole := peaks(len(samples)), peaks(3001))
    assert whole[4].argmax() < whole[1].argmax() and whole[1].max() > 2 * whole[2].max()


def test_a_model_that_takes_waveforms_has_sketches_too(example, birdnet, tmp_path, monkeypatch):
    path = write_scene(tmp_path / "a.wav", [4.0, 59.5], [31.0], length_s=60)
    harken.analyze(path, state=tmp_path / "state", model=birdnet)
    monkeypatch.setattr(stored, "_LEAST_READ_S", 20)
    assert starts_s(harken.search(example, state=tmp_path / "state", top=2)) == [4, 59.5]


def test_hits_without_audio_follow_their_own_answers(example, state, tmp_path):
    shutil.rmtree(tmp_path / "marsh")
    first, second, third, fourth = harken.search(example, state=state, top=4)
    answers = [first | {"answer": "no"}, third | {"answer": "yes"}]
    hits = harken.search(example, state=state, top=3, answers=answers)
    assert hits == [third | {"score": 1}, second, fourth]


def test_an_answer_stays_with_its_live_source(example, state, tmp_path):
    write_scene(tmp_path / "pond/a.wav", [3.0], length_s=10, seed=3)
    harken.analyze(tmp_path / "pond", state=state)
    with stored_search(example, state) as search:
        describe = search.describe

        def as_live(*place):
            return Searched(replace(describe(*place).recording, file=None), 0)

        search.describe = as_live
        for source in ("marsh", "pond"):
            assert search.answer([HitAnswer(None, 3, 3.3, source == "pond", 1, source)]) == 0
        found = [each.source for each in search.hits(20) if abs(each.start_s - 3) < 0.1]
    assert found == ["pond"]


def test_the_example_is_known_in_a_store_from_any_folder(tmp_path, monkeypatch):
    path = write_scene(tmp_path / "marsh/a.wav", [3.0, 9.0], length_s=12)
    monkeypatch.chdir(tmp_path)
    harken.analyze("marsh", state="state")
    monkeypatch.chdir(path.parent)
    with stored_search(path, tmp_path / "state") as search:
        assert search.answer([search.ranker.query.examples[0].as_answer()]) == 0


def test_a_store_s_hits_lead_to_their_files_from_any_folder(example, tmp_path, monkeypatch):
    path = write_scene(tmp_path / "marsh/a.wav", [3.0], length_s=6)
    monkeypatch.chdir(tmp_path)
    harken.analyze("marsh", state="state")
    assert harken.search(example, state="state")[0].file == "marsh/a.wav"
    monkeypatch.chdir(path.parent)
    assert path.samefile(harken.search(example, state="../state")[0].file)


def test_a_store_s_hits_name_the_original_and_not_a_later_copy(example, tmp_path):
    path = write_scene(tmp_path / "marsh/a.wav", [3.0], length_s=6)
    for folder in (path.parent, shutil.copytree(path.parent, tmp_path / "backup")):
        harken.analyze(folder, state=tmp_path / "state")
    assert harken.search(example, state=tmp_path / "state")[0].file == str(path)
