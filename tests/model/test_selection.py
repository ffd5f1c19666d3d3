"""Control for each species: lists, exclusions, thresholds and the range model."""

import numpy as np
import pytest
import soundfile

from harken import HarkenError, load_model
from harken.config import read_config
from harken.pipeline.selection import Selection
from harken.thresholds import read_threshold_table
from tests.model.stand_ins import GEOMODEL, V3, write_v3
from tests.support import json_lines, run_harken

BURGUNDY = (47.3, 5.0)


@pytest.fixture(scope="module")
def model(birdnet):
    return load_model(birdnet)


def expected_names(model, week=0, **settings):
    catalogue = Selection(**settings).chosen_classes(model)
    kept = [True] * len(catalogue.names) if catalogue.expected is None else catalogue.expected[week]
    return {name for (*_, name), is_kept in zip(catalogue.names, kept, strict=True) if is_kept}


def test_a_place_leaves_the_makers_whole_year_and_all_that_is_no_bird(model, caplog):
    caplog.set_level("INFO", "harken")
    names = expected_names(model, place=BURGUNDY)
    assert {"Barn Owl", "Eurasian Nightjar", "Dog", "Spring Peeper", "Fall Field Cricket"} < names
    assert not {"Northern Cardinal", "Tawny Frogmouth", "Cricket Longtail", "Palila"} & names
    assert "274 for undated audio" in caplog.text
    assert "Northern Cardinal" in expected_names(model, place=(42, -76))


def test_a_listed_species_is_never_out_of_range(model):
    listed = ("Northern Cardinal", "Great Tit")
    assert expected_names(model, place=BURGUNDY, species=listed) == set(listed)
    assert expected_names(model, species=listed, exclude=("parus MAJOR",)) == {listed[0]}
    with pytest.raises(HarkenError, match="leave none"):
        expected_names(model, species=listed, exclude=listed)


def test_the_configuration_has_the_same_controls(birds, tmp_path):
    (tmp_path / "not.txt").write_text("Parus major\n")
    (tmp_path / "t.csv").write_text("label,threshold\nEuropean Robin,0.9\nErirub_call,0.2\n")
    text = 'exclude = ["not.txt", "No such bird"]\nthresholds = "t.csv"\nthreshold = 0.7\n'
    text += "latitude = 1\nlongitude = 2\nignore_range = true\n"
    (tmp_path / "c.toml").write_text(text)
    selection = Selection.of(read_config(tmp_path / "c.toml"))
    chosen = {each.label: each.threshold for each in selection.chosen_classes(birds).classes}
    assert [chosen[each] for each in ("Erirub_song", "Erirub_call", "Turmer_song")] == [
        0.9,
        0.2,
        0.7,
    ]
    assert chosen.keys() == {
        each.label for each in birds.species.classes if each.scientific_name != "Parus major"
    }
    assert "Parmaj_song" not in chosen and selection.place is None


def test_the_options_change_what_is_detected(chorus_file, tmp_path):
    def detected(*options):
        result = run_harken("analyze", chorus_file, "--type", "detection", *options)
        return {each["label"] for each in json_lines(result.stdout)}

    usual, eager = detected(), detected("--threshold", 0.02)
    dropped, raised, *_ = sorted(usual)
    lowered = min(eager - usual)
    (tmp_path / "t.csv").write_text(f"label,threshold\n{raised},1\n{lowered},0.02\n")
    changed = detected("--exclude", dropped, "--thresholds", tmp_path / "t.csv")
    assert changed == usual - {dropped, raised} | {lowered}


@pytest.mark.parametrize(
    "text",
    [
        "label,threshold\nGreat Tit,0.25\nDog,0.8\n",
        "\ufeffMine\r\n\r\nThreshold;Note;Label\r\n0,8;;Dog\r\n;x;Cat\r\n0,25;;Great Tit\r\n",
        "Species\tthreshold\nDog\t80%\nGreat Tit\t25 %\n",
    ],
)
def test_a_table_of_thresholds_as_people_save_it(tmp_path, text):
    (tmp_path / "t.csv").write_text(text, encoding="utf-8")
    assert read_threshold_table(tmp_path / "t.csv") == (("Dog", 0.8), ("Great Tit", 0.25))


@pytest.mark.parametrize(
    ("rows", "complaint"),
    [
        ("Great Tit,80", "line 2: a threshold is above 0 and up to 1"),
        ("Great Tit,high", "not a number"),
        (",0.5", "has no label"),
        ("", "gives no threshold"),
        ("Great Tit,0.5\nParus major,0.6", "two thresholds"),
    ],
)
def test_a_doubtful_threshold_is_refused(birds, tmp_path, rows, complaint):
    (tmp_path / "t.csv").write_text(f"label,threshold\n{rows}\n")
    with pytest.raises(HarkenError, match=complaint):
        Selection(thresholds=read_threshold_table(tmp_path / "t.csv")).chosen_classes(birds)


def test_each_source_has_its_own_position(start_daemon, tmp_path):
    """In the stand-in range model, the tit lives in the north and the lyrebird in the south."""
    folder = write_v3(tmp_path / "v3")
    files = (folder / f"{V3}FP16.onnx", "--labels", folder / f"{V3}Labels.csv")
    options = ("--range-model", folder / f"{GEOMODEL}.zip", "--hop", 0.2, "-o", tmp_path / "m")
    assert run_harken("import", "birdnet", *files, *options).returncode == 0
    (tmp_path / "card").mkdir()
    soundfile.write(tmp_path / "card/a.wav", np.sin(np.arange(96_000)) / 2, 32_000)
    south = "latitude = -30\nlongitude = 150\n"
    (tmp_path / "c.toml").write_text(
        'model = "m"\nlatitude = 47\nlongitude = 5\n'
        '[[sources]]\ninput = "demo:"\nname = "north"\n'
        f'[[sources]]\ninput = "demo:"\nname = "south"\n{south}'
        f'[[sources]]\ninput = "card"\nwatch = true\nsettle_s = 1\n{south}'
    )
    daemon = start_daemon("--config", tmp_path / "c.toml", "--state", tmp_path / "state")
    for source in ("north", "south", "card"):
        ranking = daemon.wait_for("ranking", lambda m, source=source: m["source"] == source)
        names = {each["scientific_name"] for each in ranking["species"]}
        assert names & {"Parus major", "Menura alberti"} == {
            "Parus major" if source == "north" else "Menura alberti"
        }
