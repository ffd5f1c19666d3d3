"""What retraining asks of a store, apart from its clips."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from sqlite3 import Connection

from harken.store.clusters import accepted_units
from harken.store.database import reading


def answers_digest(states: Iterable[Path]) -> str:
    """Changes when a person changes anything that retraining learns from, and only then."""
    queries = (
        "SELECT time, channel, start_s, end_s, label, verdict, new_label FROM annotations",
        "SELECT recording, channel, start_s, end_s, label, is_match FROM examples",
        """SELECT mixture, cluster, name, noise, merged_into FROM cluster_notes
        WHERE name IS NOT NULL OR noise OR merged_into IS NOT NULL""",
    )
    answers: list[str] = []
    for state in states:
        with reading(state) as database:
            answers += [repr(tuple(row)) for query in queries for row in database.execute(query)]
            answers += map(str, accepted_units(database))
    return hashlib.sha256("\n".join(sorted(answers)).encode()).hexdigest()


def last_model_names(state: Path) -> list[str]:
    """The model of each site's latest analysis."""
    query = """SELECT DISTINCT model FROM analyses JOIN settings ON settings.id = settings
        WHERE analyses.id IN (
            SELECT max(analyses.id) FROM analyses JOIN recordings ON recordings.id = recording
            GROUP BY site)"""
    with reading(state) as database:
        return [name for (name,) in database.execute(query)]


def recording_keys(database: Connection) -> dict[int, str]:
    """By id. Unlike its id, a recording's key also tells it from those of other stores."""
    return dict(database.execute("SELECT id, key FROM recordings").fetchall())


def last_edited_first(states: Iterable[Path]) -> list[Path]:
    """The order in which answers stand, where a state folder and its backup differ."""

    def last_edit_time(state: Path) -> float:
        with reading(state) as database:
            return database.execute("SELECT max(time) FROM edits").fetchone()[0] or 0.0

    return sorted(states, key=last_edit_time, reverse=True)
