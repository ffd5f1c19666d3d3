"""Which sounds of the training audio are drawn for a batch, and how often."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from harken.arrays import Doubles, Floats, Integers
from harken.features import FrontEndSettings
from harken_offline.datasets import Clip
from harken_offline.recipes.field.corpus import FrameCorpus
from harken_offline.recipes.supervised.taxa import Taxa

_NEGATIVE_SHARE = 0.25  # of a batch: sounds of no class
_BALANCE = 0.4  # a species is drawn in proportion to its number of clips to this power
_STEADY_S = 2.0  # a longer unbroken sound raises the floor, so less of it stands out
_ANCHORS_PER_SECOND = 10
_LOUDEST_QUANTILE = 0.97  # louder frames count no more, so that one click does not take every crop
_CALM_SHARE = 0.4  # of the tracks: those with the least sound give other crops their background

# Hard negative mining. A clip with no label is cut into pieces of this many anchors, and each piece
# is drawn in proportion to a running mean of the false alarms that it gave.
_NEGATIVE_ANCHORS = 30
_FIRST_ALARM, _LEAST_ALARM, _ALARM_UPDATE_RATE = 0.02, 0.005, 0.2


def steady_labels(clip: Clip) -> set[str]:
    """The labels that sound for seconds without a break in this clip."""
    return {each.label for each in clip.events if each.end_s - each.start_s >= _STEADY_S} - {""}


class TrainingSound(NamedTuple):
    """One label of a track, or a piece of a track with no label."""

    track: int
    species: int | None
    is_steady: bool
    anchors: Integers  # the frames of the corpus round which its crops are cut


class SoundSampler:
    """Knows the tracks of `clips` alone. A track whose clip is None is synthetic noise."""

    def __init__(
        self,
        corpus: FrameCorpus,
        clips: Mapping[int, Clip | None],
        taxa: Taxa,
        settings: FrontEndSettings,
        rng: np.random.Generator,
    ) -> None:
        self._corpus, self._taxa, self._rng = corpus, taxa, rng
        self._frame_rate_hz = settings.frame_rate_hz
        self.sounds = [each for track in clips for each in self._sounds_in(track, clips[track])]
        self.is_negative = np.array([each.species is None for each in self.sounds])
        self.background_tracks = np.array(
            [track for track, clip in clips.items() if clip is None or clip.is_empty]
        )
        self.is_background = np.isin([each.track for each in self.sounds], self.background_tracks)
        self.calm_tracks = self._calm_tracks([*clips])
        self._weights = self._sound_weights()
        self._mean_alarms = np.full(len(self.sounds), _FIRST_ALARM)

    def draw(self, n_sounds: int) -> Integers:
        """Places in `sounds`."""
        negatives = self._weights * self.is_negative * (self._mean_alarms + _LEAST_ALARM)
        labelled = self._weights * ~self.is_negative
        chances = _NEGATIVE_SHARE * negatives / negatives.sum()
        chances += (1 - _NEGATIVE_SHARE) * labelled / labelled.sum()
        return self._rng.choice(len(self.sounds), n_sounds, p=chances)

    def note_false_alarms(self, drawn: Integers, scores: Floats) -> None:
        """Take the highest score that the model gave to each of these sounds of no class."""
        self._mean_alarms[drawn] += _ALARM_UPDATE_RATE * (scores - self._mean_alarms[drawn])

    def _sounds_in(self, track: int, clip: Clip | None) -> list[TrainingSound]:
        rng, rate_hz = self._rng, self._frame_rate_hz
        first, end = self._corpus.edges[track : track + 2]
        n_anchors = max(1, round(_ANCHORS_PER_SECOND * (end - first) / rate_hz))
        # A label without times most likely names the loudest singer.
        loudness = self._corpus.sound[first:end].amax(1).double().add(1).sqrt().numpy()
        loudness = np.minimum(loudness, np.quantile(loudness, _LOUDEST_QUANTILE))

        def loud_frames(among: Integers, n_frames: int) -> Integers:
            return first + rng.choice(among, n_frames, p=loudness[among] / loudness[among].sum())

        frames = np.arange(end - first)
        if clip is None or not clip.labels:
            pieces = np.array_split(frames, max(1, n_anchors // _NEGATIVE_ANCHORS))
            return [
                TrainingSound(track, None, False, loud_frames(each, _NEGATIVE_ANCHORS))
                for each in pieces
            ]
        is_steady = bool(steady_labels(clip))
        sounds = []
        for label in clip.labels:
            anchors = loud_frames(frames, n_anchors)
            if events := [each for each in clip.events if each.label == label]:
                chosen = [events[at] for at in rng.integers(len(events), size=n_anchors)]
                times_s = np.array([rng.uniform(each.start_s, each.end_s) for each in chosen])
                anchors = (first + times_s * rate_hz).astype(np.int64).clip(first, end - 1)
            species = self._taxa.species_of_label[label]
            sounds.append(TrainingSound(track, species, is_steady, anchors))
        return sounds

    def _sound_weights(self) -> Doubles:
        """A long clip is drawn more often than a short one, but it is still one singer."""
        groups = np.array([0 if each.species is None else each.species + 1 for each in self.sounds])
        weights = np.sqrt([len(each.anchors) for each in self.sounds])
        return weights * np.bincount(groups, weights)[groups] ** (_BALANCE - 1)

    def _calm_tracks(self, tracks: list[int]) -> Integers:
        """Other tracks' backgrounds have holes where loud sounds were, or hold a steady singer."""
        corpus = self._corpus
        steady = {each.track for each in self.sounds if each.is_steady}
        unsteady = np.array([track for track in tracks if track not in steady] or tracks)
        salience = (np.diff(corpus.salience[corpus.edges]) / np.diff(corpus.edges))[unsteady]
        return unsteady[salience <= np.quantile(salience, _CALM_SHARE)]
