"""Measured levels as the fields of a `level` message."""

import math
from collections.abc import Iterable
from typing import Any

from harken.levels.bands import NOMINAL_HZ


def level_fields(
    broadband_db: float, bands_db: Iterable[float], sensitivity_db: float | None
) -> dict[str, Any]:
    """From levels relative to full scale, where NaN means that there is none."""
    broadband, *levels = (
        None if math.isnan(each) else round(round(each, 2) + (sensitivity_db or 0), 2)
        for each in (broadband_db, *bands_db)
    )
    return {
        "bands_hz": list(NOMINAL_HZ[: len(levels)]),
        "levels_db": levels,
        "broadband_db": broadband,
        "reference": "full_scale" if sensitivity_db is None else "calibrated",
        "sensitivity_db": sensitivity_db,
    }
