"""What goes with every export: verdicts, the record of settings, and clips."""

import json
import subprocess
from datetime import UTC, datetime, timedelta
from importlib.metadata import version

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from harken.audio.files import AudioFile
from harken.cli import main
from harken.survey.clips import name_part
from tests.outputs.stores import writing
from tests.store.rigs import RATE_HZ, analyse, answer, events, write_song
from tests.support import HARKEN
from tests.survey.planted import apply_threshold, export, planting, read_rows, review

MAY = datetime(2027, 5, 1, 4, tzinfo=UTC)


def read_record(path):
    return json.loads(path.with_name(f"{path.name}.record.json").read_text())


def test_tables_carry_verdicts_and_the_model_s_own_label(tmp_path):
    with planting(tmp_path) as planter:
        planter.record("wood", MAY, 60, [(10 * n, "owl") for n in range(4)])
    for event, verdict in enumerate(("confirmed", "rejected", "relabelled"), start=1):
        review(tmp_path, event, verdict, "wren")
    applied = [("owl", "confirmed", ""), ("wren", "relabelled", "owl"), ("owl", "", "")]

    def exported(name, *options):
        assert export(tmp_path, "-o", tmp_path / name, *options) == 0
        if name.endswith(".jsonl"):
            rows = map(json.loads, (tmp_path / name).read_text().splitlines())
        else:
            rows = read_rows(tmp_path / name, delimiter="," if name.endswith(".csv") else "\t")
        columns = ("label", "verdict", "original_label")
        columns = ("Annotation", "Verdict", "Original Label") if ".txt" in name else columns
        return [tuple(row.get(column) or "" for column in columns) for row in rows]

    for name in ("a.csv", "a.jsonl", "a.selections.txt"):
        assert exported(name, "--format", "raven" if ".txt" in name else name[2:]) == applied
    assert exported("all.csv", "--reviews", "all")[1:] == [("owl", "rejected", ""), *applied[1:]]
    assert exported("ignored.csv", "--reviews", "ignore") == [("owl", "", "")] * 4


@pytest.fixture
def wood(chorus, tmp_path):
    """The state of one analysed file, which starts at 06:00 in Paris."""
    write_song(tmp_path / "wood/20270501_060000.wav", chorus, length_s=20)
    analyse(tmp_path / "wood", state=tmp_path / "state", timezone="Europe/Paris", threshold=0.3)
    return tmp_path / "state"


def test_the_record_gives_the_thresholds_that_made_the_table(wood, birds, tmp_path, caplog):
    label, table = birds.species.classes[0].label, tmp_path / "season.csv"
    (tmp_path / "own.csv").write_text(f"label,threshold\n{label},0.9\n")
    assert export(wood, "-o", table, "--thresholds", tmp_path / "own.csv", "--exclude", label) == 0
    record = read_record(table)
    (analysis,) = record["analyses"]
    assert (record["harken"], record["options"]["exclude"]) == (version("harken"), [label])
    assert (analysis["model"], analysis["options"]) == ("birds", {"threshold": 0.3})
    assert (analysis["usual_threshold"], analysis["thresholds"]) == (0.3, {label: 0.9})
    assert analysis["recordings_by_site"] == {"wood": 1}

    for state in ([], ["--state", str(wood)]):
        command = ["analyze", str(tmp_path / "wood"), "--threshold", "0.3", *state]
        assert main([*command, "-o", str(direct := tmp_path / f"direct{len(state)}.csv")]) == 0
        assert read_record(direct)["analyses"] == [analysis | {"thresholds": {}}]

    apply_threshold(wood, label, 0.7)
    for options, expected in (([], 0.7), (["--threshold", 0.4], None)):
        assert export(wood, "-o", table, *options) == 0
        record = read_record(table)
        assert record["applied_thresholds"].get(analysis["model_id"], {}).get(label) == expected
        assert record["analyses"][0]["thresholds"].get(label) == expected

    before = table.read_bytes()
    (tmp_path / "season.csv.record.json").write_text("my own notes")
    assert export(wood, "-o", table, "--threshold", 0.8) != 0
    assert "season.csv.record.json" in caplog.text and table.read_bytes() == before


def test_standard_output_gets_a_record_only_when_it_is_named_and_is_a_file(tmp_path):
    with planting(tmp_path / "state") as planter:
        planter.record("wood", MAY, 60)
    command = [*HARKEN, "export", "--state", "state", "--format", "survey", "-o", "/dev/stdout"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout
    with (tmp_path / "a.csv").open("wb") as file:
        subprocess.run(command, cwd=tmp_path, stdout=file, check=True)
    assert [each.name for each in tmp_path.glob("*.json")] == ["a.csv.record.json"]


@pytest.mark.parametrize("options", [[], ["--threshold", 0.1]])
def test_each_clip_is_the_audio_at_the_time_in_its_name(options, wood, chorus, tmp_path):
    rejected, relabelled, *_ = events(wood)
    answer(wood, rejected, "rejected")
    answer(wood, relabelled, "relabelled", "../Fox: *?")
    folder, table = tmp_path / "clips", tmp_path / "season.csv"
    for _ in range(2):
        assert export(wood, "-o", table, "--clips", folder, *options) == 0
    rows, clips = read_rows(table), read_rows(folder / "clips.csv")
    assert [each["label"] for each in clips] == [each["label"] for each in rows]
    assert sorted(each["clip"] for each in clips) == sorted(p.name for p in folder.glob("*.flac"))
    assert any(each["clip"].endswith("+0200_Fox.flac") for each in clips)
    for each in clips:
        assert each["clip"].startswith("wood_20270501T0600")
        with AudioFile(folder / each["clip"]) as audio:
            named_s = (audio.start_time.time - MAY).total_seconds()
        start_s = float(each["start_s"])
        assert named_s == int(start_s)
        samples = soundfile.read(folder / each["clip"], dtype="int16")[0]
        assert len(samples) > RATE_HZ / 2
        firsts = range(max(0, round(start_s * RATE_HZ) - 3), round(start_s * RATE_HZ) + 4)
        assert any(np.array_equal(samples, chorus[at : at + len(samples)]) for at in firsts)


def test_clips_that_cannot_be_had_are_listed_with_the_reason(wood, tmp_path, caplog, monkeypatch):
    def missing():
        assert export(wood, "-o", tmp_path / "a.csv", "--clips", tmp_path / "clips") == 0
        assert not list((tmp_path / "clips").glob("*.flac"))
        (reason,) = {each["missing"] for each in read_rows(tmp_path / "clips/clips.csv")}
        assert f"were not written: {reason}" in caplog.text
        return reason

    monkeypatch.setattr("harken.store.sounds.holds_speech", lambda *_: True)
    assert "speak" in missing().lower() or "speech" in missing().lower()
    (tmp_path / "wood").rename(tmp_path / "elsewhere")
    assert "out of reach" in missing()


def test_a_station_s_kept_clips_are_written_and_never_collide(tmp_path):
    state, folder = tmp_path / "state", tmp_path / "clips"
    with writing(state, MAY, source="a/b") as scribe:
        scribe.detect(1)
        scribe.unit(5, 7)
        scribe.begin(MAY - timedelta(seconds=9), source="A:B")
        scribe.detect(10)
        scribe.begin(None)
        scribe.detect(3)
    assert export(state, "-o", folder / "clips.csv", "--clips", folder) != 0
    assert export(state, "-o", tmp_path / f"{'long' * 62}.jsonl", "--clips", folder) == 0
    assert len(read_rows(folder / "clips.csv")) == 3
    assert export(state, "--type", "all", "-o", tmp_path / "a.csv", "--clips", folder) == 0
    assert [each["clip"] for each in read_rows(folder / "clips.csv")] == [
        "a-b_20270501T040001+0000_Parmaj_song.flac",
        "a-b_20270501T040005+0000_cluster-7.flac",
        "A-B_20270501T040001+0000_Parmaj_song.2.flac",
        "meadow_unnamed-at-3s_Parmaj_song.flac",
    ]


@given(st.text(max_size=300))
def test_any_text_gives_a_safe_part_of_a_name(text):
    part = name_part(text)
    assert 0 < len(part.encode()) <= 70 and part[0] != "-"
    assert part.isprintable() and not set(part) & set("/\\:*?\"<>|. '$&;")
