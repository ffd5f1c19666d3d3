"""Each sound counts once, whatever happens to its file and however often it is analysed."""

import os
import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime
from unittest import mock

import numpy as np
import pytest
import soundfile
from msgspec.structs import replace

from harken.audio.sndfile import SndfileDecoder
from harken.model.file import save_model
from harken.store.database import reading
from harken.store.intake import Intake
from harken.store.sounds import ClipFinder, training_clips
from harken.store.tallies import tallied_sites
from tests.store.rigs import (
    RATE_HZ,
    analyse,
    answer,
    assert_totals_match_rows,
    events,
    heard_s,
    spans,
    write_song,
)
from tests.support import content, events_of, exported, json_lines, run_harken, wait_until

DAWN = "20270501_060000.wav"
LOW = {"threshold": 0.1}


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def card(tmp_path, chorus):
    return write_song(tmp_path / "card" / DAWN, chorus, length_s=20).parent


@pytest.fixture
def listen(start_daemon, state):
    def run(*arguments, status=0):
        daemon = start_daemon(*arguments, "--state", state, "--threshold", 0.1)
        assert daemon.process.wait(100) == status, daemon.log()
        return daemon

    return run


@pytest.fixture
def watch(start_daemon, tmp_path, state):
    def start(*arguments):
        source = '[[sources]]\ninput = "card"\nwatch = true\nsettle_s = 0'
        (tmp_path / "harken.toml").write_text(f"threshold = 0.1\n{source}")
        return start_daemon("--config", tmp_path / "harken.toml", "--state", state, *arguments)

    return start


def settle(daemon, state="waiting"):
    daemon.wait_for_source(state)
    assert daemon.stop() == 0
    return daemon


def decoded_s(action):
    """How many seconds of audio an action decodes."""
    original, total = SndfileDecoder.read, [0]

    def decode(audio, n_samples):
        block = original(audio, n_samples)
        total[0] += len(block)
        return block

    with mock.patch.object(SndfileDecoder, "read", decode):
        action()
    return total[0] / RATE_HZ


def test_the_three_commands_share_one_ledger(card, state, listen, watch):
    published = events_of(listen(card).messages())
    assert not events_of(listen(card).messages()) and not settle(watch()).messages("ranking")
    assert decoded_s(lambda: analyse(card, state=state, **LOW)) == 0
    assert exported(state) == published and heard_s(state) == 20
    assert {"detection", "cluster"} <= {each["type"] for each in published}


def test_only_a_new_visits_files_are_read(card, state, chorus, tmp_path):
    analyse(card, state=state, **LOW)
    write_song(card / "20270601_060000.wav", chorus, first_s=20)
    moved = card.rename(tmp_path / "backup")
    assert 8 <= decoded_s(lambda: analyse(moved, state=state, **LOW)) < 9
    assert decoded_s(lambda: analyse(moved, state=state, **LOW)) == 0
    assert heard_s(state) == 28
    assert {each.file for each in events(state, "cluster")} == set(map(str, moved.iterdir()))


def retag(path):
    samples = soundfile.read(path, dtype="int16")[0]
    with soundfile.SoundFile(path, "w", RATE_HZ, 1) as file:
        file.artist = "Pond survey"
        file.write(samples)


def rewrite(path, name, change=lambda samples: samples, **options):
    soundfile.write(path.with_name(name), change(soundfile.read(path)[0]), RATE_HZ, **options)


@pytest.mark.parametrize(
    "change",
    [
        lambda path: path.rename(path.with_name(f"pond_{DAWN}")),
        lambda path: shutil.copy(path, path.with_name("no time.wav")),
        lambda path: path.with_name(f"link_{DAWN}").symlink_to(path),
        lambda path: os.utime(path, (0, 0)),
        retag,
        lambda path: rewrite(path, "2027-05-01 06.00.00.flac", subtype="PCM_24"),
        lambda path: rewrite(path, DAWN, lambda s: np.stack([s, s], 1), subtype="FLOAT"),
        lambda path: rewrite(path, f"cut_{DAWN}", lambda s: s[:400_000], subtype="FLOAT"),
    ],
)
def test_a_recording_is_its_samples_and_its_time(card, state, change):
    analyse(card, state=state, timezone="UTC", **LOW)
    before = [(each.run, each.seq, each.time) for each in events(state)]
    change(card / DAWN)
    analyse(card, state=state, timezone="UTC", **LOW)
    assert [(each.run, each.seq, each.time) for each in events(state)] == before != []
    assert heard_s(state) == 20


def test_other_samples_or_another_time_make_another_recording(card, state, chorus):
    shutil.copy2(card / DAWN, card / "20270502_060000.wav")
    edited = chorus[: 20 * RATE_HZ].copy()
    edited[500_001] += 1
    soundfile.write(card / f"edited_{DAWN}", edited, RATE_HZ)
    analyse(card, state=state)
    assert heard_s(state) == 60


def test_a_rename_that_corrects_the_clock_moves_the_recording(card, state):
    analyse(card, state=state, timezone="UTC", **LOW)
    (card / DAWN).rename(card / "20270611_060000.wav")
    analyse(card, state=state, timezone="UTC", **LOW)
    assert {f"{each.time:%m%d}" for each in events(state)} == {"0611"} and heard_s(state) == 20
    assert_totals_match_rows(state)


@pytest.mark.parametrize("shift_h", [1, -1])
@pytest.mark.parametrize("one_by_one", [False, True])
def test_files_that_take_each_others_names_move_together(
    tmp_path, state, chorus, shift_h, one_by_one
):
    def named(hour):
        return tmp_path / f"card/20270501_{hour}0000.wav"

    hours = (11, 12, 13)
    for hour in hours:
        os.utime(write_song(named(hour), chorus, hour, length_s=2), (hour, hour))
    analyse(tmp_path / "card", state=state, timezone="UTC", threshold=0.001)
    for step_h in (shift_h, -shift_h):  # and back again
        expected = {(each.seq, each.time.hour + step_h) for each in events(state)}
        for hour in hours[::-step_h]:
            named(hour).rename(named(hour + step_h))
        hours = [hour + step_h for hour in hours]
        files = list(map(named, hours))
        for paths in [[each] for each in files] if one_by_one else [files]:
            analyse(*paths, state=state, timezone="UTC", threshold=0.001)
        assert {(each.seq, each.time.hour) for each in events(state)} == expected
        assert heard_s(state) == 6


@pytest.mark.parametrize("runs", ["backup,card", "backup card", "card backup"])
def test_a_backup_with_the_old_names_does_not_undo_a_corrected_clock(card, state, tmp_path, runs):
    analyse(card, state=state, timezone="UTC", **LOW)
    analyse(shutil.copytree(card, tmp_path / "backup"), state=state, timezone="UTC", **LOW)
    renamed = (card / DAWN).rename(card / "20270501_070000.wav")
    for run in 2 * runs.split(","):
        analyse(*(tmp_path / each for each in run.split()), state=state, timezone="UTC", **LOW)
    assert {(each.time.hour, each.file) for each in events(state)} == {(7, str(renamed))}
    assert heard_s(state) == 20


def test_an_original_that_was_away_while_its_backup_was_read_is_found_again(card, state, tmp_path):
    analyse(card, state=state)
    backup = shutil.copytree(card, tmp_path / "backup")
    away = (card / DAWN).rename(tmp_path / DAWN)
    analyse(backup, state=state)
    shutil.rmtree(backup)
    away.rename(card / DAWN)
    with reading(state) as database:
        assert ClipFinder(database, state).original(1) == card / DAWN


def test_a_corrected_date_brings_the_species_of_its_week(tmp_path, state, chorus, birdnet):
    """Swifts spend May in Paris, but not January."""
    song = write_song(tmp_path / "card/20000101_060000.wav", chorus, length_s=3)
    options = {"model": str(birdnet), "latitude": 49.0, "longitude": 2.0, "threshold": 1e-4}
    options |= {"timezone": "UTC"}
    analyse(song.parent, state=state, **options)
    in_january = spans(events(state))
    song = song.rename(song.with_name("20270520_060000.wav"))
    for each in (state, tmp_path / "fresh"):
        analyse(song.parent, state=each, **options)
    assert spans(events(state)) == spans(events(tmp_path / "fresh")) != in_january
    song.rename(song.with_name("20270520_070000.wav"))
    assert decoded_s(lambda: analyse(song.parent, state=state, **options)) == 0
    assert_totals_match_rows(state)


def test_an_interrupted_run_claims_no_finished_files(card, state, chorus, caplog):
    for day in (1, 2):
        write_song(card / f"2027060{day}_060000.wav", chorus, first_s=day, length_s=2)
    caplog.set_level("INFO", "harken")
    interrupt = mock.patch.object(Intake, "finish", side_effect=[None, None, KeyboardInterrupt])
    with interrupt, pytest.raises(KeyboardInterrupt):
        analyse(card, state=state)
    assert "interrupted" in caplog.text and "hours analysed" not in caplog.text


def test_a_copied_card_counts_once_in_a_table_too(card, tmp_path):
    shutil.copytree(card, tmp_path / "backup")
    alone, both = (run_harken("analyze", card, *more) for more in ([], [tmp_path / "backup"]))
    assert alone.stdout == both.stdout and "counts once" in both.stderr


def test_a_watched_file_is_moved_and_its_name_reused(card, state, watch, chorus):
    (card / DAWN).rename(card / "REC1.WAV")
    daemon = watch()
    daemon.wait_for("ranking", lambda each: each["end_s"] == 20)
    (card / "day1").mkdir()
    (card / "REC1.WAV").rename(card / "day1/REC1.WAV")
    write_song(card.with_name("next.wav"), chorus, first_s=20).rename(card / "REC1.WAV")
    wait_until(lambda: heard_s(state) == 28)
    published = events_of(settle(daemon).messages())
    assert not settle(watch()).messages("ranking")
    assert [each["seq"] for each in exported(state)] == [each["seq"] for each in published]


def test_identical_sides_are_one_channel(chorus, tmp_path, listen):
    samples = chorus[: 10 * RATE_HZ]
    unequal = np.stack([samples, samples], 1)
    unequal[-RATE_HZ:, 1] = samples[:RATE_HZ]
    files = {"mono": samples, "twin": np.stack([samples, samples], 1), "unequal": unequal}
    tables = {}
    for name, audio in files.items():
        soundfile.write(tmp_path / "a.wav", audio, RATE_HZ)
        tables[name] = content(json_lines(run_harken("analyze", tmp_path / "a.wav").stdout))
        if name == "twin":
            assert {each["channel"] for each in listen(tmp_path / "a.wav").messages("ranking")} == {
                1
            }
    assert tables["twin"] == tables["mono"]
    assert {each["channel"] for each in tables["unequal"]} == {1, 2}


def test_clips_are_never_taken_for_recordings(card, state, listen, watch, tmp_path):
    listen(card)
    (card / "results").symlink_to(state)
    (card / "linked").symlink_to(state / "clips")
    assert list(card.glob("linked/*/*.flac")) and not settle(watch()).messages("ranking")
    analyse(tmp_path, state=tmp_path / "other")
    assert heard_s(tmp_path / "other") == 20


def test_an_answer_holds_when_its_file_grows(card, state, chorus, listen):
    listen(card)
    first, *_, last = sorted(events(state), key=lambda each: each.end_s)
    answer(state, first, "relabelled", "Toad")
    answer(state, last, "rejected")
    write_song(card / DAWN, chorus, length_s=30)
    republished = listen(card).messages("cluster")
    assert republished and min(each["end_s"] for each in republished) > 18
    found = events(state)
    assert [each.start_s for each in found if each.label == "Toad"] == [first.start_s]
    assert not [e for e in found if e.label == last.label and e.start_s < last.end_s < e.end_s + 1]
    verdicts = [each.verdict for each in training_clips(state, n_archived=0) if each.verdict]
    assert sorted(verdicts) == ["rejected", "relabelled"] and heard_s(state) == 30
    assert_totals_match_rows(state)


def test_an_answer_reaches_another_model_and_outlives_its_detection(card, state, birds, tmp_path):
    classes = tuple(replace(each, label=f"x {each.label}") for each in birds.species.classes)
    other = replace(birds, name="other", species=replace(birds.species, classes=classes))
    save_model(other, tmp_path / "other.harken")
    analyse(card, state=state, **LOW)
    best, *others = sorted(events(state), key=lambda each: -each.score)
    # An answer passes to any class of its species, so this one's must have no strong detection.
    strong = {each.scientific_name for each in events(state) if each.score > best.score - 0.02}
    *_, weakest = (each for each in others if each.scientific_name not in strong)
    answer(state, best, "rejected")
    answer(state, weakest, "confirmed")
    analyse(card, state=state, model=str(tmp_path / "other.harken"), threshold=best.score - 0.01)
    sound = (best.scientific_name, best.peak_start_s)
    assert sound in [(e.scientific_name, e.peak_start_s) for e in events(state, reviews="ignore")]
    assert sound not in [(each.scientific_name, each.peak_start_s) for each in events(state)]
    assert spans(events(state, reviews="only")) == spans([weakest])
    # The first analysis has been kept, so going back to it costs nothing.
    assert decoded_s(lambda: analyse(card, state=state, **LOW)) == 0
    assert {each.model for each in events(state)} == {"birds"}
    assert_totals_match_rows(state)


def test_a_run_says_when_its_results_take_the_place_of_others(card, state, caplog):
    def warns(**settings):
        caplog.clear()
        analyse(card, state=state, **settings)
        return "1 recording(s) were last analysed with another model" in caplog.text

    assert [warns(**LOW), warns(**LOW)] == [False, False]
    assert [warns(model="humpback"), warns(model="humpback")] == [True, False]
    assert [warns(**LOW), warns(**LOW)] == [True, False]


def test_a_restart_with_other_species_loses_nothing(card, state, watch, chorus, tmp_path):
    soundfile.write(card / DAWN, np.tile(chorus, 3), RATE_HZ)
    analyse(card, state=tmp_path / "whole", **LOW)
    ((label, _),) = Counter(each.label for each in events(tmp_path / "whole")).most_common(1)
    daemon = watch("--realtime")
    daemon.wait_for("cluster")
    assert daemon.stop() == 0
    settle(watch("--species", label))
    expected = [each for each in events(tmp_path / "whole") if each.label == label]
    assert spans(events(state)) == spans(expected) and len(expected) >= 3
    assert len(events(state, "cluster")) == len(events(tmp_path / "whole", "cluster"))


def test_a_file_that_one_model_refused_is_heard_by_another(card, state, watch, chorus):
    soundfile.write(card / DAWN, chorus[:40_000], 1000)
    assert "holds nothing above" in settle(watch(), "no_signal").log() and heard_s(state) == 0
    settle(watch("--model", "humpback"))
    assert heard_s(state) == 40


def test_a_zone_that_comes_later_dates_even_a_file_that_is_gone(card, state, watch):
    settle(watch())
    since = ("--state", state, "--since", "2027-01-01")
    assert "1 file(s) have no known time" in run_harken("export", *since).stderr
    (card / DAWN).unlink()
    settle(watch("--timezone", "UTC+1"))
    (effort,) = exported(state, "--type", "effort", *since[2:])
    assert effort["time"] == "2027-05-01T05:00:00Z"
    dawn = datetime(2027, 5, 1, 5, tzinfo=UTC)
    dated = events(state, since=dawn)
    assert dated and all((e.time - dawn).total_seconds() == e.start_s for e in dated)
    assert_totals_match_rows(state)


@pytest.mark.parametrize("level", [0, 1200])
def test_a_dead_microphone_is_no_effort(card, state, chorus, listen, tmp_path, level, caplog):
    samples = chorus[: 20 * RATE_HZ].copy()
    samples[5 * RATE_HZ : 7 * RATE_HZ] = samples[12 * RATE_HZ :] = level  # a pause, and then death
    soundfile.write(card / DAWN, samples, RATE_HZ)
    soundfile.write(card / "dead.wav", np.full(9 * RATE_HZ, level, np.int16), RATE_HZ)
    for _ in range(2):
        caplog.clear()
        assert not analyse(card, state=tmp_path / "archive")
        assert "dead.wav: the samples never change" in caplog.text
    assert "dead.wav: the samples never change" in listen(card, status=1).log()
    assert heard_s(state) == heard_s(tmp_path / "archive") == 12
    assert run_harken("analyze", card).returncode == 1


def test_folders_of_one_name_are_two_sites(state, chorus, tmp_path):
    north, south, east = (
        write_song(tmp_path / name / "Data" / DAWN, chorus, first_s=8 * index).parent
        for index, name in enumerate(["north", "south", "east"])
    )
    table = json_lines(run_harken("analyze", north, south).stdout)
    assert {each["source"] for each in table} == {"north/Data", "south/Data"}
    for folder in (north, south, east, north):
        analyse(folder, state=state, timezone="UTC")
    with reading(state) as database:
        assert tallied_sites(database) == ["east", "north", "south"]


def test_export_at_a_threshold_is_analyze_at_that_threshold(chorus, state, tmp_path):
    stereo = np.stack([np.tile(chorus, 2), np.tile(chorus[::-1], 2)], 1)
    soundfile.write(path := tmp_path / DAWN, stereo, RATE_HZ)
    analyse(path, state=state, timezone="UTC", threshold=0.3)
    for threshold in (0.05, 0.8):
        options = ("--type", "detection", "--threshold", threshold)
        direct = json_lines(run_harken("analyze", path, "--timezone", "UTC", *options).stdout)
        assert content(exported(state, *options)) == content(direct) != []
    refused = run_harken("export", "--state", state, "--threshold", 0.04)
    assert refused.returncode == 1 and "no scores under 0.05" in refused.stderr


def test_a_table_from_the_store_holds_earlier_visits_too(card, state, chorus, tmp_path):
    options = ("--state", state, "--threshold", 0.1, "-o", tmp_path / "season.csv")
    assert run_harken("analyze", card, *options[:4]).stdout == ""
    write_song(card / "20270601_060000.wav", chorus, first_s=20)
    run_harken("analyze", card, *options)
    plain = run_harken("analyze", card, "--threshold", 0.1, "--format", "csv").stdout
    assert (tmp_path / "season.csv").read_text() == plain


def test_files_wait_while_the_database_is_locked(card, state, watch, chorus):
    daemon = watch()
    wait_until(lambda: daemon.messages("ranking") and heard_s(state) == 20)
    with closing(sqlite3.connect(state / "harken.sqlite", timeout=30)) as intruder:
        intruder.execute("BEGIN EXCLUSIVE")
        write_song(card / "first.wav", chorus, first_s=1, length_s=1)
        status = daemon.wait_for("status", lambda each: each["state"] == "degraded")
        for index in range(2, 6):
            write_song(card / f"{index}.wav", chorus, first_s=index, length_s=1)
        later = daemon.wait_for(
            "status", after=daemon.wait_for("status", after=daemon.seq())["seq"]
        )
        assert later["sources"][0]["analysed_s"] == status["sources"][0]["analysed_s"]
    wait_until(lambda: heard_s(state) == 25)
