"""The tables of the present format. docs/store.md describes them."""

import sqlite3

from harken.store.thresholds import REACHES_THRESHOLD

FORMAT_VERSION = 4

TABLES = """
CREATE TABLE runs (
    id INTEGER PRIMARY KEY, run TEXT NOT NULL UNIQUE, base_id INTEGER NOT NULL,
    last_id INTEGER NOT NULL
);
CREATE TABLE sites (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, latitude REAL, longitude REAL,
    timezone TEXT, sensitivity_db REAL, recorder TEXT,
    keep_speech INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE site_rows (
    site INTEGER PRIMARY KEY, latitude REAL, longitude REAL, timezone TEXT, sensitivity_db REAL
);
CREATE TABLE folderless_rows (
    key TEXT, name TEXT, latitude REAL, longitude REAL, timezone TEXT, sensitivity_db REAL,
    PRIMARY KEY (key, name)
);
CREATE TABLE site_folders (folder BLOB NOT NULL UNIQUE, site INTEGER NOT NULL, listed INTEGER);
CREATE TABLE recordings (
    id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, site INTEGER NOT NULL, source TEXT NOT NULL,
    file TEXT, rate_hz INTEGER NOT NULL, channels INTEGER NOT NULL, duration_s REAL,
    start_time REAL, time_source TEXT, clock_s INTEGER, clock_time TEXT,
    head BLOB, n_filled INTEGER, format_1_revision TEXT, checksums BLOB
);
CREATE TABLE files (
    id INTEGER PRIMARY KEY, path BLOB NOT NULL UNIQUE, recording INTEGER NOT NULL,
    bytes INTEGER NOT NULL, modified_ns INTEGER NOT NULL, probe BLOB, n_filled INTEGER
);
CREATE TABLE settings (
    id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, model TEXT NOT NULL, model_id TEXT NOT NULL,
    mixture TEXT NOT NULL, low_hz REAL NOT NULL, high_hz REAL NOT NULL, score_floor REAL,
    options TEXT NOT NULL, classes TEXT NOT NULL, expected BLOB
);
CREATE TABLE analyses (
    id INTEGER PRIMARY KEY, recording INTEGER NOT NULL, settings INTEGER NOT NULL,
    counted INTEGER NOT NULL, finished INTEGER NOT NULL DEFAULT 0, problem TEXT
);
CREATE TABLE effort (
    analysis INTEGER NOT NULL, start_s REAL NOT NULL, end_s REAL NOT NULL, start_time REAL,
    UNIQUE (analysis, start_s)
);
CREATE TABLE scores (
    id INTEGER PRIMARY KEY, analysis INTEGER NOT NULL, start_time REAL, windows BLOB NOT NULL
);
CREATE TABLE spaces (settings INTEGER PRIMARY KEY, space TEXT NOT NULL);
CREATE TABLE sketches (
    id INTEGER PRIMARY KEY, analysis INTEGER NOT NULL, channel INTEGER NOT NULL,
    live_bytes INTEGER, windows BLOB NOT NULL
);
CREATE TABLE examples (
    id INTEGER PRIMARY KEY, recording INTEGER NOT NULL, channel INTEGER NOT NULL,
    start_s REAL NOT NULL, end_s REAL NOT NULL, low_hz REAL NOT NULL, high_hz REAL NOT NULL,
    label TEXT NOT NULL, is_match INTEGER NOT NULL, clip INTEGER
);
CREATE TABLE embeddings (
    clip TEXT NOT NULL, embedder TEXT NOT NULL, windows BLOB NOT NULL, UNIQUE (embedder, clip)
);
CREATE TABLE events (
    id INTEGER PRIMARY KEY, run INTEGER NOT NULL, analysis INTEGER NOT NULL,
    recording INTEGER NOT NULL, counted INTEGER NOT NULL, archived INTEGER NOT NULL,
    type TEXT NOT NULL, topic_seq INTEGER NOT NULL, channel INTEGER NOT NULL,
    start_s REAL NOT NULL, end_s REAL NOT NULL, time REAL,
    label TEXT, scientific_name TEXT, common_name TEXT, score REAL,
    peak_start_s REAL, peak_end_s REAL,
    cluster INTEGER, probability REAL, new INTEGER, low_hz REAL, high_hz REAL,
    name TEXT, noise INTEGER, merged_from INTEGER, change TEXT, other INTEGER, peak_hz REAL,
    first TEXT
);
CREATE TABLE clips (
    event INTEGER PRIMARY KEY, name TEXT NOT NULL, recording INTEGER NOT NULL,
    path TEXT, bytes INTEGER NOT NULL, withheld TEXT, keep INTEGER NOT NULL DEFAULT 0,
    subject TEXT NOT NULL, merit REAL NOT NULL, clarity REAL,
    channel INTEGER NOT NULL, time REAL, start_s REAL NOT NULL, duration_s REAL NOT NULL,
    sound_start_s REAL NOT NULL, sound_end_s REAL NOT NULL,
    band_low_hz REAL NOT NULL, band_high_hz REAL NOT NULL, score REAL NOT NULL,
    label TEXT, mixture TEXT, cluster INTEGER, low_hz REAL, high_hz REAL, speech_checked INTEGER
);
CREATE TABLE annotations (
    id INTEGER PRIMARY KEY, recording INTEGER NOT NULL, channel INTEGER NOT NULL,
    start_s REAL NOT NULL, end_s REAL NOT NULL, time REAL,
    label TEXT, scientific_name TEXT, score REAL NOT NULL, model TEXT NOT NULL,
    verdict TEXT NOT NULL, new_label TEXT, review_time REAL NOT NULL, event INTEGER NOT NULL UNIQUE
);
CREATE TABLE verdicts (event INTEGER PRIMARY KEY, annotation INTEGER NOT NULL);
CREATE TABLE samples (
    label TEXT, model_id TEXT, drawn_time REAL NOT NULL, population TEXT NOT NULL,
    members TEXT NOT NULL, PRIMARY KEY (label, model_id)
);
CREATE TABLE thresholds (
    label TEXT, model_id TEXT, threshold REAL NOT NULL, applied_time REAL,
    PRIMARY KEY (label, model_id)
);
CREATE TABLE edits (token TEXT PRIMARY KEY, time REAL NOT NULL, entry BLOB NOT NULL);
CREATE TABLE deleted_lots (label TEXT PRIMARY KEY, lot REAL NOT NULL);
CREATE TABLE labels (
    label TEXT NOT NULL UNIQUE, scientific_name TEXT, common_name TEXT
);
CREATE TABLE cluster_merges (
    mixture TEXT, survivor INTEGER, other INTEGER, UNIQUE (mixture, other)
);
CREATE TABLE cluster_notes (
    mixture TEXT, cluster INTEGER, name TEXT, noise INTEGER NOT NULL DEFAULT 0, merged_into INTEGER,
    PRIMARY KEY (mixture, cluster)
) WITHOUT ROWID;
CREATE TABLE mixtures (mixture TEXT PRIMARY KEY, state BLOB NOT NULL);
CREATE TABLE clusters (
    mixture TEXT, cluster INTEGER, n_units INTEGER NOT NULL, sum_s REAL NOT NULL,
    sum_low_hz REAL NOT NULL, sum_high_hz REAL NOT NULL, first_time REAL, last_time REAL,
    PRIMARY KEY (mixture, cluster)
) WITHOUT ROWID;
CREATE TABLE levels (
    recording INTEGER NOT NULL, channel INTEGER NOT NULL, start_s REAL NOT NULL,
    end_s REAL NOT NULL, site INTEGER NOT NULL, time REAL, sensitivity_db REAL,
    centi_db BLOB NOT NULL, UNIQUE (recording, channel, start_s)
);
CREATE TABLE levels_measured (recording INTEGER PRIMARY KEY, n_filled INTEGER NOT NULL);
CREATE TABLE level_days (
    site INTEGER NOT NULL, channel INTEGER NOT NULL, day INTEGER NOT NULL,
    calibrated INTEGER NOT NULL, first_time REAL NOT NULL, last_time REAL NOT NULL,
    hours BLOB NOT NULL, histogram BLOB NOT NULL
);
CREATE TABLE tallies (
    kind TEXT, scope TEXT, day INTEGER, subject TEXT, slots BLOB NOT NULL,
    PRIMARY KEY (kind, scope, day, subject)
) WITHOUT ROWID;
"""

INDEXES = f"""
CREATE INDEX recordings_by_head ON recordings (head, clock_s, start_time);
CREATE INDEX files_by_recording ON files (recording);
CREATE INDEX files_by_probe ON files (probe, modified_ns);
CREATE INDEX analyses_by_recording ON analyses (recording);
CREATE INDEX scores_by_analysis ON scores (analysis);
CREATE INDEX sketches_by_analysis ON sketches (analysis, channel);
CREATE INDEX live_sketches ON sketches (live_bytes) WHERE live_bytes IS NOT NULL;
CREATE INDEX events_by_recording ON events (recording, start_s);
CREATE INDEX events_by_time ON events (time);
CREATE INDEX detections_by_time ON events (time, score, recording)
    WHERE label IS NOT NULL AND counted;
CREATE INDEX detections_by_label ON events (label, time, score, recording)
    WHERE label IS NOT NULL AND counted;
CREATE INDEX archived_by_score ON events (label, score)
    WHERE label IS NOT NULL AND counted AND archived;
CREATE INDEX clips_by_subject ON clips (keep, subject, merit, bytes);
CREATE INDEX clips_by_label ON clips (label, score) WHERE label IS NOT NULL;
CREATE INDEX clips_by_cluster ON clips (mixture, cluster, merit) WHERE mixture IS NOT NULL;
CREATE INDEX clips_by_recording ON clips (recording, start_s);
CREATE INDEX annotations_by_recording ON annotations (recording, start_s);
CREATE INDEX verdicts_by_annotation ON verdicts (annotation);
CREATE INDEX edits_by_time ON edits (time);
CREATE INDEX levels_by_time ON levels (site, channel, time);
CREATE INDEX undated_levels ON levels (site, channel, sensitivity_db) WHERE time IS NULL;
CREATE INDEX level_days_by_day
    ON level_days (site, channel, day, calibrated, first_time, last_time);
CREATE VIEW results AS
    SELECT events.*, sites.name AS site, source, file, verdict, new_label
    FROM events JOIN recordings ON recordings.id = events.recording JOIN sites ON sites.id = site
    LEFT JOIN verdicts ON verdicts.event = events.id
    LEFT JOIN annotations ON annotations.id = annotation
    WHERE counted AND (events.label IS NULL OR verdict IS NOT NULL OR {REACHES_THRESHOLD});
"""


def definitions(script: str) -> dict[str, str]:
    """Each `CREATE` statement of a script, by the name of its table, index or view."""
    return {each.split()[2]: each for each in script.split(";") if each.strip()}


def run_script(database: sqlite3.Connection, script: str) -> None:
    """Unlike `executescript`, this stays inside the caller's transaction."""
    for statement in script.split(";"):
        database.execute(statement)
