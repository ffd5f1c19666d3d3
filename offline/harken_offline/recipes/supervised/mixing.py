"""Training batches from labelled clips: near and far singers, together, at other places."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from harken.arrays import Booleans, Doubles, Integers
from harken.features import FrontEndSettings
from harken_offline.datasets import Clip
from harken_offline.encoders.supervised import crop_frames
from harken_offline.recipes.field.augment import Augmenter, echo_tails, rows_of
from harken_offline.recipes.field.tape import Tape
from harken_offline.recipes.supervised.taxa import Taxa
from harken_offline.recipes.supervised.training import BATCH, Batch

# Levels, pitches and tempos change in natural logs: a level of 2.3 is 10 dB.
_CROP_STEPS = (7, 12, 12, 18)
_TEMPO, _PITCH_SD = 0.25, 0.06
_RHYTHM_SD, _SPREAD_SD = 0.1, 0.08
_PEAKS = (2.8, 8.0)  # of a sound above its new background
_MOST_GAIN = 2.0
_ECHO_SHARE, _ECHO_LEVELS, _ECHO_DECAYS = 0.6, (-3.0, 1.0), (1.1, 3.2)
_MIXED_SHARE = 0.35
_SOUNDSCAPE_SHARE, _SOUNDSCAPE_EXCESS = 0.3, 2.0
_OWN_BACKGROUND_SHARE, _STEADY_OWN_BACKGROUND_SHARE = 0.25, 0.8
_CUT_TREBLE_SHARE, _LOWEST_CUT = 0.4, 0.72
_BANDS_KEPT_ABOVE = 3  # the loudest
_SILENT_EDGE_SHARE = 0.1
# Sounds of no class: those of unlabelled clips, and labelled ones shifted out of recognition.
_OTHER_SHARE, _OTHER_PITCH_SD, _OTHER_TEMPO = 0.25, 0.25, 0.4
_DISGUISED_SHARE, _DISGUISED_PITCHES = 0.1, (0.35, 0.8)
_BALANCE = 0.4  # a species is drawn in proportion to its number of clips to this power
_STEADY_S = 2.0  # a longer unbroken sound raises the floor, and is known partly by that
_ANCHORS_PER_SECOND = 10
_OTHER_ANCHORS = 30  # unlabelled clips are cut into pieces of this many, to find their hard parts
_FIRST_DIFFICULTY, _LEAST_DIFFICULTY, _DIFFICULTY_RATE = 0.02, 0.005, 0.2
_CALM_SHARE = 0.4
_EDGE_FRAMES = 10  # a sound that is heard only this near a crop's edge does not label it


class _Source(NamedTuple):
    """A label in a track, or a track with none, and the frames to crop it around."""

    track: int
    species: int  # -1 for none
    is_steady: bool
    anchors: Integers


class Mixer:
    """Draws from the tracks of `clips` alone. A track whose clip is None is synthetic noise."""

    def __init__(
        self,
        tape: Tape,
        clips: Mapping[int, Clip | None],
        taxa: Taxa,
        settings: FrontEndSettings,
        rng: np.random.Generator,
    ) -> None:
        self._tape, self._clips, self._taxa = tape, clips, taxa
        self._settings, self._rng = settings, rng
        self._augmenter = Augmenter(tape, settings, rng)
        self._columns = {each.label: column for column, each in enumerate(taxa.classes)}
        self._sources = [each for track in clips for each in self._sources_in(track)]
        self._is_other = np.array([each.species < 0 for each in self._sources])
        own_clips = (clips[each.track] for each in self._sources)
        self._is_background = np.array([clip is None or clip.is_empty for clip in own_clips])
        self._weights = self._source_weights()
        self._difficulty = np.full(len(self._sources), _FIRST_DIFFICULTY)
        self._unmixed_others = np.zeros((2, 0), np.int64)  # rows of the last batch, and sources
        steady = {each.track for each in self._sources if each.is_steady}
        unsteady = np.array([track for track in clips if track not in steady] or [*clips])
        # Taking loud sounds out of a track leaves holes in its background.
        salience = (np.diff(tape.salience[tape.edges]) / np.diff(tape.edges))[unsteady]
        self._calm_tracks = unsteady[salience <= np.quantile(salience, _CALM_SHARE)]
        self._empty_tracks = np.array(
            [at for at, clip in clips.items() if not clip or clip.is_empty]
        )

    def observe(self, log_odds: Tensor) -> None:
        """Take the scores of the last batch, and draw what gave false alarms more often."""
        rows, sources = self._unmixed_others
        alarms = log_odds.amax(1).sigmoid().cpu().numpy()[rows]
        self._difficulty[sources] += _DIFFICULTY_RATE * (alarms - self._difficulty[sources])

    def draw(self) -> Batch:
        rng, augmenter = self._rng, self._augmenter
        n_frames = crop_frames(rng.choice(_CROP_STEPS))
        drawn = rng.choice(len(self._sources), BATCH, p=self._chances())
        sources, is_other = [self._sources[at] for at in drawn], self._is_other[drawn]
        is_steady = np.array([each.is_steady for each in sources])
        is_disguised = ~is_other & ~is_steady & self._chance(_DISGUISED_SHARE)

        tempos = np.exp(rng.uniform(-1, 1, BATCH) * np.where(is_other, _OTHER_TEMPO, _TEMPO))
        tempos[(is_other | is_disguised) & self._chance(0.4)] *= -1
        pitches = rng.normal(0, np.where(is_other, _OTHER_PITCH_SD * self._chance(0.7), _PITCH_SD))
        pitches += (
            is_disguised * rng.choice([-1, 1], BATCH) * rng.uniform(*_DISGUISED_PITCHES, BATCH)
        )
        anchors = np.array([each.anchors[rng.integers(len(each.anchors))] for each in sources])
        crops = augmenter.around(anchors, n_frames, tempos, rhythm_sd=_RHYTHM_SD)
        species, kinds = self._targets(sources, crops.frames, is_disguised)

        own_share = np.where(is_steady, _STEADY_OWN_BACKGROUND_SHARE, _OWN_BACKGROUND_SHARE)
        is_own = self._chance(own_share) & ~is_disguised
        behind = np.where(is_own[:, None], crops.frames, self._runs(self._calm_tracks, n_frames))
        background = rows_of(self._tape.background, behind)
        power = self._at_a_distance(crops.power, pitches, background, is_own & is_steady)

        mixed = np.flatnonzero(self._chance(_MIXED_SHARE))
        others = (
            rng.choice(np.flatnonzero(~is_steady), len(mixed)) if not is_steady.all() else mixed
        )
        power[mixed] += power[others].roll(int(rng.integers(n_frames)), 1)
        for targets in (species, kinds):
            targets[mixed] = torch.maximum(targets[mixed], targets[others])

        # In a clip of some other animal, an alarm may be a true singer behind it.
        rows = np.setdiff1d(np.flatnonzero(self._is_background[drawn]), mixed)
        self._unmixed_others = np.stack([rows, drawn[rows]])

        among = np.flatnonzero(self._chance(_SOUNDSCAPE_SHARE))
        power[among] += self._soundscapes(power[among])
        # A recorder that cut a sound off would leave its label false.
        loudest_bands = power.sum(1).argmax(1, keepdim=True)
        loudest_bands[np.flatnonzero(is_steady)] = power.shape[2]
        return Batch(
            self._as_recorded(power.add_(background).log_(), loudest_bands), species, kinds
        )

    def _soundscapes(self, singers: Tensor) -> Tensor:
        """For each crop, the sounds of a clip that has no label, never much louder than its own."""
        runs = self._runs(self._empty_tracks, singers.shape[1])[: len(singers)]
        sounds = rows_of(self._tape.sound, runs)
        ratios = singers.amax((1, 2), keepdim=True) / (sounds.amax((1, 2), keepdim=True) + 1)
        return sounds.mul_((_SOUNDSCAPE_EXCESS * ratios).clamp(max=1))

    def _at_a_distance(
        self, power: Tensor, pitches: Doubles, background: Tensor, keeps_level: Booleans
    ) -> Tensor:
        augmenter, n_frames = self._augmenter, power.shape[1]
        peaks = power.amax((1, 2)).clamp(min=1).log()[:, None]
        gains = (augmenter.uniform(*_PEAKS, BATCH) - peaks).clamp(max=_MOST_GAIN)
        kept = np.flatnonzero(keeps_level)
        gains[kept] = gains[kept].clamp(min=-0.5)
        filters = (gains + augmenter.tilts(BATCH)).exp()[:, None]
        spreads = self._rng.normal(0, _SPREAD_SD, BATCH)
        shifts = augmenter.pitch_shifts(pitches[:, None] + augmenter.spread_pitches(power, spreads))
        power = power @ (shifts * filters)

        n_echoing = round(_ECHO_SHARE * BATCH)  # the crops are in a random order
        decay_frames = augmenter.uniform(*_ECHO_DECAYS, 1).exp()
        tails = echo_tails(decay_frames, n_frames)[0] @ power[:n_echoing]
        levels = augmenter.uniform(*_ECHO_LEVELS, n_echoing).exp()[:, None]
        # Real tails are as rough as noise.
        tails *= background[-n_echoing:].clamp(0.1, 4) * (0.8 * levels)
        power[:n_echoing].add_(tails).div_((1 + levels).sqrt())
        return power

    def _as_recorded(self, levels: Tensor, loudest_bands: Tensor) -> Tensor:
        """With a recorder's own colour, and sometimes a low rate or the edge of a file."""
        n_frames, n_bands = levels.shape[1:]
        augmenter = self._augmenter
        is_cut = augmenter.uniform(0, 1, BATCH) < _CUT_TREBLE_SHARE
        top_bands = n_bands * torch.where(is_cut, augmenter.uniform(_LOWEST_CUT, 1, BATCH), 1)
        passed = (
            top_bands.maximum(loudest_bands + _BANDS_KEPT_ABOVE) - torch.arange(n_bands)
        ).clamp(0, 1)
        # A floor that is still settling, or that song has raised, shifts every level.
        levels += (0.4 * augmenter.tilts(BATCH))[:, None]
        levels *= passed[:, None]
        for row in np.flatnonzero(self._chance(_SILENT_EDGE_SHARE)):
            n_silent = self._rng.integers(1, n_frames // 4)
            levels[row, slice(n_silent) if row % 2 else slice(-n_silent, None)] = 0
        return levels

    def _targets(
        self, sources: list[_Source], frames: Integers, is_disguised: Booleans
    ) -> tuple[Tensor, Tensor]:
        species = np.zeros((BATCH, self._taxa.n_species), np.float32)
        kinds = np.zeros((BATCH, len(self._columns)), np.float32)
        for row, source in enumerate(sources):
            if source.species < 0 or is_disguised[row] or not (clip := self._clips[source.track]):
                continue
            inner = frames[row, [_EDGE_FRAMES, -_EDGE_FRAMES]] - self._tape.edges[source.track]
            for label in clip.labels_between(*(inner / self._settings.frame_rate_hz)):
                species[row, self._taxa.species_of_label[label]] = 1
                if label in self._columns:
                    kinds[row, self._columns[label]] = 1
        return torch.from_numpy(species), torch.from_numpy(kinds)

    def _sources_in(self, track: int) -> list[_Source]:
        clip, rng, rate_hz = self._clips[track], self._rng, self._settings.frame_rate_hz
        first, end = self._tape.edges[track : track + 2]
        n_anchors = max(1, round(_ANCHORS_PER_SECOND * (end - first) / rate_hz))
        # An untimed label is most likely that of the loudest singer.
        loudness = self._tape.sound[first:end].amax(1).double().add(1).sqrt().numpy()
        loudness = np.minimum(loudness, np.quantile(loudness, 0.97))

        def loud_frames(among: Integers, n_frames: int) -> Integers:
            return first + rng.choice(among, n_frames, p=loudness[among] / loudness[among].sum())

        frames = np.arange(end - first)
        if clip is None or not clip.labels:
            pieces = np.array_split(frames, max(1, n_anchors // _OTHER_ANCHORS))
            return [_Source(track, -1, False, loud_frames(each, _OTHER_ANCHORS)) for each in pieces]
        is_steady = any(
            each.label and each.end_s - each.start_s >= _STEADY_S for each in clip.events
        )
        sources = []
        for label in clip.labels:
            anchors = loud_frames(frames, n_anchors)
            if events := [each for each in clip.events if each.label == label]:
                chosen = [events[at] for at in rng.integers(len(events), size=n_anchors)]
                times_s = np.array([rng.uniform(each.start_s, each.end_s) for each in chosen])
                anchors = (first + times_s * rate_hz).astype(np.int64).clip(first, end - 1)
            sources.append(_Source(track, self._taxa.species_of_label[label], is_steady, anchors))
        return sources

    def _source_weights(self) -> Doubles:
        """A long clip is drawn more often than a short one, but it is still one singer."""
        groups = np.array([each.species for each in self._sources]) + 1
        weights = np.sqrt([len(each.anchors) for each in self._sources])
        return weights * np.bincount(groups, weights)[groups] ** (_BALANCE - 1)

    def _chances(self) -> Doubles:
        others = self._weights * self._is_other * (self._difficulty + _LEAST_DIFFICULTY)
        labelled = self._weights * ~self._is_other
        return _OTHER_SHARE * others / others.sum() + (1 - _OTHER_SHARE) * labelled / labelled.sum()

    def _runs(self, tracks: Integers, n_frames: int) -> Integers:
        """A run of frames for each crop, from one of these tracks, which repeats if it is short."""
        chosen = self._rng.choice(tracks, (BATCH, 1))
        first, lengths = self._tape.edges[chosen], np.diff(self._tape.edges)[chosen]
        return first + (self._rng.integers(lengths) + np.arange(n_frames)) % lengths

    def _chance(self, share: float | Doubles) -> Booleans:
        return self._rng.random(BATCH) < share
