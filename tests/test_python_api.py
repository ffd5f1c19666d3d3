"""`harken.analyze`, `embed` and `open_store` against the commands."""

import io
import shutil
import signal
import subprocess
import sys
from datetime import UTC, date, datetime

import msgspec
import numpy as np
import pandas as pd
import pytest
import soundfile

import harken
from harken.species.stage import score_signal
from tests.docstrings import assert_documented, run_example
from tests.support import REPOSITORY, json_lines, run_harken
from tests.test_docs import code_blocks

OPTIONS = {"threshold": 0.1, "timezone": "Europe/Paris"}
FLAGS = ["--threshold", "0.1", "--timezone", "Europe/Paris"]
NAME = "20270501_050000.wav"


@pytest.fixture(scope="module")
def card(chorus_file, tmp_path_factory):
    folder = tmp_path_factory.mktemp("api") / "card"
    folder.mkdir()
    samples, rate_hz = soundfile.read(chorus_file, dtype="int16")
    half = len(samples) // 2
    soundfile.write(folder / NAME, samples[:half], rate_hz)
    stereo = np.column_stack([samples[half:], samples[half:][::-1]])
    soundfile.write(folder / "20270502_050000.wav", stereo, rate_hz)
    return folder


def assert_same(rows, lines):
    assert len(rows) == len(lines) > 3
    for row, line in zip(msgspec.to_builtins(list(map(dict, rows))), lines, strict=True):
        assert {name: row[name] for name in line if name in row}.items() <= line.items()
        assert set(line) - set(row) <= {"version", "run", "seq", "topic_seq", "first"}


def without(rows, *names):
    return [{name: value for name, value in row.items() if name not in names} for row in rows]


@pytest.mark.parametrize("kind", ["detection", "cluster"])
def test_files_give_what_the_command_gives_and_print_nothing(card, kind, capfd):
    handler = signal.getsignal(signal.SIGTERM)
    rows = harken.analyze(card, type=kind, **OPTIONS)
    assert capfd.readouterr().out == "" and signal.getsignal(signal.SIGTERM) is handler
    assert_same(rows, json_lines(run_harken("analyze", card, "--type", kind, *FLAGS).stdout))
    assert rows[0].local_time.startswith("2027-05-01 05:00") and rows[0].time.hour == 3


@pytest.mark.parametrize("kind", ["all", "ranking"])
@pytest.mark.parametrize("dtype", ["int16", "float64"])
def test_an_array_gives_what_its_file_gives(card, birds, kind, dtype):
    samples, rate_hz = soundfile.read(card / NAME, dtype=dtype)
    both_sides = np.column_stack([samples, samples])
    options = OPTIONS | {"type": kind, "model": birds}
    rows = harken.analyze(both_sides, rate_hz=rate_hz, start_time="2027-05-01T05:00", **options)
    frames = [
        pd.DataFrame(without(each, "source", "site", "file", "time_source"))
        .sort_values(["type", "end_s"], kind="stable")
        .reset_index(drop=True)
        for each in (rows, harken.analyze([card / NAME], **options))
    ]
    assert len(rows) > 20
    pd.testing.assert_frame_equal(*frames, atol=2e-4)


def test_a_position_limits_the_species(card, birdnet):
    def labels(**place):
        rows = harken.analyze(card / NAME, model=birdnet, threshold=0.1, **place)
        return {row.label for row in rows}

    assert labels(latitude=-33.9, longitude=151.2) < labels()


def test_embeddings_are_those_of_the_ranked_windows(card, birds):
    windows = harken.embed(card, **OPTIONS)
    ranked = harken.analyze(card, type="ranking", top=1, **OPTIONS)
    where = ("file", "channel", "start_s", "end_s", "time", "site")
    spans = [sorted([row[name] for name in where] for row in rows) for rows in (windows, ranked)]
    assert spans[0] == spans[1] and {row.channel for row in windows} == {1, 2}
    samples, rate_hz = soundfile.read(card / NAME, dtype="float32")
    expected = score_signal(birds.species, samples, rate_hz=rate_hz).features
    for rows in (windows, harken.embed(samples, rate_hz=rate_hz)):
        np.testing.assert_allclose(rows.vectors[: len(expected)], expected, atol=1e-3)
    assert windows.to_pandas().shape == (len(windows), len(windows.columns))
    assert len(repr(windows)) < 3000


def test_a_store_gives_what_export_gives(card, tmp_path):
    first = harken.analyze(card, state=tmp_path, **OPTIONS)
    assert first and harken.analyze(card, state=tmp_path, **OPTIONS) == first
    store, left_out = harken.open_store(tmp_path), first[0].label
    assert store.detections() == first
    for rows, flags in [
        (store.clusters(since=date(2027, 5, 2)), ["--type=cluster", "--since=2027-05-02"]),
        (
            store.detections(threshold=0.05, exclude=left_out),
            ["--type=detection", "--threshold=0.05", f"--exclude={left_out}"],
        ),
    ]:
        assert_same(rows, json_lines(run_harken("export", "--state", tmp_path, *flags).stdout))
    (span,) = store.effort(until=datetime(2027, 5, 2, tzinfo=UTC))
    assert span.end_s == pytest.approx(soundfile.info(card / NAME).duration, abs=1e-3)


def test_rows_become_a_frame_like_the_commands_table(card):
    rows = harken.analyze(card, **OPTIONS)
    table = pd.read_csv(io.StringIO(run_harken("analyze", card, "--format=csv", *FLAGS).stdout))
    columns = ["file", "start_s", "label", "score", "site", "local_time"]
    for frame in (rows.to_pandas(), pd.DataFrame(rows)):
        pd.testing.assert_frame_equal(frame[columns], table[columns])
    empty = harken.analyze(card / NAME, threshold=1).to_pandas()
    assert empty.empty and list(empty) == list(rows.columns) and str(empty.time.dt.tz) == "UTC"


@pytest.mark.parametrize("function", [harken.analyze, harken.embed])
def test_a_bad_file_is_named_and_loses_no_other(card, tmp_path, function):
    shutil.copy(card / NAME, tmp_path)
    (tmp_path / "bad.wav").write_text("not audio")
    rows = function(tmp_path, **OPTIONS)
    assert rows and len(rows.problems) == 1 and "bad.wav" in repr(rows)
    with pytest.raises(harken.HarkenError, match="not audio"):
        function(tmp_path / "bad.wav")


@pytest.mark.parametrize("function", [harken.analyze, harken.embed])
@pytest.mark.parametrize(
    ("audio", "options", "cause"),
    [
        ("missing.wav", {}, "no such file"),
        ([], {}, "no files"),
        ("a.wav", {"threshold": 80}, "^threshold: '80' is not a score"),
        ("a.wav", {"latitude": 48}, "go together"),
        ("a.wav", {"rate_hz": 8000}, "a file has its own"),
        (np.zeros(9000), {}, "needs its rate_hz"),
        (np.zeros((2, 9000)), {"rate_hz": 48_000}, "expected shape"),
        (np.zeros(9000), {"rate_hz": 48_000, "start_time": "2027-05-01"}, "needs a zone"),
    ],
)
def test_bad_input_raises_an_error_that_names_the_cause(function, audio, options, cause):
    with pytest.raises(harken.HarkenError, match=cause):
        function(audio, **options)


def test_a_wrong_option_or_folder_is_refused(tmp_path):
    with pytest.raises(TypeError, match=r"'treshold'.*threshold"):
        harken.analyze("a.wav", treshold=0.5)
    with pytest.raises(harken.HarkenError, match="nothing has been stored"):
        harken.open_store(tmp_path)


def test_pandas_is_needed_only_for_a_frame(card):
    code = "import sys, harken; sys.modules['pandas'] = None; rows = harken.analyze(sys.argv[1])"
    command = [sys.executable, "-c", f"{code}; print(rows.columns); rows.to_pandas()", card / NAME]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert "label" in result.stdout and "pip install pandas" in result.stderr


PUBLIC = ["analyze", "embed", "search", "open_store", "load_model", "Pipeline", "subscribe", "Rows"]


@pytest.mark.parametrize("name", PUBLIC)
def test_a_docstring_names_every_parameter(name):
    assert_documented(getattr(harken, name))


def test_the_docstrings_examples_run(card, tmp_path, monkeypatch):
    shutil.copytree(card, tmp_path / "card")
    shutil.copy(card / NAME, tmp_path / "song.wav")
    monkeypatch.chdir(tmp_path)
    harken.analyze("card/", state="state", timezone="Europe/Paris")
    samples, rate_hz = soundfile.read("song.wav")
    for name in PUBLIC:
        if name != "subscribe":  # it needs a daemon, which the subscriber's guide has
            run_example(
                getattr(harken, name), {"harken": harken, "samples": samples, "rate_hz": rate_hz}
            )


def test_the_manuals_examples_run(card, tmp_path, monkeypatch, capsys):
    shutil.copytree(card, tmp_path / "card")
    monkeypatch.chdir(tmp_path)
    examples = code_blocks((REPOSITORY / "docs/python.md").read_text(), "python")
    assert examples
    for code in examples:
        exec(code, {})
        printed = capsys.readouterr().out
        assert printed and "Empty" not in printed
