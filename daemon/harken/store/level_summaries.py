"""Sum up stored levels: their mean in each column of time, and how often each level occurred.

Each UTC day's sums are kept in `level_days`, so a year takes 365 rows and not half a million.
In every array here, the broadband level comes first and the bands follow.
"""

from collections.abc import Iterable, Sequence
from sqlite3 import Connection, Row
from typing import NamedTuple

import numpy as np

from harken.arrays import Doubles
from harken.levels.bands import MAX_BANDS

DAY_S, HOUR_S = 86_400, 3600
STEP_DB = 0.5  # of the histogram
_WIDTH = 1 + MAX_BANDS
# The histogram runs from the meter's floor up to 300 dB, above any calibrated level.
_LOWEST_DB, _N_STEPS = -200, 1000
_NO_LEVEL = -32_768
_COLUMNS = "time, end_s - start_s, sensitivity_db, centi_db"


class Series(NamedTuple):
    """The levels of one site and channel. Calibrated ones never mix with those that are not."""

    site: int
    channel: int
    calibrated: bool


class Sums:
    """Sums of levels in columns of `column_s` from Unix time `start`.

    A minute counts wholly in the column in which it starts.
    """

    def __init__(self, start: float, column_s: float, n_columns: int) -> None:
        self.start, self.column_s = start, column_s
        self.seconds = np.zeros((n_columns, _WIDTH))
        self.energies = np.zeros((n_columns, _WIDTH))
        self.histogram = np.zeros(_WIDTH * _N_STEPS)  # seconds, by band and step of level

    def add_minutes(self, rows: Sequence[Row | tuple[float, float, float | None, bytes]]) -> None:
        if not rows:
            return
        times, durations_s, sensitivities_db, packed = zip(*rows, strict=True)
        filler = np.full(_WIDTH, _NO_LEVEL, "<i2").tobytes()
        levels_db = unpack_levels(b"".join(each + filler[len(each) :] for each in packed))
        levels_db = levels_db.reshape(-1, _WIDTH)
        levels_db += np.nan_to_num(np.array(sensitivities_db, float))[:, None]
        minutes, bands = np.nonzero(~np.isnan(levels_db))
        levels_db, seconds = levels_db[minutes, bands], np.array(durations_s)[minutes]
        cells = self._columns_of(np.array(times))[minutes] * _WIDTH + bands
        steps = np.rint((levels_db - _LOWEST_DB) / STEP_DB).clip(0, _N_STEPS - 1).astype(int)
        for total, indices, amounts in (
            (self.seconds, cells, seconds),
            (self.energies, cells, seconds * 10 ** (levels_db / 10)),
            (self.histogram, bands * _N_STEPS + steps, seconds),
        ):
            total += np.bincount(indices, amounts, total.size).reshape(total.shape)

    def add_day(self, day: int, hours: bytes, histogram: bytes) -> None:
        seconds, energies = np.frombuffer(hours, "<f4").reshape(2, 24, _WIDTH)
        columns = self._columns_of(day * DAY_S + HOUR_S * np.arange(24.0))
        np.add.at(self.seconds, columns, seconds.astype(float))
        np.add.at(self.energies, columns, energies.astype(float))
        indices, amounts = np.frombuffer(histogram, "<f4").reshape(2, -1)
        self.histogram[indices.astype(int)] += amounts

    def means_db(self) -> Doubles:
        """The level of the mean square, shaped (columns, bands). NaN where nothing was measured."""
        return _level_db(self.energies, self.seconds)

    def overall_db(self) -> Doubles:
        return _level_db(self.energies.sum(axis=0), self.seconds.sum(axis=0))

    def percentiles_db(self, percents: Sequence[float]) -> Doubles:
        """Shaped (percents, bands): the level that so much of the time stayed at or under."""
        below = self.histogram.reshape(_WIDTH, _N_STEPS).cumsum(axis=1)
        wanted = np.array(percents)[:, None, None] / 100 * below[:, -1:]
        steps = (below < wanted).sum(axis=2)
        return np.where(below[:, -1] > 0, _LOWEST_DB + STEP_DB * steps, np.nan)

    def _columns_of(self, times: Doubles) -> np.ndarray:
        return ((times - self.start) // self.column_s).astype(int).clip(0, len(self.seconds) - 1)


def pack_levels(levels_db: Doubles) -> bytes:
    return np.nan_to_num(np.rint(100 * levels_db), nan=_NO_LEVEL).astype("<i2").tobytes()


def unpack_levels(packed: bytes) -> Doubles:
    centi_db = np.frombuffer(packed, "<i2")
    return np.where(centi_db == _NO_LEVEL, np.nan, centi_db / 100)


def summarise_days(database: Connection, site: int, channel: int, days: Iterable[int]) -> None:
    """Make these days' sums again from their minutes."""
    for day in days:
        key = (site, channel, day)
        database.execute("DELETE FROM level_days WHERE (site, channel, day) = (?, ?, ?)", key)
        for series in (Series(site, channel, False), Series(site, channel, True)):
            if rows := _minutes(database, series, day * DAY_S, (day + 1) * DAY_S):
                sums = Sums(day * DAY_S, HOUR_S, 24)
                sums.add_minutes(rows)
                indices = np.flatnonzero(sums.histogram)
                hours = np.array([sums.seconds, sums.energies], "<f4").tobytes()
                histogram = np.array([indices, sums.histogram[indices]], "<f4").tobytes()
                span = (rows[0][0], rows[-1][0] + rows[-1][1])
                database.execute(
                    "INSERT INTO level_days VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                    (*key, series.calibrated, *span, hours, histogram),
                )


def dated_series(database: Connection) -> dict[Series, tuple[float, float]]:
    """Each with the Unix times at which its levels begin and end."""
    query = """SELECT site, channel, calibrated, min(first_time), max(last_time) FROM level_days
        GROUP BY 1, 2, 3"""
    return {
        Series(a, b, bool(c)): (first, last) for a, b, c, first, last in database.execute(query)
    }


def undated_series(database: Connection) -> list[Series]:
    query = """SELECT DISTINCT site, channel, sensitivity_db IS NOT NULL FROM levels
        WHERE time IS NULL"""
    return [Series(a, b, bool(c)) for a, b, c in database.execute(query)]


def site_names(database: Connection) -> dict[int, str]:
    return dict(map(tuple, database.execute("SELECT id, name FROM sites")))


def add_span(database: Connection, series: Series, start: float, end: float, sums: Sums) -> None:
    """Add the minutes that start in a span. Columns of an hour or more use the days' sums."""
    first_day, stop_day = int(-(-start // DAY_S)), int(end // DAY_S)
    if sums.column_s < HOUR_S or first_day >= stop_day:
        return sums.add_minutes(_minutes(database, series, start, end))
    for row in database.execute(
        """SELECT day, hours, histogram FROM level_days
        WHERE site = ? AND channel = ? AND calibrated = ? AND day >= ? AND day < ?""",
        (*series, first_day, stop_day),
    ):
        sums.add_day(*row)
    sums.add_minutes(_minutes(database, series, start, first_day * DAY_S))
    return sums.add_minutes(_minutes(database, series, stop_day * DAY_S, end))


def undated_minutes(
    database: Connection, series: Series
) -> list[tuple[float, float, float | None, bytes]]:
    """Laid end to end from time 0, in the order in which their recordings were stored."""
    query = """SELECT sum(end_s - start_s) OVER (ORDER BY recording, start_s) - (end_s - start_s),
        end_s - start_s, sensitivity_db, centi_db FROM levels WHERE site = ? AND channel = ?
        AND (sensitivity_db IS NOT NULL) = ? AND time IS NULL ORDER BY recording, start_s"""
    return list(map(tuple, database.execute(query, series)))


def _minutes(database: Connection, series: Series, start: float, end: float) -> list[Row]:
    query = f"""SELECT {_COLUMNS} FROM levels WHERE site = ? AND channel = ?
        AND (sensitivity_db IS NOT NULL) = ? AND time >= ? AND time < ? ORDER BY time"""
    return database.execute(query, (*series, start, end)).fetchall()


def _level_db(energies: Doubles, seconds: Doubles) -> Doubles:
    return 10 * np.log10(
        np.where(seconds > 0, energies, np.nan) / np.where(seconds > 0, seconds, 1)
    )
