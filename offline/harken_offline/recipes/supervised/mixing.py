"""Training batches from labelled clips: near and far singers, together, at other places.

Levels, pitches and tempos change in natural logs, so a level of 2.3 is 10 dB. The shares and
ranges below were chosen on recordists who were held out of the training audio of `birds`.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from harken.arrays import Booleans, Doubles, Integers
from harken.features import FrontEndSettings
from harken_offline.datasets import Clip
from harken_offline.encoders.autoencoder import training_device
from harken_offline.encoders.supervised import crop_frames
from harken_offline.recipes.field.augment import ECHO_ROUGHNESS_GAIN, Augmenter, echo_tails
from harken_offline.recipes.field.corpus import FrameCorpus
from harken_offline.recipes.supervised.sampling import SoundSampler, TrainingSound
from harken_offline.recipes.supervised.taxa import Taxa
from harken_offline.recipes.supervised.training import BATCH_SIZE, TrainingBatch

_CROP_STEPS = (7, 12, 12, 18)  # each batch draws one of these lengths
_EDGE_FRAMES = 10  # a sound that is heard only this near a crop's edge does not label it

# How one singer differs from another.
_TEMPO, _RHYTHM_SD = 0.25, 0.1
_PITCH_SD, _PITCH_SPREAD_SD = 0.06, 0.08

# How distance changes a sound.
_PEAKS = (2.8, 8.0)  # of a sound above its new background
_MOST_GAIN = 2.0
_MOST_STEADY_LOSS = 0.5  # a steady sound over its own background keeps about its own level
_ECHO_SHARE, _ECHO_LEVELS, _ECHO_DECAYS = 0.6, (-3.0, 1.0), (1.1, 3.2)

# What else is heard.
_SECOND_SOUND_SHARE = 0.35
_SOUNDSCAPE_SHARE, _SOUNDSCAPE_EXCESS = 0.3, 2.0  # its peak power is at most twice the singer's
_OWN_BACKGROUND_SHARE, _STEADY_OWN_BACKGROUND_SHARE = 0.25, 0.8

# How recorders differ.
_CUT_TREBLE_SHARE, _LOWEST_CUT = 0.4, 0.72  # the cut is a share of the bands
_BANDS_KEPT_ABOVE_LOUDEST = 3
_FLOOR_ERROR = 0.4  # of a usual tilt
_SILENT_EDGE_SHARE = 0.1

# Sounds of no class are changed further, so that a few places' animals stand for many. Some
# labelled sounds are shifted in pitch until they belong to no species, and lose their label.
_NEGATIVE_TEMPO, _NEGATIVE_PITCH_SD = 0.4, 0.25
_NEGATIVE_SHIFTED_SHARE, _REVERSED_SHARE = 0.7, 0.4
_INVENTED_SHARE, _INVENTED_PITCHES = 0.1, (0.35, 0.8)


class _Changes(NamedTuple):
    """A value for each crop of a batch."""

    is_invented: Booleans
    tempos: Doubles  # a negative tempo plays backwards
    pitches: Doubles


class CropMixer:
    """Draws from the tracks of `clips` alone. A track whose clip is None is synthetic noise."""

    def __init__(
        self,
        corpus: FrameCorpus,
        clips: Mapping[int, Clip | None],
        taxa: Taxa,
        settings: FrontEndSettings,
        rng: np.random.Generator,
    ) -> None:
        self._corpus, self._clips, self._taxa = corpus, clips, taxa
        self._settings, self._rng = settings, rng
        self._augmenter = Augmenter(corpus, settings, rng, device=training_device())
        self._columns = {each.label: column for column, each in enumerate(taxa.classes)}
        self._sampler = SoundSampler(corpus, clips, taxa, settings, rng)
        # The rows of the last batch that held background alone, and the sound that each came from.
        self._background_rows = self._background_sounds = np.zeros(0, np.int64)

    def observe(self, log_odds: Tensor) -> None:
        """Take the scores of the last batch, and draw what gave false alarms more often."""
        alarms = log_odds.amax(1).sigmoid().cpu().numpy()[self._background_rows]
        self._sampler.note_false_alarms(self._background_sounds, alarms)

    def draw(self) -> TrainingBatch:
        rng, sampler = self._rng, self._sampler
        n_frames = crop_frames(rng.choice(_CROP_STEPS))
        drawn = sampler.draw(BATCH_SIZE)
        sounds = [sampler.sounds[at] for at in drawn]
        is_steady = np.array([each.is_steady for each in sounds])
        is_invented, tempos, pitches = self._changes(sampler.is_negative[drawn], is_steady)
        anchors = np.array([each.anchors[rng.integers(len(each.anchors))] for each in sounds])
        crops = self._augmenter.around(anchors, n_frames, tempos, rhythm_sd=_RHYTHM_SD)
        species, kinds = self._targets(sounds, crops.frames, is_invented)

        own_share = np.where(is_steady, _STEADY_OWN_BACKGROUND_SHARE, _OWN_BACKGROUND_SHARE)
        is_own = self._chance(own_share) & ~is_invented
        behind = np.where(is_own[:, None], crops.frames, self._runs(sampler.calm_tracks, n_frames))
        background = self._augmenter.rows_of(self._corpus.background, behind)
        power = self._at_a_distance(crops.power, pitches, background, is_own & is_steady)

        mixed = np.flatnonzero(self._chance(_SECOND_SOUND_SHARE))
        seconds = mixed if is_steady.all() else rng.choice(np.flatnonzero(~is_steady), len(mixed))
        power[mixed] += power[seconds].roll(int(rng.integers(n_frames)), 1)
        for targets in (species, kinds):
            targets[mixed] = torch.maximum(targets[mixed], targets[seconds])
        in_soundscape = np.flatnonzero(self._chance(_SOUNDSCAPE_SHARE))
        power[in_soundscape] += self._soundscapes(power[in_soundscape])

        # Only these rows show a false alarm. In a clip of another animal, a true singer may sound.
        self._background_rows = np.setdiff1d(np.flatnonzero(sampler.is_background[drawn]), mixed)
        self._background_sounds = drawn[self._background_rows]

        loudest_bands = power.sum(1).argmax(1, keepdim=True)
        loudest_bands[np.flatnonzero(is_steady)] = power.shape[2]  # it may lie in any band
        levels = self._as_recorded(power.add_(background).log_(), loudest_bands)
        return TrainingBatch(levels, species, kinds)

    def _changes(self, is_negative: Booleans, is_steady: Booleans) -> _Changes:
        rng = self._rng
        is_invented = ~is_negative & ~is_steady & self._chance(_INVENTED_SHARE)
        reaches = np.where(is_negative, _NEGATIVE_TEMPO, _TEMPO)
        tempos = np.exp(rng.uniform(-1, 1, BATCH_SIZE) * reaches)
        tempos[(is_negative | is_invented) & self._chance(_REVERSED_SHARE)] *= -1
        negative_sds = _NEGATIVE_PITCH_SD * self._chance(_NEGATIVE_SHIFTED_SHARE)
        pitches = rng.normal(0, np.where(is_negative, negative_sds, _PITCH_SD))
        directions = is_invented * rng.choice([-1, 1], BATCH_SIZE)
        pitches += directions * rng.uniform(*_INVENTED_PITCHES, BATCH_SIZE)
        return _Changes(is_invented, tempos, pitches)

    def _at_a_distance(
        self, power: Tensor, pitches: Doubles, background: Tensor, keeps_level: Booleans
    ) -> Tensor:
        """The sounds at their new pitch and level, and most of them with an echo."""
        augmenter, n_frames = self._augmenter, power.shape[1]
        peaks = power.amax((1, 2)).clamp(min=1).log()[:, None]
        gains = (augmenter.uniform(*_PEAKS, BATCH_SIZE) - peaks).clamp(max=_MOST_GAIN)
        kept = np.flatnonzero(keeps_level)
        gains[kept] = gains[kept].clamp(min=-_MOST_STEADY_LOSS)
        filters = (gains + augmenter.tilts(BATCH_SIZE)).exp()[:, None]
        spreads = augmenter.spread_pitches(power, self._rng.normal(0, _PITCH_SPREAD_SD, BATCH_SIZE))
        power = power @ (augmenter.pitch_shifts(pitches[:, None] + spreads) * filters)

        n_echoing = round(_ECHO_SHARE * BATCH_SIZE)  # the crops are in a random order
        decay_frames = augmenter.uniform(*_ECHO_DECAYS, 1).exp()
        tails = echo_tails(decay_frames, n_frames)[0] @ power[:n_echoing]
        levels = augmenter.uniform(*_ECHO_LEVELS, n_echoing).exp()[:, None]
        # A real echo is as rough as noise, so other crops' backgrounds modulate it.
        tails *= background[-n_echoing:].clamp(0.1, 4) * (ECHO_ROUGHNESS_GAIN * levels)
        power[:n_echoing].add_(tails).div_((1 + levels).sqrt())
        return power

    def _soundscapes(self, singers: Tensor) -> Tensor:
        """For each crop, the sounds of a clip of background, never much louder than the crop's."""
        runs = self._runs(self._sampler.background_tracks, singers.shape[1])[: len(singers)]
        sounds = self._augmenter.rows_of(self._corpus.sound, runs)
        ratios = singers.amax((1, 2), keepdim=True) / (sounds.amax((1, 2), keepdim=True) + 1)
        return sounds.mul_((_SOUNDSCAPE_EXCESS * ratios).clamp(max=1))

    def _as_recorded(self, levels: Tensor, loudest_bands: Tensor) -> Tensor:
        """The levels with an inexact floor, and sometimes a low sample rate or a file's edge."""
        n_frames, augmenter = levels.shape[1], self._augmenter
        # The cut stays above the sound, since without the sound its label would be false.
        least_bands = loudest_bands + _BANDS_KEPT_ABOVE_LOUDEST
        cuts = augmenter.treble_cuts(
            BATCH_SIZE, _CUT_TREBLE_SHARE, _LOWEST_CUT, least_bands=least_bands
        )
        # A floor that is still settling, or that song has raised, shifts every level.
        levels += (_FLOOR_ERROR * augmenter.tilts(BATCH_SIZE))[:, None]
        levels *= cuts
        for row in np.flatnonzero(self._chance(_SILENT_EDGE_SHARE)):
            n_silent = self._rng.integers(1, n_frames // 4)
            levels[row, slice(n_silent) if row % 2 else slice(-n_silent, None)] = 0
        return levels

    def _targets(
        self, sounds: list[TrainingSound], frames: Integers, is_invented: Booleans
    ) -> tuple[Tensor, Tensor]:
        """Which species, and which classes, sound in each crop."""
        species = np.zeros((BATCH_SIZE, self._taxa.n_species), np.float32)
        kinds = np.zeros((BATCH_SIZE, len(self._columns)), np.float32)
        for row, sound in enumerate(sounds):
            if sound.species is None or is_invented[row] or not (clip := self._clips[sound.track]):
                continue
            inner = frames[row, [_EDGE_FRAMES, -_EDGE_FRAMES]] - self._corpus.edges[sound.track]
            for label in clip.labels_between(*(inner / self._settings.frame_rate_hz)):
                species[row, self._taxa.species_of_label[label]] = 1
                if label in self._columns:
                    kinds[row, self._columns[label]] = 1
        return torch.from_numpy(species), torch.from_numpy(kinds)

    def _runs(self, tracks: Integers, n_frames: int) -> Integers:
        """A run of frames for each crop, from one of these tracks, which repeats if it is short."""
        chosen = self._rng.choice(tracks, (BATCH_SIZE, 1))
        first, lengths = self._corpus.edges[chosen], np.diff(self._corpus.edges)[chosen]
        return first + (self._rng.integers(lengths) + np.arange(n_frames)) % lengths

    def _chance(self, share: float | Doubles) -> Booleans:
        return self._rng.random(BATCH_SIZE) < share
