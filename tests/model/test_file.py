import json
import zipfile

import pytest
from msgspec.structs import replace

from harken import HarkenError, load_model
from harken.model.file import fingerprint, model_path, save_model
from tests.support import REPOSITORY


def edited(tmp_path, edit):
    """A copy of the shipped model whose members `edit(manifest, members)` has changed."""
    with zipfile.ZipFile(model_path("birds")) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members.pop("manifest.json"))
    edit(manifest, members)
    with zipfile.ZipFile(tmp_path / "edited.harken", "w") as archive:
        for name, content in {"manifest.json": json.dumps(manifest), **members}.items():
            archive.writestr(name, content)
    return tmp_path / "edited.harken"


@pytest.mark.parametrize("name", ["birds", "humpback"])
def test_a_shipped_model_has_both_parts_a_card_and_a_small_size(name):
    model = load_model(name)
    assert model.name == name and model.species and model.clusters
    assert model_path(name).stat().st_size < 15e6
    assert "harken train" in (REPOSITORY / "models" / f"{name}.md").read_text()


def test_a_model_survives_saving(birds, tmp_path):
    classes = (replace(birds.species.classes[0], label="Вільшанка 欧亚鸲 d'été"),)
    species = replace(birds.species, classes=classes + birds.species.classes[1:])
    renamed, path = replace(birds, species=species), tmp_path / "模型 é.harken"
    save_model(renamed, path)
    assert load_model(path).species.classes == species.classes
    assert fingerprint(load_model(path)) == fingerprint(renamed) != fingerprint(birds)


@pytest.mark.parametrize(
    ("edit", "complaint"),
    [
        (lambda manifest, _: manifest.update(format_version=99), "needs a newer harken"),
        (
            lambda manifest, _: manifest["model"]["species"]["classes"].pop(),
            "labels but gives scores",
        ),
        (lambda manifest, _: manifest["model"].update(species=None, clusters=None), "needs a"),
        (lambda _, members: members.clear(), "not a usable"),
        (lambda _, members: members.update(dict.fromkeys(members, b"junk")), "not a usable"),
        (lambda _, members: members.update(dict.fromkeys(members, b"")), "not a usable"),
    ],
)
def test_an_unusable_model_is_refused(tmp_path, edit, complaint):
    with pytest.raises(HarkenError, match=complaint):
        load_model(edited(tmp_path, edit))


def test_a_model_that_is_not_fetched_names_the_command():
    with pytest.raises(HarkenError, match=r"^birdnet has not been .* harken models get birdnet$"):
        load_model("BirdNET")


def test_an_unknown_name_lists_the_shipped_ones():
    with pytest.raises(HarkenError, match="birds, humpback"):
        load_model("bird")
