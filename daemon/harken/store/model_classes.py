"""One class of one model, which is what a checked sample and an applied threshold belong to."""

from sqlite3 import Connection
from typing import NamedTuple

import numpy as np

from harken.store.tallies import concatenated_integers

_OF_LABEL = "events INDEXED BY detections_by_label WHERE label = :label AND counted"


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
    if len(model_names(database)) == 1:
        return f"{_OF_LABEL} AND :model_id = (SELECT model_id FROM settings)"
    # The index has each event's recording, and one analysis of a recording is counted.
    return f"""{_OF_LABEL} AND +recording IN (SELECT recording FROM analyses
        WHERE counted AND settings IN (SELECT id FROM settings WHERE model_id = :model_id))"""


def detections_by_model(database: Connection, label: str) -> dict[str, int]:
    """How many detections of a label each model has, those under an applied threshold included.

    It has the ids of the models with any such detection, or with a threshold, the newest first.
    """
    models, of_label = list(model_names(database)), {"label": label}
    if len(models) == 1:
        counts = list(database.execute(f"SELECT count(*) FROM {_OF_LABEL}", of_label).fetchone())
    else:
        # The detections are read once, however often the station has been retrained.
        query = f"SELECT group_concat(recording) FROM {_OF_LABEL}"
        by_recording = np.bincount(
            concatenated_integers(database.execute(query, of_label).fetchone()[0])
        )
        query = """SELECT group_concat(recording),
            (SELECT model_id FROM settings WHERE id = settings) FROM analyses
            WHERE counted AND recording < ? GROUP BY settings"""
        counts = [0] * len(models)
        for recordings, model_id in database.execute(query, (len(by_recording),)):
            counts[models.index(model_id)] += int(
                by_recording[concatenated_integers(recordings)].sum()
            )
    rows = database.execute("SELECT model_id FROM thresholds WHERE label = ?", (label,))
    with_threshold = {model_id for (model_id,) in rows}
    return {each: n for each, n in zip(models, counts, strict=True) if n or each in with_threshold}


def class_of(database: Connection, label: str, model_id: str | None = None) -> ModelClass:
    """With no `model_id`, that of the newest model which has detected the label, if any has."""
    return ModelClass(
        label, model_id or [*detections_by_model(database, label), *model_names(database), ""][0]
    )
