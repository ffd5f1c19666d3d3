from functools import partial

import msgspec
import numpy as np
import pytest
import torch
from msgspec.structs import replace

from harken.errors import HarkenError
from harken.features import NIPS4B
from harken.model.file import fingerprint
from harken_offline.datasets import load_dataset
from harken_offline.encoders.autoencoder import train_autoencoder
from harken_offline.evaluation.scoring import score_clips
from harken_offline.export import export_module
from harken_offline.recipes import load_recipe
from harken_offline.recipes.paper.encoder import (
    FourierConvolution,
    PatchSampler,
    PolarityConvolution,
)
from harken_offline.reports.species import first_filters
from tests.labelled_audio import QUICK_RECIPE, write_class_folders, write_sound


@pytest.fixture
def recipe(tmp_path):
    (tmp_path / "quick.toml").write_text(QUICK_RECIPE)
    return load_recipe(str(tmp_path / "quick.toml"))


def train(recipe, dataset, **changes):
    return msgspec.structs.replace(recipe, **changes).prepare(dataset.without_labels()).fit(dataset)


def test_patches_are_normalised_and_never_span_two_clips():
    rising = np.arange(12, dtype=np.float32)[:, None] * np.ones(2, np.float32)
    patches = PatchSampler([rising, 100 + 3 * rising], patch_frames=10, seed=0)(50)
    ramp = (np.arange(10) - 4.5) / np.arange(10).std()
    np.testing.assert_allclose(patches, np.tile(ramp.repeat(2), (50, 1)), atol=1e-3)


def test_the_autoencoder_learns_to_remove_noise():
    random = np.random.default_rng(0)
    shapes = random.standard_normal((3, 40))

    def draw(n):
        return (random.random((n, 3)) @ shapes).astype(np.float32)

    autoencoder = train_autoencoder(draw, n_units=16, n_patches=80_000, learning_rate=0.01)
    clean = torch.tensor(draw(200))
    noisy = clean + 0.2 * torch.tensor(random.standard_normal((200, 40), np.float32))
    assert (autoencoder(noisy) - clean).std() < 0.1


def test_one_convolution_gives_both_polarities_of_equation_1():
    torch.manual_seed(0)
    filters, bias, frames = torch.randn(3, 2, 4), torch.randn(3), torch.randn(9, 2)
    steps = PolarityConvolution(filters, bias, torch.zeros(2), stride_frames=1)(frames)
    assert steps.shape == (6, 6)
    for step in range(6):
        response = (filters * frames[step : step + 4].T).sum(dim=(1, 2))
        wanted = torch.cat([(response + bias).relu(), (-response + bias).relu()])
        torch.testing.assert_close(steps[step], wanted)


@pytest.mark.parametrize("labels", [("low", "middle", "high", "noise"), ("high", "noise")])
def test_five_examples_a_class_at_mixed_rates_detect_new_clips(tmp_path, recipe, labels):
    rates = (8000, 16_000)
    part = train(recipe, load_dataset(write_class_folders(tmp_path / "a", labels, rates=rates)))
    new = load_dataset(write_class_folders(tmp_path / "b", labels, n_each=2, seed=99, rates=rates))
    assert part.front_end.rate_hz == 8000
    assert np.array_equal(score_clips(part, new.clips)[1], new.targets())


@pytest.mark.parametrize("features", ["small", "raw"])
def test_a_clip_shorter_than_a_patch_trains_and_scores(tmp_path, recipe, features):
    write_class_folders(tmp_path / "data", ["low", "noise"], n_each=2)
    write_sound(tmp_path / "data/low/tiny.wav", [700], duration_s=0.01)
    dataset = load_dataset(tmp_path / "data")
    part = train(recipe, dataset, features=features)
    part.check()
    scores, _ = score_clips(part, dataset.clips)
    assert ((scores > 0) & (scores < 1)).all()


def test_a_seed_repeats_a_run(tmp_path, recipe):
    dataset = load_dataset(write_class_folders(tmp_path / "data", n_each=2))
    first, again, other = (fingerprint(train(recipe, dataset, seed=seed)) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('recipe = "paper"\ntrees = 5', "unknown field `trees`.*n_trees"),
        ('recipe = "paper"\nn_trees = 0', ">= 1.*n_trees"),
        ('recipe = "paper"\nstride_frames = 7', "must divide"),
        ('recipe = "forest"', "no recipe 'forest'"),
        ("recipe = paper", "not valid TOML"),
    ],
)
def test_a_bad_recipe_file_names_its_fault(tmp_path, text, message):
    (tmp_path / "recipe.toml").write_text(text)
    with pytest.raises(HarkenError, match=message):
        load_recipe(str(tmp_path / "recipe.toml"))


@pytest.mark.parametrize(("patch_frames", "stride_frames"), [(80, 5), (9, 1), (4, 4)])
def test_the_exported_fourier_form_equals_the_direct_one(birds, patch_frames, stride_frames):
    draw = partial(torch.randn, generator=torch.Generator().manual_seed(0))
    filters = draw(6, 17, patch_frames)
    direct = PolarityConvolution(filters, draw(6), draw(17), stride_frames=stride_frames)
    frames = draw(700, 17)
    graph = export_module(FourierConvolution(direct), [frames[:241].numpy()], name="encoder")
    for n_frames in (patch_frames, patch_frames + 3, 165, 700):
        expected = direct(frames[:n_frames])
        np.testing.assert_allclose(graph(frames[:n_frames].numpy()), expected, atol=2e-3)
    settings = {
        "front_end": NIPS4B,
        "inputs": ("mfcc",),
        "stride_frames": 1,
        "end_padding_frames": None,
    }
    part = replace(birds.species, encoder=graph, span_frames=patch_frames, **settings)
    np.testing.assert_array_equal(first_filters(part), filters)
