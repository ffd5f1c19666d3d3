"""`harken train --base`: a few examples on top of another model."""

import numpy as np
import pytest
import soundfile

import harken
from harken.species.stage import score_signal
from harken_offline.datasets import clip_samples, load_dataset
from harken_offline.evaluation.scoring import score_clips
from tests.support import json_lines, run_harken
from tests.test_pipeline import hear, only

FOLDERS = {"Cisjun_song": "zit", "Cicorn_song": "cicada"}


@pytest.fixture(scope="module")
def few(shared_data, tmp_path_factory):
    """Five clips each of a bird and of an insect that BirdNET lacks; and their unheard clips."""
    clips = load_dataset(shared_data / "nips4b/labels.csv").clips
    folder, unheard = tmp_path_factory.mktemp("few"), {}
    for label, name in [*FOLDERS.items(), (None, "noise")]:
        own = [each for each in clips if (label in each.labels if label else each.is_empty)]
        (folder / name).mkdir()
        for clip in own[:5]:
            (folder / name / clip.path.name).symlink_to(clip.path)
        unheard[name] = own[5:10]
    return folder, unheard


def train(few, output, *options):
    result = run_harken("train", few[0], "-o", output, *options)
    assert result.returncode == 0, result.stderr
    return harken.load_model(output)


def share_detected(part, clips, label):
    column = [each.label for each in part.classes].index(label)
    return score_clips(part, clips)[1][:, column].mean()


def test_five_examples_add_a_class_beside_birdnets_own(few, birdnet, shared_data, tmp_path):
    model = train(few, tmp_path / "local.harken", "--base", birdnet, "--keep-base")
    assert len(model.species.classes) == 6524 and model.clusters
    for name in FOLDERS.values():
        assert share_detected(model.species, few[1][name], name) >= 0.6
        assert share_detected(model.species, few[1]["noise"], name) <= 0.2
    marsh_tit = shared_data / "xeno-canto/xc26578.flac"
    before, after = (
        json_lines(run_harken("analyze", marsh_tit, "--model", each).stdout, "detection")
        for each in (birdnet, tmp_path / "local.harken")
    )
    assert (
        [(m["label"], m["score"]) for m in after]
        == [(m["label"], m["score"]) for m in before]
        != []
    )


def test_joined_features_do_not_depend_on_block_size(few, birdnet, tmp_path):
    model = train(few, tmp_path / "joined.harken", "--base", birdnet, "--join", "birds")
    assert [each.label for each in model.species.classes] == ["cicada", "zit"]
    longest = (max(few[1][name], key=lambda each: each.duration_s) for name in FOLDERS.values())
    samples = np.concatenate(list(map(clip_samples, longest)))
    whole = score_signal(model.species, samples, rate_hz=44_100)
    rankings = only(harken.Ranking, hear(model, samples, cuts=range(0, len(samples), 9000)))
    np.testing.assert_allclose(
        [m.species[0].score for m in rankings], whole.scores.max(1), atol=1e-3
    )
    assert (rankings[0].species[0].label, rankings[-1].species[0].label) == ("zit", "cicada")


def test_our_own_model_is_a_base_too_and_noise_stays_quiet(few, birds, tmp_path):
    model = train(few, tmp_path / "own.harken", "--base", "birds", "--keep-base")
    assert model.species.classes[:-2] == birds.species.classes
    for name in FOLDERS.values():
        assert share_detected(model.species, few[1][name], name) >= 0.6
        assert share_detected(model.species, few[1]["noise"], name) <= 0.2
    noise = np.random.default_rng(5).normal(0, 0.01, 441_000)
    soundfile.write(tmp_path / "noise.wav", np.append(noise, 0 * noise), 44_100)
    result = run_harken("analyze", tmp_path / "noise.wav", "--model", tmp_path / "own.harken")
    assert json_lines(result.stdout, "ranking") and not json_lines(result.stdout, "detection")


def test_evaluate_cross_validates_a_base(few):
    result = run_harken("evaluate", few[0], "--base", "birds", "--n-folds", 3, "--json")
    assert json_lines(result.stdout.replace("{", '{"type":"summary",', 1))[0]["auc"] > 0.85


@pytest.mark.parametrize(
    ("options", "complaint"),
    [(["--keep-base"], "go with --base"), (["--base", "birds", "--recipe", "paper"], "--join")],
)
def test_options_that_do_not_go_together(few, tmp_path, options, complaint):
    result = run_harken("train", few[0], "-o", tmp_path / "m", *options)
    assert result.returncode == 1 and complaint in result.stderr
