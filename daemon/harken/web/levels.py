"""History's view of sound levels: a long-term spectrogram and percentile spectra."""

from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from harken.arrays import Doubles
from harken.config import time_zone
from harken.errors import HarkenError
from harken.store.database import Database
from harken.store.labels import Labels
from harken.store.sites import read_sites
from harken.survey.soundscape import (
    MAX_COLUMNS,
    MAX_MARKED_SPECIES,
    PERCENTS,
    Soundscape,
    read_site_levels,
    read_soundscape,
)
from harken.web.periods import Period, choose_calendar


class LevelFilter(Period, kw_only=True):
    """`track` is a track's title."""

    track: str = ""
    columns: Annotated[int, Meta(ge=100, le=MAX_COLUMNS)] = MAX_COLUMNS


def levels_page(database: Database, wanted: LevelFilter) -> dict[str, Any]:
    if not (tracks := read_site_levels(database)):
        return {"tracks": []}
    track = max(tracks, key=lambda each: (each.title == wanted.track, each.site == wanted.source))
    if wanted.track not in ("", track.title):
        raise HarkenError(f"no levels have been measured for “{wanted.track[:100]}”")
    page: dict[str, Any] = {
        "tracks": [each.title for each in tracks],
        "track": track.title,
        "site": track.site,
    }
    page |= {"channel": track.series.channel, "title": Labels(database).title(wanted.label)}
    if not track.span:
        soundscape, period = read_soundscape(database, track, max_columns=wanted.columns), None
    else:
        zone = read_sites(database)[track.site].known_zone or time_zone(wanted.zone)
        measured = track.span[0], max(track.span[0], track.span[1] - 1)
        calendar, period = choose_calendar(
            database, wanted, zone, measured, site=track.site, shows_all=True
        )
        soundscape = read_soundscape(database, track, calendar.span, max_columns=wanted.columns)
    levels = soundscape and _describe(soundscape, Labels(database), wanted.label)
    return page | {"calendar": period, "unit": track.unit, "levels": levels}


def _describe(soundscape: Soundscape, labels: Labels, chosen: str | None) -> dict[str, Any]:
    """`shades` has a byte for each band of each column: 0 for none, and 1 to 255 over the scale."""
    low_db, high_db = soundscape.scale_db()
    shades = 1 + 254 * ((soundscape.spectrogram_db - low_db) / (high_db - low_db)).clip(0, 1)
    counts = soundscape.detections
    marked = [each for each in counts if chosen in (None, each)][:MAX_MARKED_SPECIES]
    return {
        "start": soundscape.start,
        "end": soundscape.end,
        "column_s": soundscape.column_s,
        "measured_s": soundscape.measured_s,
        "bands_hz": soundscape.bands_hz,
        "scale_db": (low_db, high_db),
        "shades": np.nan_to_num(shades).round().astype(np.uint8).tobytes(),
        "percents": PERCENTS,
        "percentiles_db": _rounded(soundscape.percentiles_db),
        "mean_db": _rounded(soundscape.mean_db),
        "broadband_percentiles_db": _rounded(soundscape.broadband_percentiles_db),
        "broadband_mean_db": round(soundscape.broadband_mean_db, 1),
        "species": [(each, labels.title(each)) for each in counts],
        "marks": [
            {"title": labels.title(each), "counts": counts[each].tolist()} for each in marked
        ],
    }


def _rounded(levels_db: Doubles) -> list[Any]:
    return levels_db.round(1).tolist()  # NaN becomes JSON's null
