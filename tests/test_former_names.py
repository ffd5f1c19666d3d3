import pytest

from harken.former_names import current_key
from harken.names import name_key
from harken.species import SoundClass
from harken.species_list import chosen_indices, listed_indices
from harken_offline.datasets.label_table import read_classes


def test_every_name_that_birds_once_gave_still_chooses_its_class(birds, shared_data):
    classes = birds.species.classes
    for place, former in enumerate(read_classes(shared_data / "nips4b/classes.csv")):
        assert classes[place].label == former.label
        for name in (former.scientific_name, former.common_name.upper()):
            assert place in listed_indices(classes, [name], owner="birds")
            assert place not in chosen_indices(classes, [], [name], owner="birds")


def test_a_former_name_that_another_species_now_bears_chooses_that_one():
    wrens = [
        SoundClass(label=name[0], common_name=name) for name in ("Eurasian Wren", "Winter Wren")
    ]
    assert listed_indices(wrens, ["Winter Wren"], owner="") == [1]
    assert listed_indices(wrens[:1], ["Winter Wren"], owner="") == [0]


@pytest.fixture(scope="module")
def birdnet_species(birdnet_files):
    """The scientific name for each key of BirdNET's labels, which follow eBird's list of 2021."""
    lines = birdnet_files["labels"].read_text(encoding="utf-8").splitlines()
    return {name_key(name): line.split("_")[0] for line in lines for name in line.split("_")}


@pytest.mark.parametrize(
    ("today", "in_2021"),
    [
        ("Astur cooperii", "Accipiter cooperii"),
        ("Ardea ibis", "Bubulcus ibis"),
        ("Botaurus exilis", "Ixobrychus exilis"),
        ("Ketupa nipalensis", "Bubo nipalensis"),
        ("Zanda funerea", "Calyptorhynchus funereus"),
        ("Cyanocorax morio", "Psilorhinus morio"),
        ("Northern House Wren", "Troglodytes aedon"),
        ("Red-throated Diver", "Gavia stellata"),
        ("Two-barred Crossbill", "Loxia leucoptera"),
        ("Orange-winged Amazon", "Amazona amazonica"),
    ],
)
def test_todays_checklists_find_birdnets_species(birdnet_species, today, in_2021):
    assert birdnet_species[current_key(name_key(today), birdnet_species)] == in_2021
