"""Save a batch of entries in one transaction."""

import json
import zlib
from collections.abc import Mapping, Set
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from harken.audio.start_time import StartTime
from harken.messages import ClusterChange
from harken.store import annotations
from harken.store.analyses import Analyses, AnalysisRow
from harken.store.clip_batch import ClipBatch
from harken.store.database import Database, insert_row, transaction
from harken.store.entries import (
    Analysis,
    AnalysisSettings,
    Batch,
    Begun,
    Calibrated,
    CarriedOver,
    CountedAgain,
    Entry,
    FileGone,
    FileSeen,
    Finished,
    LevelMeasured,
    Outdated,
    Published,
    Recognised,
    SiteSpeech,
    WeekChanged,
    unix_time,
)
from harken.store.known import DEPENDS_ON_WEEK
from harken.store.levels import LevelWriter
from harken.store.sites import (
    FolderlessRows,
    PositionWithdrawn,
    Site,
    SiteFolder,
    SiteRow,
    save_folderless_rows,
    save_site,
    save_site_folder,
    save_site_row,
    site_id,
)
from harken.store.sketches import save_sketches
from harken.window_scores import pack_windows

_EVENT_COLUMNS = (
    *("id", "run", "analysis", "recording", "counted", "archived"),
    *("type", "topic_seq", "channel", "start_s", "end_s", "time"),
    *("label", "scientific_name", "common_name", "score", "peak_start_s", "peak_end_s"),
    *("cluster", "probability", "new", "low_hz", "high_hz", "name", "noise", "merged_from"),
    *("change", "other", "peak_hz", "first"),
)
_INSERT_MERGE = "INSERT OR IGNORE INTO cluster_merges VALUES (?, ?, ?)"
_INSERT_EVENT = (
    f"INSERT INTO events ({', '.join(_EVENT_COLUMNS)}) "
    f"VALUES ({', '.join('?' * len(_EVENT_COLUMNS))})"
)
# Bounds the memory that reading one row of scores takes.
_WINDOWS_PER_ROW = 2000


def save_batch(
    database: Database,
    state: Path,
    batch: Batch,
    *,
    run: str,
    clip_quota_bytes: int = 0,
    marked: Mapping[str, Set[int]] | None = None,
) -> ClipBatch:
    """Returns the clips, whose files are still to be written. `ClipBatch` explains `marked`."""
    with transaction(database):
        clips = ClipBatch(database, state, quota_bytes=clip_quota_bytes, marked=marked or {})
        _Transaction(database, run, clips).save(batch)
    for entry in batch.entries:
        if isinstance(entry, Finished):
            entry.analysis.is_saved = True
    return clips


def clock_columns(clock: StartTime | None) -> dict[str, Any]:
    return {"clock_s": clock and clock.clock_s, "clock_time": clock and clock.time.isoformat()}


class _Transaction:
    def __init__(self, database: Database, run: str, clips: ClipBatch) -> None:
        self._database = database
        self._execute = database.execute
        self._clips = clips
        self._analyses = Analyses(database)
        self._levels = LevelWriter(database)
        self._rows: dict[Analysis, AnalysisRow] = {}
        self._settings_ids: dict[str, int] = {}
        self._changed_files: set[int] = set()
        # An event's id is its `seq` above a base, so ids follow the order of publishing.
        query = "SELECT id, base_id, last_id FROM runs WHERE run = ?"
        if not (row := self._execute(query, (run,)).fetchone()):
            newest = "(SELECT coalesce(max(last_id), 0) FROM runs)"
            self._execute(f"INSERT INTO runs VALUES (NULL, ?, {newest}, {newest})", (run,))
            row = self._execute(query, (run,)).fetchone()
        self._run_id, self._base_id, self._last_id = row

    def save(self, batch: Batch) -> None:
        for entry in batch.entries:
            self._save_entry(entry)
        for (analysis, start_time, start_s), end_s in batch.effort.items():
            self._analyses.add_effort(self._row(analysis), start_time, start_s, end_s)
        for (analysis, start_time), windows in batch.scores.items():
            for first in range(0, len(windows), _WINDOWS_PER_ROW):
                packed = pack_windows(windows[first : first + _WINDOWS_PER_ROW])
                row = (self._row(analysis).id, start_time, packed)
                self._execute("INSERT INTO scores VALUES (NULL, ?, ?, ?)", row)
            is_live = not analysis.archived
            save_sketches(self._database, self._row(analysis).id, windows, is_live=is_live)
        query = "INSERT OR REPLACE INTO mixtures VALUES (?, ?)"
        self._database.executemany(query, batch.checkpoints.items())
        query = "UPDATE runs SET last_id = ?1 WHERE id = ?2 AND last_id < ?1"
        self._execute(query, (self._last_id, self._run_id))
        for recording in self._changed_files:
            annotations.apply_to_recording(self._database, recording)
        self._analyses.tallies.write()
        self._levels.write_summaries()

    def _save_entry(self, entry: Entry) -> None:
        match entry:
            case Published():
                self._save_event(entry)
            case Begun(analysis):
                key = (self._settings_id(analysis.settings), self._row(analysis).id)
                self._execute("UPDATE analyses SET settings = ?, finished = 0 WHERE id = ?", key)
                self._execute("DELETE FROM scores WHERE analysis = ?", key[1:])
                self._execute("DELETE FROM sketches WHERE analysis = ?", key[1:])
            case Outdated(analysis, event_ids):
                self._clips.remove_of(event_ids, recording=self._row(analysis).recording)
                self._analyses.delete_events(self._row(analysis), event_ids)
            case LevelMeasured(analysis, level):
                self._levels.add(self._row(analysis).recording, level)
            case Calibrated(key, sensitivity_db):
                self._levels.calibrate(self._recording_id(key) or 0, sensitivity_db)
            case Finished():
                self._finish(entry)
            case FileSeen():
                self._save_file(entry)
            case FileGone(key, file_id):
                query = "DELETE FROM files WHERE id = ? AND recording = ?"
                self._execute(query, (file_id, self._recording_id(key)))
            case WeekChanged(key):
                self._execute(
                    f"""UPDATE analyses SET finished = 0 WHERE recording = ?
                    AND settings IN (SELECT id FROM settings WHERE {DEPENDS_ON_WEEK})""",
                    (self._recording_id(key),),
                )
            case Recognised():
                self._recognise(entry)
            case CountedAgain(key, settings):
                for row in self._analyses.of_recording(self._recording_id(key) or 0):
                    if row.model_id == settings.model_id:
                        self._analyses.count_only(row)
            case Site():
                save_site(self._database, entry)
            case SiteRow(site):
                save_site_row(self._database, site)
            case PositionWithdrawn():
                query = "UPDATE sites SET latitude = NULL, longitude = NULL WHERE name = ?"
                self._execute(query, entry)
            case FolderlessRows(sites):
                save_folderless_rows(self._database, sites)
            case SiteFolder():
                save_site_folder(self._database, entry)
            case SiteSpeech(site, keep_speech):
                if keep_speech:
                    site_id(self._database, site)  # the default needs no row yet
                self._execute("UPDATE sites SET keep_speech = ?2 WHERE name = ?1", entry)
            case CarriedOver(notes, merges):
                query = "INSERT OR IGNORE INTO cluster_notes VALUES (?, ?, ?, ?, ?)"
                self._database.executemany(query, notes)
                self._database.executemany(_INSERT_MERGE, merges)

    def _save_file(self, seen: FileSeen) -> None:
        # The file that had this path keeps its row, since it may yet turn up under another name.
        self._execute(
            """UPDATE OR REPLACE files SET path = CAST(path || ' (was ' || recording || ')' AS BLOB)
            WHERE path = ?2 AND recording != (SELECT id FROM recordings WHERE key = ?1)""",
            (seen.key, seen.path),
        )
        self._execute(
            """INSERT OR REPLACE INTO files SELECT NULL, ?2, id, ?3, ?4, ?5, ?6
            FROM recordings WHERE key = ?1""",
            seen,
        )

    def _save_event(self, saved: Published) -> None:
        analysis, event, excerpt = saved
        row, fields = self._row(analysis), asdict(event)
        self._last_id = self._base_id + event.seq
        fields.update(
            id=self._last_id,
            run=self._run_id,
            analysis=row.id,
            recording=row.recording,
            counted=row.counted,
            archived=analysis.archived,
            type=event.type,
            time=event.time and event.time.timestamp(),
        )
        self._execute(_INSERT_EVENT, list(map(fields.get, _EVENT_COLUMNS)))
        if row.counted:
            self._analyses.tallies.add_event(
                fields, site=row.site, mixture=row.mixture, model_id=row.model_id
            )
        if analysis.head:
            self._changed_files.add(row.recording)
        if isinstance(event, ClusterChange):
            if event.change == "merge":
                self._execute(_INSERT_MERGE, (event.mixture, event.cluster, event.other))
        elif excerpt or analysis.archived:
            self._clips.offer(self._last_id, event, excerpt, analysis, recording=row.recording)

    def _finish(self, finished: Finished) -> None:
        analysis, row = finished.analysis, self._row(finished.analysis)
        query = "UPDATE analyses SET finished = ?, problem = ? WHERE id = ?"
        self._execute(query, (finished.read_whole, finished.problem, row.id))
        if finished.fingerprint is not None:
            n_filled, checksums = finished.fingerprint
            # Other models have not heard what the file has gained.
            self._execute(
                """UPDATE analyses SET finished = 0 WHERE recording = ?1 AND id != ?2
                AND ?3 > (SELECT n_filled FROM recordings WHERE id = ?1)""",
                (row.recording, row.id, n_filled),
            )
            shape = (analysis.recording.rate_hz, analysis.recording.channels)
            self._execute(
                "UPDATE recordings SET (n_filled, checksums, rate_hz, channels) = (?, ?, ?, ?) "
                "WHERE id = ?",
                (n_filled, zlib.compress(checksums, 1), *shape, row.recording),
            )
            if analysis.measures_levels and finished.read_whole:
                query = "INSERT OR REPLACE INTO levels_measured VALUES (?, ?)"
                self._execute(query, (row.recording, n_filled))
        if finished.fingerprint is not None or not analysis.head:
            query = "UPDATE recordings SET duration_s = ? WHERE id = ?"
            self._execute(query, (finished.duration_s, row.recording))
        if finished.heard_s is not None:
            self._analyses.replace_effort(row, unix_time(analysis.recording), finished.heard_s)
            self._analyses.count_only(row)

    def _recognise(self, entry: Recognised) -> None:
        recording = entry.recording
        query = "SELECT id, site, start_time FROM recordings WHERE key = ?"
        if not (row := self._execute(query, (entry.key,)).fetchone()):
            return
        facts = {"id": row["id"], "file": recording.file, "time_source": recording.time_source}
        self._execute(
            """UPDATE recordings SET file = :file, time_source = :time_source, head = :head,
                clock_s = :clock_s, clock_time = :clock_time WHERE id = :id""",
            facts | clock_columns(entry.clock) | {"head": entry.head or None},
        )
        if row["site"] != site_id(self._database, recording.site):
            with self._levels.moving(row["id"]):
                self._analyses.set_site(row["id"], recording.site)
        if row["start_time"] != unix_time(recording):
            with self._levels.moving(row["id"]):
                self._analyses.set_start_time(row["id"], unix_time(recording))

    def _row(self, analysis: Analysis) -> AnalysisRow:
        """The row of an analysis, which is added if need be.

        A recording has one for each model. Its first is counted at once, and a later one only when
        it has been finished.
        """
        if analysis not in self._rows:
            recording = self._recording_id(analysis.key) or self._add_recording(analysis)
            rows = self._analyses.of_recording(recording)
            same = [each for each in rows if each.model_id == analysis.settings.model_id]
            if not same:
                row = (recording, self._settings_id(analysis.settings), not rows)
                self._execute("INSERT INTO analyses VALUES (NULL, ?, ?, ?, 0, NULL)", row)
                same = self._analyses.of_recording(recording)
            self._rows[analysis] = same[-1]
        return self._rows[analysis]

    def _recording_id(self, key: str) -> int | None:
        row = self._execute("SELECT id FROM recordings WHERE key = ?", (key,)).fetchone()
        return row and row[0]

    def _add_recording(self, analysis: Analysis) -> int:
        recording = analysis.recording
        row = clock_columns(analysis.clock) | {
            "key": analysis.key,
            "site": site_id(self._database, recording.site),
            "source": recording.source,
            "file": recording.file,
            "rate_hz": recording.rate_hz,
            "channels": recording.channels,
            "start_time": unix_time(recording),
            "time_source": recording.time_source,
            "head": analysis.head,
        }
        return insert_row(self._database, "recordings", row)

    def _settings_id(self, settings: AnalysisSettings) -> int:
        if settings.key not in self._settings_ids:
            row = self._execute("SELECT id FROM settings WHERE key = ?", (settings.key,)).fetchone()
            self._settings_ids[settings.key] = row[0] if row else self._add_settings(settings)
        return self._settings_ids[settings.key]

    def _add_settings(self, settings: AnalysisSettings) -> int:
        query = "INSERT OR REPLACE INTO labels VALUES (?, ?, ?)"
        self._database.executemany(query, (each[:3] for each in settings.classes))
        # A person may still give these names to a sound, and they must mean the model's classes.
        self._database.executemany(query.replace("REPLACE", "IGNORE"), settings.left_out)
        names = (settings.key, settings.model, settings.model_id, settings.mixture)
        row = (*names, *settings.band_hz, settings.score_floor, settings.options)
        query = "INSERT INTO settings VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
        classes = (json.dumps(settings.classes), settings.expected)
        settings_id = self._execute(query, (*row, *classes)).lastrowid or 0
        if settings.space:
            self._execute("REPLACE INTO spaces VALUES (?, ?)", (settings_id, settings.space))
        return settings_id
