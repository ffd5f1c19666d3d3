from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from harken.errors import HarkenError
from harken_offline.datasets import Event, clip_samples, load_dataset
from harken_offline.datasets.audio import Probe
from harken_offline.datasets.cutting import cut_recording
from harken_offline.datasets.label_table import read_classes
from harken_offline.datasets.layouts import Layout
from harken_offline.datasets.profile import profile_audio
from harken_offline.datasets.records import LabelledFile
from tests.labelled_audio import write_sound


def write_files(folder, *names, **options):
    for seed, name in enumerate(names):
        write_sound(folder / name, seed=seed, **options)


def labels_by_name(dataset):
    return {clip.name: clip.labels for clip in dataset.clips}


def test_birdnet_folders(tmp_path):
    owl = "Strix aluco_Tawny Owl"
    names = [f"{owl}/a.wav", f"{owl}, frog/deep/b.wav", "Noise/c.wav", "-frog/d.wav", "e.wav"]
    write_files(tmp_path, *names)
    (tmp_path / "README.txt").write_text("Recorded in May.\nSites 1 and 2.")
    dataset = load_dataset(tmp_path)
    wanted = [(owl,), (owl, "frog"), (), ()]
    assert labels_by_name(dataset) == dict(zip(names, wanted, strict=False))
    assert [(each.scientific_name, each.common_name) for each in dataset.classes] == [
        ("Strix aluco", "Tawny Owl"),
        (None, None),
    ]
    assert "e.wav: lies in no class folder; left out" in dataset.problems


def test_problems_are_listed_and_the_rest_is_kept(tmp_path):
    write_files(tmp_path, *(f"{name}.wav" for name in "abcdef"))
    (tmp_path / "broken.wav").write_text("not audio")
    (tmp_path / "copy.wav").write_bytes((tmp_path / "a.wav").read_bytes())
    write_sound(tmp_path / "silent.wav", noise=0)
    rows = ["a.wav,Tawny owl", "b.wav,tawny_OWL", "c.wav,Tawny owl", "c.wav,x;X", "d.wav,"]
    rows += ["e.wav,Tawny owl", "f.wav,Tawney owl", "copy.wav,Tawny owl"]
    rows += ["gone.wav,x", "broken.wav,x", "silent.wav,x"]
    (tmp_path / "labels.csv").write_text("\n".join(["file,labels", *rows]))
    dataset = load_dataset(tmp_path)
    assert dataset.labels == ["Tawney owl", "Tawny owl", "X", "x"]
    assert dataset.targets().sum(axis=0).tolist() == [1, 4, 1, 1]
    for problem in (
        "gone.wav: no such audio file",
        "broken.wav: not audio",
        "silent.wav: is labelled but silent",
        "copy.wav: is the same audio as a.wav",
        "'tawny_OWL' is read as 'Tawny owl'",
        "'X' is kept apart from 'x'",
        "'Tawney owl' may be a slip for 'Tawny owl'",
        "seen only once: 'Tawney owl', 'X', 'x'",
    ):
        assert problem in "\n".join(dataset.problems)


def test_a_label_left_out_does_not_make_its_clip_empty(tmp_path):
    write_files(tmp_path, "owl/a.wav", "owl/b.wav", "frog/c.wav", "noise/d.wav")
    (tmp_path / "classes.csv").write_text("label,common_name\nOwl,Tawny Owl\nwren,Wren\n")
    for options in ({"classes": tmp_path / "classes.csv"}, {"min_examples": 2}):
        dataset = load_dataset(tmp_path, **options)
        assert [label.lower() for label in dataset.labels] == ["owl"]
        assert [clip.name for clip in dataset.clips if clip.is_empty] == ["noise/d.wav"]


def test_long_recordings_are_cut_and_labelled_by_their_annotations(tmp_path):
    write_files(tmp_path, "dawn.wav", "dusk.flac", "quiet.wav", "unheard.wav", duration_s=15)
    (tmp_path / "dawn.txt").write_text("4\t5.5\towl\n7\t8\tSIL\n12\t13\t\n99\t100\towl\n")
    raven = "Selection\tBegin Time (s)\tEnd Time (s)\tSpecies\n"
    (tmp_path / "dusk.Table.1.selections.txt").write_text(f"{raven}1\t11\t12\twren\n")
    (tmp_path / "quiet.Table.1.selections.txt").write_text(raven)
    dataset = load_dataset(tmp_path)
    assert {clip.name: clip.events for clip in dataset.clips if not clip.is_empty} == {
        "dawn.wav#t=0.000,5.500": (Event(4, 5.5, "owl"),),
        "dawn.wav#t=10.500,15.000": (Event(1.5, 2.5),),
        "dusk.flac#t=10.000,15.000": (Event(1, 2, "wren"),),
    }
    assert len(dataset.clips) == 9
    assert "unheard.wav: has no annotation file; left out" in dataset.problems
    assert "dawn.wav: 1 events lie outside" in "\n".join(dataset.problems)
    pieces = [clip_samples(clip) for clip in dataset.clips[:3]]
    assert np.array_equal(np.concatenate(pieces), soundfile.read(tmp_path / "dawn.wav")[0])


@given(st.lists(st.tuples(st.floats(0, 99), st.floats(0, 30)), max_size=30))
def test_clips_tile_a_recording_and_keep_every_label(spans):
    events = [
        Event(start, min(start + length, 100), str(number))
        for number, (start, length) in enumerate(spans)
        if not 0 < length < 1e-3
    ]
    recording = LabelledFile(Path("a.wav"), "a.wav", events=events, is_timed=True)
    clips = list(cut_recording(recording, Probe(8000, 100, 1, 0, False), clip_s=5))
    assert (clips[0].start_s, clips[-1].end_s) == (0, 100)
    assert all(first.end_s == second.start_s for first, second in pairwise(clips))
    assert all(2.49 < clip.duration_s < 7.51 for clip in clips)
    assert {label for clip in clips for label in clip.labels} == {event.label for event in events}


def test_the_live_channel_is_used_and_bad_samples_are_cleaned(tmp_path):
    stereo = np.zeros((8000, 2))
    stereo[::2, 1], stereo[1] = 0.5, np.nan
    (tmp_path / "owl").mkdir()
    soundfile.write(tmp_path / "owl/a.wav", stereo, 8000, "FLOAT")
    assert clip_samples(load_dataset(tmp_path).clips[0])[:3].tolist() == [0.5, 0, 0.5]


def test_a_column_for_each_label(tmp_path):
    write_files(tmp_path, "a.wav", "b.wav")
    table = tmp_path / "sheet.csv"
    table.write_text("file,fold,owl,wren,notes\na.wav,0,1,TRUE,windy\nb.wav,1,0,,\n")
    assert labels_by_name(load_dataset(table)) == {"a.wav": ("owl", "wren"), "b.wav": ()}


def test_hiding_labels_hides_all_of_them(tmp_path):
    write_files(tmp_path, "a.wav")
    (tmp_path / "events.csv").write_text("file,start_s,end_s,label\na.wav,0,1,owl\n")
    dataset = load_dataset(tmp_path)
    assert "'owl'" in repr(dataset)
    assert "'owl'" not in repr(dataset.without_labels())
    assert dataset.without_labels().clips[0].key == dataset.clips[0].key


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no usable labelled audio"),
        ("name,kind\na.wav,owl", "no header with a 'file' column"),
        ("file,kind\na.wav,owl", "--label-column"),
        ("file,labels\nb.wav,owl", "b.wav: no such audio file"),
        ("file,labels\na.wav,", "found no label"),
        ("file,labels,Labels\na.wav,owl,wren", "two columns"),
    ],
)
def test_unusable_data_says_why(tmp_path, text, message):
    write_files(tmp_path, "a.wav")
    (tmp_path / "labels.csv").write_text(text)
    with pytest.raises(HarkenError, match=message):
        load_dataset(tmp_path / "labels.csv")


def test_the_challenges_own_sheets_agree_with_the_clean_tables(shared_data):
    folder = shared_data / "nips4b"
    clean, original = Layout(), Layout()
    clean.read(folder / "labels.csv")
    original.read(folder / "original/nips4b_birdchallenge_train_labels.csv")
    wanted = {path: sorted(each.labels) for path, each in clean.recordings.items()}
    assert len(wanted) == 687
    assert {
        path: sorted(set(each.labels) - {"Empty"}) for path, each in original.recordings.items()
    } == wanted
    listed = read_classes(folder / "original/nips4b_birdchallenge_espece_list.csv")
    assert listed[1:] == read_classes(folder / "classes.csv")


@pytest.mark.parametrize(("rate_hz", "pitch_hz"), [(8000, 100), (22_050, 4000), (250_000, 45_000)])
def test_the_survey_finds_the_band_of_any_taxon(tmp_path, rate_hz, pitch_hz):
    for seed in range(3):
        write_sound(tmp_path / f"call/{seed}.wav", [pitch_hz], rate_hz=rate_hz, seed=seed)
    found = profile_audio(load_dataset(tmp_path).clips)
    assert found.rate_hz == rate_hz
    assert found.low_hz < pitch_hz < found.high_hz <= rate_hz / 2
    assert found.high_hz / found.low_hz < 9


def test_a_clip_of_many_blocks_is_read_whole(tmp_path):
    write_sound(tmp_path / "owl/a.wav", rate_hz=48_000, duration_s=25)
    [clip] = load_dataset(tmp_path).clips
    assert len(clip_samples(clip)) == 25 * 48_000


@pytest.mark.parametrize("missing", ["", "NA", "#N/A", "NaN"])
def test_a_missing_value_is_background_however_it_was_saved(tmp_path, missing):
    write_files(tmp_path, "a.wav", "b.wav")
    (tmp_path / "labels.csv").write_text(f'"file","labels"\n"a.wav","owl"\n"b.wav",{missing}\n')
    assert labels_by_name(load_dataset(tmp_path)) == {"a.wav": ("owl",), "b.wav": ()}


def test_a_folders_table_is_found_in_any_letter_case(tmp_path):
    write_files(tmp_path, "site 1/a.wav", "site 2/b.wav")
    (tmp_path / "Labels.CSV").write_text("file,labels\nsite 1/a.wav,owl\nsite 2/b.wav,frog")
    assert load_dataset(tmp_path).labels == ["frog", "owl"]


def test_class_folders_whose_names_are_not_utf8_stay_apart(tmp_path):
    write_files(tmp_path, "a/1.wav", "b/2.wav")
    (tmp_path / "a").rename(tmp_path / "m\udce9s")
    (tmp_path / "b").rename(tmp_path / "m\udce8s")
    assert load_dataset(tmp_path).labels == [r"m\xe8s", r"m\xe9s"]


def table_with(folder, title, cells):
    """Six files, of which the last has an owl."""
    write_files(folder, *(f"{row}.wav" for row in range(6)), duration_s=0.1)
    rows = [f"{row}.wav,{int(row == 5)},{cell}" for row, cell in enumerate(cells.split(" "))]
    (folder / "sheet.csv").write_text("\n".join([f"file,owl,{title}", *rows]))
    return folder / "sheet.csv"


@pytest.mark.parametrize(
    "cells",
    [
        "1 2 0 0 0 0",
        "3.0 12.0    ",
        "2 1 NA NA NA NA",
        "1.0e+00 1.0e+00 0.0e+00 0.0e+00 0.0e+00 0.0e+00",
        "Y y N N n N",
        "T T F F F F",
        "1 1 NA NA NA NA",
        "+ + - - - -",
        "present present absent absent absent absent",
    ],
)
def test_ticks_and_counts_are_read_as_ones_and_zeros(tmp_path, cells):
    for name in ("chip note", "Cetti's warbler"):
        dataset = load_dataset(table_with(tmp_path, name, cells))
        assert [clip.labels for clip in dataset.clips] == [(name,)] * 2 + [()] * 3 + [("owl",)]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ("1 0 NA NA NA NA", "line 4: 'NA' under 'robin' may mean absent or not checked"),
        ("1 2 3 1 0 2", "line 3: '2' under 'robin' may be a count"),
        ("1 1 2 ? 0 0", "line 5: '?' under 'robin' is neither 1 nor 0"),
        ("1 nein nein nein nein nein", "line 3: 'nein' under 'robin' is neither 1 nor 0"),
    ],
)
def test_a_column_that_could_be_read_in_two_ways_is_refused(tmp_path, cells, cause):
    with pytest.raises(HarkenError) as refusal:
        load_dataset(table_with(tmp_path, "robin", cells))
    assert cause in str(refusal.value)


@pytest.mark.parametrize(
    ("title", "cells"),
    [
        ("fold", "0 1 2 0 0 0"),
        ("site", "1 2 NA NA NA NA"),
        ("Year", "1 1 1 2 2 0"),
        ("duration (s)", "1 1 1 1 1 1"),
        ("checked", "Y Y Y N N N"),
        ("wind", "0 0 0 0 1 2"),
        ("wind_speed", "0 0 0 0 2 3"),
        ("Rain (mm)", "0 0 0 0 0 2"),
        ("kfold", "0 1 2 0 1 2"),
        ("elevation", "0 120 5 40 0 5"),
        ("clipped", "N N Y N N N"),
        ("Unnamed: 0", "0 1 2 3 4 5"),
        ("jahr", "2021 2021 NA NA NA NA"),
        ("stars", "1 2 3 1 ? 2"),
        ("gain", "1 0.5 0.5 0.5 0 0"),
        ("sex", "F M M F NA NA"),
        ("extra", "x windy rain NA NA dog"),
    ],
)
def test_columns_that_describe_the_files_are_no_classes(tmp_path, title, cells):
    dataset = load_dataset(table_with(tmp_path, title, cells))
    assert dataset.labels == ["owl"] and title in dataset.clips[0].columns


@pytest.mark.parametrize("title", ["owl_day", "rain", "wind noise"])
def test_plain_ticks_are_a_class_though_its_name_could_describe_a_file(tmp_path, title):
    assert title in load_dataset(table_with(tmp_path, title, "1 0 0 0 0 0")).labels


def test_a_row_whose_cells_could_name_columns_is_no_header(tmp_path):
    write_files(tmp_path, "a.wav", duration_s=0.1)
    (tmp_path / "labels.csv").write_text("file,labels,type,format\na.wav,owl,audio,wav\n")
    assert load_dataset(tmp_path).labels == ["owl"]
