import dataclasses

import numpy as np
import pytest
import soundfile
import torch

from harken.errors import HarkenError
from harken.features import FrontEnd, signal_frames
from harken.features.mel import filterbank
from harken.model.file import fingerprint
from harken.species import WindowPool
from harken_offline.datasets import Event, clip_frames, load_dataset
from harken_offline.datasets.profile import AudioProfile
from harken_offline.evaluation.scoring import score_clips
from harken_offline.heads.linear import Moments
from harken_offline.recipes.field import FieldRecipe
from harken_offline.recipes.field.examples import EncodedSpans
from harken_offline.recipes.field.front_end import choose_front_end
from harken_offline.recipes.field.space import split_pooled
from tests.labelled_audio import soundless_dataset, write_class_folders, write_sound

QUICK = {"n_steps": 20, "n_crops": 500}
RATES = (8000, 16_000)
UNSET = {"rate_hz": None, "low_hz": None, "high_hz": None, "frame_rate_hz": None}


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return load_dataset(write_class_folders(tmp_path_factory.mktemp("known"), rates=RATES))


@pytest.fixture(scope="module")
def new(tmp_path_factory):
    folder = tmp_path_factory.mktemp("new")
    return load_dataset(write_class_folders(folder, n_each=2, seed=99, rates=RATES))


@pytest.fixture(scope="module")
def trainer(dataset):
    return FieldRecipe(**QUICK).prepare(dataset.without_labels())


@pytest.fixture(scope="module")
def part(trainer, dataset):
    return trainer.fit(dataset)


def rows_with(dataset, *label_sets):
    return [row for row, clip in enumerate(dataset.clips) if clip.labels in label_sets]


def test_five_examples_a_class_at_mixed_rates_detect_new_clips(part, new):
    part.check()
    assert part.front_end.rate_hz == 8000
    assert np.array_equal(score_clips(part, new.clips)[1], new.targets())


def test_one_class_against_background(trainer, dataset, new):
    part = trainer.fit(dataset.subset(rows_with(dataset, ("high",), ())))
    scored = new.subset(rows_with(new, ("high",), ()))
    assert np.array_equal(score_clips(part, scored.clips)[1], scored.targets())


def test_classes_with_no_background_clips_pass_over_noise(trainer, dataset, new):
    part = trainer.fit(dataset.subset(rows_with(dataset, ("high",), ("low",))))
    scored = new.subset(rows_with(new, ("high",), ("low",), ()))
    assert np.array_equal(score_clips(part, scored.clips)[1], scored.targets())


def test_a_fit_reads_nothing_of_the_clips_left_out(trainer, dataset):
    kept = dataset.subset(range(1, len(dataset.clips)))
    track = trainer.track_of[dataset.clips[0].key]

    def spoilt(examples):
        is_left_out = torch.from_numpy(examples.tracks == track)[:, None]
        assert is_left_out.any()
        return dataclasses.replace(examples, sound=examples.sound.masked_fill(is_left_out, np.nan))

    other = dataclasses.replace(
        trainer, crops=spoilt(trainer.crops), windows=spoilt(trainer.windows)
    )
    assert fingerprint(other.fit(kept)) == fingerprint(trainer.fit(kept))


def test_a_seed_repeats_a_run_on_two_clips_one_of_them_tiny(tmp_path):
    write_sound(tmp_path / "low/tiny.wav", [700], duration_s=0.01)
    write_sound(tmp_path / "noise/0.wav")
    dataset = load_dataset(tmp_path)
    recipes = [FieldRecipe(n_steps=2, n_crops=20, seed=seed) for seed in (1, 1, 2)]
    parts = [recipe.prepare(dataset.without_labels()).fit(dataset) for recipe in recipes]
    assert np.isfinite(score_clips(parts[0], dataset.clips)[0]).all()
    first, again, other = map(fingerprint, parts)
    assert first == again != other


def test_any_block_size_gives_the_same_windows(part, tmp_path):
    samples, rate_hz = soundfile.read(write_sound(tmp_path / "a.wav", [700], duration_s=7.3))
    whole = WindowPool(part).push(
        signal_frames(samples, part.front_end, rate_hz=rate_hz), last=True
    )
    front_end, pool = FrontEnd(part.front_end, source_rate_hz=rate_hz), WindowPool(part)
    pieces = [pool.push(front_end.push(each)) for each in np.array_split(np.float32(samples), 23)]
    pieces.append(pool.push(front_end.finish(), last=True))
    values = np.concatenate([piece.features for piece in pieces if piece.spans_s])
    np.testing.assert_allclose(values, whole.features, atol=1e-4)


def test_timed_labels_hold_where_they_sound_and_others_all_over():
    [clip] = soundless_dataset(["frog", "wind"]).clips
    clip = dataclasses.replace(clip, events=(Event(2.0, 2.5, "frog"), Event(0.0, 1.0, "")))
    spans_s = torch.tensor([[0.0, 1.0], [0.0, 1.0], [1.8, 2.8], [3.0, 4.0]])
    examples = EncodedSpans(np.array([0, 1, 1, 1]), spans_s, torch.zeros(4, 1))
    wanted = [[False, False], [False, True], [True, True], [False, True]]
    assert examples.labels({1: clip}, ["frog", "wind"]).tolist() == wanted


def test_taking_crops_out_of_the_moments_equals_never_adding_them():
    random = np.random.default_rng(0)
    sound = torch.tensor(random.standard_normal((200, 6), np.float32))
    targets, is_out = torch.tensor(random.random((200, 3))), torch.arange(200) % 3 == 0
    everything = Moments.of(sound, targets, torch.ones(200))
    torch.testing.assert_close(
        (everything - Moments.of(sound, targets, is_out.float())).weights(),
        Moments.of(sound, targets, (~is_out).float()).weights(),
    )


@pytest.mark.parametrize(
    ("found", "rate_hz", "frame_rate_hz"),
    [
        (AudioProfile(44_100, 166, 21_827, 0.09, 5), 44_100, 100),  # birds
        (AudioProfile(16_000, 87, 8000, 1.5, 5), 16_000, 40),  # humpback whales
        (AudioProfile(48_000, 10, 100, 12.0, 60), 375, 5),  # blue whales
        (AudioProfile(384_000, 15_000, 120_000, 0.005, 3), 384_000, 400),  # bats
        (AudioProfile(22_050, 300, 4000, None, 3), 11_025, 60),  # frogs, untimed
        (AudioProfile(48_000, 32, 8585, None, 5), 24_000, 100),  # birds in wind
    ],
)
def test_the_front_end_suits_the_taxon(found, rate_hz, frame_rate_hz):
    settings = choose_front_end(found, **UNSET)
    assert settings.rate_hz == rate_hz
    assert settings.frame_rate_hz == pytest.approx(frame_rate_hz, rel=0.01)
    assert filterbank(settings).any(axis=0).all()


def test_settings_win_over_the_survey_and_impossible_ones_are_named():
    found = AudioProfile(44_100, 166, 21_827, None, 5)
    settings = choose_front_end(found, rate_hz=8000, low_hz=50, high_hz=4000, frame_rate_hz=40)
    assert (settings.low_hz, settings.high_hz, settings.step_samples) == (50, 4000, 200)
    for changes in ({"high_hz": 30_000}, {"low_hz": 900, "high_hz": 800}):
        with pytest.raises(HarkenError, match="does not fit audio"):
            choose_front_end(found, **UNSET | changes)


@pytest.mark.parametrize(("duration_s", "is_heard"), [(0.6, True), (3, False)])
def test_only_close_cut_clips_put_their_sound_in_the_spectrum(tmp_path, duration_s, is_heard):
    for seed, (label, pitch_hz) in enumerate([("low", 700), ("high", 3000)]):
        write_sound(tmp_path / label / "0.wav", [pitch_hz], duration_s=duration_s, seed=seed)
    dataset = load_dataset(tmp_path)
    recipe = FieldRecipe(n_steps=2, n_crops=64, low_hz=300, high_hz=3500)
    part = recipe.prepare(dataset.without_labels()).unfitted
    frames = clip_frames(dataset.clips[0], part.front_end)
    _, spectra = split_pooled(torch.from_numpy(WindowPool(part).push(frames, last=True).features))
    assert ((spectra[-1].numpy() - frames.floor.mean(axis=0)).max() > 1) == is_heard
