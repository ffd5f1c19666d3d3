from collections import Counter

import pytest

from harken.errors import HarkenError
from harken.former_names import current_key
from harken.names import name_key
from harken.species import SoundClass
from harken.species_list import listed_indices
from harken.store.database import open_for_writing
from harken.store.labels import Labels
from harken_offline.datasets.spelling import settle_spellings


@pytest.mark.parametrize(
    "names",
    [
        ("Sylvia communis", "Curruca communis"),
        ("Parus caeruleus", "Cyanistes caeruleus"),
        ("Dendroica coronata", "Setophaga coronata"),
        ("Parus montanus", "Poecile montana"),
        ("Delichon urbica", "Delichon urbicum"),
        ("Rana catesbeiana", "Lithobates catesbeianus"),
        ("Common Starling", "European Starling"),
        ("Guiraca caerulea", "Passerina caerulea"),
        ("Nutmeg Mannikin", "Scaly-breasted Munia"),
        ("Grey Heron", "Gray Heron"),
        ("Sand Martin", "Bank Swallow"),
    ],
)
def test_either_name_finds_the_other_and_labels_are_merged(names):
    for typed, known in (names, names[::-1]):
        classes = [SoundClass(label="Parus major"), SoundClass(label=known)]
        assert listed_indices(classes, [typed], owner="") == [1]
        assert settle_spellings(Counter({known: 2, typed: 1}))[0][typed] == known


def test_no_species_of_birdnet_is_taken_for_another(birdnet_files):
    labels = birdnet_files["labels"].read_text(encoding="utf-8").splitlines()
    known = {name_key(name): label for label in labels for name in label.split("_")}
    for key in list(known):
        label = known.pop(key)
        assert known.get(current_key(key, known, exact=True), label) == label
        known[key] = label


@pytest.mark.parametrize("typed", ["Erithacus rubicula", "Eurpean Robbin", "robin"])
def test_a_near_miss_gets_a_suggestion(birds, typed, caplog):
    suggestion = r"did you mean '(Erithacus rubecula|European Robin)'"
    with pytest.raises(HarkenError, match=suggestion):
        listed_indices(birds.species.classes, [typed], owner="birds")
    listed_indices(birds.species.classes, [typed, "Great Tit", "Kakapo"], owner="birds")
    assert caplog.text.count("did you mean") == 1


def test_the_dashboard_knows_a_species_by_any_of_its_names(tmp_path):
    database = open_for_writing(tmp_path)
    database.executescript(
        """INSERT INTO labels VALUES ('Sylund_song', 'Sylvia undata', 'Dartford Warbler'),
            ('Trotro_song', 'Troglodytes troglodytes', 'Eurasian Wren'),
            ('Parmaj_call', 'Parus major', 'Great Tit'),
            ('Parmaj_song', 'Parus major', 'Great Tit')"""
    )
    meant_by = Labels(database).meant_by
    assert meant_by("curruca undata") == meant_by("Dartford warbler") == "Sylund_song"
    assert meant_by("Winter Wren") == "Winter Wren"
    with pytest.raises(HarkenError, match=r"Great Tit \(call\) or Great Tit \(song\)"):
        meant_by("Parus major")


def test_a_line_may_give_both_names_if_they_agree():
    classes = [
        SoundClass(label="a", common_name="Great Tit", scientific_name="Parus major"),
        SoundClass(label="b", common_name="Eurasian Blue Tit", scientific_name="Parus caeruleus"),
    ]
    for line in ("Blue Tit (Cyanistes caeruleus)", "Parus caeruleus - Eurasian Blue Tit"):
        assert listed_indices(classes, [line], owner="") == [1]
    for line in ("Great Tit (song)", "Great Tit (Parus caeruleus)", "Parus major Linnaeus, 1758"):
        with pytest.raises(HarkenError, match="did you mean"):
            listed_indices(classes, [line], owner="")


def test_the_suggestion_for_a_short_name_is_its_usual_bearer():
    classes = [SoundClass(label=name) for name in ("Black Sunbird", "Eurasian Blackbird")]
    with pytest.raises(HarkenError, match="did you mean 'Eurasian Blackbird'"):
        listed_indices(classes, ["Blackbird"], owner="")
