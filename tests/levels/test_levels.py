"""Levels through the commands and the store."""

import csv
import io
import os
from datetime import UTC, datetime

import numpy as np
import pytest
import soundfile

import harken
from harken.store.database import reading
from harken.store.salvage import salvage
from tests.store.rigs import analyse, heard_s
from tests.support import content, exported, json_lines, run_harken, wait_until

RATE_HZ = 4000
NAME = "20270501_235900Z.wav"


def write_hum(path, length_s=70, rate_hz=RATE_HZ, amplitudes=(0.1,)):
    """A tone of 100 Hz in faint noise, with a channel for each amplitude."""
    path.parent.mkdir(exist_ok=True)
    times_s = np.arange(length_s * rate_hz)[:, None] / rate_hz
    noise = np.random.default_rng(0).normal(0, 1e-4, times_s.shape)
    soundfile.write(path, np.sin(200 * np.pi * times_s) * amplitudes + noise, rate_hz)
    return path


def stored(state):
    return harken.open_store(state).levels()


def summed_days(state):
    with reading(state) as database:
        return list(map(tuple, database.execute("SELECT * FROM level_days ORDER BY 1, 2, 3")))


def test_listen_analyze_and_export_agree(tmp_path):
    path = write_hum(tmp_path / NAME, amplitudes=(0.1, 0.01))
    options = ["--levels", "--sensitivity", 170.5, "--model", "humpback"]
    state = tmp_path / "state"
    heard = run_harken(
        "listen", path, *options, "--json", "--state", state, "--bind", "tcp://127.0.0.1:*"
    )
    levels = json_lines(heard.stdout, "level")
    spans = [(each["channel"], each["start_s"], each["end_s"]) for each in levels]
    assert spans == [(1, 0, 60), (2, 0, 60), (1, 60, 70), (2, 60, 70)]
    assert [each["broadband_db"] for each in levels] == pytest.approx(
        [147.49, 127.49] * 2, abs=0.02
    )
    assert {each["reference"] for each in levels} == {"calibrated"}
    assert content(json_lines(run_harken("analyze", path, *options).stdout, "level")) == content(
        levels
    )
    assert content(exported(state, "--type", "level")) == content(levels)
    table = run_harken(
        "export", "--state", state, "--type=level", "--format=csv", "--since=2027-05-02"
    )
    rows = list(csv.DictReader(io.StringIO(table.stdout)))
    assert [float(row["db_100_hz"]) for row in rows] == pytest.approx([147.49, 127.49], abs=0.02)
    assert rows[0]["db_2000_hz"] == ""


def test_a_long_file_is_cut_at_minutes_at_a_rate_that_the_model_refuses(tmp_path):
    levels = harken.analyze(write_hum(tmp_path / NAME, 1290, rate_hz=500), type="level")
    assert [each.end_s for each in levels] == [*range(60, 1290, 60), 1290]
    assert {(each.reference, each.broadband_db) for each in levels} == {("full_scale", -23.01)}


def test_live_audio_is_calibrated_and_stored(tmp_path):
    samples, _ = soundfile.read(write_hum(tmp_path / NAME, 5), dtype="int16")
    samples.tofile(tmp_path / "raw")
    options = ["--rate", RATE_HZ, "--levels", "--sensitivity", 100, "--bind", "tcp://127.0.0.1:*"]
    with (tmp_path / "raw").open("rb") as raw:
        heard = run_harken("listen", "-", *options, "--state", tmp_path / "state", stdin=raw)
    assert "level      77.0 dB broadband, for 5 s" in heard.stdout
    assert [each.broadband_db for each in stored(tmp_path / "state")] == [76.99]


def test_a_recording_has_its_levels_once_whatever_happens_to_it(tmp_path, caplog):
    caplog.set_level("INFO")
    card, state = tmp_path / "card", tmp_path / "state"
    path = write_hum(card / "20270501_235900.wav", 30)

    def levels_after(**settings):
        assert analyse(card, state=state, **{"model": "humpback"} | settings)
        return [(each.end_s, each.broadband_db) for each in stored(state)]

    assert levels_after() == []
    units = harken.open_store(state).clusters()
    assert levels_after(levels=True) == [(30, -23.01)]
    assert harken.open_store(state).clusters() == units
    assert "sensitivity" not in caplog.text
    assert levels_after(levels=True, sensitivity=100) == [(30, 76.99)]
    assert "the given sensitivity applies to 1 stored recording(s)" in caplog.text
    assert levels_after(levels=True, model="birds") == [(30, 76.99)]
    write_hum(path, 70)
    assert levels_after() == [(30, 76.99)]
    assert levels_after(levels=True) == [(60, 76.99), (70, 76.99)]
    assert summed_days(state) == []

    (tmp_path / "sites.csv").write_text("folder,site,timezone,sensitivity_db\ncard,Reef,UTC,150\n")
    from_table = levels_after(levels=True, sensitivity=100, sites=tmp_path / "sites.csv")
    assert from_table == [(60, 126.99), (70, 126.99)]
    assert (stored(state)[1].site, stored(state)[1].time) == (
        "Reef",
        datetime(2027, 5, 2, tzinfo=UTC),
    )
    levels, days = stored(state), summed_days(state)
    assert len(days) == 2
    salvage(state)
    assert (stored(state), summed_days(state)) == (levels, days)


def test_a_watched_folder_gets_the_levels_that_it_lacks(tmp_path, start_daemon):
    card, state = write_hum(tmp_path / "card" / NAME, 5).parent, tmp_path / "state"
    os.utime(card / NAME, (1e9, 1e9))
    assert analyse(card, state=state, model="humpback")
    start_daemon("--watch", card, "--state", state, "--model", "humpback", "--levels")
    assert [each.end_s for each in wait_until(lambda: stored(state))] == [5]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"sensitivity": 1.25}, "needs --levels"),
        ({"levels": True, "type": "detection"}, "no sound levels"),
        ({"type": "level", "sensitivity": "nan"}, "number of dB"),
    ],
)
def test_options_that_would_do_nothing_are_refused(tmp_path, options, complaint):
    with pytest.raises(harken.HarkenError, match=complaint):
        harken.analyze(write_hum(tmp_path / NAME, 1), **options)


@pytest.mark.parametrize("command", [["analyze"], ["listen", "--bind", "tcp://127.0.0.1:*"]])
def test_audio_that_the_model_refuses_has_levels_once_and_no_effort(tmp_path, command):
    path, state = write_hum(tmp_path / NAME, rate_hz=1200), tmp_path / "state"

    def refuse():
        result = run_harken(*command, path, "--levels", "--model", "birds", "--state", state)
        assert result.returncode == 1 and "only its sound levels are measured" in result.stderr
        assert [(each.end_s, each.broadband_db) for each in stored(state)] == [
            (60, -23.01),
            (70, -23.01),
        ]

    refuse()
    assert heard_s(state) == 0
    assert analyse(path, state=state, model="humpback")
    refuse()
    assert heard_s(state) == pytest.approx(70)
