import pytest

from harken.errors import HarkenError
from harken_offline.datasets import load_dataset
from harken_offline.evaluation.folds import automatic_folds, column_folds
from tests.labelled_audio import soundless_dataset, write_class_folders, write_sound


def folds_of(dataset, folds, key):
    found = {}
    for clip, fold in zip(dataset.clips, folds, strict=True):
        found.setdefault(key(clip), set()).add(fold)
    return found


def test_a_column_names_folds_however_they_are_typed():
    dataset = soundless_dataset("a", "a", "a", "a", Site=["1", "01.0", "North", "north"])
    assert column_folds(dataset, "site") == ["1", "1", "north", "north"]
    with pytest.raises(HarkenError, match="no single 'fold'; it has Site"):
        column_folds(dataset, "fold")
    with pytest.raises(HarkenError, match="makes 1 folds"):
        column_folds(dataset.subset([0, 1]), "site")


def test_like_backgrounds_share_a_fold(tmp_path):
    for site in range(4):
        for seed, label in enumerate(["owl", "wren", "noise"]):
            write_sound(tmp_path / label / f"{site}.wav", noise=0.001 * 3**site, seed=seed)
    dataset = load_dataset(tmp_path)
    by_site = folds_of(dataset, automatic_folds(dataset, 4), lambda clip: clip.path.stem)
    assert sorted(map(sorted, by_site.values())) == [["0"], ["1"], ["2"], ["3"]]


def test_no_class_is_confined_to_one_fold(tmp_path):
    dataset = load_dataset(write_class_folders(tmp_path))
    by_class = folds_of(dataset, automatic_folds(dataset), lambda clip: clip.labels)
    assert min(map(len, by_class.values())) > 1


def test_a_recording_stays_whole_unless_it_is_the_only_one(tmp_path):
    for seed in range(3):
        write_sound(tmp_path / f"{seed}.wav", duration_s=20, seed=seed)
        (tmp_path / f"{seed}.txt").write_text("1\t2\towl\n")
    dataset = load_dataset(tmp_path)
    by_file = folds_of(dataset, automatic_folds(dataset), lambda clip: clip.path)
    assert sorted(map(sorted, by_file.values())) == [["0"], ["1"], ["2"]]
    assert automatic_folds(dataset.subset(range(4)), 2) == ["0", "0", "1", "1"]
