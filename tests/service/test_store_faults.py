"""The store under a real daemon: what it keeps, and how it outlasts a failing disk."""

import csv
import io
import resource
import sqlite3
from contextlib import closing

import pytest
import soundfile
from msgspec.structs import replace

from harken.clusters import OnlineCRP
from harken.model.file import save_model
from harken.store.database import open_for_notes
from harken.store.edits import mark_cluster, review
from tests.support import content, events_of, exported, json_lines, run_harken, wait_until


def store_problem(status):
    return next(each["problem"] for each in status["outputs"] if each["output"] == "store")


def query(state, sql):
    with closing(sqlite3.connect(state / "harken.sqlite")) as database:
        return database.execute(sql).fetchall()


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state ü?#"


@pytest.fixture
def hear(start_daemon, state):
    def run(*arguments):
        daemon = start_daemon(*arguments, "--state", state)
        assert daemon.process.wait(60) == 0, daemon.log()
        return daemon

    return run


def test_export_gives_back_what_was_published(hear, state, chorus_file):
    published = events_of(hear(chorus_file).messages())
    assert exported(state) == published
    assert {"detection", "cluster"} <= {each["type"] for each in published}
    table = run_harken("export", "--state", state, "--format", "csv", "--type", "detection").stdout
    assert [row["label"] for row in csv.DictReader(io.StringIO(table))] == [
        each["label"] for each in published if each["type"] == "detection"
    ]


def test_export_applies_reviews_and_names(hear, state, chorus_file):
    hear(chorus_file)
    heard, units = (exported(state, "--type", kind) for kind in ("detection", "cluster"))
    ids = [row[0] for row in query(state, "SELECT id FROM events WHERE type = 'detection'")]
    with closing(open_for_notes(state)) as database:
        review(database, ids[0], "rejected")
        review(database, ids[1], "relabelled", label="Toad")
        review(database, ids[2], "confirmed")
        mark_cluster(database, units[0]["mixture"], units[0]["cluster"], name="Gate")
    toad = heard[1] | {"label": "Toad", "scientific_name": None, "common_name": None}
    toad |= {"verdict": "relabelled", "original_label": heard[1]["label"], "first": None}
    confirmed = heard[2] | {"verdict": "confirmed", "original_label": None}
    assert exported(state, "--type", "detection") == [toad, confirmed, *heard[3:]]
    assert exported(state, "--reviews", "only", "--type", "detection") == [toad, confirmed]
    assert {each["name"] for each in exported(state, "--reviews", "only", "--type", "cluster")} == {
        "Gate"
    }
    assert exported(state, "--type", "detection", "--reviews", "ignore") == heard
    assert exported(state, "--type", "detection", "--species", "toad") == [toad]
    assert exported(state, "--type", "cluster") == [
        each | {"name": "Gate"} if each["cluster"] == units[0]["cluster"] else each
        for each in units
    ]
    assert "none of the listed" in run_harken("export", "--state", state, "--species", "Tod").stderr
    run_harken("export", "--state", state, "--type", "effort", "-o", f"{state}/out/")
    assert json_lines((state / "out/effort.jsonl").read_text(), "effort")


def test_a_clip_holds_the_audio_of_its_event(hear, state, chorus, chorus_file):
    hear(chorus_file)
    clips = query(
        state,
        """SELECT path, clips.start_s, coalesce(peak_start_s, events.start_s),
        coalesce(peak_end_s, end_s), type FROM events LEFT JOIN clips ON id = event
        WHERE path IS NOT NULL OR type = 'detection'""",
    )
    assert {each[-1] for each in clips} == {"detection", "cluster"}
    for path, clip_start_s, start_s, end_s, _ in clips:
        samples, first = (
            soundfile.read(state / path, dtype="int16")[0],
            round(clip_start_s * 44_100),
        )
        assert (samples == chorus[first : first + len(samples)]).all()
        assert clip_start_s <= start_s + 1e-3 and end_s - 1e-3 <= (first + len(samples)) / 44_100


def test_the_quota_holds_and_spares_other_files(hear, state, chorus, tmp_path):
    stray = state / "clips/undated/mine.flac"
    stray.parent.mkdir(parents=True)
    stray.write_bytes(bytes(900_000))
    (tmp_path / "harken.toml").write_text("clip_quota_mb = 0.7")
    for first in range(2):
        soundfile.write(tmp_path / "a.wav", chorus[first:], 44_100)
        hear(tmp_path / "a.wav", "--config", tmp_path / "harken.toml")
        ours = set(state.glob("clips/*/*")) - {stray}
        assert 400_000 < sum(path.stat().st_size for path in ours) <= 700_000
        assert ours == {state / path for (path,) in query(state, "SELECT path FROM clips")}
    assert stray.stat().st_size == 900_000


def test_clusters_go_on_across_restarts_and_models(hear, state, birds, chorus_file, clip, tmp_path):
    copy = tmp_path / "later.wav"
    soundfile.write(copy, soundfile.read(chorus_file, dtype="int16")[0][9:], 44_100)
    first = hear(chorus_file).messages("cluster")
    hear(clip, "--model", "humpback")
    second = hear(copy).messages("cluster")
    unbroken = json_lines(run_harken("analyze", chorus_file, copy).stdout, "cluster")
    assert content(first + second) == content(unbroken)
    ((saved,),) = query(
        state, f"SELECT state FROM mixtures WHERE mixture = '{first[0]['mixture']}'"
    )
    assert OnlineCRP(birds.clusters, state=saved).n_heard == len(first + second)


def test_a_new_species_part_keeps_the_clusters(hear, state, birds, chorus_file, tmp_path):
    save_model(replace(birds, name="retrained", species=None), tmp_path / "new.harken")
    hear(chorus_file)
    hear(chorus_file, "--model", tmp_path / "new.harken")
    assert len(query(state, "SELECT * FROM mixtures")) == 1


def assert_outlasts(daemon, state, *, complaint, mend):
    """Publishing goes on, status says why, and nothing is missing once the fault is mended."""
    status = daemon.wait_for("status", store_problem)
    assert status["state"] == "degraded" and complaint in store_problem(status)
    daemon.wait_for("cluster", after=status["seq"])
    mend()
    daemon.wait_for("status", lambda each: each["state"] == "ok", after=daemon.seq())
    assert daemon.stop() == 0


def test_a_locked_database(start_daemon, state):
    daemon = start_daemon("--demo", "--state", state)
    daemon.wait_for("ranking")
    wait_until(lambda: (state / "harken.sqlite-wal").exists())
    with closing(sqlite3.connect(state / "harken.sqlite", timeout=30)) as intruder:
        intruder.execute("BEGIN EXCLUSIVE")
        assert_outlasts(daemon, state, complaint="locked", mend=intruder.rollback)
    assert exported(state) == events_of(daemon.messages())


def test_a_reader_holds_nothing_up(hear, state, clip, chorus_file):
    before = events_of(hear(clip).messages())
    with closing(sqlite3.connect(state / "harken.sqlite")) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM events").fetchone()
        daemon = hear(chorus_file)
    assert not any(map(store_problem, daemon.messages("status")))
    assert exported(state) == before + events_of(daemon.messages())


def test_a_disk_that_takes_no_more(start_daemon, state):
    daemon = start_daemon("--demo", "--state", state)
    daemon.wait_for("ranking")

    def limit_files_to(n_bytes):
        limits = (n_bytes, resource.RLIM_INFINITY)
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, limits)

    wait_until(lambda: (state / "harken.sqlite-wal").exists())
    limit_files_to(60_000)  # less than the database, more than the daemon prints meanwhile
    assert_outlasts(
        daemon, state, complaint="disk", mend=lambda: limit_files_to(resource.RLIM_INFINITY)
    )
    assert exported(state) == events_of(daemon.messages())


@pytest.mark.parametrize("offset", [0, 3 * 4096])
def test_a_damaged_database_is_set_aside(hear, start_daemon, state, chorus_file, offset):
    hear(chorus_file)
    with (state / "harken.sqlite").open("r+b") as file:
        file.seek(offset)
        file.write(b"\xff" * 5 * 4096)
    damaged = (state / "harken.sqlite").read_bytes()
    daemon = start_daemon("--demo", "--state", state)
    notice = daemon.wait_for("status", lambda each: each["notices"])
    assert "set aside" in notice["notices"][0]
    later = daemon.wait_for("cluster", after=notice["seq"])
    assert daemon.stop() == 0
    assert [path.read_bytes() for path in state.glob("damaged-*.sqlite")] == [damaged]
    assert later in exported(state)


def test_a_newer_store_is_refused_untouched(hear, state, clip):
    hear(clip)
    query(state, "PRAGMA user_version = 99")
    before = (state / "harken.sqlite").read_bytes()
    result = run_harken("listen", clip, "--state", state, "--bind", "tcp://127.0.0.1:*")
    assert result.returncode == 1 and "needs a newer harken" in result.stderr
    assert (state / "harken.sqlite").read_bytes() == before


def test_export_by_time(start_daemon, state):
    daemon = start_daemon("--demo", "--state", state)
    daemon.wait_for("cluster", lambda each: each["topic_seq"] == 6)
    daemon.stop()
    units = daemon.messages("cluster")
    span = ("--since", units[1]["time"], "--until", units[4]["time"])
    assert exported(state, "--type", "cluster", *span) == units[1:4]
    (effort,) = exported(state, "--type", "effort", *span)
    assert effort["start_s"] == pytest.approx(units[1]["start_s"], abs=1e-3)
    assert effort["end_s"] == pytest.approx(units[4]["start_s"], abs=1e-3)


def test_a_rate_that_flac_cannot_hold_is_saved_too(hear, state, chorus, tmp_path):
    soundfile.write(tmp_path / "odd.wav", chorus[:600_000], 78_125)
    assert events_of(hear(tmp_path / "odd.wav").messages()) == exported(state) != []
    assert {soundfile.info(each).samplerate for each in state.glob("clips/*/*")} == {78_125}
