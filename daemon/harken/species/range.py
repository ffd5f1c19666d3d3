"""Which classes can be expected at a place in a given week, by BirdNET's range model."""

from datetime import datetime

import numpy as np

from harken.arrays import Booleans
from harken.species.stage import AnySpecies

MIN_OCCURRENCE = 0.03  # BirdNET-Analyzer's default


def week_of(time: datetime) -> int:
    """BirdNET's year has four weeks in every month."""
    return 4 * (time.month - 1) + min(3, (time.day - 1) // 7) + 1


def expected_classes(part: AnySpecies, place: tuple[float, float]) -> Booleans | None:
    """Shaped (weeks + 1, classes), with the whole year in row 0; None without a range model.

    Classes that the user has added are always expected.
    """
    if (known := part.base.occurrence(place)) is None:
        return None
    occurrence, covered = known
    columns = {part.base.classes[at].label: column for column, at in enumerate(covered.tolist())}
    chosen = np.array([columns.get(each.label, -1) for each in part.classes])
    return (occurrence >= MIN_OCCURRENCE)[:, chosen] | (chosen < 0)
