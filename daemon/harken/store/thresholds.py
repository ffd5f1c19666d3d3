"""Thresholds that a person has applied, each to one class of one model.

Another model's scores mean something else, so it has thresholds of its own. A detection under its
threshold does not count, unless a person has answered for it. Nothing is deleted, so a threshold
can be changed or taken back.
"""

from sqlite3 import Connection

Applied = dict[str, dict[str, float]]  # by the model's id, and then by label

# A condition for a query of `events`. The `+` makes SQLite test the score first, so that it looks
# up an event's model only if the score may be too low.
REACHES_THRESHOLD = """NOT EXISTS (SELECT 1 FROM thresholds
    WHERE thresholds.label = events.label AND events.score < threshold AND +thresholds.model_id =
        (SELECT model_id FROM analyses JOIN settings ON settings.id = analyses.settings
        WHERE analyses.id = events.analysis))"""


def read_thresholds(database: Connection) -> Applied:
    applied: Applied = {}
    query = "SELECT model_id, label, threshold FROM thresholds"
    for model_id, label, threshold in database.execute(query):
        applied.setdefault(model_id, {})[label] = threshold
    return applied
