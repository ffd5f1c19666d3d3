"""The settings of the field recipe, and all of its work that needs no labels."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Annotated

import msgspec
import numpy as np

from harken.arrays import Floats, Integers
from harken.errors import HarkenError
from harken.features import Frames, FrontEndSettings
from harken.runtime.graph import Graph
from harken.species import SoundClass, SpeciesPart, WindowPool
from harken_offline.datasets import Clip, Dataset, clip_frames
from harken_offline.datasets.survey import survey
from harken_offline.encoders.field import SPAN_FRAMES, STRIDE_FRAMES, SoundNetwork, StreamEncoder
from harken_offline.export import export_module
from harken_offline.progress import progress
from harken_offline.recipes.base import Count, Recipe
from harken_offline.recipes.field import front_end
from harken_offline.recipes.field.examples import choose_anchors, encode_crops, encode_windows
from harken_offline.recipes.field.noises import N_NOISES, noise_frames
from harken_offline.recipes.field.pretraining import pretrain
from harken_offline.recipes.field.space import fit_spectrum_projection, spectrum_shape
from harken_offline.recipes.field.tape import Tape
from harken_offline.recipes.field.trainer import FieldTrainer

# Amounts of audio are in frames, of which birds have a hundred a second.
MAX_LABELLED_FRAMES = 50_000_000
MAX_UNLABELLED_FRAMES = 1_500_000
_FRAMES_PER_STEP, _STEPS = 45, (200, 20_000)
_FRAMES_PER_CROP, _CROPS = 12, (1500, 100_000)
_NOISE_CROP_SHARE = 0.04

Hertz = Annotated[float, msgspec.Meta(ge=0, le=500_000)]


class FieldRecipe(Recipe, frozen=True, kw_only=True):
    """Settings left at None are chosen from the data. docs/methods.md describes each."""

    rate_hz: Annotated[int, msgspec.Meta(ge=100, le=1_000_000)] | None = None
    low_hz: Hertz | None = None
    high_hz: Hertz | None = None
    frame_rate_hz: Annotated[float, msgspec.Meta(ge=1, le=2000)] | None = None
    window_s: Annotated[float, msgspec.Meta(gt=0, le=60)] | None = None
    n_steps: Count | None = None
    n_crops: Annotated[int, msgspec.Meta(ge=1, le=1_000_000)] | None = None

    def prepare(self, audio: Dataset) -> FieldTrainer:
        rng = np.random.default_rng(self.seed)
        settings, window_hops = self._front_end_and_window(audio.clips)
        if sum(_most_frames(clip, settings) for clip in audio.clips) > MAX_LABELLED_FRAMES:
            hours = settings.frames_to_seconds(MAX_LABELLED_FRAMES) / 3600
            raise HarkenError(f"the field recipe takes at most {hours:.0f} hours of labelled audio")
        noises = list(noise_frames(settings, seed=self.seed))
        heard = [*audio.clips, *_sample(audio.unlabelled, settings, rng)]
        n_frames = sum(map(len, noises)) + sum(_most_frames(clip, settings) for clip in heard)
        tape = Tape.record(_tracks(noises, heard, settings), settings, max_frames=n_frames)

        n_heard_frames = tape.edges[-1] - tape.edges[N_NOISES]
        n_steps = self.n_steps or int(np.clip(n_heard_frames // _FRAMES_PER_STEP, *_STEPS))
        network = pretrain(tape, settings, rng, first_track=N_NOISES, n_steps=n_steps)
        [rng] = rng.spawn(1)  # so that n_steps does not change which crops are cut
        anchors = self._anchors(tape, audio.clips, settings, rng)
        crops, sound_projection = encode_crops(
            network, tape, anchors, settings, rng, window_hops=window_hops
        )
        del tape  # most of the memory

        examples = [clip_frames(audio.clips[0], settings), noises[1]]
        part = _unfitted_part(network, settings, window_hops, examples)
        tracks = _tracks(noises, audio.clips, settings)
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

    def _front_end_and_window(self, clips: Sequence[Clip]) -> tuple[FrontEndSettings, int]:
        found = survey(clips)
        settings = front_end.choose_front_end(
            found,
            rate_hz=self.rate_hz,
            low_hz=self.low_hz,
            high_hz=self.high_hz,
            frame_rate_hz=self.frame_rate_hz,
        )
        settings = front_end.with_floor_depth(settings, clips)
        if self.window_s:
            return settings, max(1, round(self.window_s / settings.hop_s))
        return settings, front_end.choose_window_hops(found, clips, settings)

    def _anchors(
        self,
        tape: Tape,
        clips: Sequence[Clip],
        settings: FrontEndSettings,
        rng: np.random.Generator,
    ) -> Integers:
        """A long clip gets more crops than a short one, but not in proportion: it is one singer."""
        lengths = np.diff(tape.edges)[N_NOISES : N_NOISES + len(clips)]
        n_crops = self.n_crops or np.clip(lengths.sum() // _FRAMES_PER_CROP, *_CROPS)
        of_noises = np.full(N_NOISES, _NOISE_CROP_SHARE / N_NOISES)
        shares = np.concatenate([of_noises, np.sqrt(lengths) / np.sqrt(lengths).sum()])
        return np.concatenate(
            [
                choose_anchors(
                    tape, settings, rng, track=track, clip=clip, n_crops=math.ceil(n_crops * share)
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
    totals = np.cumsum([_most_frames(clip, settings) for clip in shuffled])
    return shuffled[: np.searchsorted(totals, MAX_UNLABELLED_FRAMES)]


def _most_frames(clip: Clip, settings: FrontEndSettings) -> int:
    return settings.seconds_to_frames(clip.duration_s) + 2


def _tracks(
    noises: Sequence[Frames], clips: Sequence[Clip], settings: FrontEndSettings
) -> Iterator[Frames]:
    frames = (clip_frames(clip, settings) for clip in progress(clips, "frames", unit="clip"))
    return itertools.chain(noises, frames)


def _unfitted_part(
    network: SoundNetwork, settings: FrontEndSettings, window_hops: int, examples: Sequence[Frames]
) -> SpeciesPart:
    """A part that can pool windows, and still lacks its classes and classifier."""
    part = SpeciesPart(
        front_end=settings,
        classes=(SoundClass(label=""),),
        encoder=Graph(b""),
        classifier=Graph(b""),
        span_frames=SPAN_FRAMES,
        stride_frames=STRIDE_FRAMES,
        window_hops=window_hops,
        inputs=("above_floor", "floor"),
        pooling=("mean", "max"),
        pad_edges=True,
    )
    frames: Floats = np.concatenate([part.encoder_input(each) for each in examples])
    inputs = [frames, frames[:SPAN_FRAMES]]
    encoder = export_module(StreamEncoder(network), inputs, name="encoder")
    return msgspec.structs.replace(part, encoder=encoder)
