"""A store of format 2, opened by this release."""

import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from harken.store.database import open_for_writing, reading
from harken.store.model_classes import class_of
from harken.store.thresholds import read_thresholds
from harken.survey.validation import read_validation
from tests.store.rigs import analyse, assert_totals_match_rows, events, write_song
from tests.support import REPOSITORY, absent, exported, json_lines, run_harken

LAST_OF_FORMAT_2 = "bff070b"
CHECK_A_CLASS = """
from pathlib import Path
from harken.store import database, edits
from harken.survey.validation import draw_sample
store = database.open_for_notes(Path("state"))
label, score = store.execute("SELECT label, min(score) FROM events").fetchone()
draw_sample(store, label)
edits.apply_threshold(store, label, score + 0.001)
print(label)
"""


@pytest.fixture
def harken_of_format_2(tmp_path):
    archive = ["git", "-C", REPOSITORY, "archive", LAST_OF_FORMAT_2, "daemon", "models"]
    if (code := subprocess.run(archive, capture_output=True)).returncode:
        absent(f"the commit {LAST_OF_FORMAT_2} in this clone's history")
    subprocess.run(["tar", "x"], input=code.stdout, cwd=tmp_path, check=True)
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "daemon")}}
    return lambda *arguments, program=("-m", "harken"): subprocess.check_output(
        [sys.executable, *program, *arguments], text=True, **options
    )


def layout(state):
    """The columns of each table and view, and the text of each index and view."""
    with closing(sqlite3.connect(state / "harken.sqlite")) as database:
        parts = database.execute("SELECT type, name, sql FROM sqlite_schema").fetchall()
        return {
            name: (
                database.execute("SELECT * FROM pragma_table_info(?)", (name,)).fetchall(),
                kind != "table" and re.sub(r"\s+", " ", sql or ""),
            )
            for kind, name, sql in parts
        }


def test_it_keeps_its_events_and_gets_the_tables_of_a_new_store(
    harken_of_format_2, chorus, tmp_path
):
    state, new = tmp_path / "state", tmp_path / "new"
    write_song(tmp_path / "card/20270501_060000.wav", chorus)
    harken_of_format_2(
        "analyze", "card", "--state", "state", "--threshold", "0.2", "--timezone", "UTC"
    )
    table = ("--format", "survey", "--threshold", "0.06")  # from its window scores
    counted_before = harken_of_format_2("export", "--state", "state", *table)
    label = harken_of_format_2(program=("-c", CHECK_A_CLASS)).strip()
    before = json_lines(harken_of_format_2("export", "--state", "state"))
    after = exported(state)
    assert before and all(
        old.items() <= now.items() for old, now in zip(before, after, strict=True)
    )
    counted = run_harken("export", "--state", state, *table).stdout
    assert counted == counted_before and "2027-05-01" in counted
    with reading(state) as database:
        of = class_of(database, label)
        sample = read_validation(database, of).sample
        assert list(read_thresholds(database)[of.model_id]) == [label]
        assert sum(n for _, n in sample.population) == len(sample.members) > 0
    new.mkdir()
    open_for_writing(new).close()
    assert layout(state) == layout(new)
    n_before = len(events(state))
    assert analyse(write_song(tmp_path / "more.wav", chorus, 10), state=state, threshold=0.1)
    assert len(events(state)) > n_before
    assert_totals_match_rows(state)
