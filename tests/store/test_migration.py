"""A store that the released harken made, opened by this one."""

import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

import harken
from harken.outputs.store.labelled import stored_clips
from harken.store import migration
from harken.store.database import open_for_reading, reading
from harken.store.events import events_after
from harken.store.schema import FORMAT_VERSION
from tests.store.rigs import analyse, assert_totals_match_rows, events, heard_s, write_song
from tests.support import REPOSITORY, absent, exported, json_lines, run_harken, started

RELEASE = "ce7e208"
EXPORTS = [(), ("--reviews", "ignore"), ("--type", "effort"), ("--format", "raven")]
# What a person does in the dashboard, and then what the release says that the store holds.
EDIT_AND_READ = """
import contextlib, io, json, pathlib, sys
from harken.cli import main
from harken.outputs.store.database import open_for_notes
from harken.outputs.store.labelled import stored_clips
from harken.web import edits
state = pathlib.Path("state")
clips, database = stored_clips(state), open_for_notes(state)
detections, units = [c for c in clips if c.label], [c for c in clips if c.cluster]
for clip, verdict in zip(detections, ["rejected", "relabelled", "confirmed"]):
    edits.review(database, clip.event, verdict, label="Toad")
edits.review(database, units[0].event, "rejected")
first, second, third = sorted({each.cluster for each in units})[:3]
edits.mark_cluster(database, units[0].mixture, first, name="Gate")
edits.merge_clusters(database, units[0].mixture, second, into=first)
edits.mark_cluster(database, units[0].mixture, third, noise=True)
for index, options in enumerate(json.loads(sys.argv[1])):
    main(["export", "--state", "state", "-o", f"export{index}", *options])
print(json.dumps([vars(each) for each in stored_clips(state)], default=str))
"""


@pytest.fixture(scope="module")
def released(tmp_path_factory, chorus):
    """A folder with the release's code, audio, and the state that the one made of the other."""
    folder = tmp_path_factory.mktemp("released")
    archive = ["git", "-C", REPOSITORY, "archive", RELEASE, "daemon", "models"]
    if (code := subprocess.run(archive, capture_output=True)).returncode:
        absent(f"the commit {RELEASE} in this clone's history")
    subprocess.run(["tar", "x"], input=code.stdout, cwd=folder, check=True)
    options = {"cwd": folder, "env": os.environ | {"PYTHONPATH": str(folder / "daemon")}}
    listen = [sys.executable, "-m", "harken", "listen", "--bind", "tcp://127.0.0.1:*", "--json"]

    write_song(folder / "card/20270501_060000.wav", chorus, length_s=20)
    write_song(folder / "watched/REC1.WAV", chorus, first_s=20, length_s=12)
    settings = 'state = "state"\ntimezone = "UTC"\nthreshold = 0.2\n'
    (folder / "c.toml").write_text(
        f'{settings}[[sources]]\ninput="watched"\nwatch=true\nsettle_s=0'
    )
    listen += ["--config", "c.toml"]
    run = {"check": True, "capture_output": True, **options}
    subprocess.run([*listen, "card"], **run)
    subprocess.run([*listen, "-", "--rate", "44100"], input=chorus[-400_000:].tobytes(), **run)
    with started(listen, stdout=subprocess.PIPE, **options) as daemon:
        next(line for line in daemon.stdout if b'"end_s":12.0' in line)
        next(line for line in daemon.stdout if b'"state":"waiting"' in line)
        daemon.terminate()
        daemon.communicate()
    shutil.copytree(folder / "state", folder / "twice")
    subprocess.run([*listen, "card", "--state", "twice"], **run)
    clips = subprocess.run([sys.executable, "-c", EDIT_AND_READ, json.dumps(EXPORTS)], **run).stdout
    (folder / "clips.json").write_bytes(clips)
    return folder


@pytest.fixture
def state(released, tmp_path):
    return shutil.copytree(released / "state", tmp_path / "state")


def without_sites(table):
    """An export without what the release did not write."""
    if table.startswith("Selection"):
        return "".join("\t".join(row.split("\t")[:14]) + "\n" for row in table.splitlines())
    return re.sub(r',"(site|verdict|original_label|peak_hz|first)":("[^"]*"|null)', "", table)


def version(state):
    with closing(sqlite3.connect(state / "harken.sqlite")) as database:
        return database.execute("PRAGMA user_version").fetchone()[0]


def test_everything_reads_as_it_did(released, state):
    assert version(state) == 1
    for index, options in enumerate(EXPORTS):
        now = run_harken("export", "--state", state, *options, cwd=released).stdout
        assert without_sites(now) == (released / f"export{index}").read_text()
        assert now.count("\n") >= 3
    before = json.loads((released / "clips.json").read_text())
    after = json.loads(json.dumps([vars(each) for each in stored_clips(state)], default=str))
    assert len(after) == len(before) > 10 and version(state) == FORMAT_VERSION
    for old, new in zip(before, after, strict=True):
        assert new.pop("path").endswith(old.pop("path")) and old.items() <= new.items()
    assert_totals_match_rows(state)


def test_a_subscribers_position_keeps_its_meaning(released, state):
    published = json_lines((released / "export1").read_text())
    position = harken.Position(published[4]["run"], published[4]["seq"])
    with reading(state) as database:
        later = events_after(database, position, since=None, limit=10_000)
    assert [(e.run, e.seq) for e in later] == [(e["run"], e["seq"]) for e in published[5:]]


def test_a_station_goes_on_with_its_files_and_clusters(released, state, start_daemon):
    before = exported(state)
    daemon = start_daemon("--config", released / "c.toml", "--state", state)
    daemon.wait_for_source("waiting")
    assert daemon.stop() == 0 and not daemon.messages("ranking")
    assert exported(state) == before

    daemon = start_daemon("--demo", "--state", state)
    assert daemon.wait_for("cluster")["mixture"] in {each.get("mixture") for each in before}
    assert daemon.stop() == 0 and "start again" not in daemon.log()


def test_old_files_are_known_after_a_move_and_keep_their_answers(released, state, tmp_path, chorus):
    total_s, moved = heard_s(state), tmp_path / "moved"
    for folder in ("card", "watched"):
        shutil.copytree(released / folder, moved / folder, copy_function=shutil.copyfile)
    model = str(released / "models/birds.harken")
    analyse(moved, state=state, timezone="UTC", threshold=0.15, model=model)
    assert heard_s(state) == total_s and "Toad" in {each.label for each in events(state)}
    assert_totals_match_rows(state)


def test_another_recorders_file_of_the_same_name_is_new(released, state, tmp_path, chorus):
    total_s = heard_s(state)
    write_song(tmp_path / "card/20270501_060000.wav", chorus, first_s=1, length_s=20)
    analyse(tmp_path / "card", state=state, timezone="UTC")
    assert heard_s(state) == pytest.approx(total_s + 20)


def test_a_card_that_was_counted_twice_now_counts_once(released, state, tmp_path):
    twice = shutil.copytree(released / "twice", tmp_path / "twice")
    assert heard_s(twice) == pytest.approx(heard_s(state))
    assert len(events(twice)) == len(events(state, reviews="ignore"))
    assert_totals_match_rows(twice)


def test_a_kill_at_any_statement_loses_nothing(released, state):
    """The process dies at every 9th statement in turn, and each next one takes up its files."""
    assert migration  # loaded before the forks
    n_kills = 0
    while version(state) == 1:
        if not (child := os.fork()):
            _upgrade_and_die(state, n_statements=9 * n_kills + 1)
        os.waitpid(child, 0)
        n_kills += 1
    assert n_kills > 10
    assert (
        without_sites(run_harken("export", "--state", state).stdout)
        == (released / "export0").read_text()
    )


def _upgrade_and_die(state, *, n_statements):
    connect, countdown = sqlite3.connect, iter(range(n_statements, -1, -1))

    def doomed(*arguments, **options):
        database = connect(*arguments, **options)
        database.execute("PRAGMA cache_size = 1")  # so that unfinished work reaches the disk
        database.set_trace_callback(lambda _: next(countdown) or os._exit(1))
        return database

    try:
        sqlite3.connect = doomed
        open_for_reading(state)
    finally:
        os._exit(0)


def test_a_store_under_an_old_daemon_is_read_but_not_changed(released, state):
    command = [sys.executable, "-m", "harken", "listen", "--demo", "--state", state, "--json"]
    options = {"env": os.environ | {"PYTHONPATH": str(released / "daemon")}, "stdout": -1}
    with started([*command, "--bind", "tcp://127.0.0.1:*"], **options) as daemon:
        daemon.stdout.readline()
        before = json_lines((released / "export0").read_text())
        now = json_lines(without_sites(run_harken("export", "--state", state).stdout))
        assert now[: len(before)] == before
        assert version(state) == 1
