"""`harken train` and `harken evaluate`, run in this process to import torch only once."""

import csv
import json

import numpy as np
import pytest

from harken.cli import main
from harken.model.file import load_model
from harken_offline.recipes.paper import PaperRecipe, PaperTrainer
from tests.labelled_audio import PITCHES_HZ, QUICK_RECIPE, write_sound
from tests.support import json_lines, run_harken
from tests.web.looks import report_flaws

AWKWARD = "=<b>$high^$"


def harken(*arguments):
    return main([str(argument) for argument in arguments])


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    rows = ["file,labels,fold"]
    for number, label in enumerate([*PITCHES_HZ, ""] * 6):
        write_sound(folder / f"{number}.wav", [PITCHES_HZ[label]] if label else [], seed=number)
        rows.append(f"{number}.wav,{label.replace('high', AWKWARD)},{number // 8}")
    (folder / "labels.csv").write_text("\n".join(rows))
    (folder / "classes.csv").write_text(
        f"label,scientific_name\nlow,Bubo bubo\nmiddle,Bubo bubo\n{AWKWARD},Pica pica\n"
    )
    (folder / "quick.toml").write_text(QUICK_RECIPE)
    return folder


@pytest.fixture(scope="module")
def model(data):
    path = data / "new" / "chirps.harken"
    options = ["--classes", data / "classes.csv", "--recipe", data / "quick.toml", "-o", path]
    assert harken("train", data / "labels.csv", *options) == 0
    return path


def read_scores(path):
    header, *rows = csv.reader(path.read_text().splitlines())
    return header, {name: np.array(scores, float) for name, *scores in rows}


def test_evaluate_gives_the_scores_that_the_daemon_gives(data, model, tmp_path):
    assert harken("evaluate", data, "--model", model, "--scores", tmp_path / "scores.csv") == 0
    header, scores = read_scores(tmp_path / "scores.csv")
    assert header == ["file", "low", "middle", f"'{AWKWARD}"]
    output = run_harken("analyze", data / "1.wav", "--model", model).stdout
    best = json_lines(output, "ranking")[-1]["species"][0]
    assert (best["label"], best["scientific_name"]) == ("middle", "Bubo bubo")
    assert best["score"] == pytest.approx(scores["1.wav"][1], abs=1e-3)


def test_a_model_is_scored_by_scientific_name(data, model, tmp_path, capsys):
    table = tmp_path / "recordings.csv"
    table.write_text(
        "file,common_name,scientific_name\n"
        "0.wav,Owl,Bubo bubo\n1.wav,Owl,bubo bubo\n2.wav,Owl,Bubo bubo\n3.wav,Jay,Garrulus\n"
    )
    assert harken("evaluate", table, "--audio", data, "--model", model, "--json") == 0
    output = capsys.readouterr()
    summary = json.loads(output.out)
    assert [result["label"] for result in summary["classes"]] == ["Bubo bubo", "Pica pica"]
    assert (summary["top_1"], summary["n_empty_clips"]) == (2 / 3, 0)
    assert "the model lacks, so not scored: 'Garrulus'" in output.err


def test_cross_validation_hides_each_fold_reports_and_resumes(data, tmp_path, capsys, monkeypatch):
    trained_on, fit = [], PaperTrainer.fit

    def spy(trainer, dataset):
        trained_on.append({clip.columns["fold"] for clip in dataset.clips})
        return fit(trainer, dataset)

    monkeypatch.setattr(PaperTrainer, "fit", spy)
    command = ["evaluate", data, "--recipe", data / "quick.toml", "--folds", "fold", "--json"]
    command += ["--cache", tmp_path / "cache", "--scores", tmp_path / "scores.csv"]
    assert harken(*command, "--only", "1") == 0
    assert json.loads(capsys.readouterr().out)["n_clips"] == 8
    assert harken(*command, "--report", tmp_path / "report") == 0
    assert trained_on == [{"0", "2"}, {"1", "2"}, {"0", "1"}]

    summary = json.loads(capsys.readouterr().out)
    assert (summary["auc"], summary["top_1"], summary["precision"]) == (1, 1, 1)
    assert (summary["n_empty_clips"], summary["n_empty_clips_detected"]) == (6, 0)
    assert json.loads((tmp_path / "report/summary.json").read_text()) == summary
    assert list(read_scores(tmp_path / "scores.csv")[1]) == [f"{n}.wav" for n in range(24)]
    page = (tmp_path / "report/index.html").read_text()
    assert all(f'class="{each}"' in page for each in ("bars", "row-name", "filters"))
    assert report_flaws(page) == []
    assert AWKWARD not in page and "=&lt;b&gt;$high^$" in page

    assert harken(*command, "--only", "1", "--seed", "1", "--scores", tmp_path / "one.csv") == 0
    assert len(trained_on) == 4


def test_an_interrupted_run_leaves_the_old_model(data, model, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    before = model.read_bytes()
    monkeypatch.setattr(PaperRecipe, "prepare", interrupt)
    assert harken("train", data, "--recipe", "paper", "-o", model) == 130
    assert model.read_bytes() == before


def test_retraining_keeps_the_cluster_part(data, tmp_path):
    path = tmp_path / "both.harken"
    assert harken("discover", data, "-o", path) == 0
    assert harken("train", data, "--recipe", data / "quick.toml", "-o", path) == 0
    assert load_model(path).clusters and load_model(path).species


def test_no_output_replaces_an_input(data, model, caplog):
    table = data / "labels.csv"
    before = table.read_bytes()
    assert harken("train", table, "--recipe", "paper", "-o", table) == 1
    assert harken("evaluate", table, "--model", model, "--scores", table) == 1
    assert table.read_bytes() == before
    assert caplog.text.count("choose another output") == 2


def test_check_lists_problems_and_trains_nothing(data, tmp_path, capsys):
    (tmp_path / "labels.csv").write_text("file,labels\n0.wav,owl\n1.wav,owl\ngone.wav,owl\n")
    assert harken("train", tmp_path, "--audio", data, "--check") == 1
    assert "problem: labels.csv: gone.wav: no such audio file" in capsys.readouterr().err
    assert harken("train", data, "--check") == 0


def test_retraining_refuses_an_option_that_it_would_not_use(tmp_path, caplog):
    (tmp_path / "harken.sqlite").touch()
    assert harken("train", tmp_path, "--min-examples", 20) == 1
    assert "not --min-examples" in caplog.text
