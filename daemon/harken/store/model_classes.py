"""One class of one model, which is what a checked sample and an applied threshold belong to."""

from sqlite3 import Connection
from typing import NamedTuple


class ModelClass(NamedTuple):
    label: str
    model_id: str


def model_names(database: Connection) -> dict[str, str]:
    """By id, the newest first. Models that share a name are told apart by the start of their id."""
    query = "SELECT model_id, model FROM settings GROUP BY model_id ORDER BY max(id) DESC"
    names: dict[str, str] = dict(database.execute(query))
    every = list(names.values())
    return {
        model_id: name if every.count(name) == 1 else f"{name} ({model_id[:4]})"
        for model_id, name in names.items()
    }


def detections_of(database: Connection) -> str:
    """What follows `FROM` to select the counted detections of `:label` by `:model_id`."""
    of_label = "events INDEXED BY detections_by_label WHERE label = :label AND counted"
    if len(model_names(database)) == 1:
        return f"{of_label} AND :model_id = (SELECT model_id FROM settings)"
    # The index has each event's recording, and one analysis of a recording is counted.
    return f"""{of_label} AND +recording IN (SELECT recording FROM analyses
        WHERE counted AND settings IN (SELECT id FROM settings WHERE model_id = :model_id))"""


def n_detections(database: Connection, of: ModelClass) -> int:
    """With those under an applied threshold."""
    query = f"SELECT count(*) FROM {detections_of(database)}"
    return database.execute(query, of._asdict()).fetchone()[0]


def models_of(database: Connection, label: str) -> list[str]:
    """The ids of the models with counted detections of a label, or a threshold; newest first."""
    exists = f"""SELECT 1 FROM thresholds WHERE label = :label AND model_id = :model_id
        UNION ALL SELECT 1 FROM {detections_of(database)} LIMIT 1"""
    return [
        model_id
        for model_id in model_names(database)
        if database.execute(exists, ModelClass(label, model_id)._asdict()).fetchone()
    ]


def class_of(database: Connection, label: str, model_id: str | None = None) -> ModelClass:
    """With no `model_id`, that of the newest model which has detected the label, if any has."""
    return ModelClass(
        label, model_id or [*models_of(database, label), *model_names(database), ""][0]
    )
