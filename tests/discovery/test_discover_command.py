import base64
import csv
import io
import re
import shutil

import numpy as np
import pytest
import soundfile
from sklearn.metrics import adjusted_rand_score

from harken.cli import main
from harken.model.file import fingerprint, load_model, save_model
from harken.pipeline.stream import Pipeline
from harken_offline.cli.discover import COVARIANCES
from harken_offline.datasets import read_events
from harken_offline.mixtures import PAPER_MODELS
from tests.clusters.sounds import RATE_HZ, sing
from tests.web.looks import report_flaws

AWKWARD_NAME = "=<b>$x$ & co.wav"


def discover(*arguments):
    return main(["discover", "--sweeps", "6", "--runs", "1", *map(str, arguments)])


def rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def songs(tmp_path_factory):
    """Two recordings, a file that is not audio, and the true units."""
    folder = tmp_path_factory.mktemp("songs")
    events = []
    for seed, name in enumerate([AWKWARD_NAME, "day 2/song.flac"]):
        samples, spans = sing("aabc" * 12, seed=seed)
        (folder / name).parent.mkdir(exist_ok=True)
        soundfile.write(folder / name, samples, RATE_HZ)
        events += [(name, *span) for span in spans]
    (folder / "notes.wav").write_text("not audio")
    with (folder / "events.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("file", "start_s", "end_s", "label"), *events])
    return folder


@pytest.fixture(scope="module")
def report(songs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    assert discover(songs, "-o", folder / "song.harken", "--report", folder) == 0
    return folder


def test_raw_audio_gives_the_notes_and_their_kinds(songs, report):
    truth, found = rows(songs / "events.csv"), rows(report / "units.csv")
    assert list(found[0]) == ["file", "start_s", "end_s", "cluster", "low_hz", "high_hz", "peak_hz"]
    starts_s = [[float(row["start_s"]) for row in table] for table in (truth, found)]
    np.testing.assert_allclose(*starts_s, atol=0.02)
    assert adjusted_rand_score([r["label"] for r in truth], [r["cluster"] for r in found]) == 1
    assert {row["file"] for row in found} == {f"./{AWKWARD_NAME}", "day 2/song.flac"}


def test_the_daemon_hears_what_the_report_says(songs, report):
    pipeline = Pipeline(load_model(report / "song.harken"), rate_hz=RATE_HZ)
    messages = pipeline.push(soundfile.read(songs / "day 2/song.flac")[0]) + pipeline.finish()
    expected = [row for row in rows(report / "units.csv") if row["file"] == "day 2/song.flac"]
    assert [each.cluster for each in messages] == [int(row["cluster"]) for row in expected]
    ends_s = [float(row["end_s"]) for row in expected]
    assert [each.end_s for each in messages] == pytest.approx(ends_s, abs=2e-4)


def test_the_page_holds_its_sounds_and_keeps_names_as_text(report):
    page = (report / "index.html").read_text()
    assert "<b>$x$" not in page
    assert "&lt;b&gt;$x$" in page
    assert all(source.startswith("data:") for source in re.findall(r'src="([^"]*)', page))
    sounds = re.findall(r"data:audio/mpeg;base64,([^\"]*)", page)
    assert len(sounds) == 18
    assert np.abs(soundfile.read(io.BytesIO(base64.b64decode(sounds[0])))[0]).max() > 0.5
    assert 'class="flag"' not in page
    assert report_flaws(page) == []


def test_transitions_and_labels_describe_the_song(songs, report):
    from_a = [row for row in rows(report / "transitions.csv") if row["from"] == "1"]
    assert [(row["count"], row["probability"]) for row in from_a] == [("24", "0.5")] * 2
    for suffix in ("selections", "audacity"):
        path = report / f"cluster-labels/day 2/song.{suffix}.txt"
        (events,) = read_events(path, audio_folder=songs).values()
        assert [event.label for event in events[:2]] == ["1", "1"]
        assert len(events) == 48


def test_given_boundaries_come_back_exactly_and_their_labels_are_ignored(songs, tmp_path):
    table = tmp_path / "moved.csv"
    table.write_text(re.sub(r",[abc]$", ",same", (songs / "events.csv").read_text(), flags=re.M))
    model = tmp_path / "m.harken"
    assert discover(songs, "--events", songs / "events.csv", "-o", model) == 0
    with_labels = model.read_bytes()
    assert discover(songs, "--events", table, "-o", model, "--report", tmp_path) == 0
    assert model.read_bytes() == with_labels
    given, found = rows(table), rows(tmp_path / "units.csv")
    assert [(r["start_s"], r["end_s"]) for r in found] == [
        (r["start_s"], r["end_s"]) for r in given
    ]


def test_a_base_model_keeps_its_species_part_and_shares_its_front_end(songs, tmp_path):
    assert discover(songs, "--model", "birds", "-o", tmp_path / "both.harken") == 0
    base, model = load_model("birds"), load_model(tmp_path / "both.harken")
    assert fingerprint(model.species) == fingerprint(base.species)
    assert model.clusters.front_end == base.species.front_end


def test_each_channel_is_heard_apart(tmp_path):
    left, right = sing("a" * 20)[0], sing("b" * 20, seed=1)[0]
    soundfile.write(tmp_path / "two.wav", np.column_stack([left, right]), RATE_HZ)
    assert discover(tmp_path / "two.wav", "-o", tmp_path / "m.harken", "--report", tmp_path) == 0
    pairs = {(row["channel"], row["cluster"]) for row in rows(tmp_path / "units.csv")}
    assert pairs in ({("1", "1"), ("2", "2")}, {("1", "2"), ("2", "1")})


def test_frames_mark_the_noise_as_background(tmp_path):
    samples = np.concatenate([sing("abc", seed=seed, spacing_s=0.6)[0] for seed in range(10)])
    soundfile.write(tmp_path / "a.wav", samples, RATE_HZ)
    assert discover(tmp_path, "--frames", "-o", tmp_path / "m.harken", "--report", tmp_path) == 0
    assert load_model(tmp_path / "m.harken").clusters.mixture.n_dimensions == 13
    page = (tmp_path / "index.html").read_text()
    assert re.findall(r'<h3 id="cluster-(\d+)">.*\n<span class="flag"', page) == ["1"]


@pytest.mark.parametrize(
    "options",
    [
        ["--covariance", "eii"],
        ["--method", "em-ml", "--covariance", "VEI"],
        ["--method", "em-map", "--clusters", "3"],
    ],
)
def test_other_estimators_find_the_three_notes(songs, tmp_path, options):
    assert discover(songs, *options, "-o", tmp_path / "m.harken") == 0
    counts = load_model(tmp_path / "m.harken").clusters.mixture.clusters.count
    assert counts == pytest.approx([48, 24, 24], abs=1)


def test_every_covariance_model_of_the_paper_is_offered():
    assert set(COVARIANCES) == set(PAPER_MODELS)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("silence.wav -o m.harken", "found 0 sound units"),
        ("silence.wav --frames -o m.harken", "found 0 frames"),
        ("header.wav -o m.harken", "holds no audio"),
        ("text.wav -o m.harken", "not audio"),
        ("silence.wav -o silence.wav", "-o names the model"),
        ("silence.wav -o .", "is a folder"),
        ("silence.wav -o m.harken --report text.wav", "not a folder"),
        ("silence.wav -o m.harken --clusters 3", "needs --method"),
        ("silence.wav -o m.harken --events units.csv", "ends at 3 s"),
        ("silence.wav -o m.harken --report .", "no record of writing it"),
        ("silence.wav -o m.harken --events other.csv", "has no events for the audio given"),
    ],
)
def test_bad_input_names_its_cause(tmp_path, monkeypatch, caplog, arguments, cause):
    monkeypatch.chdir(tmp_path)
    soundfile.write("silence.wav", np.zeros(3 * RATE_HZ), RATE_HZ)
    soundfile.write("header.wav", np.zeros(0), RATE_HZ)
    (tmp_path / "text.wav").write_text("not audio")
    (tmp_path / "units.csv").write_text("file,start_s,end_s\nsilence.wav,1000,1200\n")
    (tmp_path / "other.csv").write_text("file,start_s,end_s\nelsewhere.wav,1,2\n")
    assert discover(*arguments.split()) == 1
    assert cause in caplog.records[-1].getMessage()
    assert not (tmp_path / "m.harken").exists()


def test_the_output_keeps_its_species_part_and_must_be_a_model(songs, tmp_path):
    save_model(birds := load_model("birds"), tmp_path / "mine.harken")
    assert discover(songs, "-o", tmp_path / "mine.harken") == 0
    mine = load_model(tmp_path / "mine.harken")
    assert fingerprint(mine.species) == fingerprint(birds.species)
    assert fingerprint(mine.clusters) != fingerprint(birds.clusters)
    (tmp_path / "labels.csv").write_text("file,labels")
    assert discover(songs, "-o", tmp_path / "labels.csv") == 1
    assert (tmp_path / "labels.csv").read_text() == "file,labels"


def test_a_copy_of_a_recording_adds_no_units(songs, report, tmp_path):
    shutil.copytree(songs, tmp_path / "songs")
    samples, rate_hz = soundfile.read(songs / "day 2/song.flac", dtype="int16")
    soundfile.write(tmp_path / "songs/spare.wav", samples, rate_hz)
    assert discover(tmp_path / "songs", "-o", tmp_path / "m.harken", "--report", tmp_path) == 0
    assert rows(tmp_path / "units.csv") == rows(report / "units.csv")


def test_a_span_given_twice_or_for_two_copies_is_one_unit(tmp_path):
    samples, spans = sing("ab" * 6)
    lines = ["file,start_s,end_s"]
    for name, marked in [("a.wav", 2 * spans[:8]), ("b.wav", spans[4:])]:
        soundfile.write(tmp_path / name, samples, RATE_HZ)
        lines += [f"{name},{span[0]},{span[1]}" for span in marked]
    (tmp_path / "events.csv").write_text("\n".join(lines))
    options = ["--events", tmp_path / "events.csv", "--report", tmp_path / "report"]
    assert discover(tmp_path, "-o", tmp_path / "m.harken", *options) == 0
    found = [(row["file"], float(row["start_s"])) for row in rows(tmp_path / "report/units.csv")]
    assert found == [("a.wav", span[0]) for span in spans]


def test_a_second_run_leaves_only_the_earlier_labels_that_were_edited(songs, tmp_path):
    output, labels = (
        ["-o", tmp_path / "m.harken", "--report", tmp_path],
        tmp_path / "cluster-labels",
    )
    assert discover(songs / "day 2", *output) == 0
    assert (labels / "song.selections.txt").exists()
    (labels / "song.audacity.txt").write_text("1\t2\tmine\n")
    assert discover(songs, *output) == 0
    assert {path.relative_to(labels).as_posix() for path in labels.rglob("song.*.txt")} == {
        "song.audacity.txt",
        "day 2/song.audacity.txt",
        "day 2/song.selections.txt",
    }
