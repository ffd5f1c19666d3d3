import pytest

from harken.model.file import Model, save_model
from harken_offline.datasets import load_dataset
from harken_offline.recipes.field import FieldRecipe
from tests.labelled_audio import write_class_folders


def write_teacher(folder, *, front_end_of=None, licence=None):
    dataset = load_dataset(write_class_folders(folder / "audio"))
    recipe = FieldRecipe(n_steps=20, n_crops=500, front_end_of=front_end_of)
    part = recipe.prepare(dataset.without_labels()).fit(dataset)
    save_model(Model(name="chirps", species=part, licence=licence), folder / "chirps.harken")
    return folder / "chirps.harken"


@pytest.fixture(scope="module")
def teacher(tmp_path_factory):
    return write_teacher(tmp_path_factory.mktemp("teacher"))


@pytest.fixture(scope="module")
def bird_teacher(tmp_path_factory):
    """It has the front end of `birds`, as BirdNET does, so its students start from that encoder."""
    return write_teacher(tmp_path_factory.mktemp("teacher"), front_end_of="birds", licence="MIT")
