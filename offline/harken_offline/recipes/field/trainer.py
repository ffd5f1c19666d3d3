"""The step that uses labels: fit the heads, and calibrate them on clips that they did not see."""

from dataclasses import dataclass

import msgspec
import numpy as np
import torch
from torch import Tensor

from harken.arrays import Booleans, Doubles, Floats, Integers
from harken.errors import HarkenError
from harken.species import SpeciesPart
from harken_offline.datasets import Clip, ClipKey, Dataset
from harken_offline.datasets.noises import N_NOISES, NOISE_KINDS
from harken_offline.evaluation.folds import MAX_GROUPED_RECORDINGS, automatic_folds
from harken_offline.export import export_module
from harken_offline.heads.kernel import KernelRidge, choose_support
from harken_offline.heads.linear import Moments
from harken_offline.heads.thresholds import choose_thresholds
from harken_offline.progress import progress
from harken_offline.recipes.field.calibration import Calibration, Evidence
from harken_offline.recipes.field.classifier import (
    KERNEL,
    KERNEL_RIDGE,
    MAX_REFERENCES,
    MAX_SUPPORT,
    N_EMBEDDED,
    EmbeddingLayer,
    FieldClassifier,
    kernel_rows,
)
from harken_offline.recipes.field.examples import EncodedSpans, weigh_crops
from harken_offline.recipes.field.space import Projection

N_INNER_FOLDS = 8
MAX_CLIP_CLASS_PAIRS = 10_000_000


@dataclass(frozen=True)
class FieldTrainer:
    """All that was learned without labels. Tracks are the noises, then the prepared clips."""

    unfitted: SpeciesPart
    track_of: dict[ClipKey, int]
    crops: EncodedSpans
    windows: EncodedSpans
    spectra: Tensor  # of the windows, projected
    sound_projection: Projection
    spectrum_projection: Projection
    pooled_examples: Floats  # for checking the exported graph
    seed: int

    def fit(self, dataset: Dataset) -> SpeciesPart:
        if not dataset.classes:
            raise HarkenError("no clip to train on has a label")
        if len(dataset.clips) * len(dataset.classes) > MAX_CLIP_CLASS_PAIRS:
            raise HarkenError(f"clips times classes must not exceed {MAX_CLIP_CLASS_PAIRS:,}")
        heads = _Heads(self, dataset)
        calibration, thresholds = heads.calibrate()
        classifier = FieldClassifier(
            sound=self.sound_projection,
            spectrum=self.spectrum_projection,
            linear_weights=heads.moments.weights(),
            kernel_head=heads.regression.fit(heads.support_targets),
            calibration=calibration,
        )
        embedder = EmbeddingLayer(sound=self.sound_projection, spectrum=self.spectrum_projection)
        examples = [self.pooled_examples, self.pooled_examples[:1]]
        return msgspec.structs.replace(
            self.unfitted,
            classifier=export_module(classifier, examples, name="classifier", tolerance=0.01),
            embedder=export_module(embedder, examples, name="embedder"),
            background_width=self.spectra.shape[1],
            references=self._references(heads.support),
            classes=tuple(
                msgspec.structs.replace(name, threshold=threshold)
                for name, threshold in zip(dataset.classes, thresholds.tolist(), strict=True)
            ),
        )

    def _references(self, rows: Integers) -> Floats:
        rows = rows[self.windows.tracks[rows] >= N_NOISES]
        rows = rows[:: -(-len(rows) // MAX_REFERENCES)]
        return torch.cat([self.windows.sound[rows, :N_EMBEDDED], self.spectra[rows]], 1).numpy()


class _Heads:
    """One fit. Nothing is read from a track that is neither a noise nor a clip of `dataset`."""

    def __init__(self, trainer: FieldTrainer, dataset: Dataset) -> None:
        self._trainer, self._dataset = trainer, dataset
        self._rng = np.random.default_rng(trainer.seed)
        # Rows of the held-out results: the noises, then the clips.
        numbers = [trainer.track_of[clip.key] for clip in dataset.clips]
        self._tracks = np.array([*range(N_NOISES), *numbers])
        self._targets = np.pad(dataset.targets(), ((N_NOISES, 0), (0, 0)))
        clips = dict(zip(numbers, dataset.clips, strict=True))
        crops, windows = trainer.crops, trainer.windows
        self._crop_targets = crops.labels(clips, dataset.labels)
        self._crop_weights = weigh_crops(crops.tracks, self._crop_targets)
        self.moments = self._moments_of(self._tracks)

        window_targets = windows.labels(clips, dataset.labels)
        self.support = self._support_windows(window_targets)
        self.support_targets = torch.from_numpy(window_targets[self.support]).float()
        self.regression = KernelRidge(self._kernel_rows(self.support), KERNEL, KERNEL_RIDGE)

    def calibrate(self) -> tuple[Calibration, Doubles]:
        """A model meets both new places and new recordings of known ones, so hold out each."""
        clips = self._dataset.clips
        partitions = [self._by_recording(clips)]
        if 1 < len(clips) <= MAX_GROUPED_RECORDINGS:
            partitions.append(np.array(automatic_folds(self._dataset, N_INNER_FOLDS), np.int64))
        noise_folds = np.arange(N_NOISES) // len(NOISE_KINDS) % N_INNER_FOLDS
        rounds = [self._held_out(np.concatenate([noise_folds, folds])) for folds in partitions]
        # A user's place may be like none of these, so one round goes without the kernel head.
        by_row, is_known = rounds[-1]
        rounds.append(([each._replace(kernel=0 * each.kernel) for each in by_row], is_known))
        evidence = [each for by_row, _ in rounds for each in by_row]
        known = np.concatenate([is_known for _, is_known in rounds])
        targets = np.tile(self._targets, (len(rounds), 1))

        is_noise = np.tile(self._tracks < N_NOISES, len(rounds))
        is_empty = np.tile([False] * N_NOISES + [clip.is_empty for clip in clips], len(rounds))
        peaks = Evidence(*map(torch.cat, zip(*(each.at_peaks() for each in evidence), strict=True)))
        calibration = Calibration.fit(peaks, targets, known=known, is_empty=is_empty)
        scores = torch.stack([calibration(each).amax(0) for each in evidence]).double().numpy()
        scores *= known
        return calibration, choose_thresholds(
            scores, targets & known, is_empty=is_empty, noise_scores=scores[is_noise]
        )

    def _by_recording(self, clips: tuple[Clip, ...]) -> Integers:
        number = {path: at for at, path in enumerate(dict.fromkeys(clip.path for clip in clips))}
        if len(number) < N_INNER_FOLDS:  # too few to spare one, so cut them into runs of clips
            return np.arange(len(clips)) // max(1, len(clips) // 40) % N_INNER_FOLDS
        folds = self._rng.permutation(len(number)) % N_INNER_FOLDS
        return folds[[number[clip.path] for clip in clips]]

    def _held_out(self, folds: Integers) -> tuple[list[Evidence], Booleans]:
        """Each row's evidence from heads fitted without its fold, and which classes they knew."""
        windows = self._trainer.windows
        evidence: dict[int, Evidence] = {}
        is_known = np.zeros(self._targets.shape, np.bool_)
        for fold in progress(np.unique(folds), "calibration", unit="fold"):
            tracks = self._tracks[folds == fold]
            is_known[folds == fold] = self._targets[folds != fold].any(axis=0)
            weights = (self.moments - self._moments_of(tracks)).weights()
            kept = np.flatnonzero(~np.isin(windows.tracks[self.support], tracks))
            kernel_head = self.regression.fit(self.support_targets, kept)

            rows = np.flatnonzero(np.isin(windows.tracks, tracks))
            linear = windows.sound[rows] @ weights
            kinds = (linear[:, :-1], kernel_head(self._kernel_rows(rows)), linear[:, -1:])
            numbers, sizes = np.unique(windows.tracks[rows], return_counts=True)
            by_track = map(Evidence, *(kind.split(sizes.tolist()) for kind in kinds))
            evidence.update(zip(numbers.tolist(), by_track, strict=True))
        return [evidence[track] for track in self._tracks], is_known

    def _moments_of(self, tracks: Integers) -> Moments:
        crops = self._trainer.crops
        is_chosen = torch.from_numpy(np.isin(crops.tracks, tracks))
        targets = torch.from_numpy(self._crop_targets)
        return Moments.of(crops.sound, targets, self._crop_weights * is_chosen)

    def _kernel_rows(self, rows: Integers) -> Tensor:
        return kernel_rows(self._trainer.windows.sound[rows], self._trainer.spectra[rows])

    def _support_windows(self, targets: Booleans) -> Integers:
        """Windows that tile each track from its end. Past the limit, rare classes go first."""
        tracks, n_hops = self._trainer.windows.tracks, self._trainer.unfitted.window_hops
        rows = np.arange(len(tracks))
        n_before = rows - np.searchsorted(tracks, tracks)
        n_after = np.searchsorted(tracks, tracks, side="right") - 1 - rows
        is_tile = (n_after % n_hops == 0) & ((n_after == 0) | (n_before >= n_hops - 1))
        is_tile &= (tracks >= N_NOISES) | (n_after == 0)
        rows = rows[is_tile & np.isin(tracks, self._tracks)]
        kinds = np.column_stack([targets[rows], ~targets[rows].any(axis=1)])
        return rows[choose_support(kinds, MAX_SUPPORT, self._rng)]
