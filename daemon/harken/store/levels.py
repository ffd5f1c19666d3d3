"""Save and read each minute's sound levels. They belong to the recording, whatever the model."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from sqlite3 import Connection

import numpy as np

from harken.audio.recording import Recording
from harken.levels.message import level_fields
from harken.messages import Level
from harken.store.events import utc_time
from harken.store.level_summaries import DAY_S, pack_levels, summarise_days, unpack_levels


class LevelWriter:
    """For one transaction. Call `write_summaries` before its commit."""

    def __init__(self, database: Connection) -> None:
        self._database = database
        self._execute = database.execute
        self._changed_days: dict[tuple[int, int], set[int]] = defaultdict(set)  # by site, channel

    def add(self, recording: int, level: Level) -> None:
        """A minute that is measured again replaces the earlier one. A calibration is never lost."""
        time = level.time.timestamp() if level.time else None
        values_db = np.array([level.broadband_db, *level.levels_db], float)
        packed = pack_levels(values_db - (level.sensitivity_db or 0))
        (site,) = self._execute("SELECT site FROM recordings WHERE id = ?", (recording,)).fetchone()
        span = (level.channel, level.start_s, level.end_s)
        self._execute(
            """INSERT INTO levels VALUES (?1, ?2, ?3, ?4, ?5, ?6, coalesce(?7,
                (SELECT sensitivity_db FROM levels WHERE recording = ?1 LIMIT 1)), ?8)
            ON CONFLICT (recording, channel, start_s) DO UPDATE SET end_s = ?4, centi_db = ?8,
                sensitivity_db = coalesce(?7, sensitivity_db)""",
            (recording, *span, site, time, level.sensitivity_db, packed),
        )
        if time is not None:
            self._changed_days[site, level.channel].add(int(time // DAY_S))

    def calibrate(self, recording: int, sensitivity_db: float) -> None:
        differs = "recording = ?1 AND sensitivity_db IS NOT ?2"
        key = (recording, sensitivity_db)
        self._note_days(differs, key)
        self._execute(f"UPDATE levels SET sensitivity_db = ?2 WHERE {differs}", key)

    @contextmanager
    def moving(self, recording: int) -> Iterator[None]:
        """Make a file's levels follow the site and start time that it gets within the block."""
        self._note_days("recording = ?", (recording,))
        yield
        self._execute(
            """UPDATE levels SET (site, time) = (SELECT site, start_time + start_s FROM recordings
                WHERE id = ?1) WHERE recording = ?1""",
            (recording,),
        )
        self._note_days("recording = ?", (recording,))

    def summarise_afresh(self) -> None:
        self._execute("DELETE FROM level_days")
        self._note_days("1", ())
        self.write_summaries()

    def write_summaries(self) -> None:
        for (site, channel), days in self._changed_days.items():
            summarise_days(self._database, site, channel, days)
        self._changed_days.clear()

    def _note_days(self, condition: str, parameters: tuple[float, ...]) -> None:
        query = f"SELECT site, channel, time FROM levels WHERE time IS NOT NULL AND {condition}"
        for site, channel, time in self._execute(query, parameters):
            self._changed_days[site, channel].add(int(time // DAY_S))


def read_levels(
    database: Connection,
    recording_id: int,
    recording: Recording,
    *,
    model: str,
    bounds: tuple[float, float] | None,
) -> Iterator[Level]:
    """In time order: all of a recording, or those that start within `bounds` of Unix time."""
    rows = database.execute(
        f"""SELECT channel, start_s, end_s, time, sensitivity_db, centi_db FROM levels
        WHERE recording = ? {"AND time >= ? AND time < ?" if bounds else ""}
        ORDER BY start_s, channel""",
        (recording_id, *(bounds or ())),
    )
    for channel, start_s, end_s, time, sensitivity_db, packed in rows:
        broadband_db, *bands_db = unpack_levels(packed).tolist()
        yield Level(
            source=recording.source,
            site=recording.site,
            file=recording.file,
            channel=channel,
            start_s=start_s,
            end_s=end_s,
            time=utc_time(time),
            time_source=recording.time_source,
            model=model,
            **level_fields(broadband_db, bands_db, sensitivity_db),
        )


def has_levels(database: Connection) -> bool:
    return bool(database.execute("SELECT 1 FROM levels LIMIT 1").fetchone())
