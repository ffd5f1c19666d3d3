"""Backups, read-only copies, and what is left of a damaged database."""

import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from itertools import islice, takewhile

import pytest

import harken
from harken.store import edits
from harken.store.backup import back_up
from harken.store.database import PAGE_BYTES, open_for_notes, reading
from harken.store.naming import read_notes
from harken.store.salvage import salvage
from harken.store.sounds import stored_clips
from tests.store.rigs import analyse, answer, assert_totals_match_rows, events, heard_s, write_song
from tests.support import HARKEN, absent, events_of, exported, run_harken, wait_until


def test_a_backup_of_a_running_station_is_whole(start_daemon, tmp_path):
    state, copy = tmp_path / "state", tmp_path / "copy"
    daemon = start_daemon("--demo", "--state", state)
    daemon.wait_for("cluster")
    wait_until(lambda: stored_clips(state))
    (state / "station.harken").write_text("a retrained model")
    assert run_harken("backup", "--state", state, copy).returncode == 0
    assert "exists already" in run_harken("backup", "--state", state, copy).stderr
    daemon.process.kill()
    assert sorted(each.name for each in copy.iterdir()) == [
        "clips",
        "harken.sqlite",
        "models.json",
        "station.harken",
    ]
    copied = exported(copy)
    assert copied == events_of(daemon.messages())[: len(copied)] != []
    assert [each.read()[0].tolist() for each in stored_clips(copy)[:1]] == [
        stored_clips(state)[0].read()[0].tolist()
    ]


def test_a_read_only_copy_opens_with_its_log_alone(start_daemon, tmp_path):
    state, copy = tmp_path / "state", tmp_path / "copy"
    daemon = start_daemon("--demo", "--state", state)
    daemon.wait_for("cluster")
    wait_until(lambda: stored_clips(state))
    daemon.process.kill()
    daemon.process.wait()
    shutil.copytree(state, copy, ignore=shutil.ignore_patterns("*-shm"))
    assert (copy / "harken.sqlite-wal").stat().st_size
    read_only = 'mount --bind "$0" "$0" && mount -o remount,ro,bind "$0" && exec "$@"'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", read_only, copy]
    if not shutil.which("unshare") or subprocess.run([*command, "true"]).returncode:
        absent("unshare, to mount a folder read-only")
    result = subprocess.run([*command, *HARKEN, "export", "--state", copy], capture_output=True)
    assert result.stdout.decode() == run_harken("export", "--state", state).stdout != ""


def test_a_subscriber_gets_each_event_once_after_a_restore(start_daemon, chorus, tmp_path):
    state = tmp_path / "state"
    analyse(write_song(tmp_path / "a.wav", chorus), state=state)
    back_up(state, tmp_path / "backup")
    analyse(write_song(tmp_path / "b.wav", chorus, first_s=8), state=state)
    last = events(state, "cluster")[-1]
    shutil.rmtree(state)
    (tmp_path / "backup").rename(state)
    analyse(write_song(tmp_path / "c.wav", chorus, first_s=16), state=state)
    daemon = start_daemon("--demo", "--state", state)
    with closing(
        harken.subscribe(daemon.endpoint, after=harken.Position(last.run, last.seq))
    ) as sub:
        received = list(takewhile(lambda each: getattr(each, "file", None), islice(sub, 1000)))
    assert (
        [(each.run, each.seq) for each in received]
        == [
            (each["run"], each["seq"])
            for each in exported(state)
            if "c.wav" in (each["file"] or "")
        ]
        != []
    )


@pytest.fixture(scope="module")
def intact(chorus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("intact")
    state = folder / "state"
    analyse(write_song(folder / "a.wav", chorus, length_s=40), state=state, threshold=0.05)
    answer(state, events(state)[0], "relabelled", "Toad")
    unit = events(state, "cluster")[0]
    with closing(open_for_notes(state)) as database:
        edits.mark_cluster(database, unit.mixture, unit.cluster, name="Tree frog")
    return state


def zero_a_page(state, name, *, leaf=False):
    with closing(sqlite3.connect(state / "harken.sqlite")) as database:
        (page,) = database.execute("SELECT rootpage FROM sqlite_schema WHERE name = ?", (name,))
    with (state / "harken.sqlite").open("r+b") as file:
        file.seek(start := (page[0] - 1) * PAGE_BYTES)
        if leaf:  # the first child of an interior page
            content = file.read(PAGE_BYTES)
            assert content[0] == 5
            cell = int.from_bytes(content[12:14])
            start = (int.from_bytes(content[cell : cell + 4]) - 1) * PAGE_BYTES
        os.pwrite(file.fileno(), bytes(PAGE_BYTES), start)


@pytest.mark.parametrize(
    "name",
    [
        "recordings",
        "analyses",
        "settings",
        "sites",
        "runs",
        "tallies",
        "verdicts",
        "events_by_time",
    ],
)
def test_one_bad_page_loses_no_event_name_or_answer(intact, tmp_path, name):
    state = shutil.copytree(intact, tmp_path / "state")
    zero_a_page(state, name)
    salvage(state)
    for kind, field in (("detection", "label"), ("cluster", "name")):
        before, after = (
            [(each.start_s, getattr(each, field, None)) for each in events(folder, kind)]
            for folder in (intact, state)
        )
        assert after == before and {"Toad", "Tree frog"} & {each[1] for each in after}
    assert heard_s(state) == 40
    analyse(intact.parent / "a.wav", state=state)
    assert heard_s(state) == 40
    assert_totals_match_rows(state)


def test_rows_beyond_a_bad_page_are_carried_over(intact, tmp_path):
    state = shutil.copytree(intact, tmp_path / "state")
    zero_a_page(state, "events", leaf=True)
    salvage(state)
    before, after = exported(intact), exported(state)
    assert len(before) - 25 < len(after) < len(before) and after == before[-len(after) :]


@pytest.mark.parametrize("name", ["recordings", "mixtures"])
def test_a_station_never_reuses_a_number_after_damage(intact, tmp_path, start_daemon, name):
    state = shutil.copytree(intact, tmp_path / "state")
    with closing(open_for_notes(state)) as database:
        database.execute("UPDATE cluster_notes SET cluster = 5000")
    zero_a_page(state, name)
    daemon = start_daemon("--demo", "--state", state)
    daemon.wait_for("status", lambda each: "set aside" in str(each["notices"]))
    assert daemon.wait_for("cluster", lambda each: each["new"])["cluster"] > 5000
    assert daemon.stop() == 0
    with reading(state) as database:
        assert [each.name for each in read_notes(database)] == ["Tree frog"]
