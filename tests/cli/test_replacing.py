"""Every command that writes follows the rule for replacing files."""

import shutil
import zipfile

import pytest

from harken.cli import main
from harken.model.file import model_path


@pytest.fixture
def run(caplog, monkeypatch, tmp_path):
    """Runs a command line in `tmp_path`, and returns its complaint if it fails."""
    monkeypatch.chdir(tmp_path)

    def run(command):
        caplog.clear()
        return (caplog.text or "failed") if main(command.split()) else None

    return run


@pytest.fixture
def labelled(shared_data, tmp_path):
    clips = sorted((shared_data / "nips4b/audio").iterdir())[:8]
    (tmp_path / "data").mkdir()
    rows = ["file,label,fold"]
    for number, clip in enumerate(clips):
        shutil.copy(clip, tmp_path / f"data/{number}.flac")
        rows.append(f"{number}.flac,{('Sylmel_song', 'Erirub_call')[number % 2]},{number // 4}")
    (tmp_path / "data/labels.csv").write_text("\n".join(rows))
    return tmp_path / "data"


def test_evaluate_keeps_labels_edits_and_whole_results(run, labelled, tmp_path):
    command = "evaluate data --base birds --folds fold --scores"
    assert "no record" in run(f"{command} data/labels.csv")
    assert run(f"{command} scores.csv") is None
    whole = (tmp_path / "scores.csv").read_bytes()
    assert "lacks 4 of its 8" in run(f"{command} scores.csv --only 1")
    (labelled / "0.flac").rename(tmp_path / "away.flac")
    assert "lacks 1 of its 8" in run(f"{command} scores.csv")
    assert (tmp_path / "scores.csv").read_bytes() == whole
    (tmp_path / "index.html").write_text("my site")
    assert "index.html" in run("evaluate data --model birds --report .")


def test_train_keeps_a_model_of_more_audio_and_one_that_was_edited(run, labelled, tmp_path):
    command = "train data --base birds -o pond.harken"
    shutil.copy(model_path("birds"), tmp_path / "pond.harken")
    assert run(command) is None
    (labelled / "0.flac").write_bytes(b"damaged")
    assert "lacks 1 of its 8" in run(command)
    with zipfile.ZipFile(tmp_path / "pond.harken", "a") as archive:
        archive.writestr("notes.txt", "tuned for the pond")
    assert "changed since" in run(command)
    assert "changed since" in run("discover data -o pond.harken")
    assert "changed since" in run("import onnx net.onnx --labels labels.txt -o pond.harken")


def test_discover_keeps_corrected_labels(run, labelled, tmp_path):
    command = "discover data -o m.harken --report out --method em-map --clusters 2 --runs 1"
    assert run(command) is None
    (labelled / "0.flac").rename(tmp_path / "away.flac")
    assert "lacks 1 of its 8" in run(command)
    (tmp_path / "away.flac").rename(labelled / "0.flac")
    with (track := tmp_path / "out/cluster-labels/3.audacity.txt").open("a") as file:
        file.write("1\t2\tcorrected\n")
    assert "3.audacity.txt: has been changed" in run(command)
    track.unlink()
    assert run(command) is None
