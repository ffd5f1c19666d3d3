"""`evaluate`'s counts in uncut recordings are those of `analyze`'s own table."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
import soundfile

from harken.cli import main
from harken_offline.datasets import load_dataset
from harken_offline.evaluation.folds import whole_recordings
from tests.labelled_audio import PITCHES_HZ, QUICK_RECIPE, write_sound

COUNTS = ("n_events", "n_found", "n_detections", "n_false_alarms", "n_other_detections")


def harken(*arguments):
    assert main([str(argument) for argument in arguments]) == 0


def read_rows(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


def counts_from_analyze(files, model, events, table):
    """The plainest reading of the two tables."""
    harken("analyze", *files, "--model", model, "--workers", 1, "-o", table)
    rows = [row for row in read_rows(table) if row["label"]]
    events = [row for row in events if Path(row["file"]).name in {path.name for path in files}]

    def match(event, row):
        return (
            (Path(event["file"]).name, event["label"]) == (Path(row["file"]).name, row["label"])
            and float(event["start_s"]) < float(row["end_s"])
            and float(row["start_s"]) < float(event["end_s"])
        )

    return rows, events, match


def tally(rows, events, match, labels):
    judged = [row for row in rows if row["label"] in labels]
    n_found = sum(any(match(event, row) for row in judged) for event in events)
    n_false = sum(not any(match(event, row) for event in events) for row in judged)
    return np.array([len(events), n_found, len(judged), n_false, len(rows) - len(judged)])


def test_a_model_s_counts_equal_analyze_s_on_real_song(shared_data, birds, tmp_path, capsys):
    """Clips are joined into long files, in which what came before changes what is heard."""
    marked, known = read_rows(shared_data / "nips4b/events.csv"), birds.species.classes
    marked = [row for row in marked if row["label"] in {each.label for each in known}]
    clips = sorted((shared_data / "nips4b/audio").iterdir())[:45]
    folder, events = tmp_path / "data", []
    folder.mkdir()
    for number in range(3):
        pieces = {path.name: soundfile.read(path)[0] for path in clips[number::3]}
        soundfile.write(folder / f"{number}.wav", np.concatenate(list(pieces.values())), 44_100)
        offsets_s = np.cumsum([0, *map(len, pieces.values())]) / 44_100
        events += [
            {"file": f"{number}.wav", "label": row["label"]}
            | {edge: float(row[edge]) + offset_s for edge in ("start_s", "end_s")}
            for name, offset_s in zip(pieces, offsets_s, strict=False)
            for row in marked
            if row["file"].endswith(name) and number  # the first file has no rows
        ]
    events = list({tuple(row.values()): row for row in events}.values())
    lines = ["file,label,start_s,end_s", *(",".join(map(str, row.values())) for row in events)]
    (folder / "events.csv").write_text("\n".join(lines))

    harken("evaluate", folder / "events.csv", "--model", "birds", "--json")
    figures = json.loads(capsys.readouterr().out)["events"]
    files = sorted(folder.glob("*.wav"))
    found = counts_from_analyze(files, "birds", events, tmp_path / "analyze.csv")
    expected = tally(*found, {row["label"] for row in events})
    assert [figures[name] for name in COUNTS] == expected.tolist()
    assert 0 < figures["n_found"] < figures["n_events"] and figures["n_false_alarms"]
    hours = sum(soundfile.info(path).duration for path in files) / 3600
    assert figures["false_alarms_per_hour"] == pytest.approx(expected[3] / hours, rel=1e-3)
    assert sum(each["n_found"] for each in figures["classes"].values()) == figures["n_found"]


@pytest.fixture
def two_sites(tmp_path):
    """At each site, a file with four calls marked and one unmarked, and a file with no row."""
    folder, lines = tmp_path / "data", ["file,start_s,end_s,label,site"]
    for seed, site in enumerate(("north", "south")):
        order = ["low", "", "high", "", "low", "", "high", "", "", "", "low"]
        pieces = []
        for at, label in enumerate(order):
            pitches_hz = [PITCHES_HZ[label]] if label else []
            piece = write_sound(tmp_path / "piece.wav", pitches_hz, seed=20 * seed + at)
            pieces.append(soundfile.read(piece)[0])
            if label and at < 10:
                lines.append(f"{site}/{site}.wav,{2 * at},{2 * at + 2},{label},{site}")
        write_sound(folder / site / f"{site}-quiet.wav", duration_s=8, seed=99 + seed)
        soundfile.write(folder / site / f"{site}.wav", np.concatenate(pieces), 8000)
    (folder / "events.csv").write_text("\n".join(lines))
    return folder


def test_each_fold_s_files_are_heard_by_that_fold_s_model(two_sites, tmp_path, capsys):
    (tmp_path / "quick.toml").write_text(QUICK_RECIPE)
    options = ["--recipe", tmp_path / "quick.toml", "--folds", "site", "--clip-seconds", 2]
    cache, events, expected = tmp_path / "cache", read_rows(two_sites / "events.csv"), 0
    for site in ("north", "south"):
        before = set(cache.glob("*.harken"))
        harken("evaluate", two_sites, *options, "--cache", cache, "--only", site)
        (model,) = set(cache.glob("*.harken")) - before
        files = sorted((two_sites / site).iterdir())
        found = counts_from_analyze(files, model, events, tmp_path / f"{site}.csv")
        expected += tally(*found, {"low", "high"})
    assert "2 uncut recordings, 0.5 minutes\nrecall of events" in capsys.readouterr().out

    harken("evaluate", two_sites, *options, "--cache", cache, "--report", tmp_path / "report")
    figures = json.loads((tmp_path / "report/summary.json").read_text())["events"]
    assert [figures[name] for name in COUNTS] == expected.tolist()
    assert figures["n_found"] and figures["minutes_listened"] == pytest.approx(1)
    assert "false alarms an hour" in (tmp_path / "report/index.html").read_text()


def test_which_recordings_count(two_sites):
    def names(*arguments, **options):
        return sorted(each.path.stem for each in load_dataset(*arguments, **options).timed)

    assert names(two_sites) == ["north", "north-quiet", "south", "south-quiet"]
    some = (two_sites / "events.csv").rename(two_sites / "some.csv")
    assert names(some) == ["north", "south"]

    labels = two_sites / "labels.csv"
    labels.write_text(
        "file,labels\nnorth/north.wav,low;high\nsouth/south.wav,low;high;untimed\n"
        "north/north-quiet.wav,\n"
    )
    assert names(labels) == []
    assert names(labels, events=some) == ["north", "north-quiet"]

    dataset = load_dataset(some)
    halves = ["a" if clip.start_s < 10 or "south" in clip.name else "b" for clip in dataset.clips]
    whole = whole_recordings(dataset, halves)
    assert ([each.path.stem for each in whole["a"]], whole["b"]) == (["south"], [])


def test_events_on_either_side_of_equal_stereo_are_found_once(clip, tmp_path, capsys):
    samples, rate_hz = soundfile.read(clip)
    soundfile.write(tmp_path / "a.wav", np.column_stack([samples, samples]), rate_hz)
    for channels in ("2", "12"):
        rows = "".join(f"a.wav,0,4,Sylmel_song,{channel}\n" for channel in channels)
        (tmp_path / "events.csv").write_text(f"file,start_s,end_s,label,channel\n{rows}")
        harken("evaluate", tmp_path, "--model", "birds", "--json")
        summary = json.loads(capsys.readouterr().out)
        assert summary["n_clips"] == 1
        assert [summary["events"][name] for name in ("n_events", "n_found")] == [1, 1]
