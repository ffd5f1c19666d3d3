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


@pytest.fixture
def cards(shared_data, tmp_path):
    """Two cards, each with its own recording under one name."""
    for card, clip in zip("AB", sorted((shared_data / "nips4b/audio").iterdir())[1:], strict=False):
        (tmp_path / "cards" / card).mkdir(parents=True)
        shutil.copy(clip, tmp_path / "cards" / card / "dawn.flac")
    return tmp_path / "cards"


@pytest.mark.parametrize("output", ["-o all.csv", "-o all.csv --state s", "--report report"])
def test_analyze_keeps_a_whole_result_when_a_card_is_missing(run, cards, tmp_path, output):
    command = f"analyze cards {output}"
    assert run(command) is None
    cards.rename(tmp_path / "moved")
    assert run(f"analyze moved {output}") is None
    cards.mkdir()
    (tmp_path / "moved/A").rename(cards / "A")
    assert "lacks 1 of its 2 recordings" in run(command)
    (tmp_path / "moved/B").rename(cards / "B")
    assert run(command) is None


@pytest.mark.parametrize("output", ["all.jsonl", "each/"])
def test_damage_found_on_the_way_keeps_both_results(run, cards, tmp_path, output):
    assert run(f"analyze cards -o {output}") is None
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.jsonl")}
    recording = cards / "A/dawn.flac"
    recording.write_bytes(recording.read_bytes()[: recording.stat().st_size // 2])
    assert "This run's result is in" in run(f"analyze cards -o {output}")
    assert len(list(tmp_path.rglob("new-1-*.jsonl"))) == 1
    assert all(path.read_bytes() == old for path, old in before.items() if "B" not in path.parts)


def test_a_table_for_one_recording_is_not_replaced_by_anothers(run, cards):
    assert run("analyze cards/A -o out/") is None
    assert run("analyze cards/A --threshold 0.9 -o out/") is None
    assert "a recording that this run lacks" in run("analyze cards/B -o out/")
    assert run("analyze cards/B --state s") is None
    assert "a recording that this run lacks" in run("export --state s -o out/")
    for card in "AB":  # a file that is named outright may hold another job's result next time
        assert run(f"analyze cards/{card} -o scratch.csv") is None


def test_hand_labels_and_lists_stop_a_run_before_anything_is_written(run, cards, tmp_path):
    (cards / "B/dawn.audacity.txt").write_text("1\t2\tmine\n")
    assert "no record of writing it" in run("analyze cards --format audacity -o cards")
    assert [path.name for path in cards.rglob("*.*") if path.suffix != ".flac"] == [
        "dawn.audacity.txt"
    ]
    (tmp_path / "list.csv").write_text("Parus major\n")
    assert run("analyze cards --state s") is None
    for command in ("analyze cards", "export --state s"):
        assert "one of the inputs" in run(f"{command} --species list.csv -o list.csv")
    for options in ("", "--type effort", "--since 2027-01-01"):
        assert "no record" in run(f"export --state s {options} -o list.csv")
        assert run(f"export --state s {options} -o table.csv") is None
