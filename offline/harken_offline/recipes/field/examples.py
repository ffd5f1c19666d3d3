"""What the heads learn from: the encoded crops and windows of each clip, not yet labelled."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from harken.arrays import Booleans, Integers
from harken.features import Frames, FrontEndSettings
from harken.species import SpeciesPart, WindowPool
from harken_offline.datasets import Clip
from harken_offline.encoders.autoencoder import training_device
from harken_offline.encoders.field import STRIDE_FRAMES, SoundNetwork, crop_frames
from harken_offline.progress import progress
from harken_offline.recipes.field.augment import Augmenter
from harken_offline.recipes.field.corpus import FrameCorpus
from harken_offline.recipes.field.space import (
    Projection,
    fit_sound_projection,
    project_sound,
    split_pooled,
)

_WINDOW_SHARE = 0.55  # long enough to pool as a window does, short enough to single a call out
_EDGE_FRAMES = 12  # a sound that is heard only this near a crop's edge does not label it
_BATCH_SIZE = 32
_N_PROJECTION_CROPS = 6400
_AT_EVENT_SHARE = 0.85
_REPEAT_DISCOUNT = 0.7  # at 0 each crop of a clip would count in full, and at 1 each clip once


@dataclass(frozen=True)
class EncodedSpans:
    """Stretches of audio, sorted by track."""

    tracks: Integers
    spans_s: Tensor  # start and end within the track
    sound: Tensor

    def labels(self, clips: dict[int, Clip], labels: Sequence[str]) -> Booleans:
        """What sounds in each, given the clips of some tracks. An untimed label holds all over."""
        column = {label: index for index, label in enumerate(labels)}
        targets = np.zeros((len(self.tracks), len(labels)), np.bool_)
        for track, clip in clips.items():
            rows = slice(*np.searchsorted(self.tracks, [track, track + 1]))
            starts_s, ends_s = self.spans_s[rows].numpy().T
            for label in column.keys() & set(clip.labels) - {each.label for each in clip.events}:
                targets[rows, column[label]] = True
            for event in clip.events:
                if event.label in column:
                    overlaps = (starts_s <= event.end_s) & (event.start_s <= ends_s)
                    targets[rows, column[event.label]] |= overlaps
        return targets


def weigh_crops(tracks: Integers, targets: Booleans) -> Tensor:
    """A crop weighs less the more labels it has, and the more crops of its clip have the same."""
    kinds = np.column_stack([tracks, np.packbits(targets, axis=1)])
    _, kind, n_alike = np.unique(kinds, axis=0, return_inverse=True, return_counts=True)
    return torch.from_numpy(
        n_alike[kind.ravel()] ** -_REPEAT_DISCOUNT / targets.sum(axis=1).clip(min=1)
    ).float()


def choose_anchors(
    corpus: FrameCorpus,
    settings: FrontEndSettings,
    rng: np.random.Generator,
    *,
    track: int,
    clip: Clip | None,
    n_crops: int,
) -> Integers:
    """Frames to crop around: mostly in the clip's timed events, else where sound stands out."""
    first, end = np.full(n_crops, corpus.edges[track]), np.full(n_crops, corpus.edges[track + 1])
    anchors = corpus.salient_frames(first, end, rng)
    if clip is None or not clip.events:
        return anchors
    spans_s = np.array([(event.start_s, event.end_s) for event in clip.events])
    # The event nearest to a random time, so that a lone call is not swamped by a long series.
    times_s = rng.uniform(0, clip.duration_s, (n_crops, 1))
    nearest = np.maximum(spans_s[:, 0] - times_s, times_s - spans_s[:, 1]).argmin(axis=1)
    inside = first + (rng.uniform(*spans_s[nearest].T) * settings.frame_rate_hz).astype(np.int64)
    return np.where(rng.random(n_crops) < _AT_EVENT_SHARE, inside.clip(first, end - 1), anchors)


def encode_crops(
    network: SoundNetwork,
    corpus: FrameCorpus,
    anchors: Integers,
    settings: FrontEndSettings,
    rng: np.random.Generator,
    *,
    window_hops: int,
) -> tuple[EncodedSpans, Projection]:
    """Encode an altered crop at each anchor, and learn the projection from a sample of them."""
    window_steps = window_hops * settings.hop_frames // STRIDE_FRAMES
    n_frames = crop_frames(int(np.clip(round(_WINDOW_SHARE * window_steps), 1, 25)))
    augmenter, device = Augmenter(corpus, settings, rng), training_device()
    network.to(device)
    anchors = np.sort(anchors)
    tracks = corpus.tracks_of(anchors)
    spans = np.empty((len(anchors), 2))

    def encode(rows: Integers) -> Tensor:
        crops = augmenter.cut(anchors[rows], n_frames)
        spans[rows] = crops.frames[:, [_EDGE_FRAMES, -_EDGE_FRAMES]]
        steps = network.steps(augmenter.over_background(crops).to(device))
        return torch.cat([steps.mean(2), steps.amax(2)], dim=1).cpu()

    def batches(rows: Integers) -> Iterable[Integers]:
        return progress(
            np.split(rows, range(_BATCH_SIZE, len(rows), _BATCH_SIZE)), "crops", unit="batch"
        )

    sampled = np.arange(0, len(anchors), len(anchors) // _N_PROJECTION_CROPS + 1)
    features = torch.cat([encode(rows) for rows in batches(sampled)])
    projection = fit_sound_projection(features)
    sound = torch.empty(len(anchors), projection.matrix.shape[1])
    sound[sampled] = project_sound(projection, features)
    for rows in batches(np.setdiff1d(np.arange(len(anchors)), sampled)):
        if len(rows):
            sound[rows] = project_sound(projection, encode(rows))
    network.cpu()
    spans_s = (spans - corpus.edges[tracks, None]) / settings.frame_rate_hz
    return EncodedSpans(tracks, torch.from_numpy(spans_s), sound), projection


def encode_windows(
    part: SpeciesPart, tracks: Iterable[Frames], projection: Projection
) -> tuple[EncodedSpans, Tensor]:
    """Every window of each track and its spectrum, through the stages that the daemon runs."""
    numbers, spans_s, sounds, spectra = [], [], [], []
    for track, frames in enumerate(tracks):
        windows = WindowPool(part).push(frames, last=True)
        features, spectrum = split_pooled(torch.from_numpy(windows.features))
        numbers += [track] * len(features)
        spans_s += windows.spans_s
        sounds.append(project_sound(projection, features))
        spectra.append(spectrum.clone())
    return EncodedSpans(np.array(numbers), torch.tensor(spans_s), torch.cat(sounds)), torch.cat(
        spectra
    )
