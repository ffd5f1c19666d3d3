"""Thresholds for a place that the model has never heard, from clips that were held out."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from scipy.special import expit, logit

from harken.arrays import Booleans, Doubles, Floats, Integers
from harken.species import SpeciesPart
from harken.species.stage import score_signal
from harken_offline.datasets import Clip, clip_samples
from harken_offline.datasets.noises import noise_peaks
from harken_offline.heads.thresholds import with_class_thresholds
from harken_offline.progress import progress
from harken_offline.recipes.supervised.taxa import Taxa

_EVERY_BACKGROUND_GROUP, _EVERY_LABELLED_GROUP = 3, 10
_LEAST_GROUPS_KEPT = 6
# Played faster or slower, the animals of a few places stand for those of many.
_SPEEDS = (0.7, 0.76, 0.82, 0.88, 0.94, 1.0, 1.07, 1.15, 1.24, 1.33, 1.42)
_PIECE_WINDOWS = 10
# In log odds: how far a threshold follows a species' own false alarms, and how far it falls
# for each natural log of the species' recordings.
_ALARM_WEIGHT, _EXPERIENCE_WEIGHT = 0.5, 0.35
_ALARM_QUANTILE = 0.995
_NOISE_MARGIN = 1.0
_LOWEST, _HIGHEST = 0.5, 0.999
_JUST_ABOVE = 1e-3


def held_out_clips(clips: Sequence[Clip], taxa: Taxa, *, column: str) -> Booleans:
    """Whole groups of background, and of species that have groups to spare.

    A group is a value of `column`, or else a file.
    """
    groups = [clip.columns.get(column) or str(clip.path) for clip in clips]
    species: dict[str, set[int]] = defaultdict(set)
    for group, clip in zip(groups, clips, strict=True):
        species[group].update(taxa.species_of_label[label] for label in clip.labels)
    names = sorted(species)
    sounding = {group for group, clip in zip(groups, clips, strict=True) if not clip.is_empty}
    held = set([name for name in names if name not in sounding][1::_EVERY_BACKGROUND_GROUP])
    n_groups = Counter(each for name in names for each in species[name])
    for name in [name for name in names if species[name]][1::_EVERY_LABELLED_GROUP]:
        if all(n_groups[each] > _LEAST_GROUPS_KEPT for each in species[name]):
            held.add(name)
            n_groups.subtract(species[name])
    return np.array([group in held for group in groups])


def with_thresholds(
    part: SpeciesPart,
    taxa: Taxa,
    *,
    trained: Sequence[Clip],
    held_out: Sequence[Clip],
    false_per_hour: float,
) -> SpeciesPart:
    """The part with the thresholds of `species_thresholds`, raised above synthetic noise."""
    reported, columns = np.unique(taxa.species, return_inverse=True)

    def log_odds(samples: Floats, rate_hz: int) -> Doubles:
        scores = score_signal(part, samples, rate_hz=rate_hz).scores
        by_species = np.zeros((len(reported), len(scores)))
        np.maximum.at(by_species, columns, scores.T)
        return logit(by_species.T.clip(1e-6, 1 - 1e-6))

    background, hours, labelled, is_right = [], 0.0, [], []
    for clip in progress(held_out, "thresholds", unit="clip"):
        samples = clip_samples(clip)
        if clip.labels:
            labelled.append(log_odds(samples, clip.rate_hz).max(axis=0))
            is_right.append(taxa.count_recordings([clip])[reported] > 0)
        for speed in _SPEEDS if clip.is_empty else ():
            windows = log_odds(samples, round(speed * clip.rate_hz))
            background += list(np.maximum.reduceat(windows, range(0, len(windows), _PIECE_WINDOWS)))
            hours += clip.duration_s / speed / 3600

    odds = species_thresholds(
        taxa.count_recordings(trained)[reported],
        background=np.array(background),
        n_false_allowed=int(false_per_hour * hours),
        labelled=np.array(labelled),
        is_right=np.array(is_right),
    )
    odds = np.maximum(odds[columns], logit(noise_peaks(part).max(axis=0)) + _NOISE_MARGIN)
    return with_class_thresholds(part, expit(odds).clip(_LOWEST, _HIGHEST).round(3))


def species_thresholds(
    n_recordings: Integers,
    *,
    background: Doubles,
    n_false_allowed: int,
    labelled: Doubles,
    is_right: Booleans,
) -> Doubles:
    """The lowest log odds at which the background is quiet, and other recordists' labels agree.

    `background` and `labelled` hold the peak log odds of held-out audio, shaped (pieces, species).
    All species share one level, from which each departs by its false alarms and its recordings.
    """
    offsets = -_EXPERIENCE_WEIGHT * np.log1p(n_recordings)
    levels, own_levels = [logit(_LOWEST) - np.median(offsets)], np.full(len(offsets), -np.inf)
    if len(background) > 1:
        typical = np.quantile(background, _ALARM_QUANTILE, axis=0)
        offsets += _ALARM_WEIGHT * (typical - np.median(typical))
        # A species may have one false alarm. Any more raise its own threshold, and no other's.
        second, highest = np.sort(background, axis=0)[-2:]
        own_levels = second + _JUST_ABOVE
        levels.append(_level_under(highest - offsets, n_false_allowed))
    if len(labelled):
        levels.append(_break_even_level(labelled - offsets, is_right))
    return np.maximum(max(levels) + offsets, own_levels)


def _level_under(values: Doubles, n_allowed: int) -> float:
    """A level that only `n_allowed` of the values reach."""
    return float(np.sort(values, axis=None)[::-1][min(n_allowed, values.size - 1)]) + _JUST_ABOVE


def _break_even_level(values: Doubles, is_right: Booleans) -> float:
    """The level below which further detections are more often wrong than right.

    A target for the precision of all detections would be unsteady: a few loud singers that the
    labels leave out hold it near one value at any level, and a single clip then decides.
    """
    order = np.argsort(values, axis=None)[::-1]
    n_kept = np.append(0, np.where(is_right.ravel()[order], 1, -1).cumsum()).argmax()
    return _level_under(values, int(n_kept)) if n_kept < values.size else -np.inf
