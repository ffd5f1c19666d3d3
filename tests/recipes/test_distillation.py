"""`harken train --teacher`, with a teacher of three chirps."""

import dataclasses
import os
import shutil
from contextlib import closing
from itertools import compress, pairwise
from pathlib import Path
from unittest import mock

import msgspec
import numpy as np
import pytest
import soundfile
import torch

import harken
from harken.audio import copies
from harken.cli import main
from harken.model.file import fingerprint, save_model
from harken.store.database import open_for_notes
from harken.store.edits import review
from harken.store.sounds import stored_clips, training_clips
from harken_offline.datasets import Clip, Event, load_dataset
from harken_offline.datasets.audio import clip_samples
from harken_offline.encoders.pretrained import read_network
from harken_offline.evaluation.scoring import score_clips
from harken_offline.extension.examples import LabelledClip
from harken_offline.licences import inherited_licence
from harken_offline.recipes.distillation import recipe
from harken_offline.recipes.distillation.agreement import student_thresholds
from harken_offline.recipes.distillation.answers import Answer, distinct_checked
from harken_offline.recipes.distillation.choice import Candidates, StudentTargets
from harken_offline.recipes.distillation.examples import _with_labels
from harken_offline.recipes.distillation.scoring import WindowScorer
from harken_offline.recipes.distillation.sources import gather
from harken_offline.recipes.distillation.stretches import Stretch, remainders
from harken_offline.recipes.supervised import training
from tests.labelled_audio import PITCHES_HZ, write_class_folders, write_sound
from tests.support import run_harken

STRANGER_HZ = 2200


@pytest.fixture(scope="module")
def days(tmp_path_factory):
    """Four days on which `low` and `high` sing. `middle` never does."""
    folder = tmp_path_factory.mktemp("days")
    for day in range(1, 5):
        for hour, pitches_hz in enumerate([[PITCHES_HZ["low"]], [PITCHES_HZ["high"]], []]):
            path = folder / f"2027050{day}_0{hour}0000.wav"
            write_sound(path, pitches_hz, duration_s=8, seed=10 * day + hour)
    return folder


def train(teacher, output, *arguments, n_windows=400, n_steps=100, more=""):
    settings = output.with_name("quick.toml")
    settings.write_text(f"n_windows = {n_windows}\nn_steps = {n_steps}\n{more}")
    command = ["train", *arguments, "--teacher", teacher, "--recipe", settings, "-o", output]
    return main(list(map(str, command)))


def detections(model, folder):
    """For each folder of new clips, the labels that are detected in all of them or in any."""
    new, found = load_dataset(folder), {}
    for clip, row in zip(new.clips, score_clips(model.species, new.clips)[1], strict=True):
        labels = {model.species.classes[at].label for at in np.flatnonzero(row)}
        assert found.setdefault(clip.path.parent.name, labels) == labels
    return found


def test_a_student_learns_its_teacher_and_what_people_add(teacher, days, tmp_path, capsys):
    """A frog that the teacher does not know, and a pump that it takes for `middle`."""
    rows = ["file,labels"]
    for number in range(6):
        write_sound(tmp_path / f"told/frog{number}.wav", [STRANGER_HZ], seed=number)
        write_sound(tmp_path / f"told/pump{number}.wav", [PITCHES_HZ["middle"]], seed=number)
        rows += [f"frog{number}.wav,frog", f"pump{number}.wav,"]
    (tmp_path / "told/labels.csv").write_text("\n".join(rows))
    assert train(teacher, tmp_path / "own.harken", days, tmp_path / "told") == 0
    model, printed = harken.load_model(tmp_path / "own.harken"), capsys.readouterr().out

    new = write_class_folders(tmp_path / "new", n_each=2, seed=99)
    write_sound(new / "frog/0.wav", [STRANGER_HZ], seed=50)
    assert detections(harken.load_model(teacher), new)["middle"] == {"middle"}
    expected = {label: {label} for label in ("frog", "high", "low")}
    assert detections(model, new) == expected | {"middle": set(), "noise": set()}
    assert [each.label for each in model.species.classes] == ["high", "low", "frog"]
    assert model.teacher.fingerprint == fingerprint(harken.load_model(teacher))
    assert "chirps on held-out days and files" in printed and "model-labelled" in printed
    assert "mean average precision 1.00" in printed
    assert not (tmp_path / "own.harken.partial").exists()


def test_sounds_far_from_their_own_pitch_are_taught_without_their_label(
    teacher, tmp_path, monkeypatch
):
    rows = ["file,labels"]
    for number in range(6):
        write_sound(tmp_path / f"told/{number}.wav", [STRANGER_HZ], seed=number)
        rows.append(f"{number}.wav,frog")
    (tmp_path / "told/labels.csv").write_text("\n".join(rows))
    shards, start = [], recipe.TeacherBatches.__init__
    monkeypatch.setattr(
        recipe.TeacherBatches,
        "__init__",
        lambda self, made, rng: start(self, shards.extend(made) or made, rng),
    )
    assert train(teacher, tmp_path / "own.harken", tmp_path / "told", n_steps=40) == 0

    levels, log_odds = shards[0]["levels"][-400:], shards[0]["log_odds"][-400:]
    loudest_bands, is_frog = levels.max(axis=1).argmax(axis=1), log_odds[:, -1] > 0
    distances = np.abs(loudest_bands - np.median(loudest_bands))
    assert 0.02 < np.mean(~is_frog) < 0.2
    assert np.median(distances[~is_frog]) > np.median(distances[is_frog]) + 3


def test_a_rejection_holds_for_an_invented_sound():
    """People heard the first class in this window, and ruled out the second."""
    is_first, scores = np.array([[True, False]]), np.array([[0.1, 0.8]], np.float32)
    targets = StudentTargets((), [0, 1], scores, is_first, ~is_first, ())
    taught = _with_labels(scores[0].copy(), np.array([0]), targets, is_invented=True)
    assert taught == pytest.approx([0.1, 0])


def test_a_table_of_classes_says_which_of_the_teachers_a_label_is(teacher, days, tmp_path):
    rows = ["file,labels"]
    for number in range(3):
        write_sound(tmp_path / f"told/{number}.wav", [PITCHES_HZ["middle"]], seed=number)
        rows.append(f"{number}.wav,MID")
    (tmp_path / "told/labels.csv").write_text("\n".join(rows))
    (tmp_path / "names.csv").write_text("label;common_name\nmid;Middle\nunused;Wolf")
    inputs, output = (days, tmp_path / "told"), tmp_path / "own.harken"
    names = ("--classes", tmp_path / "names.csv")
    assert train(teacher, output, days, *names) == 1  # no label to name
    assert train(teacher, output, *inputs, *names, n_windows=60, n_steps=12) == 0
    labels = {each.label for each in harken.load_model(output).species.classes}
    assert "middle" in labels and "MID" not in labels


def test_a_student_starts_from_birds_and_takes_on_its_terms(bird_teacher, days, tmp_path, capsys):
    def first_filters(model):
        return read_network(model.species).notes[0][0].weight

    shipped_filters = first_filters(harken.load_model("birds"))
    assert train(bird_teacher, tmp_path / "own.harken", days, n_windows=200, n_steps=60) == 0
    model, printed = harken.load_model(tmp_path / "own.harken"), capsys.readouterr()
    assert torch.allclose(first_filters(model), shipped_filters, atol=1e-5)
    assert "mean average precision 1.00" in printed.out
    assert model.licence.startswith("MIT; ") and "non-commercial" in model.licence
    assert model.licence in printed.err

    afresh = {"n_windows": 60, "n_steps": 12, "more": "pretrained = false"}
    assert train(bird_teacher, tmp_path / "free.harken", days, **afresh) == 0
    model = harken.load_model(tmp_path / "free.harken")
    assert not torch.allclose(first_filters(model), shipped_filters, atol=0.01)
    assert model.licence == "MIT"


@pytest.mark.parametrize("teacher_name", ["teacher", "bird_teacher"])
def test_an_interrupted_run_resumes_to_the_same_model(
    teacher_name, request, days, tmp_path, monkeypatch
):
    teacher, quick = request.getfixturevalue(teacher_name), {"n_windows": 60, "n_steps": 12}
    monkeypatch.setattr(training, "_CHECKPOINT_S", 0)
    output, n_drawn, draw = tmp_path / "own.harken", [], recipe.TeacherBatches.draw
    assert train(teacher, output, days, **quick) == 0
    whole = output.read_bytes()
    output.unlink()

    def interrupted(examples):
        n_drawn.append(1)
        if len(n_drawn) == 12:
            raise KeyboardInterrupt
        return draw(examples)

    monkeypatch.setattr(recipe.TeacherBatches, "draw", interrupted)
    assert train(teacher, output, days, **quick) == 130 and not output.exists()
    monkeypatch.setattr(
        WindowScorer, "__call__", lambda *_: pytest.fail("the teacher was asked again")
    )
    assert train(teacher, output, days, **quick) == 0
    assert output.read_bytes() == whole and len(n_drawn) < 12 + 12


@pytest.mark.parametrize(("teacher_score", "threshold"), [(0.05, 0.5), (0.0, 0.8)])
def test_thresholds_rise_only_for_what_the_teacher_does_not_support(teacher_score, threshold):
    """The student detects 100 windows with its teacher, and 10 more of 100 by itself."""
    scores = np.repeat([0.95, 0.85, 0.0], [100, 10, 90])[:, None]
    scores[:20] = 0.6
    teacher_scores = np.repeat([0.9, teacher_score, 0.0], [100, 10, 90])[:, None]
    found = student_thresholds(scores, teacher_scores > 0.5, teacher_scores, np.full((1, 1), 0.01))
    assert found == pytest.approx([threshold], abs=0.07)


def test_a_class_that_disagrees_with_the_teacher_is_left_out():
    classes = tuple(harken.species.SoundClass(label=label) for label in ("good", "poor", "unseen"))
    agreement = recipe.Agreement(
        classes, np.array([30, 20, 10]), np.array([9, 9, 0]), np.array([0.8, 0.1, np.nan]), None
    )
    assert agreement.is_learnt.tolist() == [True, False, True]
    _, good, poor, unseen, mean = agreement.table().splitlines()
    assert poor.endswith("0.10  left out") and unseen.endswith("unknown") and good.endswith("0.80")
    assert mean.startswith("mean average precision 0.80")
    assert not dataclasses.replace(agreement, n_trained=np.zeros(3)).is_learnt.any()


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--species", "middle"], "none of those classes"),
        (["--species", "wolf"], "knows none"),
        (["--latitude", 47, "--longitude", 5], "no range model"),
        (["--latitude", 47], "both"),
        (["--base", "birds"], "does not go with --teacher"),
    ],
)
def test_what_cannot_be_taught_is_refused(teacher, days, tmp_path, caplog, options, complaint):
    assert train(teacher, tmp_path / "own.harken", days, *options) == 1
    assert complaint in caplog.text
    assert [path.name for path in tmp_path.iterdir()] == ["quick.toml"]


def test_a_folder_in_the_way_and_the_teacher_itself_are_left_alone(teacher, days, tmp_path, caplog):
    (kept := tmp_path / "own.harken.partial/notes.txt").parent.mkdir()
    kept.write_text("mine")
    assert train(teacher, tmp_path / "own.harken", days) == 1 and kept.exists()
    assert train(teacher, teacher, days) == 1 and "is the teacher" in caplog.text


def gathered(*paths):
    return gather(paths, hours=1, rng=np.random.default_rng(0))[0]


def seconds_of(clips):
    return sum(each.clip.duration_s for each in clips)


def listen(teacher, files, state):
    options = ("--model", teacher, "--state", state, "--bind", "tcp://127.0.0.1:*", "--quiet")
    assert run_harken("listen", *files, *options).returncode == 0


@pytest.mark.parametrize("has_originals", [True, False])
def test_a_stations_sounds_count_once_and_its_rejections_hold(
    teacher, days, tmp_path, has_originals
):
    """A station keeps clips that overlap each other and the original files."""
    state, cards = tmp_path / "state", shutil.copytree(days, tmp_path / "cards")
    clusters = harken.load_model("birds").clusters
    station = msgspec.structs.replace(harken.load_model(teacher), clusters=clusters)
    save_model(station, tmp_path / "station.harken")
    listen(tmp_path / "station.harken", [cards], state)
    stored = stored_clips(state)
    assert sum(each.duration_s for each in stored) > 12 * 8
    if has_originals:
        assert seconds_of(gathered(state)) == pytest.approx(12 * 8)
    else:
        shutil.rmtree(cards)
        places = {each.path: (each.recording, each.offset_s) for each in stored}
        spans = sorted(
            (name, offset_s + clip.start_s, offset_s + clip.end_s)
            for clip in (each.clip for each in gathered(state))
            for name, offset_s in [places[clip.path]]
        )
        assert len({name for name, _, _ in spans}) == 8
        assert all(a[0] != b[0] or a[2] <= b[1] + 1e-6 for a, b in pairwise(spans))

    with closing(open_for_notes(state)) as database:
        for each in stored:
            if each.label == "low":
                review(database, each.event, "rejected")
    output, species = tmp_path / "own.harken", ("--species", "low", "--species", "high")
    assert train(teacher, output, state, *species, n_windows=60, n_steps=12) == 0
    assert [each.label for each in harken.load_model(output).species.classes] == ["high"]


def stretch(start_s, end_s, labels=(), absent=(), channel=0):
    clip = Clip(Path("a.wav"), "a", 8000, start_s, end_s, channel, labels)
    return Stretch.of_file(LabelledClip(clip, "", is_complete=False, absent=frozenset(absent)))


def test_a_review_takes_only_its_own_span_from_every_channel():
    pieces = [stretch(*span, channel=channel) for channel in (0, 1) for span in [(0, 30), (30, 31)]]
    left = remainders(pieces, {Path("a.wav"): [(12, 15), (10, 13), (16, 20)]})
    assert [(each.clip.start_s, each.clip.end_s) for each in left] == [
        (0, 10),
        (20, 30),
        (30, 31),
    ] * 2


def unit(middle_s, label):
    """A station's clip of a unit of a named cluster."""
    events = (Event(1.4, 1.6, label),)
    clip = Clip(Path("a.wav"), "a", 8000, middle_s - 1.5, middle_s + 1.5, 0, (label,), events)
    return Stretch.of_file(LabelledClip(clip, "", is_complete=False))


def test_a_rejection_holds_in_the_checked_clips_that_overlap_it():
    checked = [stretch(0, 3, labels=("tit",)), stretch(1, 4, absent=["jay", "tit"])]
    checked += [unit(9, "frog"), unit(20, "frog")]
    reviews = {Path("a.wav"): [Answer(1, 10, "jay")]}
    assert [each.absent for each in distinct_checked(checked, reviews)] == [{"jay"}, {"jay"}, set()]


@pytest.mark.parametrize("seed", range(5))
def test_overlapping_units_count_once_and_keep_their_labels(seed):
    middles_s = np.random.default_rng(seed).uniform(2, 60, 200).tolist()
    checked = [unit(each, "frog") for each in middles_s] + [unit(middles_s[0] + 0.5, "toad")]
    clips = [each.clip for each in distinct_checked(checked, {})]
    assert 50 < sum(each.duration_s for each in clips) < 62 + 3  # the toad may need its own clip
    assert any("toad" in each.labels for each in clips)
    for clip in clips:
        marked = [e for e in clip.events if e.label == "frog"]
        inside = [each for each in middles_s if clip.start_s <= each <= clip.end_s]
        found_s = sorted(clip.start_s + (e.start_s + e.end_s) / 2 for e in marked)
        assert found_s == pytest.approx(sorted(inside), abs=0.06)


def raven_table(path, *rows):
    header = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tSpecies\n"
    lines = (f"1\tSpectrogram 1\t1\t{start}\t{end}\t{label}\n" for start, end, label in rows)
    path.write_text(header + "".join(lines))
    return path


def test_tables_of_one_file_add_up(teacher, days, tmp_path):
    """One of them is empty, and the file's name is not UTF-8."""
    name = os.fsdecode(b"caf\xe9")
    write_sound(tmp_path / "long.wav", [STRANGER_HZ], duration_s=20)
    (tmp_path / "long.wav").rename(tmp_path / f"{name}.wav")
    tables = [
        raven_table(tmp_path / f"{name}.Table.{number}.selections.txt", *rows)
        for number, rows in enumerate([[(1, 2, "frog")], [(1, 3, "toad"), (11, 12, "frog")], []])
    ]
    clips = gathered(*tables, *tables)
    assert seconds_of(clips) == 20
    assert [set(each.clip.labels) for each in clips] == [{"frog", "toad"}, set(), {"frog"}, set()]
    assert [each.absent for each in clips] == [set(), {"frog", "toad"}] * 2
    assert not any(each.is_checked for each in gathered(tables[2]))
    assert train(teacher, tmp_path / "own.harken", days, *tables, n_windows=60, n_steps=12) == 0


def test_a_table_may_list_only_background(tmp_path):
    write_sound(tmp_path / "quiet.wav", [], duration_s=4)
    (tmp_path / "labels.csv").write_text("file,labels\nquiet.wav,\n")
    assert [each.is_complete for each in gathered(tmp_path)] == [True]


def test_time_expanded_audio_is_taught_at_its_true_speed(teacher, days, tmp_path):
    cards, state = tmp_path / "cards", tmp_path / "state"
    cards.mkdir()
    for path in days.iterdir():
        samples, rate_hz = soundfile.read(path)
        soundfile.write(cards / path.name, samples, rate_hz // 10)
    options = ["--model", str(teacher), "--state", str(state), "--time-expansion", "10"]
    assert main(["analyze", str(cards), *options]) == 0
    assert seconds_of(gathered(state)) == pytest.approx(12 * 8)
    output, quick = tmp_path / "own.harken", {"n_windows": 60, "n_steps": 12}
    assert train(teacher, output, cards, "--time-expansion", 10, **quick) == 0
    assert {each.label for each in harken.load_model(output).species.classes} <= {"low", "high"}


def test_a_table_of_some_files_leaves_the_rest_to_the_teacher(days, tmp_path, caplog):
    cards = shutil.copytree(days, tmp_path / "all/cards")
    write_sound(cards / "long.wav", [STRANGER_HZ], duration_s=20)
    (cards / "events.csv").write_text("file,start_s,end_s,label\nlong.wav,1,2,frog\n")
    clips = gathered(cards)
    assert seconds_of(clips) == pytest.approx(12 * 8 + 20) and not caplog.text
    # Nobody has said that the teacher's own classes are silent between the frogs.
    assert [each.absent for each in clips if each.is_checked] == [set(), *[{"frog"}] * 3]
    assert not any(each.is_complete for each in clips)

    assert seconds_of(gathered(cards.parent, cards)) == seconds_of(clips) and not caplog.text
    assert not any(each.is_checked for each in gathered(cards.parent))
    assert "1 file(s) of labels are not used" in caplog.text


@pytest.mark.parametrize("suffix", ["wav", "flac", "ogg", "mp3"])
def test_a_cut_file_is_named_and_gives_what_it_holds(tmp_path, caplog, suffix):
    path = tmp_path / f"cut.{suffix}"
    soundfile.write(path, np.random.default_rng(0).normal(0, 0.1, 20 * 16_000), 16_000)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    (piece,) = gathered(tmp_path)
    assert len(clip_samples(piece.clip)) / 16_000 == pytest.approx(10, abs=2.5)
    assert caplog.text.count(path.name) == 1


def test_a_species_name_means_the_teachers_song_and_call():
    labelled = [stretch(0, 3, labels=("parus major", "frog")).example]
    found = Candidates.of(harken.load_model("birds").species, labelled, [], species=(), place=None)
    labels = [each.label for each in compress(found.classes, found.is_labelled)]
    assert labels == ["Parmaj_call", "Parmaj_song", "frog"]


def test_a_day_with_detections_is_held_out(teacher, tmp_path, capsys):
    """The first choice of day, the fourth, is silent."""
    for day in range(1, 7):
        pitches_hz = [PITCHES_HZ["low"]] * (day <= 3)
        write_sound(
            tmp_path / f"cards/2027050{day}_010000.wav", pitches_hz, duration_s=12, seed=day
        )
    assert train(teacher, tmp_path / "own.harken", tmp_path / "cards", n_windows=200) == 0
    assert "mean average precision 1.00" in capsys.readouterr().out


def test_a_run_outlasts_a_mistake_and_a_station_that_goes_on(
    teacher, days, tmp_path, monkeypatch, caplog
):
    state, cards = tmp_path / "state", shutil.copytree(days, tmp_path / "cards")
    output, quick = tmp_path / "own.harken", {"n_windows": 60, "n_steps": 12}
    *earlier, latest = sorted(cards.iterdir())
    listen(teacher, earlier, state)

    def interrupted(examples):
        assert train(teacher, output, state, **quick) == 1
        assert "another run is training this model" in caplog.text
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(recipe.TeacherBatches, "draw", interrupted)
        assert train(teacher, output, state, **quick) == 130
    assert train(teacher, output, state, "--species", "wolf", **quick) == 1
    listen(teacher, [latest], state)
    for path in earlier[:6]:
        path.unlink()
    monkeypatch.setattr(WindowScorer, "__call__", lambda *_: pytest.fail("it started again"))
    assert train(teacher, output, state, **quick) == 0


def test_terms_pass_on_once_from_shipped_models_and_their_copies():
    birds, humpback = harken.load_model("birds"), harken.load_model("humpback")
    renamed = msgspec.structs.replace(birds, name="mine", licence="MIT")
    terms = inherited_licence(renamed, None, birds)
    assert terms == "MIT; made from birds, which is for non-commercial use"
    assert inherited_licence(msgspec.structs.replace(renamed, licence=terms), birds) == terms
    assert "MBARI" in inherited_licence(humpback)


def test_a_state_folder_gives_its_files_and_its_reviews(teacher, days, tmp_path):
    state = tmp_path / "state"
    assert main(["analyze", str(days), "--model", str(teacher), "--state", str(state)]) == 0
    first = next(each for each in training_clips(state, n_archived=99) if each.label == "low")
    with closing(open_for_notes(state)) as database:
        review(database, first.event, "rejected")
    clips, classes = gather([state], hours=1, rng=np.random.default_rng(0))
    assert {each.clip.path for each in clips} == set(days.iterdir())
    assert [each.absent for each in clips if each.is_checked] == [{"low"}]
    assert len({each.group[:10] for each in clips}) == 4
    assert {each.label for each in classes} == set(PITCHES_HZ)


@pytest.mark.parametrize("is_dated", [True, False])
def test_a_copy_of_the_audio_counts_once_and_keeps_its_labels(days, tmp_path, is_dated):
    cards, copy = tmp_path / "cards", tmp_path / "copy"
    cards.mkdir()
    copy.mkdir()
    for number, path in enumerate(sorted(days.iterdir())):
        own = shutil.copy(path, cards / (path.name if is_dated else f"{number:02}.wav"))
        if number % 2:
            shutil.copy(own, copy)
        else:
            soundfile.write(copy / f"{own.stem}.flac", *soundfile.read(own, dtype="int16"))
    (copy / "labels.csv").write_text(f"file,labels\n{min(copy.iterdir()).name},frog\n")
    clips = gathered(cards, copy)
    assert seconds_of(clips) == 12 * 8
    assert [each.clip.labels for each in clips if each.is_checked] == [("frog",)]


def test_files_that_only_begin_alike_are_no_copies_but_renamed_ones_are(tmp_path):
    samples = np.random.default_rng(0).normal(0, 0.1, 4 * 8000)
    for name in ("dated/20270501_010000", "dated/20270502_010000", "undated/a", "undated/b"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        samples[9000] = name.endswith("b") / 2
        soundfile.write(tmp_path / f"{name}.wav", samples, 8000)
    assert [seconds_of(gathered(tmp_path / each)) for each in ("dated", "undated")] == [4, 8]


def test_files_that_open_with_one_tone_are_not_all_decoded(tmp_path):
    samples = np.random.default_rng(0).normal(0, 0.1, 4 * 8000)
    for number in range(30):
        samples[-1] = (1 + number) / 100
        soundfile.write(tmp_path / f"take {number:02}.wav", samples, 8000)
    shutil.copy(tmp_path / "take 29.wav", tmp_path / "take 30.wav")
    with mock.patch.object(copies, "read_fingerprint", wraps=copies.read_fingerprint) as decode:
        assert seconds_of(gathered(tmp_path)) == 30 * 4
    assert decode.call_count < 15


def test_a_label_has_one_spelling_in_all_inputs(tmp_path):
    tables = []
    for seed, label in enumerate(["tree frog", "Tree Frog", "Tree Frog"]):
        write_sound(tmp_path / f"{seed}.wav", [STRANGER_HZ], duration_s=10, seed=seed)
        tables.append(raven_table(tmp_path / f"{seed}.selections.txt", (1, 2, label)))
    clips, classes = gather(tables, hours=1, rng=np.random.default_rng(0))
    assert [each.clip.labels for each in clips] == [("Tree Frog",), ()] * 3
    assert [each.absent for each in clips] == [set(), {"Tree Frog"}] * 3
    assert {event.label for each in clips for event in each.clip.events} == {"Tree Frog"}
    assert [each.label for each in classes] == ["Tree Frog"]


def test_a_text_grid_is_an_input(tmp_path, caplog):
    write_sound(tmp_path / "dawn.wav", [STRANGER_HZ], duration_s=4)
    header = 'File type = "ooTextFile"\nObject class = "TextGrid"\n0 4 <exists> 1\n'
    (tmp_path / "dawn.TextGrid").write_text(header + '"IntervalTier" "calls" 0 4 1\n1 2 "frog"\n')
    assert [each.clip.labels for each in gathered(tmp_path, tmp_path / "dawn.TextGrid")] == [
        ("frog",)
    ]
    assert not caplog.text


def test_a_table_may_name_its_column_and_its_audio_folder(teacher, days, tmp_path, caplog):
    rows = ["file,Bird,notes"]
    for number in range(3):
        write_sound(tmp_path / f"cards/{number}.wav", [STRANGER_HZ], seed=number)
        rows.append(f"{number}.wav,frog,")
    (table := tmp_path / "far/away/sheet.csv").parent.mkdir(parents=True)
    table.write_text("\n".join(rows))
    output, options = tmp_path / "own.harken", ("--label-column", "Bird", "--audio", tmp_path)
    assert train(teacher, output, table, *options[2:]) == 1 and "--label-column" in caplog.text
    assert train(teacher, output, days, table, *options, n_windows=60, n_steps=12) == 0
    assert "frog" in {each.label for each in harken.load_model(output).species.classes}


def test_the_report_tells_a_call_that_was_not_learnt_from_its_song(teacher, days, tmp_path, capsys):
    model, labels = harken.load_model(teacher), {"low": "Sylatr_song", "middle": "Sylatr_call"}
    classes = tuple(
        msgspec.structs.replace(each, label=labels[each.label], common_name="Blackcap")
        if each.label in labels
        else each
        for each in model.species.classes
    )
    species = msgspec.structs.replace(model.species, classes=classes)
    save_model(msgspec.structs.replace(model, species=species), named := tmp_path / "named.harken")
    options, quick = ("--species", "Blackcap"), {"n_windows": 60, "n_steps": 12}
    assert train(named, tmp_path / "own.harken", days, *options, **quick) == 0
    assert "heard too seldom to learn: Blackcap (call)\n" in capsys.readouterr().out
