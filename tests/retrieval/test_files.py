import csv
import io
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given, reject, settings
from hypothesis import strategies as st

import harken
from harken.retrieval.hits import HIT_COLUMNS
from tests.retrieval.scene import SWEEP_S, scene, starts_s, write_scene
from tests.support import json_lines, run_harken

RISING_S = [3.0, 20.0, 59.9, 90.0]  # the third crosses the edge of a chunk


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    return write_scene(tmp_path_factory.mktemp("example") / "call.wav", [1.0], length_s=3, seed=9)


@pytest.fixture(scope="module")
def card(tmp_path_factory):
    folder = tmp_path_factory.mktemp("search") / "marsh"
    write_scene(folder / "20270501_050000.wav", RISING_S, [10.0, 70.0], length_s=100)
    return folder


def test_the_command_finds_the_sound_in_its_example_and_each_other_once(example, card):
    result = run_harken("search", example, "--in", card, card, "--timezone", "UTC", "--top", 9)
    hits = json_lines(result.stdout.replace("{", '{"type":null,'))
    assert result.returncode == 0 and len(hits) == 9
    assert starts_s(hits[:4]) == RISING_S
    assert [each["score"] for each in hits] == sorted((e["score"] for e in hits), reverse=True)
    assert np.diff(sorted(each["start_s"] for each in hits)).min() > 0.9 * SWEEP_S
    first = min(hits[:4], key=lambda each: each["start_s"])
    assert (first["site"], first["channel"]) == ("marsh", 1)
    assert first["time"].startswith(("2027-05-01T05:00:03.0", "2027-05-01T05:00:02.9"))
    assert first["low_hz"] == pytest.approx(2000, abs=300)


@pytest.mark.parametrize(
    ("scale", "example_hz", "searched_hz"), [(20, 384_000, 250_000), (0.02, 500, 8000)]
)
def test_any_time_scale_and_any_two_rates(tmp_path, scale, example_hz, searched_hz):
    call = scene([1 / scale], length_s=3 / scale, rate_hz=example_hz, scale=scale, seed=1)
    times_s = [np.array(each) / scale for each in ([1, 4], [2.5, 5])]
    options = {"length_s": 6 / scale, "rate_hz": searched_hz, "scale": scale}
    path = write_scene(tmp_path / "a.wav", *times_s, **options)
    box = {} if scale > 1 else {"start": 1 / scale, "end": 1.15 / scale}
    hits = harken.search(call, path, rate_hz=example_hz, top=2, **box)
    assert sorted(each.start_s * scale for each in hits) == pytest.approx([1, 4], abs=0.1)


def test_a_sound_on_two_channels_is_one_hit(example, tmp_path):
    sides = [scene(each, length_s=8, seed=n) for n, each in enumerate([[2.0], [2.0, 5.0]])]
    soundfile.write(tmp_path / "stereo.wav", np.column_stack(sides), 22_050)
    hits = harken.search(example, tmp_path, top=3)
    assert starts_s(hits[:2]) == [2, 5] and hits[2].score < hits[1].score / 2
    assert max(hits[:2], key=lambda each: each.start_s).channel == 2


def test_several_examples_each_with_its_box(card):
    (path,) = card.iterdir()
    hits = harken.search([path, path], card, start=[3, 10], end=[3.3, 10.3], top=6)
    assert starts_s(hits) == sorted([*RISING_S, 10, 70])
    assert starts_s(hits[:2]) == [3, 10]


def test_answers_in_the_table_of_hits_rerank(example, card, tmp_path):
    search = ("search", example, "--in", card, "--format", "csv", "--top", 1000)
    rows = list(csv.DictReader(io.StringIO(run_harken(*search).stdout)))
    words = {3: "No", 20: "n", 60: "0", 10: "YES"}
    for wanted_s, word in words.items():
        min(rows, key=lambda row: abs(float(row["start_s"]) - wanted_s))["answer"] = word
    with (answers := tmp_path / "answers.csv").open("w") as file:
        csv.writer(file, delimiter=";").writerows([[*HIT_COLUMNS, "Answer"]])
        csv.writer(file, delimiter=";").writerows(row.values() for row in rows)
    found_s = [round(each.start_s) for each in harken.search(example, card, answers=answers)]
    assert found_s[0] == 10 and not {3, 20, 60} & set(found_s[:10])
    assert 70 in found_s[:4] and 90 not in found_s[: found_s.index(70)]  # neither was answered


def test_an_output_follows_the_rule_for_replacing_files(example, card, tmp_path):
    search = ("search", example, "--in", card, "--top", 4, "-o", tmp_path / "a.selections.txt")
    assert [run_harken(*search).returncode for _ in range(2)] == [0, 0]
    rows = list(csv.DictReader(io.StringIO(search[-1].read_text()), delimiter="\t"))
    assert sorted(round(float(row["Begin Time (s)"]), 1) for row in rows) == RISING_S
    assert Path(rows[0]["Begin Path"]).parent == card
    search[-1].write_text("my own notes")
    assert "changed since" in run_harken(*search).stderr
    assert search[-1].read_text() == "my own notes"


def test_bad_files_are_reported_and_the_rest_is_searched(example, tmp_path):
    write_scene(tmp_path / "good.wav", [2.0], length_s=5)
    soundfile.write(tmp_path / "silent.wav", np.zeros(9000), 22_050)
    soundfile.write(tmp_path / "tiny.wav", np.full(3, 0.1), 22_050)
    soundfile.write(tmp_path / "nan.wav", np.full(9000, np.nan), 22_050, "FLOAT")
    (tmp_path / "bad.wav").write_text("no audio")
    hits = harken.search(example, tmp_path, top=1)
    assert starts_s(hits) == [2] and ["bad.wav" in each for each in hits.problems] == [True]
    with pytest.raises(harken.HarkenError, match="is silent"):
        harken.search(tmp_path / "silent.wav", tmp_path)
    assert harken.search(example, tmp_path / "silent.wav") == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": 2, "end": 1}, "end must come after"),
        ({"start": 9}, "before the start"),
        ({"start": float("nan")}, "count from 0"),
        ({"low": 900, "high": 800}, "must lie above"),
        ({"low": 20_000}, "holds nothing above"),
        ({"channel": 2}, "only 1 channel"),
        ({"start": [1, 2]}, "once for each"),
        ({"top": 10**6}, "at most"),
        ({"state": "state"}, "either"),
        ({"answers": [{"file": "a", "start_s": 0, "end_s": 1, "answer": "owl"}]}, "yes or no"),
        ({"answers": [{"file": "a", "start_s": 0, "end_s": 1, "ok": "no"}]}, "no row has"),
        ({"answers": [{"file": "a", "start_s": "x", "end_s": 1, "answer": "no"}]}, "each needs"),
    ],
)
def test_bad_options_name_their_cause(example, card, options, message):
    with pytest.raises(harken.HarkenError, match=message):
        harken.search(example, card, **options)


def test_a_faint_owl_finds_the_owls_of_other_files(shared_data):
    folder = shared_data / "boobook"
    with (folder / "events.csv").open() as file:
        calls = list(csv.DictReader(file))
    box = zip(
        ("start", "end", "low", "high"), ("start_s", "end_s", "low_hz", "high_hz"), strict=True
    )
    call = calls[len(calls) // 2]
    hits = harken.search(folder / call["file"], folder, **{name: call[c] for name, c in box})
    are_owls = [
        any(
            hit.file.endswith(each["file"]) and abs(float(each["start_s"]) - hit.start_s) < 0.5
            for each in calls
        )
        for hit in hits
        if not hit.file.endswith(call["file"])
    ]
    assert sum(are_owls[:20]) >= 16


def test_scores_are_low_where_the_sound_is_absent(example, card, tmp_path):
    absent = harken.search(example, write_scene(tmp_path / "a.wav", [], [9.0], length_s=60))
    assert absent[0].score < 0.5 < harken.search(example, card)[0].score


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    rate_hz=st.sampled_from([250, 8000, 44_100, 500_000]),
    start=st.floats(0, 1),
    length=st.floats(1e-4, 1),
    low=st.floats(0, 0.5),
    width=st.floats(1e-6, 0.5),
)
def test_any_box_gives_hits_inside_the_file_or_a_message(card, rate_hz, start, length, low, width):
    samples = np.random.default_rng(0).normal(0, 0.1, 60_000)
    length_s, (path,) = len(samples) / rate_hz, card.iterdir()
    box = {"start": start * length_s, "end": (start + length) * length_s, "low": low * rate_hz}
    short = write_scene(path.parents[1] / "short.wav", [1.0], length_s=3)
    try:
        hits = harken.search(samples, short, rate_hz=rate_hz, high=(low + width) * rate_hz, **box)
    except harken.HarkenError:
        reject()  # so that the test fails if every box is refused
    assert all(0 <= each.start_s < each.end_s <= 3 and 0 <= each.score <= 1 for each in hits)


def test_a_syllable_that_is_cut_close_finds_its_kind(shared_data):
    folder = shared_data / "finch-gy6or6"
    with (folder / "events.csv").open() as file:
        events = list(csv.DictReader(file))
    own, other = sorted({each["file"] for each in events})[:2]
    (samples, rate_hz), n_right = soundfile.read(folder / own), 0
    for label in "abcdefghjk":
        for row in [each for each in events if (each["file"], each["label"]) == (own, label)][:3]:
            cut = samples[slice(*(round(float(row[at]) * rate_hz) for at in ("start_s", "end_s")))]
            (hit,) = harken.search(cut, folder / other, rate_hz=rate_hz, top=1)
            n_right += any(
                float(each["start_s"]) < (hit.start_s + hit.end_s) / 2 < float(each["end_s"])
                for each in events
                if (each["file"], each["label"]) == (other, label)
            )
    assert n_right >= 21  # of 30, where chance gives 3


def test_the_answers_of_every_round_count(example, card, tmp_path):
    (path,), options = card.iterdir(), []
    for number, answers in enumerate([{3: "no", 20: "no"}, {90: "no", 20: "yes"}]):
        lines = [f"{path},{at_s},{at_s + SWEEP_S},{word}" for at_s, word in answers.items()]
        table = tmp_path / f"{number}.csv"
        table.write_text("\n".join(["file,start_s,end_s,answer", *lines]))
        options += ["--answers", table]
    result = run_harken("search", example, "--in", card, "--format", "csv", *options)
    found_s = [float(row["start_s"]) for row in csv.DictReader(io.StringIO(result.stdout))]
    assert found_s[0] == pytest.approx(20, abs=0.1)
    assert not any(abs(each - refused_s) < 0.1 for each in found_s for refused_s in (3, 90))


def test_an_answer_stays_on_its_channel(example, tmp_path):
    sides = [scene([2.0], length_s=8), scene([], [2.0], length_s=8, seed=1)]
    soundfile.write(path := tmp_path / "stereo.wav", np.column_stack(sides), 22_050)
    yes = {"File": path, "channel": 2.0, "start_s": "2", "end_s": "2.3", "Answer": "yes"}
    (hit,) = harken.search(example, path, answers=[yes], top=1)
    assert (hit.channel, hit.score) == (2, 1)


def test_several_arrays_or_no_path_get_a_message(card):
    with pytest.raises(harken.HarkenError, match="unequal lengths"):
        harken.search([np.ones(900), np.ones(800)], card, rate_hz=8000)
    with pytest.raises(harken.HarkenError, match="give paths"):
        harken.search(None, card)


@pytest.mark.parametrize("scale", [1, 0.1])  # a low sound is searched for at a lower rate
@pytest.mark.parametrize("example_s", [0.6, 3])  # a close cut gets stand-in background
def test_a_recorders_dc_offset_changes_no_hit(tmp_path, scale, example_s):
    def hits(offset):
        call = scene([0.2 / scale], length_s=example_s / scale, scale=scale, seed=1) / 10
        times_s = [np.array(each) / scale for each in ([1, 4], [2.5, 5])]
        searched = scene(*times_s, length_s=6 / scale, scale=scale) / 10
        soundfile.write(tmp_path / "a.wav", searched + offset, 22_050, "FLOAT")
        found = harken.search(call + offset, tmp_path / "a.wav", rate_hz=22_050, top=2)
        return np.array(sorted((each.start_s * scale, each.score) for each in found))

    assert hits(0)[:, 0] == pytest.approx([1, 4], abs=0.1)
    assert hits(0.3) == pytest.approx(hits(0), abs=0.01)


@pytest.mark.parametrize("name", ["undated.wav", "20270501_050000.wav"])
def test_a_copy_repeats_no_hit_and_takes_the_answers_to_its_original(tmp_path, name):
    path = write_scene(tmp_path / "card" / name, [2.0, 5.0, 8.0], length_s=10)
    shutil.copy(path, tmp_path / f"a copy of {name}")
    box = {"start": 2, "end": 2 + SWEEP_S, "top": 3}
    own, refused, other = harken.search(path, path.parent, **box)
    assert starts_s(harken.search(path, tmp_path, **box)) == [2, 5, 8]
    hits = harken.search(path, tmp_path, answers=[refused | {"answer": "no"}], **box)
    assert (hits[0].start_s, hits[0].score, hits[1].start_s) == (own.start_s, 1, other.start_s)
    assert refused.start_s not in [each.start_s for each in hits]


def test_answers_follow_a_card_that_moved_and_go_to_no_other_site(example, tmp_path):
    for seed, site in enumerate(["north", "south"]):
        write_scene(tmp_path / "cards" / site / "a.wav", [2.0], length_s=4, seed=seed)
    hits = harken.search(example, tmp_path / "cards", top=2)
    answers = [each | {"answer": "no"} for each in hits if each.site == "north"]

    def sites_with_the_sound(folder):
        hits = harken.search(example, folder, answers=answers)
        return [each.site for each in hits if abs(each.start_s - 2) < 0.1]

    archive = (tmp_path / "cards").rename(tmp_path / "archive")
    assert sites_with_the_sound(archive) == sites_with_the_sound(archive / "south") == ["south"]
