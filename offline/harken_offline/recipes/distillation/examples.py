"""Altered windows, each scored by the teacher after it was altered, and batches of them."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice

import numpy as np
import torch
from scipy.special import logit
from torch import Tensor

from harken.arrays import Booleans, Floats, Integers
from harken.features import FrontEndSettings, signal_frames
from harken_offline.datasets.noises import noise_signals
from harken_offline.encoders.autoencoder import training_device
from harken_offline.encoders.field import STRIDE_FRAMES
from harken_offline.encoders.supervised import crop_frames, foreground_frames
from harken_offline.progress import progress
from harken_offline.recipes.distillation.alter import WaveformMixer
from harken_offline.recipes.distillation.choice import StudentTargets
from harken_offline.recipes.distillation.scoring import FAINT, ScoredAudio, WindowScorer
from harken_offline.recipes.distillation.workspace import Arrays, Workspace
from harken_offline.recipes.field.space import Projection
from harken_offline.recipes.supervised.training import BATCH_SIZE, TrainingBatch

_WINDOWS_PER_SHARD, _WINDOWS_AT_ONCE = 1000, 8
_NOISES_PER_SHARD = 24
_LEVEL_STEP = 1 / 16  # levels are kept as bytes, up to 70 dB over the floor
_LABELLED_SCORE = 0.9
_NOISE_SCORE = 1e-3  # the most that any class gets for synthetic noise
_SCORE_MARGIN = 1e-6  # from 0 and from 1, which keeps log odds finite
_EMBEDDING_WIDTH = 256
_MIXED_SHARE, _SHIFTED_SHARE, _MASKED_SHARE = 0.25, 0.4, 0.3


class TeacherBatches:
    """Draws batches from the altered windows, with a little more change that costs no teacher."""

    def __init__(self, shards: list[Arrays], rng: np.random.Generator) -> None:
        self._rng = rng
        # Left in their shards, since joining them would double the memory.
        self._levels = [row for shard in shards for row in torch.from_numpy(shard["levels"])]
        self._log_odds, embeddings = (
            torch.from_numpy(np.concatenate([each[name] for each in shards]))
            for name in ("log_odds", "embeddings")
        )
        self._embeddings = _principal_components(embeddings) if embeddings.shape[1] else None
        n_steps = max(1, (len(self._levels[0]) - crop_frames(1)) // STRIDE_FRAMES + 1)
        self._n_frames = crop_frames(n_steps)

    @classmethod
    def make(
        cls,
        teacher: WindowScorer,
        audio: ScoredAudio,
        targets: StudentTargets,
        settings: FrontEndSettings,
        workspace: Workspace,
        rng: np.random.Generator,
        *,
        is_usable: Booleans,
        n_windows: int,
    ) -> "TeacherBatches":
        strengths = np.maximum(np.sqrt(targets.scores * (targets.scores >= FAINT)), targets.present)
        mixer = WaveformMixer(audio, strengths * ~targets.absent, is_usable, training_device())
        firsts, seed = range(0, n_windows, _WINDOWS_PER_SHARD), int(rng.integers(2**32))
        shards = []
        for first in progress(firsts, "asking the teacher", unit="part"):
            size = min(_WINDOWS_PER_SHARD, n_windows - first)
            shard_rng = np.random.default_rng([seed, first])
            compute = partial(_shard, mixer, teacher, targets, settings, size, shard_rng)
            shards.append(workspace.step(f"windows-{first}", compute))
        return cls(shards, rng)

    def draw(self) -> TrainingBatch:
        rng = self._rng
        rows = rng.integers(len(self._levels), size=BATCH_SIZE)
        levels = torch.stack([self._crop(row) for row in rows])
        log_odds = self._log_odds[rows].float()
        embeddings = None if self._embeddings is None else self._embeddings[rows]
        # The rows are in a random order, so the first few can take the last few as company.
        mixed = slice(n_mixed := round(_MIXED_SHARE * BATCH_SIZE))
        levels[mixed] = torch.maximum(levels[mixed], levels[-n_mixed:])
        log_odds[mixed] = torch.maximum(log_odds[mixed], log_odds[-n_mixed:])
        if embeddings is not None:
            embeddings[mixed] = (embeddings[mixed] + embeddings[-n_mixed:]) / 2
        scales = torch.from_numpy(_LEVEL_STEP * rng.uniform(0.85, 1.15, (BATCH_SIZE, 1, 1))).float()
        kinds = torch.zeros_like(log_odds)
        return TrainingBatch(levels * scales, log_odds.sigmoid(), kinds, log_odds, embeddings)

    def observe(self, log_odds: Tensor) -> None:
        """The teacher has scored every window, so none needs drawing more than another."""

    def _crop(self, row: int) -> Tensor:
        rng, levels = self._rng, self._levels[row]
        n_frames, n_bands = levels.shape
        frames = (
            rng.integers(n_frames) * (rng.random() < _SHIFTED_SHARE) + np.arange(self._n_frames)
        ) % n_frames
        crop = levels[frames]
        if rng.random() < _MASKED_SHARE:
            band = rng.integers(n_bands)
            crop[:, band : band + rng.integers(1, 6)] = 0
        return crop


def _shard(
    mixer: WaveformMixer,
    teacher: WindowScorer,
    targets: StudentTargets,
    settings: FrontEndSettings,
    n_windows: int,
    rng: np.random.Generator,
) -> Arrays:
    def row(
        window: Floats, sources: Integers | None = None, *, is_invented: bool = False
    ) -> tuple[Floats, ...]:
        """A window with no sources is synthetic noise: of no class, whatever the teacher says."""
        scores, embedding = teacher(window)
        scores = np.pad(scores[targets.columns], (0, len(targets.classes) - len(targets.columns)))
        if sources is None:
            scores = scores.clip(max=_NOISE_SCORE)
        else:
            scores = _with_labels(scores, sources[sources >= 0], targets, is_invented=is_invented)
        frames = foreground_frames(signal_frames(window, settings, rate_hz=teacher.rate_hz))
        levels = ((frames.log_bands - frames.floor) / _LEVEL_STEP).round().clip(0, 255)
        return levels, logit(scores.clip(_SCORE_MARGIN, 1 - _SCORE_MARGIN)), embedding

    noises = noise_signals(teacher.rate_hz, teacher.window_samples, seed=int(rng.integers(2**32)))
    with ThreadPoolExecutor(min(torch.get_num_threads(), _WINDOWS_AT_ONCE)) as threads:
        rows = list(threads.map(row, islice(noises, _NOISES_PER_SHARD)))
        for first in range(0, n_windows, _WINDOWS_AT_ONCE):
            samples, sources, is_invented = mixer.draw(
                min(_WINDOWS_AT_ONCE, n_windows - first), rng
            )
            rows += threads.map(
                partial(row, is_invented=is_invented), samples.cpu().numpy(), sources
            )
    types = {
        "levels": np.uint8,
        "log_odds": np.float16,
        "embeddings": np.float16,
    }
    columns = zip(types.items(), zip(*rows, strict=True), strict=True)
    return {name: np.array(column).clip(max=6e4).astype(kind) for (name, kind), column in columns}


def _with_labels(
    scores: Floats, sources: Integers, targets: StudentTargets, *, is_invented: bool
) -> Floats:
    """People's word on the windows that were mixed overrules the teacher's on the mixture.

    If the first is invented, it loses its labels, but what people ruled out in it stays ruled out.
    """
    natural = sources[1:] if is_invented else sources
    absent = targets.absent[sources]
    is_heard_elsewhere = ((targets.scores[sources] >= FAINT) & ~absent).any(axis=0)
    scores[absent.any(axis=0) & ~is_heard_elsewhere] = 0
    return np.maximum(scores, _LABELLED_SCORE * targets.present[natural].any(axis=0))


def _principal_components(embeddings: Tensor) -> Tensor:
    """Scaled to a mean square of 1."""
    sample = embeddings[:10_000].float()
    projection = Projection.fit(
        sample,
        scales=torch.ones(sample.shape[1]) / sample.std().clamp(min=1e-6),
        n_dimensions=_EMBEDDING_WIDTH,
        least_variance=1e-4,
    )
    components = torch.cat([projection(rows.float()) for rows in embeddings.split(10_000)])
    return components / components.square().mean().sqrt().clamp(min=1e-6)
