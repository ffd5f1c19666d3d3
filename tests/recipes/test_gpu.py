"""With a GPU, every recipe does its heavy work there, and mixes no tensors of two devices."""

import json
import subprocess
import sys

import pytest

import harken
from tests.labelled_audio import PITCHES_HZ, QUICK_RECIPE, write_class_folders
from tests.support import REPOSITORY

RECIPES = {
    "field": 'recipe = "field"\nn_steps = 3\nn_crops = 100',
    "supervised": 'recipe = "supervised"\nn_steps = 3\nn_generations = 2',
    "paper": QUICK_RECIPE,
}


def on_simulated_gpu(folder, settings, *options):
    """Train, and return the number of times that each operation ran on the GPU."""
    recipe, output = folder / "recipe.toml", folder / "new.harken"
    recipe.write_text(settings)
    audio = write_class_folders(folder / "audio")
    command = ["train", audio, "--recipe", recipe, "-o", output, *options]
    done = subprocess.run(
        [sys.executable, "-m", "tests.recipes.simulated_gpu", *command],
        cwd=REPOSITORY,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert set(PITCHES_HZ) <= {each.label for each in harken.load_model(output).species.classes}
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_trains_on_the_gpu(name, tmp_path):
    counts = on_simulated_gpu(tmp_path, RECIPES[name])
    assert counts["mse_loss_backward" if name == "paper" else "convolution_backward"] >= 3
    if name == "supervised":
        assert counts["roll"] >= 6  # only the mixing of its crops does this


@pytest.mark.parametrize("teacher_name", ["teacher", "bird_teacher"])
def test_a_students_audio_is_altered_on_the_gpu(teacher_name, request, tmp_path):
    teacher = request.getfixturevalue(teacher_name)
    counts = on_simulated_gpu(tmp_path, "n_steps = 3\nn_windows = 40", "--teacher", teacher)
    assert counts["_fft_c2r"] >= 5
    assert counts["convolution_backward"] >= 3
