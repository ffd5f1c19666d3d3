import pytest

from harken.model.file import Model, save_model
from harken_offline.datasets import load_dataset
from harken_offline.recipes.field import FieldRecipe
from tests.labelled_audio import write_class_folders


@pytest.fixture(scope="module")
def teacher(tmp_path_factory):
    folder = tmp_path_factory.mktemp("teacher")
    dataset = load_dataset(write_class_folders(folder / "audio"))
    part = FieldRecipe(n_steps=20, n_crops=500).prepare(dataset.without_labels()).fit(dataset)
    save_model(Model(name="chirps", species=part), folder / "chirps.harken")
    return folder / "chirps.harken"
