"""A site's long-term spectrogram, its percentile spectra, and the detections of the same time."""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from harken.arrays import Doubles, Integers
from harken.levels.bands import NOMINAL_HZ
from harken.store import level_summaries as summaries
from harken.store.calendar import Cells, detection_counts
from harken.store.database import Database
from harken.store.detections import detection_times
from harken.store.level_summaries import DAY_S, HOUR_S, Series, Sums
from harken.store.tallies import SLOT_S

PERCENTS = (5, 25, 50, 75, 95)
MAX_COLUMNS = 1440
_MIN_LAST_COLUMN_S = 1  # a recorder's few extra samples join the column before them
MAX_MARKED_SPECIES = 5
_COLUMN_CHOICES_S = (60, 120, 300, SLOT_S, HOUR_S, 3 * HOUR_S, 6 * HOUR_S, 12 * HOUR_S)
_MIN_WAKINGS = 20
_SCALE_PERCENTS = (1, 99.8)
_MIN_SCALE_DB = 20


class SiteLevels(NamedTuple):
    """The levels of one site and channel. `span` is in Unix time, or None for undated audio."""

    site: str
    series: Series
    span: tuple[float, float] | None

    @property
    def title(self) -> str:
        channel = f", channel {self.series.channel}" if self.series.channel > 1 else ""
        calibration = "" if self.series.calibrated else ", uncalibrated"
        return self.site + channel + calibration + ("" if self.span else ", undated")

    @property
    def unit(self) -> str:
        return "dB re 1 µPa or 20 µPa" if self.series.calibrated else "dB re full scale"


class Soundscape(NamedTuple):
    """Columns of `column_s` from `start`. NaN stands where nothing was measured."""

    start: float
    column_s: float
    measured_s: float
    bands_hz: tuple[float, ...]
    spectrogram_db: Doubles  # (columns, bands)
    percentiles_db: Doubles  # (PERCENTS, bands)
    mean_db: Doubles  # (bands,)
    broadband_percentiles_db: Doubles
    broadband_mean_db: float
    detections: dict[str, Integers]  # by label and column, the commonest first

    @property
    def end(self) -> float:
        return self.start + self.column_s * len(self.spectrogram_db)

    def scale_db(self) -> tuple[int, int]:
        """The ends of a colour scale, which a few odd cells do not stretch."""
        low, high = np.nanpercentile(self.spectrogram_db, _SCALE_PERCENTS)
        return math.floor(low), math.ceil(max(high, low + _MIN_SCALE_DB))


def read_site_levels(database: Database) -> list[SiteLevels]:
    """By site and channel; the dated and the calibrated come first."""
    names = summaries.site_names(database)
    spans = [*summaries.dated_series(database).items()]
    found = [SiteLevels(names[series.site], series, span) for series, span in spans]
    found += [
        SiteLevels(names[each.site], each, None) for each in summaries.undated_series(database)
    ]
    return sorted(found, key=lambda t: (t.site, not t.span, not t.series.calibrated, t.series))


def read_soundscape(
    database: Database,
    levels: SiteLevels,
    within: tuple[float, float] = (-math.inf, math.inf),
    *,
    max_columns: int = MAX_COLUMNS,
) -> Soundscape | None:
    """None if nothing was measured. Undated audio is laid end to end, without its detections.

    Ask for no more columns than the picture has pixels, or a lone one may not be drawn.
    """
    if levels.span:
        start, end = max(within[0], levels.span[0]), min(within[1], levels.span[1])
        if start >= end:
            return None
        sums = _empty_sums(start, end, max_columns)
        summaries.add_span(database, levels.series, start, end, sums)
        if cycle_s := _duty_cycle_s(sums):  # narrower columns would be mere stripes
            sums = _empty_sums(start, end, max_columns, least_s=cycle_s)
            summaries.add_span(database, levels.series, start, end, sums)
    else:
        minutes = summaries.undated_minutes(database, levels.series)
        sums = _empty_sums(0, minutes[-1][0] + minutes[-1][1], max_columns)
        sums.add_minutes(minutes)
    if not len(measured := np.flatnonzero(sums.seconds[:, 1:].any(axis=0))):
        return None
    bands = slice(1, measured[-1] + 2)
    percentiles_db, mean_db = sums.percentiles_db(PERCENTS), sums.overall_db()
    return Soundscape(
        sums.start,
        sums.column_s,
        float(sums.seconds[:, 0].sum()),
        NOMINAL_HZ[: measured[-1] + 1],
        sums.means_db()[:, bands],
        percentiles_db[:, bands],
        mean_db[bands],
        percentiles_db[:, 0],
        float(mean_db[0]),
        _detections(database, levels.site, sums) if levels.span else {},
    )


def _duty_cycle_s(sums: Sums) -> float | None:
    """How often a recorder wakes, if it sleeps for whole columns at least every hour."""
    wakings = np.flatnonzero(np.diff((sums.seconds[:, 0] > 0).astype(int)) > 0)
    if len(wakings) < _MIN_WAKINGS:
        return None
    cycle_s = float(np.median(np.diff(wakings))) * sums.column_s
    return cycle_s if cycle_s <= HOUR_S else None


def _empty_sums(start: float, end: float, max_columns: int, *, least_s: float = 0) -> Sums:
    """Wide columns begin with a quarter or an hour of UTC, as the store's own sums do."""
    least_s = max(least_s, (end - start) / max_columns)
    whole_days_s = DAY_S * math.ceil(least_s / DAY_S)
    column_s = next((each for each in _COLUMN_CHOICES_S if each >= least_s), whole_days_s)
    if column_s >= SLOT_S:
        start -= start % min(column_s, HOUR_S)
    return Sums(start, column_s, max(1, math.ceil((end - start - _MIN_LAST_COLUMN_S) / column_s)))


def _detections(database: Database, site: str, sums: Sums) -> dict[str, Integers]:
    n_columns, start, column_s = len(sums.seconds), sums.start, sums.column_s
    counts: dict[str, Integers] = defaultdict(lambda: np.zeros(n_columns, np.int64))
    if column_s >= SLOT_S:
        column_of_slot = np.arange(n_columns).repeat(int(column_s // SLOT_S))
        cells = Cells(int(start // SLOT_S), column_of_slot, n_columns)
        rows, table = detection_counts(database, site, cells)
        counts.update({label: table[row] for label, row in rows.items() if table[row].any()})
    else:
        for time, label in detection_times(database, site, start, start + n_columns * column_s):
            counts[label][min(n_columns - 1, int((time - start) // column_s))] += 1
    return dict(sorted(counts.items(), key=lambda each: (-each[1].sum(), each[0])))
