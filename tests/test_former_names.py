from harken.species import SoundClass
from harken.species_list import chosen_places, listed_places
from harken_offline.datasets.label_table import read_classes


def test_every_name_that_birds_once_gave_still_chooses_its_class(birds, shared_data):
    classes = birds.species.classes
    for place, former in enumerate(read_classes(shared_data / "nips4b/classes.csv")):
        assert classes[place].label == former.label
        for name in (former.scientific_name, former.common_name.upper()):
            assert place in listed_places(classes, [name], owner="birds")
            assert place not in chosen_places(classes, [], [name], owner="birds")


def test_a_former_name_that_another_species_now_bears_chooses_that_one():
    wrens = [
        SoundClass(label=name[0], common_name=name) for name in ("Eurasian Wren", "Winter Wren")
    ]
    assert listed_places(wrens, ["Winter Wren"], owner="") == [1]
    assert listed_places(wrens[:1], ["Winter Wren"], owner="") == [0]
