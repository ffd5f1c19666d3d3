"""Which classes can be expected at a place in a given week, by BirdNET's range model."""

from datetime import datetime

import numpy as np

from harken.arrays import Booleans
from harken.species.extended import ExtendedPart
from harken.species.stage import AnySpecies
from harken.species.waveform import WaveformPart

WEEKS = range(1, 49)
MIN_OCCURRENCE = 0.03  # BirdNET-Analyzer's default


def week_of(time: datetime) -> int:
    """BirdNET's year has four weeks in every month."""
    return 4 * (time.month - 1) + min(3, (time.day - 1) // 7) + 1


def expected_classes(part: AnySpecies, place: tuple[float, float]) -> Booleans | None:
    """Shaped (weeks + 1, classes), with the whole year in row 0; None without a range model.

    Classes that the user has added are always expected.
    """
    base = part.base if isinstance(part, ExtendedPart) else part
    if not (isinstance(base, WaveformPart) and base.range_model):
        return None
    occurrence = base.range_model.run(np.array([(*place, week) for week in WEEKS], np.float32))[0]
    expected = np.vstack([occurrence.max(axis=0), occurrence]) >= MIN_OCCURRENCE
    if isinstance(part, ExtendedPart):
        places = {each.label: place for place, each in enumerate(base.classes)}
        columns = np.array([places.get(each.label, -1) for each in part.classes])
        return expected[:, columns] | (columns < 0)
    return expected
