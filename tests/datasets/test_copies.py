"""Labelled data counts a recording once, however many files hold it."""

import json
import shutil

import numpy as np
import soundfile

from harken.cli import main
from harken_offline.datasets import load_dataset
from harken_offline.recipes.paper import PaperTrainer
from tests.labelled_audio import PITCHES_HZ, QUICK_RECIPE, write_sound


def evaluate(capsys, *arguments):
    assert main(["evaluate", "--json", *map(str, arguments)]) == 0
    return json.loads(capsys.readouterr().out)


def test_a_copy_in_another_fold_is_not_trained_on(tmp_path, capsys, monkeypatch):
    rows = ["file,labels,site", "copy.flac,low,0"]
    for number, label in enumerate(["low", "high"] * 4):
        write_sound(tmp_path / f"{number}.wav", [PITCHES_HZ[label]], seed=number)
        rows.append(f"{number}.wav,{label},{number // 4}")
    soundfile.write(tmp_path / "copy.flac", *soundfile.read(tmp_path / "4.wav", dtype="int16"))
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    (tmp_path / "quick.toml").write_text(QUICK_RECIPE)
    trained_on, fit = [], PaperTrainer.fit

    def spy(trainer, dataset):
        trained_on.extend(clip.name for clip in dataset.clips)
        return fit(trainer, dataset)

    monkeypatch.setattr(PaperTrainer, "fit", spy)
    options = ["--recipe", tmp_path / "quick.toml", "--folds", "site", "--only", "0"]
    assert evaluate(capsys, tmp_path, *options)["n_clips"] == 5
    assert trained_on == ["5.wav", "6.wav", "7.wav"]


def test_a_backup_beside_the_labelled_audio_changes_no_figure(tmp_path, birds, capsys):
    for seed in range(2):
        write_sound(tmp_path / f"card/{seed}.wav", [3000], rate_hz=44_100, seed=seed)
    label = birds.species.classes[0].label
    (tmp_path / "events.csv").write_text(f"file,start_s,end_s,label\ncard/0.wav,0.5,1,{label}")
    alone = evaluate(capsys, tmp_path, "--model", "birds")
    shutil.copytree(tmp_path / "card", tmp_path / "backup")
    assert alone["events"]["n_recordings"] == 2
    assert evaluate(capsys, tmp_path, "--model", "birds") == alone


def test_a_file_in_two_class_folders_has_both_labels(tmp_path):
    for label in ("owl", "wren"):
        write_sound(tmp_path / label / "a.wav")
    assert [clip.labels for clip in load_dataset(tmp_path).clips] == [("owl", "wren")]


def test_copies_do_not_make_up_the_least_number_of_examples(tmp_path):
    for seed, name in [(0, "owl/a"), (0, "owl/b"), (1, "wren/a"), (2, "wren/b")]:
        write_sound(tmp_path / f"{name}.wav", seed=seed)
    assert load_dataset(tmp_path, min_examples=2).labels == ["wren"]


def test_copies_that_are_marked_differently_join_their_events(tmp_path):
    for name, marks in [("a", "1\t2\towl"), ("b", "1\t2\towl\n4.5\t6\twren\n12\t13\twren")]:
        write_sound(tmp_path / f"{name}.wav", duration_s=15)
        (tmp_path / f"{name}.txt").write_text(marks)
    dataset = load_dataset(tmp_path)
    assert [(clip.start_s, clip.labels) for clip in dataset.clips] == [
        (0, ("owl", "wren")),
        (5, ("wren",)),
        (10, ("wren",)),
    ]
    assert [(event.start_s, event.end_s) for event in dataset.clips[1].events] == [(0, 1)]
    assert [[event.start_s for event in each.events] for each in dataset.timed] == [[1, 4.5, 12]]


def test_a_stereo_copy_s_second_side_is_the_mono_file_s_only_one(tmp_path):
    samples, rate_hz = soundfile.read(write_sound(tmp_path / "a.wav"), dtype="int16")
    soundfile.write(tmp_path / "b.wav", samples[:, None].repeat(2, axis=1), rate_hz)
    rows = "file,start_s,end_s,label,channel\na.wav,0,1,owl,1\nb.wav,1,2,wren,2"
    (tmp_path / "events.csv").write_text(rows)
    (clip,) = load_dataset(tmp_path).clips
    assert (clip.channel, clip.labels) == (0, ("owl", "wren"))


def test_gated_recorders_on_one_schedule_are_no_copies(tmp_path):
    for seed, label in enumerate(["owl", "wren"]):
        samples = np.zeros(480_000)
        samples[10_000:14_000] = np.random.default_rng(seed).normal(0, 0.1, 4000)
        (tmp_path / label).mkdir()
        soundfile.write(tmp_path / label / "20270501_060000.wav", samples, 16_000)
    assert {clip.labels for clip in load_dataset(tmp_path).clips} == {("owl",), ("wren",)}


def test_an_empty_copy_does_not_make_an_untimed_label_a_false_alarm(tmp_path):
    for name, seed in [("a", 0), ("copy", 0), ("b", 1)]:
        write_sound(tmp_path / f"{name}.wav", seed=seed)
    (labels := tmp_path / "labels.csv").write_text("file,labels\na.wav,owl\ncopy.wav,\nb.wav,owl")
    (events := tmp_path / "times.csv").write_text("file,start_s,end_s,label\nb.wav,0,1,owl")
    assert [each.path.name for each in load_dataset(labels, events=events).timed] == ["b.wav"]
