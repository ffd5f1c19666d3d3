"""Change the rows of an analysis, and the totals that count them, together.

Of each recording's analyses exactly one is `counted`. The others are kept, but are in no total.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from sqlite3 import Connection

from harken.audio.signal_meter import Span
from harken.store.tallies import Tallies

_SELECT = """
SELECT analyses.id, recording, counted, sites.name, mixture, model_id
FROM analyses JOIN recordings ON recordings.id = recording JOIN sites ON sites.id = site
JOIN settings ON settings.id = analyses.settings
"""


@dataclass
class AnalysisRow:
    id: int
    recording: int
    counted: bool
    site: str
    mixture: str
    model_id: str


class Analyses:
    """Changes analyses within one transaction. Call `tallies.write()` before its commit."""

    def __init__(self, database: Connection) -> None:
        self.tallies = Tallies(database)
        self._execute = database.execute
        self._rows: dict[int, AnalysisRow] = {}

    def of_recording(self, recording: int) -> list[AnalysisRow]:
        """Oldest first."""
        rows = self._execute(f"{_SELECT} WHERE recording = ? ORDER BY analyses.id", (recording,))
        return [self._rows.setdefault(row[0], AnalysisRow(*row)) for row in rows.fetchall()]

    def count_only(self, chosen: AnalysisRow) -> None:
        """Make this the counted analysis of its recording, in place of any other."""
        for analysis in self.of_recording(chosen.recording):
            if analysis.counted != (analysis is chosen):
                with self.recounting(analysis):
                    analysis.counted = analysis is chosen
                    key = (analysis.counted, analysis.id, analysis.recording)
                    self._execute("UPDATE analyses SET counted = ?1 WHERE id = ?2", key[:2])
                    self._execute(
                        "UPDATE events SET counted = ?1 WHERE analysis = ?2 AND recording = ?3", key
                    )

    def add_effort(
        self, analysis: AnalysisRow, start_time: float | None, start_s: float, end_s: float
    ) -> None:
        """Add a heard span, joined with those that it touches. No second is tallied twice."""
        joins = "analysis = ? AND start_time IS ? AND start_s <= ? AND end_s >= ?"
        key = (analysis.id, start_time, end_s, start_s)
        query = f"SELECT start_s, end_s FROM effort WHERE {joins} ORDER BY start_s"
        joined = [tuple(row) for row in self._execute(query, key)]
        position_s = start_s
        for known_start_s, known_end_s in [*joined, (end_s, end_s)]:
            if position_s < known_start_s and analysis.counted:
                self.tallies.add_effort(analysis.site, start_time, position_s, known_start_s)
            position_s = max(position_s, known_end_s)
        if joined:
            self._execute(f"DELETE FROM effort WHERE {joins}", key)
        row = (analysis.id, min([start_s, *(each[0] for each in joined)]), position_s, start_time)
        self._execute("INSERT OR REPLACE INTO effort VALUES (?, ?, ?, ?)", row)

    def replace_effort(
        self, analysis: AnalysisRow, start_time: float | None, spans: Sequence[Span]
    ) -> None:
        self._tally_effort(analysis, -1)
        self._execute("DELETE FROM effort WHERE analysis = ?", (analysis.id,))
        for span in spans:
            self.add_effort(analysis, start_time, *span)

    def delete_events(self, analysis: AnalysisRow, event_ids: Sequence[int]) -> None:
        chosen = "id IN (SELECT value FROM json_each(?)) AND +analysis = ?"
        key = (json.dumps(list(event_ids)), analysis.id)
        self._tally_events(analysis, -1, chosen, key)
        self._execute(f"DELETE FROM events WHERE {chosen}", key)

    def set_site(self, recording: int, site: str) -> None:
        for analysis in self.of_recording(recording):
            with self.recounting(analysis):
                analysis.site = site
        query = "UPDATE recordings SET site = (SELECT id FROM sites WHERE name = ?) WHERE id = ?"
        self._execute(query, (site, recording))

    def set_start_time(self, recording: int, start_time: float | None) -> None:
        """Move everything that was found in a file, or said of it, to the file's new time."""
        for analysis in self.of_recording(recording):
            with self.recounting(analysis):
                key = (start_time, analysis.id, recording)
                for table in ("effort", "scores"):
                    self._execute(f"UPDATE {table} SET start_time = ? WHERE analysis = ?", key[:2])
                self._execute(
                    "UPDATE events SET time = ? + start_s WHERE analysis = ? AND recording = ?", key
                )
        for statement in (
            "UPDATE recordings SET start_time = ?1 WHERE id = ?2",
            "UPDATE annotations SET time = ?1 + start_s WHERE recording = ?2",
            """UPDATE clips SET time = ?1 + coalesce((SELECT start_s FROM events WHERE id = event),
                start_s + sound_start_s) WHERE recording = ?2""",
        ):
            self._execute(statement, (start_time, recording))

    @contextmanager
    def recounting(self, analysis: AnalysisRow) -> Iterator[None]:
        """Take an analysis out of the totals, and put it back as the block has left it."""
        self.tally(analysis, -1)
        yield
        self.tally(analysis, 1)

    def tally(self, analysis: AnalysisRow, sign: int) -> None:
        """Add an analysis to the totals or, with a `sign` of -1, subtract it."""
        self._tally_effort(analysis, sign)
        key = (analysis.recording, analysis.id)
        self._tally_events(analysis, sign, "recording = ? AND analysis = ?", key)

    def tally_afresh(self) -> None:
        """Make every total again from the rows."""
        for table in ("tallies", "clusters"):
            self._execute(f"DELETE FROM {table}")
        for row in self._execute(f"{_SELECT} WHERE counted").fetchall():
            self.tally(AnalysisRow(*row), 1)

    def tally_effort_afresh(self) -> None:
        self._execute("DELETE FROM tallies WHERE kind = 'effort'")
        for row in self._execute(f"{_SELECT} WHERE counted").fetchall():
            self._tally_effort(AnalysisRow(*row), 1)

    def _tally_effort(self, analysis: AnalysisRow, sign: int) -> None:
        query = "SELECT start_time, start_s, end_s FROM effort WHERE analysis = ?"
        for span in self._execute(query, (analysis.id,)) if analysis.counted else ():
            self.tallies.add_effort(analysis.site, *span, sign=sign)

    def _tally_events(
        self, analysis: AnalysisRow, sign: int, condition: str, key: tuple[object, ...]
    ) -> None:
        query = f"""SELECT type, time, label, score, archived, cluster, merged_from, start_s,
            end_s, low_hz, high_hz FROM events WHERE {condition}"""
        for event in self._execute(query, key) if analysis.counted else ():
            self.tallies.add_event(
                event,
                site=analysis.site,
                mixture=analysis.mixture,
                model_id=analysis.model_id,
                sign=sign,
            )
