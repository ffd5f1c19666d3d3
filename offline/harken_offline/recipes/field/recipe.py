"""The settings of the field recipe, and all of its work that needs no labels."""

import math
from collections.abc import Sequence
from typing import Annotated

import msgspec
import numpy as np

from harken.arrays import Integers
from harken.features import FrontEndSettings
from harken.species import WindowPool
from harken_offline.datasets import Clip, Dataset, clip_frames
from harken_offline.datasets.noises import N_NOISES, white_frames
from harken_offline.encoders.field import SPAN_FRAMES, FieldEncoder, pooling_part
from harken_offline.recipe_base import Count
from harken_offline.recipes.field.corpus import (
    FrameCorpus,
    corpus_of_clips,
    most_frames,
    tracks_of_clips,
)
from harken_offline.recipes.field.examples import choose_anchors, encode_crops, encode_windows
from harken_offline.recipes.field.front_end import FrontEndRecipe, are_close_cut
from harken_offline.recipes.field.pretraining import pretrain
from harken_offline.recipes.field.space import fit_spectrum_projection, spectrum_shape
from harken_offline.recipes.field.trainer import FieldTrainer

# Amounts of audio are in frames, of which birds have a hundred a second.
MAX_UNLABELLED_FRAMES = 1_500_000
_FRAMES_PER_STEP, _STEPS = 45, (200, 20_000)
_FRAMES_PER_CROP, _CROPS = 12, (1500, 100_000)
_STEPS_PER_CLIP, _CROPS_PER_CLIP = 4, 30  # at the least, however short the clips
_NOISE_CROP_SHARE = 0.04


class FieldRecipe(FrontEndRecipe, frozen=True, kw_only=True):
    """Settings left at None are chosen from the data. docs/methods/field.md describes each."""

    n_steps: Count | None = None
    n_crops: Annotated[int, msgspec.Meta(ge=1, le=1_000_000)] | None = None

    def prepare(self, audio: Dataset) -> FieldTrainer:
        rng = np.random.default_rng(self.seed)
        settings, window_hops = self.front_end_and_window(audio.clips)
        unlabelled = _sample(audio.unlabelled, settings, rng)
        corpus = corpus_of_clips([*audio.clips, *unlabelled], settings, seed=self.seed)

        n_frames = corpus.edges[-1] - corpus.edges[N_NOISES]
        wanted_steps = max(n_frames // _FRAMES_PER_STEP, _STEPS_PER_CLIP * len(audio.clips))
        n_steps = self.n_steps or int(np.clip(wanted_steps, *_STEPS))
        network = pretrain(corpus, settings, rng, first_track=N_NOISES, n_steps=n_steps)
        [rng] = rng.spawn(1)  # so that n_steps does not change which crops are cut
        anchors = self._anchors(corpus, audio.clips, settings, rng)
        crops, sound_projection = encode_crops(
            network, corpus, anchors, settings, rng, window_hops=window_hops
        )
        del corpus  # most of the memory

        examples = [clip_frames(audio.clips[0], settings), white_frames(settings)]
        # The floor of a close-cut clip is nearly flat, and would tell the kernel head little.
        encoder = FieldEncoder(network, whole_spectrum=are_close_cut(audio.clips, settings))
        part = pooling_part(encoder, SPAN_FRAMES, settings, window_hops, examples)
        tracks = tracks_of_clips(audio.clips, settings, seed=self.seed)
        windows, spectra = encode_windows(part, tracks, sound_projection)
        spectrum_projection = fit_spectrum_projection(spectra[(windows.tracks < N_NOISES).sum() :])
        return FieldTrainer(
            unfitted=part,
            track_of={clip.key: track for track, clip in enumerate(audio.clips, start=N_NOISES)},
            crops=crops,
            windows=windows,
            spectra=spectrum_projection(spectrum_shape(spectra)),
            sound_projection=sound_projection,
            spectrum_projection=spectrum_projection,
            pooled_examples=np.concatenate(
                [WindowPool(part).push(each, last=True).features for each in examples]
            ),
            seed=self.seed,
        )

    def _anchors(
        self,
        corpus: FrameCorpus,
        clips: Sequence[Clip],
        settings: FrontEndSettings,
        rng: np.random.Generator,
    ) -> Integers:
        """A long clip gets more crops than a short one, but not in proportion: it is one singer."""
        lengths = np.diff(corpus.edges)[N_NOISES : N_NOISES + len(clips)]
        wanted_crops = max(lengths.sum() // _FRAMES_PER_CROP, _CROPS_PER_CLIP * len(clips))
        n_crops = self.n_crops or np.clip(wanted_crops, *_CROPS)
        of_noises = np.full(N_NOISES, _NOISE_CROP_SHARE / N_NOISES)
        shares = np.concatenate([of_noises, np.sqrt(lengths) / np.sqrt(lengths).sum()])
        return np.concatenate(
            [
                choose_anchors(
                    corpus,
                    settings,
                    rng,
                    track=track,
                    clip=clip,
                    n_crops=math.ceil(n_crops * share),
                )
                for track, (clip, share) in enumerate(
                    zip([None] * N_NOISES + list(clips), shares, strict=True)
                )
            ]
        )


def _sample(
    clips: Sequence[Clip], settings: FrontEndSettings, rng: np.random.Generator
) -> list[Clip]:
    shuffled = [clips[index] for index in rng.permutation(len(clips))]
    totals = np.cumsum([most_frames(clip, settings) for clip in shuffled])
    return shuffled[: np.searchsorted(totals, MAX_UNLABELLED_FRAMES)]
