"""Bring a store of an earlier format up to date, inside the caller's transaction."""

import json
import logging
import os
from collections import defaultdict
from collections.abc import Hashable
from pathlib import Path
from sqlite3 import Connection, Row

from harken.audio.start_time import StartTime, time_in_name
from harken.store import annotations, schema
from harken.store.analyses import Analyses
from harken.store.clips import stable_random
from harken.store.format_1_files import Revision
from harken.store.migration_steps import upgrade_format_2, upgrade_format_3
from harken.store.saving import clock_columns

_REBUILT = ("runs", "recordings", "effort", "events", "clips", "labels")
_UNCHANGED = ("cluster_merges", "cluster_notes", "mixtures", "clusters", "tallies")
_FIRST_EVENTS = 3  # two passes that begin with the same events are taken for one recording

_SELECT_OLD_RECORDINGS = """
SELECT *, coalesce(
        (SELECT time - start_s FROM old_effort WHERE recording = old.id ORDER BY start_s LIMIT 1),
        (SELECT time - start_s FROM old_events WHERE recording = old.id LIMIT 1)) AS start_time,
    EXISTS (SELECT 1 FROM old_effort WHERE recording = old.id)
        OR EXISTS (SELECT 1 FROM old_events WHERE recording = old.id) AS was_heard
FROM old_recordings AS old ORDER BY id
"""
_COPY_ROWS = """
INSERT INTO labels SELECT * FROM old_labels;
INSERT OR REPLACE INTO effort SELECT analysis, start_s, end_s, round(time - start_s, 6)
FROM old_effort JOIN moves ON old = old_effort.recording;
INSERT INTO events SELECT old_events.id, run, analysis, moves.recording, 1, 0, type, topic_seq,
    channel, start_s, end_s, time, label, scientific_name, common_name, score, peak_start_s,
    peak_end_s, cluster, probability, new, low_hz, high_hz, name, noise, merged_from, change, other,
    NULL, NULL
FROM old_events CROSS JOIN moves ON old = old_events.recording
"""
_COPY_REVIEWS = """
INSERT INTO annotations
SELECT NULL, clips.recording, clips.channel,
    coalesce(events.start_s, round(clips.start_s + sound_start_s, 4)),
    coalesce(events.end_s, round(clips.start_s + sound_end_s, 4)), clips.time,
    clips.label, (SELECT scientific_name FROM labels WHERE label = clips.label), clips.score,
    coalesce((SELECT model FROM analyses JOIN settings ON settings.id = analyses.settings
        WHERE recording = clips.recording), ''),
    verdict, new_label, review_time, reviews.event
FROM reviews JOIN clips USING (event) LEFT JOIN events ON events.id = reviews.event
UNION ALL
SELECT NULL, events.recording, channel, start_s, end_s, time, label, scientific_name,
    coalesce(score, probability), model, verdict, new_label, review_time, event
FROM reviews JOIN events ON events.id = event JOIN analyses ON analyses.id = analysis
JOIN settings ON settings.id = analyses.settings
WHERE change IS NULL AND event NOT IN (SELECT event FROM clips);
INSERT INTO verdicts SELECT event, id FROM annotations
"""

log = logging.getLogger(__name__)


def migrate(database: Connection, version: int, state: Path) -> None:
    log.info("%s: upgrading the store to format %d", state, schema.FORMAT_VERSION)
    if version == 1:
        _FromFormat1(database).run()  # straight to the present tables
        return
    if version == 2:
        upgrade_format_2(database)
    upgrade_format_3(database)


class _FromFormat1:
    """Format 1 had a row of `recordings` for each time that a file was heard."""

    def __init__(self, database: Connection) -> None:
        self._database = database
        self._execute = database.execute
        self._settings: dict[tuple[str, str], int] = {}
        self._by_name: dict[str, int] = {}  # recordings, by what `clips` called them

    def run(self) -> None:
        self._make_tables()
        analysed_twice = self._move_recordings()
        schema.run_script(self._database, _COPY_ROWS)
        self._move_clips()
        for table in (*(f"old_{each}" for each in _REBUILT), "moves"):
            self._execute(f"DROP TABLE {table}")
        schema.run_script(self._database, schema.INDEXES + _COPY_REVIEWS + ";DROP TABLE reviews")

        analyses = Analyses(self._database)
        analyses.tally_effort_afresh()
        analyses.tallies.add_totals()
        for recording, chosen in analysed_twice.items():
            analyses.count_only(next(a for a in analyses.of_recording(recording) if a.id == chosen))
        analyses.tallies.write()
        annotations.apply_to_all(self._database)

    def _make_tables(self) -> None:
        query = "SELECT name FROM sqlite_schema WHERE type = 'index' AND sql IS NOT NULL"
        for (name,) in self._execute(query).fetchall():
            self._execute(f'DROP INDEX "{name}"')
        for table in _REBUILT:
            self._execute(f"ALTER TABLE {table} RENAME TO old_{table}")
        for name, statement in schema.definitions(schema.TABLES).items():
            if name not in _UNCHANGED:
                self._execute(statement)
        schema.run_script(
            self._database,
            """CREATE INDEX old_events_by_recording ON old_events (recording);
            CREATE TABLE moves (old INTEGER PRIMARY KEY, analysis, recording, run);
            INSERT INTO runs SELECT NULL, * FROM old_runs ORDER BY base_id, rowid""",
        )

    def _move_recordings(self) -> dict[int, int]:
        """Returns the analysis to count for each recording that format 1 counted several times."""
        recordings: dict[Hashable, dict[Hashable, list[Row]]] = defaultdict(
            lambda: defaultdict(list)
        )
        for row in self._execute(_SELECT_OLD_RECORDINGS).fetchall():
            if row["was_heard"] or row["rate_hz"] > 1:  # the others could not be opened
                # The attempts at one revision of a watched file share its events.
                attempt = (row["file"], row["revision"]) if row["revision"] else row["id"]
                recordings[self._identity(row)][attempt].append(row)
        analysed_twice = {}
        for attempts in recordings.values():
            passes = list(attempts.values())
            best = max(passes, key=lambda rows: (_is_finished(rows), rows[-1]["id"]))
            recording = self._add_recording(best[-1], is_finished=_is_finished(best))
            for rows in sorted(passes, key=lambda rows: rows is best):
                analysis = self._add_analysis(recording, rows)
            if len(passes) > 1:
                analysed_twice[recording] = analysis
        return analysed_twice

    def _identity(self, row: Row) -> Hashable:
        """Equal for rows that are surely one recording."""
        if row["revision"]:
            revision, name = Revision.parse(row["revision"]), Path(row["file"]).name
            return revision.filled_size, revision.checksum or row["file"], time_in_name(name)
        query = f"""SELECT channel, start_s, end_s, label, score, low_hz FROM old_events
            WHERE recording = ? AND change IS NULL ORDER BY id LIMIT {_FIRST_EVENTS}"""
        first = row["file"] and tuple(map(tuple, self._execute(query, (row["id"],))))
        start_time = row["start_time"] and round(row["start_time"])
        return (Path(row["file"]).name, start_time, row["model_id"], first) if first else row["id"]

    def _add_recording(self, row: Row, *, is_finished: bool) -> int:
        self._execute("INSERT OR IGNORE INTO sites (name) VALUES (?)", (row["source"],))
        named = (row["time_source"] or "").startswith("name") and time_in_name(
            Path(row["file"]).name
        )
        is_whole_file = row["file"] and is_finished
        facts = dict(row) | clock_columns(StartTime(named, "name") if named else None)
        facts |= {
            "key": f"{row['run']}-{row['number']}",
            "start_time": row["start_time"] and round(row["start_time"], 6),
            "n_filled": round((row["duration_s"] or 0) * row["rate_hz"]) if is_whole_file else None,
        }
        query = """INSERT INTO recordings SELECT NULL, :key, id, name, :file, :rate_hz,
            :channels, :duration_s, :start_time, :time_source, :clock_s, :clock_time, NULL,
            :n_filled, :revision, NULL FROM sites WHERE name = :source"""
        return self._execute(query, facts).lastrowid or 0

    def _add_analysis(self, recording: int, rows: list[Row]) -> int:
        last = rows[-1]
        analysis = self._execute(
            "INSERT INTO analyses VALUES (NULL, ?, ?, 1, ?, NULL)",
            (recording, self._settings_id(last), _is_finished(rows)),
        ).lastrowid
        for row in rows:
            query = "INSERT INTO moves SELECT ?, ?, ?, id FROM runs WHERE run = ?"
            self._execute(query, (row["id"], analysis, recording, row["run"]))
            self._by_name[row["file"] or f"{row['run']}-{row['number']}"] = recording
        if last["revision"]:
            self._execute(
                "INSERT OR REPLACE INTO files SELECT NULL, ?, id, ?, ?, NULL, n_filled "
                "FROM recordings WHERE id = ?",
                (os.fsencode(last["file"]), *Revision.parse(last["revision"])[:2], recording),
            )
        return analysis or 0

    def _settings_id(self, row: Row) -> int:
        """Format 1 noted neither a model's classes nor their thresholds, and kept no scores."""
        key = (row["model_id"], row["mixture"])
        if key not in self._settings:
            band = self._execute(
                """SELECT min(band_low_hz), max(band_high_hz) FROM old_clips
                CROSS JOIN old_events ON old_events.id = event
                CROSS JOIN old_recordings AS old ON old.id = old_events.recording
                WHERE model_id = ?""",
                key[:1],
            ).fetchone()
            classes = [(*each, 0) for each in self._execute("SELECT * FROM old_labels")]
            names = (f"format 1 {' '.join(key)}", row["model"], *key)
            query = "INSERT INTO settings VALUES (NULL, ?, ?, ?, ?, ?, ?, NULL, '', ?, NULL)"
            values = (*names, band[0] or 0, band[1] or row["rate_hz"] / 2, json.dumps(classes))
            self._settings[key] = self._execute(query, values).lastrowid or 0
        return self._settings[key]

    def _move_clips(self) -> None:
        """A kept clip may have outlived its event, and then only names its file."""
        query = """SELECT old_clips.*, events.recording AS known FROM old_clips
            LEFT JOIN events ON events.id = event"""
        for row in self._execute(query).fetchall():
            recording = row["known"] or self._by_name.get(row["recording"]) or self._stand_in(row)
            clarity = row["merit"] / row["score"] if row["mixture"] and row["score"] else None
            merit = row["merit"] if row["mixture"] else stable_random(row["path"])
            self._execute(
                """INSERT INTO clips VALUES (:event, :name, :known, :path, :bytes, NULL, :keep,
                    :subject, :merit, :clarity, :channel, :time, :start_s, :duration_s,
                    :sound_start_s, :sound_end_s, :band_low_hz, :band_high_hz, :score, :label,
                    :mixture, :cluster, :low_hz, :high_hz, NULL)""",
                dict(row)
                | {
                    "name": Path(row["path"]).stem,
                    "known": recording,
                    "clarity": clarity,
                    "merit": merit,
                },
            )

    def _stand_in(self, clip: Row) -> int:
        """A recording for a clip whose own is gone."""
        self._execute("INSERT OR IGNORE INTO sites (name) VALUES (?)", (clip["source"],))
        recording = self._execute(
            """INSERT INTO recordings (key, site, source, file, rate_hz, channels)
            SELECT 'clip ' || :event, id, name, :recording, max(1, round(2 * :band_high_hz)),
                :channel FROM sites WHERE name = :source""",
            dict(clip),
        ).lastrowid
        return self._by_name.setdefault(clip["recording"], recording or 0)


def _is_finished(rows: list[Row]) -> bool:
    """A file that its model refused was marked as finished too, but must be tried again."""
    ended = rows[-1]["finished"] if rows[-1]["revision"] else rows[-1]["duration_s"] is not None
    return bool(ended) and any(row["was_heard"] for row in rows)
