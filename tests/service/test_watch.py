"""A watched folder: each file whole and once, whatever happens to the daemon."""

import os
from contextlib import closing

import numpy as np
import pytest
import soundfile

from harken.store.database import open_for_reading
from tests.support import content, exported, wait_until


@pytest.fixture
def watch(start_daemon, tmp_path):
    """Starts a daemon that watches tmp_path/in."""
    (tmp_path / "in").mkdir()

    def start(state="state", *options):
        source = '[[sources]]\ninput = "in"\nwatch = true\nsettle_s = 0'
        (tmp_path / "harken.toml").write_text(f'state = "{state}"\n{source}')
        return start_daemon("--config", tmp_path / "harken.toml", *options)

    return start


def finish(daemon, state):
    """Stop once every recording in the folder is in the store."""
    recordings = [path for path in state.parent.glob("in/**/*.wav") if path.stem != "unreadable"]
    daemon.wait_until_stored(state, recordings)
    assert daemon.stop() == 0


def count(state, rows):
    if not (database := open_for_reading(state)):
        return 0
    with closing(database):
        return database.execute(f"SELECT count(*) FROM {rows}").fetchone()[0]


def heard_s(state):
    return sum(each["end_s"] - each["start_s"] for each in exported(state, "--type", "effort"))


def test_a_file_being_written_is_analysed_whole_and_once(watch, chorus, tmp_path):
    daemon, path = watch(), tmp_path / "in/slow.wav"
    state = tmp_path / "state"
    with soundfile.SoundFile(path, "w", 44_100, 1) as recorder:
        recorder.write(chorus[:441_000])
        recorder.flush()
        # The scan that finds this one has met the open file before it.
        (tmp_path / "unreadable.wav").write_bytes(b"not audio")
        (tmp_path / "unreadable.wav").rename(tmp_path / "in/unreadable.wav")
        daemon.wait_for_source("no_signal")
        daemon.catch_up()
        assert not daemon.messages("ranking")
        recorder.write(chorus[441_000:882_000])
    daemon.wait_for("ranking")
    os.utime(path)
    daemon.wait_until_stored(state, [path])
    (tmp_path / "in/done").mkdir()
    path.rename(tmp_path / "in/done/slow.wav")
    finish(daemon, state)
    assert [round(each["end_s"]) for each in daemon.messages("ranking")] == list(range(1, 21))
    assert daemon.log().count("unreadable.wav: not audio") == 2  # also as the cause of `no_signal`

    again = watch("state", "--model", "humpback")
    again.wait_for_source("waiting")  # which follows a whole scan
    finish(again, state)
    assert not again.messages("ranking") and again.log().count("unreadable.wav: not audio") == 1
    assert again.log().count("1 file(s) keep the results of an earlier model") == 1


def test_a_grown_file_replaces_its_results_and_a_new_one_adds(watch, chorus, tmp_path):
    daemon, path = watch(), tmp_path / "in/latest.wav"
    for samples, total_s in [
        (chorus[:220_500], 5),
        (chorus[:441_000], 10),
        (chorus[441_000:882_000], 20),
    ]:
        seq = daemon.seq()
        soundfile.write(path, samples, 44_100)
        daemon.wait_for("ranking", lambda m, s=samples: m["end_s"] == len(s) / 44_100, after=seq)
        wait_until(lambda expected_s=total_s: heard_s(tmp_path / "state") == expected_s)


def test_a_file_made_at_full_size_and_filled_later_counts_once(watch, chorus, tmp_path):
    daemon, samples = watch(), chorus[:441_000]
    for written in (np.pad(samples[:220_500], (0, 220_500)), samples):
        soundfile.write(path := tmp_path / "in/a.wav", written, 44_100)
        daemon.wait_until_stored(tmp_path / "state", [path])
    daemon.stop()
    assert heard_s(tmp_path / "state") == 10


def test_kills_change_nothing_in_the_store(watch, chorus, tmp_path):
    for index in range(4):
        samples = np.tile(np.roll(chorus, index * 300_000), 8)
        soundfile.write(tmp_path / f"in/{index}.wav", samples, 44_100)
    finish(watch("calm"), tmp_path / "calm")
    n_events, n_inside_a_file = len(exported(tmp_path / "calm")), 0
    for share in (0.05, 0.3, 0.55):
        daemon = watch("killed")
        wait_until(lambda n=share * n_events: count(tmp_path / "killed", "events") >= n)
        daemon.process.kill()
        daemon.process.wait()
        n_inside_a_file += count(tmp_path / "killed", "analyses WHERE NOT finished") > 0
    finish(watch("killed"), tmp_path / "killed")
    assert n_inside_a_file
    assert content(exported(tmp_path / "killed")) == content(exported(tmp_path / "calm")) != []
    assert heard_s(tmp_path / "killed") == heard_s(tmp_path / "calm")


def test_a_bad_file_whose_name_is_not_utf8_is_reported_like_any_other(watch, tmp_path):
    (tmp_path / "in" / os.fsdecode(b"m\xe9sange.wav")).write_bytes(b"not audio")
    daemon = watch()
    daemon.wait_for_source("no_signal")
    problems = [status["sources"][0].get("problem") or "" for status in daemon.messages("status")]
    assert any("m\ufffdsange.wav" in problem for problem in problems)
    assert daemon.stop() == 0


def test_a_problem_of_the_folder_is_logged_once_while_files_come(watch, chorus, tmp_path):
    (tmp_path / "in/old.wac").write_bytes(b"WAac")
    daemon = watch()
    daemon.wait_for_source("waiting")
    soundfile.write(tmp_path / "in/a.wav", chorus[:220_500], 44_100)
    finish(daemon, tmp_path / "state")
    assert daemon.log().count("old.wac") == 1 and "arriving again" not in daemon.log()
