"""A store of made-up levels, of any length, with a detection each hour."""

from contextlib import closing

import numpy as np

from harken.store.database import open_for_writing, transaction
from harken.store.level_summaries import pack_levels
from harken.store.levels import LevelWriter
from tests.outputs.stores import writing

N_BANDS = 34
SENSITIVITY_DB = 170


def plant_levels(state, start_time, *, n_minutes, source="reef"):
    """A daily cycle, weather and ships. Returns each minute's levels, broadband first."""
    with writing(state, start_time, source=source, quota_bytes=0) as scribe:
        for hour in range(n_minutes // 60):
            scribe.detect(3600 * hour + 90, "Parmaj_song" if hour % 24 < 6 else "Turmer_song")
        scribe.listen(0, 60 * n_minutes)
    random, bands = np.random.default_rng(0), np.arange(N_BANDS)
    days = np.arange(n_minutes)[:, None] / 1440
    levels_db = -80 - 0.4 * bands + random.normal(0, 2, (n_minutes, N_BANDS))
    levels_db += 6 * np.sin(2 * np.pi * days) * (bands > 24) + 8 * np.sin(days / 9) * (bands > 14)
    levels_db += 25 * (random.random((n_minutes, 1)) < 0.02) * np.exp(-(((bands - 9) / 4) ** 2))
    broadband_db = 10 * np.log10((10 ** (levels_db / 10)).sum(axis=1))
    levels_db = np.column_stack([broadband_db, levels_db]).round(2)
    start, packed = start_time.timestamp(), pack_levels(levels_db)
    size = len(packed) // n_minutes
    with closing(open_for_writing(state)) as database, transaction(database):
        query = "SELECT id, site FROM recordings WHERE source = ?"
        recording, site = database.execute(query, (source,)).fetchone()
        database.executemany(
            f"INSERT INTO levels VALUES ({recording}, 1, ?1, ?1 + 60, {site}, {start} + ?1, "
            f"{SENSITIVITY_DB}, ?2)",
            ((60 * n, packed[n * size : (n + 1) * size]) for n in range(n_minutes)),
        )
        LevelWriter(database).summarise_afresh()
    return levels_db + SENSITIVITY_DB
