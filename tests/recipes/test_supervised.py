import dataclasses

import numpy as np
import pytest
import torch
from msgspec.structs import replace

from harken.errors import HarkenError
from harken.features import Frames
from harken.model.file import fingerprint
from harken.species import SoundClass, WindowPool
from harken_offline.datasets import load_dataset
from harken_offline.encoders.field import N_BANDS
from harken_offline.encoders.supervised import crop_frames, crop_maps
from harken_offline.evaluation.scoring import score_clips
from harken_offline.recipes.supervised import SupervisedRecipe
from harken_offline.recipes.supervised.taxa import Taxa
from harken_offline.recipes.supervised.thresholds import held_out_clips, species_thresholds
from harken_offline.recipes.supervised.training import TrainingBatch, train
from tests.labelled_audio import soundless_dataset, write_class_folders


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return load_dataset(write_class_folders(tmp_path_factory.mktemp("known")))


def test_a_song_and_a_call_of_one_species_are_told_apart_in_new_clips(dataset, tmp_path):
    names = {"low": "Rana una", "middle": "Rana altera", "high": "Rana una"}
    classes = [SoundClass(label=label, scientific_name=names[label]) for label in dataset.labels]
    dataset = dataclasses.replace(dataset, classes=tuple(classes))
    part = SupervisedRecipe(n_steps=70).prepare(dataset.without_labels()).fit(dataset)
    part.check()
    new = load_dataset(write_class_folders(tmp_path, n_each=2, seed=99))
    assert np.array_equal(score_clips(part, new.clips)[1], new.targets())
    assert part.references.shape[1] == part.space.width


def test_a_fit_reads_nothing_of_the_clips_left_out(dataset):
    trainer = SupervisedRecipe(n_steps=3, n_generations=2).prepare(dataset.without_labels())
    kept, corpus = dataset.subset(range(1, len(dataset.clips))), trainer.corpus
    before = fingerprint(trainer.fit(kept))
    track = trainer.track_of[dataset.clips[0].key]
    left_out = slice(*corpus.edges[track : track + 2])
    corpus.sound[left_out] = corpus.background[left_out] = torch.nan
    assert fingerprint(trainer.fit(kept)) == before


class UnlabelledCrops:
    def __init__(self):
        self.levels = torch.rand(8, crop_frames(3), N_BANDS, generator=torch.manual_seed(0))

    def draw(self):
        return TrainingBatch(self.levels, torch.zeros(8, 2), torch.zeros(8, 2))

    def observe(self, log_odds):
        pass


def test_a_later_generation_learns_a_singer_that_the_labels_lack_and_an_earlier_one_hears():
    crops, taxa = UnlabelledCrops(), Taxa.of([SoundClass(label="owl"), SoundClass(label="frog")])

    def trained(*earlier):
        return train(crops, taxa, np.random.default_rng(0), n_steps=60, earlier=earlier)

    def scores(network, head):
        return head(network(crop_maps(crops.levels)))[0].sigmoid().mean(0)

    first = trained()
    assert scores(*first).max() < 0.01
    first.head.species.bias[0] = 50
    owl, frog = scores(*trained(first))
    assert frog < 0.01
    assert 0.2 < owl < 0.8  # halfway between the labels and the earlier generation


def test_a_scientific_name_teaches_a_species_and_is_a_class_only_when_alone():
    names = {"song": "Parus major", "Parus major": "Parus major", "Pica pica": "Pica pica"}
    classes = [SoundClass(label=label, scientific_name=name) for label, name in names.items()]
    taxa = Taxa.of([*classes, SoundClass(label="dog")])
    assert [each.label for each in taxa.classes] == ["song", "Pica pica", "dog"]
    assert taxa.species_of_label == {"song": 0, "Parus major": 0, "Pica pica": 1, "dog": 2}


def test_whole_sites_are_held_out_and_a_rare_species_never():
    labels = [["common"]] * 40 + [["rare"]] * 10 + [[]] * 12
    dataset = soundless_dataset(*labels, site=[f"site {row // 2:02}" for row in range(62)])
    held = held_out_clips(dataset.clips, Taxa.of(dataset.classes), column="site")
    assert np.array_equal(held[::2], held[1::2])
    assert (held[:40].sum(), held[40:50].sum(), held[50:].sum()) == (4, 0, 4)


def test_a_species_in_too_few_files_is_learnt_but_gets_no_class(dataset):
    rows = np.flatnonzero(dataset.targets()[:, dataset.labels.index("high")])
    fewer = dataset.subset(np.setdiff1d(range(len(dataset.clips)), rows[2:]))
    trainer = SupervisedRecipe(n_steps=3, least_recordings=3).prepare(dataset.without_labels())
    part = trainer.fit(fewer)
    part.check()
    assert {each.label for each in part.classes} == {"low", "middle"}
    strict = dataclasses.replace(trainer, recipe=SupervisedRecipe(least_recordings=1000))
    with pytest.raises(HarkenError, match="no species sounds in 1000 files"):
        strict.fit(fewer)


def test_one_species_with_many_false_alarms_does_not_deafen_the_others():
    def thresholds(background):
        none = np.zeros((0, 20))
        return species_thresholds(
            np.full(20, 10), background=background, n_false_allowed=4, labelled=none, is_right=none
        )

    calm = np.random.default_rng(0).normal(-3, 1.3, (5000, 20))
    noisy = calm.copy()
    noisy[:15, 0] = np.linspace(6, 9, 15)
    assert 0 < (calm >= thresholds(calm)).sum() <= 4
    assert 0 < (noisy >= thresholds(noisy)).sum() <= 4
    assert thresholds(noisy)[0] > 8
    assert np.all(thresholds(noisy)[1:] < thresholds(calm)[1:] + 0.3)


def test_a_few_loud_unlabelled_singers_do_not_raise_the_thresholds():
    """Right scores lie from 2 to 6, and wrong ones up to 1.5, but for a few strangers at 7."""

    def threshold(n_strangers):
        right, wrong = np.linspace(2, 6, 30), np.linspace(-3, 1.5, 200)
        labelled = np.concatenate([right, wrong, np.full(n_strangers, 7.0)])[:, None]
        is_right = np.arange(len(labelled))[:, None] < len(right)
        return species_thresholds(
            np.array([10]), background=[], n_false_allowed=0, labelled=labelled, is_right=is_right
        )[0]

    assert [threshold(n) for n in (0, 7, 8, 12)] == [pytest.approx(1.5, abs=0.01)] * 4


def test_no_step_after_the_end_sees_padding_alone(birds):
    """Such a step would be the same whatever the audio, and would dilute the window's mean."""
    part, steps = birds.species, []

    def encoder(inputs):
        steps.append(part.encoder(inputs)[:, :-N_BANDS])
        return part.encoder(inputs)

    for seed in (0, 1):
        levels = np.random.default_rng(seed).uniform(0, 6, (250, N_BANDS)).astype(np.float32)
        frames = Frames(0, levels, np.zeros_like(levels), levels[:, :0])
        WindowPool(replace(part, encoder=encoder)).push(frames, last=True)
    assert not np.allclose(steps[0][-1], steps[1][-1])
