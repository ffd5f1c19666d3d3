"""Teach the network to tell sounds apart, with no labels.

This is instance discrimination: the task is to say which few seconds of the corpus an altered crop
was cut from. Place and recorder are no help, since the floor is removed and the background
replaced. Only the sound is left.
"""

import itertools

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from harken.arrays import Doubles, Integers
from harken.features import FrontEndSettings
from harken_offline.encoders.autoencoder import training_device
from harken_offline.encoders.field import (
    N_TOP_CHANNELS,
    SoundNetwork,
    crop_frames,
    first_filters,
)
from harken_offline.encoders.optimiser import Optimiser
from harken_offline.progress import progress
from harken_offline.recipes.field.augment import Augmenter
from harken_offline.recipes.field.corpus import FrameCorpus

_BATCH_SIZE = 32
_CROP_FRAMES = crop_frames(4)
_PASSAGE_FRAMES = 500
_MAX_PASSAGES = 4000
_MIXED_SHARE = 0.3


def pretrain(
    corpus: FrameCorpus,
    settings: FrontEndSettings,
    rng: np.random.Generator,
    *,
    first_track: int,
    n_steps: int,
) -> SoundNetwork:
    """Learn from the corpus from `first_track` on. The result is on the CPU, ready to encode."""
    augmenter = Augmenter(corpus, settings, rng)
    first, end, chances = _passages(corpus, first_track, rng)

    def draw_batch() -> tuple[Tensor, Tensor]:
        chosen = rng.choice(len(chances), _BATCH_SIZE, p=chances)
        crops = augmenter.cut(corpus.salient_frames(first[chosen], end[chosen], rng), _CROP_FRAMES)
        targets = functional.one_hot(torch.from_numpy(chosen), len(chances)).float()
        mixed = np.flatnonzero(rng.random(_BATCH_SIZE) < _MIXED_SHARE)
        others = rng.integers(_BATCH_SIZE, size=len(mixed))
        crops.power[mixed] += crops.power[others]
        targets[mixed] = (targets[mixed] + targets[others]) / 2
        return augmenter.over_background(crops), targets

    seed, device = int(rng.integers(2**32)), training_device()
    sample = torch.cat([draw_batch()[0] for _ in range(16)])
    filters = first_filters(sample[:, None], rng, seed=seed)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        network, passage_head = SoundNetwork(filters), nn.Linear(N_TOP_CHANNELS, len(chances))
    modules = nn.ModuleList([network, passage_head])
    modules.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = Optimiser(modules, n_steps=n_steps)

    with torch.backends.cudnn.flags(enabled=True, deterministic=True):
        for step in progress(range(n_steps), "encoder", unit="batch"):
            crops, targets = draw_batch()
            steps = network(crops.to(device))
            log_odds = passage_head((steps.mean(2) + steps.amax(2)) / 2)
            modules.zero_grad()
            functional.cross_entropy(log_odds, targets.to(device), label_smoothing=0.1).backward()
            optimiser.step(step)
    return network.cpu().eval().requires_grad_(False)


def _passages(
    corpus: FrameCorpus, first_track: int, rng: np.random.Generator
) -> tuple[Integers, Integers, Doubles]:
    """The stretches to tell apart, and the chance of drawing each. Quiet ones come seldom."""
    cuts = [
        np.linspace(first, end, max(1, round((end - first) / _PASSAGE_FRAMES)) + 1).astype(int)
        for first, end in itertools.pairwise(corpus.edges[first_track:])
    ]
    firsts = np.concatenate([each[:-1] for each in cuts])
    ends = np.concatenate([each[1:] for each in cuts])
    salience = np.minimum(corpus.salience[ends] - corpus.salience[firsts], 0.5 * _PASSAGE_FRAMES)
    chances = np.sqrt(salience)
    if len(chances) > _MAX_PASSAGES:
        kept = rng.choice(len(chances), _MAX_PASSAGES, replace=False, p=salience / salience.sum())
        firsts, ends, chances = firsts[kept], ends[kept], chances[kept]
    return firsts, ends, chances / chances.sum()
