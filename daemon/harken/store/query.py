"""Which of a store's results an export or a report asks for."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from math import inf
from typing import Literal

from harken.store.database import Database
from harken.store.entries import ReportedClass

Reviews = Literal["apply", "all", "only", "ignore"]
# The threshold for a class, or None to keep the one that it was analysed with.
Rethreshold = Callable[[ReportedClass], float | None]


@dataclass(frozen=True, kw_only=True)
class Query:
    """Selects the events that start from `since` and before `until`; with neither, all events.

    `reviews` is as for `harken export --reviews`.
    """

    types: tuple[str, ...] = ("detection", "cluster")
    since: datetime | None = None
    until: datetime | None = None
    reviews: Reviews = "apply"
    rethreshold: Rethreshold | None = None
    each_window: bool = False  # a detection for each window, where window scores were kept
    # Give each unit its cluster's number after all merges, as the dashboard does.
    follow_merges: bool = False

    @property
    def is_timed(self) -> bool:
        return bool(self.since or self.until)

    @property
    def bounds(self) -> tuple[float, float]:
        since, until = self.since, self.until
        return (since.timestamp() if since else -inf), (until.timestamp() if until else inf)


def omissions(database: Database, query: Query) -> list[str]:
    """Sentences that tell the user what these results lack."""
    files = """SELECT count(*) FROM analyses JOIN recordings ON recordings.id = recording
        WHERE counted AND file IS NOT NULL AND """
    notes = []
    if n := database.execute(files + "NOT finished").fetchone()[0]:
        notes.append(f"{n} file(s) have not been analysed to their end")
    if query.is_timed and (n := database.execute(files + "start_time IS NULL").fetchone()[0]):
        notes.append(
            f"{n} file(s) have no known time, so a range of time leaves them out; "
            "if their times only lack a zone, analyse them again with --timezone"
        )
    return notes
