"""Thresholds that a person has applied.

A detection under its class's threshold does not count, unless a person has answered for it. Nothing
is deleted, so a threshold can be changed or taken back.
"""

from sqlite3 import Connection

# For a query of `events`.
REACHES_THRESHOLD = (
    "events.score >= coalesce((SELECT threshold FROM thresholds WHERE label = events.label), 0)"
)


def read_thresholds(database: Connection) -> dict[str, float]:
    """By label."""
    return dict(database.execute("SELECT label, threshold FROM thresholds"))
