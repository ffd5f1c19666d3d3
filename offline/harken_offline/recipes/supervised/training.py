"""Train the encoder and its head together, on hard or soft targets."""

import time
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from harken.atomic import replacing
from harken_offline.encoders.autoencoder import training_device
from harken_offline.encoders.field import first_filters
from harken_offline.encoders.optimiser import Optimiser
from harken_offline.encoders.pretrained import prepare_to_fine_tune
from harken_offline.encoders.supervised import N_CHANNELS, SupervisedNetwork, crop_maps
from harken_offline.progress import progress
from harken_offline.recipes.supervised.taxa import Taxa

BATCH_SIZE = 48
# These were chosen on recordists who were held out of the training audio of `birds`.
_RATE_SCALE = 1.3
_DROPOUT = 0.3
_FIRST_LOG_ODDS = -5.0
_RANKING_WEIGHT, _KIND_WEIGHT, _EMBEDDING_WEIGHT = 2.0, 0.5, 8.0
_LABEL_SMOOTHING = 0.1
# These were tried with BirdNET as the teacher, and apply only to students.
_FINE_TUNING_RATE_SCALE = 0.65
_STUDENT_DROPOUT = 0.1
_TEMPERATURE = 2.0  # softens a teacher's ranking, so that its second guesses count

_CHECKPOINT_S = 30


class TrainingBatch(NamedTuple):
    levels: Tensor  # (crops, frames, bands), above the floor
    species: Tensor  # (crops, species), each from 0 to 1
    kinds: Tensor  # (crops, classes): which of a species' sounds it is, or zeros if unknown
    teacher_log_odds: Tensor | None = None  # `species` again, in which its lowest scores differ too
    embeddings: Tensor | None = None  # a teacher's, to be predicted as well

    def to(self, device: torch.device) -> "TrainingBatch":
        return TrainingBatch._make(each if each is None else each.to(device) for each in self)


class Batches(Protocol):
    def draw(self) -> TrainingBatch: ...

    def observe(self, log_odds: Tensor) -> None:
        """Take what the model made of the last batch."""


class SpeciesHead(nn.Module):
    """Pooled steps to the log odds of each species, and of each kind of sound.

    It does not see the floor. If it did, it would report its cicadas in any tropical forest.
    """

    siblings: Tensor

    def __init__(self, taxa: Taxa, *, dropout: float = _DROPOUT) -> None:
        super().__init__()
        self._dropout = dropout
        self.species = nn.Linear(2 * N_CHANNELS, taxa.n_species)
        self.kinds = nn.Linear(2 * N_CHANNELS, len(taxa.classes))
        nn.init.constant_(self.species.bias, _FIRST_LOG_ODDS)
        self.register_buffer(
            "siblings", torch.tensor(taxa.species[:, None] == taxa.species).float()
        )

    def forward(self, pooled: Tensor) -> tuple[Tensor, Tensor]:
        """A kind's log probability is among the kinds of its own species."""
        pooled = 0.5 * functional.dropout(pooled, self._dropout, self.training)
        kinds = self.kinds(pooled).clamp(-30, 30)
        return self.species(pooled), kinds - (kinds.exp() @ self.siblings).log()


class Trained(NamedTuple):
    network: SupervisedNetwork
    head: SpeciesHead


def train(
    batches: Batches,
    taxa: Taxa,
    rng: np.random.Generator,
    *,
    n_steps: int,
    checkpoint: Path | None = None,
    earlier: Sequence[Trained] = (),
    pretrained: SupervisedNetwork | None = None,
) -> Trained:
    """`rng` must be the only source of chance in `batches`, so that a run resumes exactly.

    With `earlier` networks, half of the loss is against their mean scores for the same crops
    (Furlanello and others, 2018). A `pretrained` network, from `read_network`, is trained further
    in place of a new one. The results are on the CPU, ready to score.
    """
    seed, device = int(rng.integers(2**32)), training_device()
    sample = [batches.draw() for _ in range(4)]
    maps = torch.cat([crop_maps(each.levels[:, :100].cpu()) for each in sample])
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        if pretrained:
            network, rate_scale = pretrained, _FINE_TUNING_RATE_SCALE
            prepare_to_fine_tune(network, maps)
        else:
            network = SupervisedNetwork(first_filters(maps, rng, seed=seed))
            rate_scale = _RATE_SCALE
        is_student = sample[0].teacher_log_odds is not None
        head = SpeciesHead(taxa, dropout=_STUDENT_DROPOUT if is_student else _DROPOUT)
        width = 1 if sample[0].embeddings is None else sample[0].embeddings.shape[1]
        modules = nn.ModuleList([network, head, embedding_head := nn.Linear(2 * N_CHANNELS, width)])
        modules.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        teachers = [
            Trained(deepcopy(each.network).to(device), deepcopy(each.head).to(device))
            for each in earlier
        ]
        optimiser = Optimiser(modules, n_steps=n_steps, rate_scale=rate_scale)

        first_step, saved_at = 0, time.monotonic()
        if checkpoint and checkpoint.is_file():
            first_step, weights, moments, rng.bit_generator.state = torch.load(checkpoint, device)
            modules.load_state_dict(weights)
            optimiser.load_state_dict(moments)
        for step in progress(range(first_step, n_steps), "training", unit="batch"):
            torch.manual_seed(seed + step)
            batch = batches.draw().to(device)
            maps = crop_maps(batch.levels).contiguous(memory_format=torch.channels_last)
            modules.zero_grad()
            pooled = _pooled(network, maps)
            log_odds, log_kinds = head(pooled)
            batches.observe(log_odds.detach())
            loss = _loss(log_odds, log_kinds, batch)
            if teachers:
                loss = (loss + _loss(log_odds, log_kinds, _as_scored_by(teachers, batch, maps))) / 2
            if batch.embeddings is not None:
                loss += _EMBEDDING_WEIGHT * functional.mse_loss(
                    embedding_head(pooled / 2), batch.embeddings
                )
            loss.backward()
            optimiser.step(step)
            if checkpoint and (time.monotonic() > saved_at + _CHECKPOINT_S or step + 1 == n_steps):
                state = modules.state_dict(), optimiser.state_dict(), rng.bit_generator.state
                with replacing(checkpoint) as file:
                    torch.save((step + 1, *state), file)
                saved_at = time.monotonic()
    modules.cpu().eval().requires_grad_(False)
    return Trained(network, head)


def _pooled(network: SupervisedNetwork, maps: Tensor) -> Tensor:
    with torch.autocast(maps.device.type, torch.bfloat16, enabled=_has_bfloat16(maps.device)):
        return network(maps).float()


def _as_scored_by(teachers: Sequence[Trained], batch: TrainingBatch, maps: Tensor) -> TrainingBatch:
    """The batch with the teachers' mean log odds in place of its labels of species."""
    log_odds = torch.stack([head(_pooled(network, maps))[0] for network, head in teachers]).mean(0)
    return batch._replace(species=log_odds.sigmoid(), teacher_log_odds=log_odds)


def _loss(log_odds: Tensor, log_kinds: Tensor, batch: TrainingBatch) -> Tensor:
    """Whether each species sounds, which of them ranks first, and what kind of sound it makes."""
    presence = functional.binary_cross_entropy_with_logits(log_odds, batch.species, reduction="sum")
    ranking = _ranking_loss(log_odds, batch)
    kinds = -(batch.kinds * log_kinds).sum()
    return (presence + _RANKING_WEIGHT * ranking + _KIND_WEIGHT * kinds) / len(log_odds)


def _ranking_loss(log_odds: Tensor, batch: TrainingBatch) -> Tensor:
    """A student learns its teacher's whole ranking (Hinton, Vinyals and Dean, 2015)."""
    if batch.teacher_log_odds is not None:
        shares = (batch.teacher_log_odds / _TEMPERATURE).softmax(1)
        soft_loss = functional.cross_entropy(log_odds / _TEMPERATURE, shares, reduction="sum")
        return _TEMPERATURE**2 * soft_loss
    shares = batch.species / batch.species.sum(1, keepdim=True).clamp(min=1e-6)
    losses = functional.cross_entropy(
        log_odds, shares, reduction="none", label_smoothing=_LABEL_SMOOTHING
    )
    return losses @ batch.species.amax(1)


def _has_bfloat16(device: torch.device) -> bool:
    """Where it is native it halves the time. Where it is emulated it is far slower."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
