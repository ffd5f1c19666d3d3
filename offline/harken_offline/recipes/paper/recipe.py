"""The paper recipe's settings, its features, and the fit of its learners."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import msgspec
import numpy as np
import torch
from torch import Tensor, nn

from harken.arrays import Booleans, Floats
from harken.errors import HarkenError
from harken.features import NIPS4B, FrontEndSettings
from harken.runtime.graph import Graph
from harken.species import SpeciesPart
from harken_offline.datasets import Clip, ClipKey, Dataset, clip_frames
from harken_offline.datasets.profile import common_rate_hz
from harken_offline.export import export_module
from harken_offline.progress import progress
from harken_offline.recipe_base import Count, Positive, Recipe, Share
from harken_offline.recipes.paper.encoder import (
    FourierConvolution,
    RawWindows,
    at_least,
    learn_convolution,
)
from harken_offline.recipes.paper.ensemble import Ensemble
from harken_offline.recipes.paper.network import fit_network
from harken_offline.recipes.paper.presence import Presence
from harken_offline.recipes.paper.scale import FeatureScale
from harken_offline.recipes.paper.svm import PairwiseSVM
from harken_offline.recipes.paper.trees import RandomTrees

LearnerName = Literal["svm", "trees", "network"]

# The kernel grows with the square of the clips, and the pairwise SVMs with that of the classes.
MAX_CLIPS = 8000
MAX_CLASSES = 500
MAX_PATCH_SOURCE_FRAMES = 4_000_000
MAX_WINDOW_HOPS = 10
_N_UNITS = {"small": 400, "big": 800}


class PaperRecipe(Recipe, frozen=True, kw_only=True):
    """docs/methods/paper.md describes each setting."""

    features: Literal["small", "big", "raw"] = "small"
    learners: Annotated[tuple[LearnerName, ...], msgspec.Meta(min_length=1)] = (
        "svm",
        "trees",
        "network",
    )
    rate_hz: Annotated[int, msgspec.Meta(ge=500, le=1_000_000)] | None = None
    window_s: Annotated[float, msgspec.Meta(gt=0, le=60)] | None = None

    patch_frames: Annotated[int, msgspec.Meta(ge=2, le=1000)] = 80
    stride_frames: Count = 5
    n_patches: Count = 200_000
    noise_sd: Share = 0.2
    autoencoder_learning_rate: Share = 1e-4

    svm_cost: Positive = 1000.0
    svm_gamma: Positive = 0.5
    n_trees: Count = 2000
    max_depth: Annotated[int, msgspec.Meta(ge=1, le=100)] = 20
    leaf_size: Annotated[int, msgspec.Meta(ge=1, le=64)] = 4
    n_hidden: Annotated[int, msgspec.Meta(ge=1, le=100_000)] = 1000
    n_epochs: Count = 50
    network_learning_rate: Positive = 0.01
    dropout: Share = 0.5

    def __post_init__(self) -> None:
        if self.patch_frames % self.stride_frames:
            raise ValueError("stride_frames must divide patch_frames")

    def prepare(self, audio: Dataset) -> "PaperTrainer":
        if len(audio.clips) > MAX_CLIPS:
            raise HarkenError(
                f"the paper recipe takes at most {MAX_CLIPS} clips, not {len(audio.clips)}; "
                "use the field recipe or a larger --clip-seconds"
            )
        front_end = self._front_end(audio.clips)
        window_s = self.window_s or float(np.median([clip.duration_s for clip in audio.clips]))
        n_hops = max(1, math.ceil(window_s / front_end.hop_s - 0.05))
        n_hops = n_hops if self.window_s else min(n_hops, MAX_WINDOW_HOPS)
        mfccs = self._patch_sources(audio, front_end)

        module: nn.Module
        if self.features == "raw":
            span, stride = n_hops * front_end.hop_frames, front_end.hop_frames
            module = RawWindows(n_mfcc=front_end.n_mfcc, hop_frames=stride, n_hops=n_hops)
            n_hops = 1
        else:
            span, stride = self.patch_frames, self.stride_frames
            convolution = learn_convolution(
                list(mfccs.values()),
                n_units=_N_UNITS[self.features],
                n_patches=self.n_patches,
                patch_frames=span,
                stride_frames=stride,
                noise_sd=self.noise_sd,
                learning_rate=self.autoencoder_learning_rate,
                seed=self.seed,
            )
            module = FourierConvolution(convolution)
        example = at_least(next(iter(mfccs.values())), 3 * span + 1)
        encoder = export_module(module, [example, example[:span]], name="encoder")

        features = {}
        for clip in progress(audio.clips, "features", unit="clip"):
            mfcc = mfccs[clip.key] if clip.key in mfccs else clip_frames(clip, front_end).mfcc
            features[clip.key] = encoder(at_least(mfcc, span)).mean(axis=0)
        return PaperTrainer(self, front_end, encoder, span, stride, n_hops, features)

    def fit_learner(self, name: LearnerName, scaled: Tensor, targets: Booleans) -> nn.Module:
        if name == "svm":
            return PairwiseSVM(scaled, targets, cost=self.svm_cost, gamma=self.svm_gamma)
        if name == "trees":
            return RandomTrees(
                scaled,
                targets,
                n_trees=self.n_trees,
                max_depth=self.max_depth,
                leaf_size=self.leaf_size,
                seed=self.seed,
            )
        return fit_network(
            scaled,
            targets,
            n_hidden=self.n_hidden,
            n_epochs=self.n_epochs,
            learning_rate=self.network_learning_rate,
            dropout=self.dropout,
            seed=self.seed,
        )

    def _front_end(self, clips: Sequence[Clip]) -> FrontEndSettings:
        """The challenge's frame sizes at the data's rate, so slower audio gets longer patches."""
        rate_hz = self.rate_hz or common_rate_hz(clip.rate_hz for clip in clips)
        strides_per_s = rate_hz / NIPS4B.step_samples / self.stride_frames
        hop_frames = max(1, round(strides_per_s)) * self.stride_frames
        return msgspec.structs.replace(
            NIPS4B, rate_hz=rate_hz, high_hz=rate_hz / 2, hop_frames=hop_frames
        )

    def _patch_sources(self, audio: Dataset, front_end: FrontEndSettings) -> dict[ClipKey, Floats]:
        """The MFCCs of all the audio, or of as many random clips as fit in memory."""
        clips = audio.clips + audio.unlabelled
        mfccs, n_frames = {}, 0
        order = np.random.default_rng(self.seed).permutation(len(clips))
        for clip in progress([clips[index] for index in order], "frames", unit="clip"):
            mfccs[clip.key] = clip_frames(clip, front_end).mfcc
            n_frames += len(mfccs[clip.key])
            if n_frames > MAX_PATCH_SOURCE_FRAMES:
                break
        return mfccs


@dataclass(frozen=True)
class PaperTrainer:
    recipe: PaperRecipe
    front_end: FrontEndSettings
    encoder: Graph
    span_frames: int
    stride_frames: int
    window_hops: int
    features: dict[ClipKey, Floats]

    def fit(self, dataset: Dataset) -> SpeciesPart:
        if len(dataset.classes) > MAX_CLASSES:
            raise HarkenError(f"the paper recipe takes at most {MAX_CLASSES} classes")
        features = np.array([self.features[clip.key] for clip in dataset.clips])
        targets = dataset.targets()
        if targets.all():
            raise HarkenError("every clip has every label; add clips of background")
        scale = FeatureScale(features)
        scaled = scale(torch.from_numpy(features))
        # A single class leaves nothing to rank, and no pair for an SVM.
        names: Sequence[LearnerName] = self.recipe.learners if targets.shape[1] > 1 else ["network"]
        ensemble = Ensemble(
            scale,
            [self.recipe.fit_learner(name, scaled, targets) for name in dict.fromkeys(names)],
            Presence(scaled, targets),
            targets.mean(axis=0),
        )
        # Blends of clips, since a training clip may lie exactly on a tree's threshold.
        blends = 0.7 * features[:8] + 0.3 * features[::-1][:8]
        return SpeciesPart(
            front_end=self.front_end,
            classes=dataset.classes,
            encoder=self.encoder,
            classifier=ensemble.export([blends, blends[:1]]),
            span_frames=self.span_frames,
            stride_frames=self.stride_frames,
            window_hops=self.window_hops,
        )
