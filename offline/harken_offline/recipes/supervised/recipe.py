"""The settings of the supervised recipe, and its steps from labelled clips to a species part."""

from dataclasses import dataclass
from typing import Annotated

import msgspec
import numpy as np

from harken.errors import HarkenError
from harken.features import FrontEndSettings
from harken.species import SpeciesPart
from harken_offline.datasets import Clip, ClipKey, Dataset
from harken_offline.datasets.noises import N_NOISES
from harken_offline.encoders.supervised import foreground_frames
from harken_offline.recipe_base import Count
from harken_offline.recipes.field.corpus import FrameCorpus, corpus_of_clips
from harken_offline.recipes.field.front_end import FrontEndRecipe
from harken_offline.recipes.supervised.mixing import CropMixer
from harken_offline.recipes.supervised.part import build_part
from harken_offline.recipes.supervised.taxa import Taxa
from harken_offline.recipes.supervised.thresholds import held_out_clips, with_thresholds
from harken_offline.recipes.supervised.training import Trained, train

_FRAMES_PER_STEP, _STEPS = 100, (500, 30_000)


class SupervisedRecipe(FrontEndRecipe, frozen=True, kw_only=True):
    """Settings left at None are chosen from the data. docs/methods/supervised.md describes each."""

    n_steps: Count | None = None
    n_generations: Annotated[int, msgspec.Meta(ge=1, le=10)] = 1
    least_recordings: Count = 1
    hold_out_by: str = "site"
    false_per_hour: Annotated[float, msgspec.Meta(ge=0, le=3600)] = 1.5

    def prepare(self, audio: Dataset) -> "SupervisedTrainer":
        """Nothing is learnt here, so no fold is scored by an encoder that saw its labels."""
        settings, window_hops = self.front_end_and_window(audio.clips)
        corpus = corpus_of_clips(audio.clips, settings, seed=self.seed, adjust=foreground_frames)
        tracks = {clip.key: track for track, clip in enumerate(audio.clips, start=N_NOISES)}
        return SupervisedTrainer(self, settings, window_hops, corpus, tracks)


@dataclass(frozen=True)
class SupervisedTrainer:
    recipe: SupervisedRecipe
    settings: FrontEndSettings
    window_hops: int
    corpus: FrameCorpus
    track_of: dict[ClipKey, int]

    def fit(self, dataset: Dataset) -> SpeciesPart:
        if not dataset.classes:
            raise HarkenError("no clip to train on has a label")
        recipe, taxa = self.recipe, self._taxa(dataset)
        is_held_out = held_out_clips(dataset.clips, taxa, column=recipe.hold_out_by)
        trained = [dataset.clips[row] for row in np.flatnonzero(~is_held_out)]
        tracks: dict[int, Clip | None] = dict.fromkeys(range(N_NOISES))
        tracks |= {self.track_of[clip.key]: clip for clip in trained}
        n_frames = np.diff(self.corpus.edges)[list(tracks)].sum()
        n_steps = recipe.n_steps or int(np.clip(n_frames // _FRAMES_PER_STEP, *_STEPS))

        generations: list[Trained] = []
        for number in range(recipe.n_generations):
            rng = np.random.default_rng(recipe.seed + number)
            mixer = CropMixer(self.corpus, tracks, taxa, self.settings, rng)
            generations.append(train(mixer, taxa, rng, n_steps=n_steps, earlier=generations))
        part = build_part(
            *generations[-1],
            taxa,
            self.settings,
            window_hops=self.window_hops,
            clips=trained,
            with_places=True,
        )
        return with_thresholds(
            part,
            taxa,
            trained=trained,
            held_out=[dataset.clips[row] for row in np.flatnonzero(is_held_out)],
            false_per_hour=recipe.false_per_hour,
        )

    def _taxa(self, dataset: Dataset) -> Taxa:
        least = self.recipe.least_recordings
        is_rare = Taxa.of(dataset.classes).count_recordings(dataset.clips) < least
        if is_rare.all():
            raise HarkenError(f"no species sounds in {least} files; lower least_recordings")
        return Taxa.of(dataset.classes, unreported=np.flatnonzero(is_rare).tolist())
