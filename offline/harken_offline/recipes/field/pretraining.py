"""Teach the network to tell sounds apart, with no labels.

Its task is to say which few seconds of the tape an altered crop was cut from. Place and recorder
are no help, since the floor is removed and the background replaced: only the sound is left.
"""

import itertools
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from harken.arrays import Doubles, Floats, Integers
from harken.features import FrontEndSettings
from harken_offline.encoders.autoencoder import train_autoencoder, training_device
from harken_offline.encoders.field import (
    N_FILTERS,
    N_TOP_CHANNELS,
    PATCH,
    SoundNetwork,
    crop_frames,
)
from harken_offline.progress import progress
from harken_offline.recipes.field.augment import Augmenter
from harken_offline.recipes.field.tape import Tape

_BATCH = 32
_CROP_FRAMES = crop_frames(4)
_PASSAGE_FRAMES = 500
_MAX_PASSAGES = 4000
_MIXED_SHARE = 0.3
_N_PATCHES = 50_000
_ADAM_RATE, _MUON_RATE = 6e-3, 0.02


def pretrain(
    tape: Tape,
    settings: FrontEndSettings,
    rng: np.random.Generator,
    *,
    first_track: int,
    n_steps: int,
) -> SoundNetwork:
    """Learn from the tape from `first_track` on. The result is on the CPU, ready to encode."""
    augmenter = Augmenter(tape, settings, rng)
    first, end, chances = _passages(tape, first_track, rng)

    def draw_batch() -> tuple[Tensor, Tensor]:
        chosen = rng.choice(len(chances), _BATCH, p=chances)
        crops = augmenter.cut(tape.salient_frames(first[chosen], end[chosen], rng), _CROP_FRAMES)
        targets = functional.one_hot(torch.from_numpy(chosen), len(chances)).float()
        mixed = np.flatnonzero(rng.random(_BATCH) < _MIXED_SHARE)
        others = rng.integers(_BATCH, size=len(mixed))
        crops.power[mixed] += crops.power[others]
        targets[mixed] = (targets[mixed] + targets[others]) / 2
        return augmenter.hear(crops), targets

    seed, device = int(rng.integers(2**32)), training_device()
    filters = _learn_filters(torch.cat([draw_batch()[0] for _ in range(16)]), rng, seed=seed)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        network, guesser = SoundNetwork(filters), nn.Linear(N_TOP_CHANNELS, len(chances))
    both = nn.ModuleList([network, guesser])
    both.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    kernels = [each for each in both.parameters() if each.ndim == 4 and each.shape[1] > 1]
    others = [each for each in both.parameters() if all(each is not kernel for kernel in kernels)]
    adam = torch.optim.AdamW(others, _ADAM_RATE, weight_decay=0.05, fused=True)
    muon = _Muon(kernels)

    with torch.backends.cudnn.flags(enabled=True, deterministic=True):
        for step in progress(range(n_steps), "encoder", unit="batch"):
            pace = min(10 * (step + 1) / n_steps, (1 - step / n_steps) / 0.7, 1)
            crops, targets = draw_batch()
            steps = network(crops.to(device))
            guesses = guesser((steps.mean(2) + steps.amax(2)) / 2)
            both.zero_grad()
            functional.cross_entropy(guesses, targets.to(device), label_smoothing=0.1).backward()
            adam.param_groups[0]["lr"] = pace * _ADAM_RATE
            adam.step()
            muon.step(pace * _MUON_RATE)
    return network.cpu().eval().requires_grad_(False)


def _passages(
    tape: Tape, first_track: int, rng: np.random.Generator
) -> tuple[Integers, Integers, Doubles]:
    """The stretches to tell apart, and the chance of drawing each. Quiet ones come seldom."""
    cuts = [
        np.linspace(first, end, max(1, round((end - first) / _PASSAGE_FRAMES)) + 1).astype(int)
        for first, end in itertools.pairwise(tape.edges[first_track:])
    ]
    firsts = np.concatenate([each[:-1] for each in cuts])
    ends = np.concatenate([each[1:] for each in cuts])
    salience = np.minimum(tape.salience[ends] - tape.salience[firsts], 0.5 * _PASSAGE_FRAMES)
    chances = np.sqrt(salience)
    if len(chances) > _MAX_PASSAGES:
        kept = rng.choice(len(chances), _MAX_PASSAGES, replace=False, p=salience / salience.sum())
        firsts, ends, chances = firsts[kept], ends[kept], chances[kept]
    return firsts, ends, chances / chances.sum()


def _learn_filters(crops: Tensor, rng: np.random.Generator, *, seed: int) -> Tensor:
    """The first convolution starts as a denoising autoencoder of the patches that hold sound."""
    patches = crops.unfold(1, PATCH, 2).unfold(2, PATCH, 2).reshape(-1, PATCH * PATCH).numpy()
    patches = patches[np.argsort(patches.std(axis=1), kind="stable")[-len(patches) // 20 :]]
    patches -= 0.8 * patches.mean(axis=1, keepdims=True)  # else every filter learns the level

    def draw_patches(n_patches: int) -> Floats:
        return patches[rng.integers(len(patches), size=n_patches)]

    autoencoder = train_autoencoder(
        draw_patches,
        n_units=N_FILTERS,
        n_patches=_N_PATCHES,
        noise_sd=0.5,
        learning_rate=0.02,
        seed=seed,
    )
    return autoencoder.weight.detach()


class _Muon:
    """Momentum whose update is made orthogonal (Jordan and others, 2024).

    `torch.optim.Muon` takes no convolutions, and works in bfloat16, which most CPUs emulate.
    """

    _NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
    _MOMENTUM = 0.9
    _WEIGHT_DECAY = 0.03

    def __init__(self, kernels: Sequence[Tensor]) -> None:
        self._kernels = [(kernel, torch.zeros_like(kernel)) for kernel in kernels]

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        for kernel, momentum in self._kernels:
            assert kernel.grad is not None
            momentum.lerp_(kernel.grad, 1 - self._MOMENTUM)
            update = self._orthogonal(kernel.grad.lerp(momentum, self._MOMENTUM).flatten(1))
            kernel.mul_(1 - learning_rate * self._WEIGHT_DECAY)
            kernel.sub_(update.reshape(kernel.shape), alpha=learning_rate)

    def _orthogonal(self, matrix: Tensor) -> Tensor:
        n_rows, n_columns = matrix.shape
        if n_rows > n_columns:
            return self._orthogonal(matrix.T).T * (n_rows / n_columns) ** 0.5
        linear, cubic, quintic = self._NEWTON_SCHULZ
        matrix = matrix / (matrix.norm() + 1e-9)
        for _ in range(4):
            gram = matrix @ matrix.T
            polynomial = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
            matrix = torch.addmm(matrix, polynomial, matrix, beta=linear)
        return matrix
