"""The windows' sketches, which tell a search where in the stored audio to listen."""

import json
from collections.abc import Iterator, Sequence
from sqlite3 import Connection, Row
from typing import NamedTuple

import numpy as np

from harken.arrays import Integers
from harken.pipeline.sketches import RECORD, SketchSpace
from harken.window_scores import WindowScores

# For all live sources together. At a window a second, that is 17 days of one channel.
MAX_LIVE_BYTES = 100 << 20
_SHORT_ROW_BYTES = 1500  # a live source adds to such a row, which is rewritten as one page
_BYTES_AT_ONCE = 2 << 20
_COUNTED = "analyses JOIN spaces USING (settings) WHERE counted"


class Sketches(NamedTuple):
    """Some rows of `sketches`, joined. `firsts` has the index in `records` at which each begins."""

    records: np.ndarray
    firsts: Integers
    recordings: Integers
    channels: Integers


def save_sketches(
    database: Connection, analysis: int, windows: Sequence[WindowScores], *, is_live: bool
) -> None:
    """`live_bytes` counts all that live sources have ever added, so the oldest can be dropped."""
    for channel in sorted({each.channel for each in windows if each.sketch}):
        content = b"".join(each.sketch for each in windows if each.channel == channel)
        key, total = (analysis, channel), None
        if is_live:
            query = "SELECT max(live_bytes) FROM sketches WHERE live_bytes IS NOT NULL"
            total = (database.execute(query).fetchone()[0] or 0) + len(content)
            query = "DELETE FROM sketches WHERE live_bytes <= ?"
            database.execute(query, (total - MAX_LIVE_BYTES,))
        query = """SELECT id, iif(length(windows) < ?, windows, NULL) FROM sketches
            WHERE analysis = ? AND channel = ? ORDER BY id DESC LIMIT 1"""
        row, short = database.execute(query, (_SHORT_ROW_BYTES, *key)).fetchone() or (None, None)
        values = (row, *key, total, short + content) if short else (None, *key, total, content)
        database.execute("REPLACE INTO sketches VALUES (?, ?, ?, ?, ?)", values)


def stored_spaces(database: Connection) -> list[SketchSpace]:
    rows = database.execute(f"SELECT DISTINCT space FROM {_COUNTED} ORDER BY space")
    return list(dict.fromkeys(SketchSpace.from_json(text) for (text,) in rows))


def read_sketches(database: Connection, space: SketchSpace) -> Iterator[Sketches]:
    """Those of each recording's counted analysis."""
    query = """SELECT recording, channel, windows FROM sketches
        CROSS JOIN analyses ON analyses.id = analysis CROSS JOIN spaces USING (settings)
        WHERE counted AND space IN (SELECT value FROM json_each(?))"""
    # One space can be written in several ways, as when its settings gain a field.
    texts = [text for (text,) in database.execute("SELECT DISTINCT space FROM spaces")]
    spellings = json.dumps([each for each in texts if SketchSpace.from_json(each) == space])
    rows, n_bytes = [], 0
    for row in database.execute(query, (spellings,)):
        if not len(row[2]) % RECORD.itemsize:  # a salvaged row may be damaged
            rows.append(row)
            n_bytes += len(row[2])
        if n_bytes >= _BYTES_AT_ONCE:
            yield _joined(rows)
            rows, n_bytes = [], 0
    if rows:
        yield _joined(rows)


def unsketched_recordings(database: Connection) -> list[int]:
    """Files that were analysed by an earlier release, or by a model without species."""
    query = """SELECT recording FROM analyses JOIN recordings ON recordings.id = recording
        WHERE counted AND file IS NOT NULL AND settings NOT IN (SELECT settings FROM spaces)"""
    return [recording for (recording,) in database.execute(query)]


def _joined(rows: Sequence[Row]) -> Sketches:
    recordings, channels, contents = zip(*rows, strict=True)
    counts = np.array(list(map(len, contents))) // RECORD.itemsize
    records = np.frombuffer(b"".join(contents), RECORD)
    return Sketches(records, counts.cumsum() - counts, np.array(recordings), np.array(channels))
