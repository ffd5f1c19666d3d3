"""Take a store of format 2 or later to the next format, inside the caller's transaction."""

from sqlite3 import Connection

from harken.store import schema

_NEW = ("edits", "edits_by_time", "embeddings")  # tables and indexes
_REBUILT_TABLES = ("thresholds", "samples")
# Format 2 applied a threshold to every model, so each that has the label keeps it and no count
# changes. A sample goes to the model of its first clip, and its scores are counted again because
# they were kept in hundredths.
_GIVE_TO_MODELS = """
CREATE TEMP VIEW scored AS SELECT events.id, label, score, model_id, events.counted FROM events
    JOIN analyses ON analyses.id = analysis JOIN settings ON settings.id = analyses.settings;
INSERT INTO thresholds SELECT DISTINCT old.label, model_id, threshold, applied_time
FROM old_thresholds AS old JOIN settings WHERE classes = '[]'
    OR old.label IN (SELECT json_extract(value, '$[0]') FROM json_each(classes));
INSERT INTO samples SELECT label, coalesce(
        (SELECT model_id FROM scored WHERE id = json_extract(members, '$[0][0]')),
        (SELECT model_id FROM settings ORDER BY id DESC), ''),
    drawn_time, '[]', members
FROM old_samples;
UPDATE samples SET population = (SELECT json_group_array(json_array(score, n)) FROM (
    SELECT score, count(*) AS n FROM scored
    WHERE label = samples.label AND counted AND model_id = samples.model_id GROUP BY score));
DELETE FROM samples WHERE population = '[]';
DROP VIEW scored
"""
# Format 3 kept no table's rows, but let nothing overrule a site whose folder a table had listed.
_KEEP_LISTED_SITES = """
INSERT INTO site_rows SELECT id, latitude, longitude, timezone, sensitivity_db FROM sites
WHERE id IN (SELECT site FROM site_folders WHERE listed)
"""


def upgrade_format_2(database: Connection) -> None:
    database.execute("DROP VIEW results")
    database.execute("ALTER TABLE events ADD COLUMN first TEXT")
    for table in _REBUILT_TABLES:
        database.execute(f"ALTER TABLE {table} RENAME TO old_{table}")
    _create(database, (*_NEW, *_REBUILT_TABLES, "results"))
    schema.run_script(database, _GIVE_TO_MODELS)
    for table in _REBUILT_TABLES:
        database.execute(f"DROP TABLE old_{table}")


def upgrade_format_3(database: Connection) -> None:
    _create(database, ("site_rows", "folderless_rows"))
    database.execute(_KEEP_LISTED_SITES)


def _create(database: Connection, names: tuple[str, ...]) -> None:
    """The tables, indexes and views of these names, as the present format has them."""
    for name, statement in schema.definitions(schema.TABLES + schema.INDEXES).items():
        if name in names:
            database.execute(statement)
