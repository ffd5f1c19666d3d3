"""Scoring clips with the stages that the daemon runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from harken.arrays import Booleans, Doubles
from harken.species.stage import AnySpecies, score_signal
from harken_offline.datasets import Clip, Dataset, clip_samples
from harken_offline.evaluation.events import EventCounts
from harken_offline.progress import progress


@dataclass(frozen=True)
class Evaluation:
    """Scores and detections, shaped (clips, classes). NaN marks a class that a fold never saw."""

    dataset: Dataset
    scores: Doubles
    detected: Booleans
    part: AnySpecies  # the model scored, or that of the last fold
    folds: Sequence[str] = field(default_factory=tuple)  # each clip's, if cross-validated
    events: EventCounts = field(default_factory=EventCounts)  # in the uncut, timed recordings
    # For a class that joins several of the data's labels, those labels.
    joined_labels: Mapping[str, Sequence[str]] = field(default_factory=dict)


def score_clips(part: AnySpecies, clips: Sequence[Clip]) -> tuple[Doubles, Booleans]:
    """Each class's best score in each clip, and whether the daemon would detect it there.

    The windows that are still growing at the start of a clip can give a detection, as they do in
    the daemon. They give no score, since a later window holds all their audio.
    """
    thresholds = np.array([each.threshold for each in part.classes], np.float32)
    scores = np.zeros((len(clips), len(thresholds)))
    detected = np.zeros(scores.shape, np.bool_)
    for row, clip in enumerate(progress(clips, "scoring", unit="clip")):
        spans_s, values, _ = score_signal(part, clip_samples(clip), rate_hz=clip.rate_hz)
        last_growing = sum(start_s == spans_s[0][0] for start_s, _ in spans_s) - 1
        scores[row] = values[last_growing:].max(axis=0)
        detected[row] = (values >= thresholds).any(axis=0)
    return scores, detected


def narrow_band_problems(clips: Sequence[Clip], part: AnySpecies) -> list[str]:
    high_hz = part.needs.band_hz[1]
    n_narrow = sum(clip.rate_hz / 2 < high_hz for clip in clips)
    problem = f"{n_narrow} clips have too low a rate for the model's band, up to {high_hz:.0f} Hz"
    return [problem] if n_narrow else []
