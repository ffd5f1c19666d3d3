"""A state folder's clips with all that is known of them: what retraining learns from."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from harken.errors import HarkenError
from harken.outputs.store.database import open_for_reading
from harken.outputs.store.naming import Groups, read_groups

Verdict = Literal["confirmed", "rejected", "relabelled"]


@dataclass(frozen=True, kw_only=True)
class StoredClip:
    """The clip of a detection, which has a `label`, or of a unit, which has a `cluster`."""

    event: int
    path: Path
    # The sound within the clip: a detection's best window, or the unit without its margins.
    start_s: float
    end_s: float
    source: str
    recording: str  # the file, or a name for one unbroken capture
    channel: int
    offset_s: float  # where the clip starts in the recording
    time: datetime | None
    score: float  # of a unit: the probability of its cluster
    label: str | None
    mixture: str | None
    cluster: int | None  # after every merge
    low_hz: float | None
    high_hz: float | None
    name: str | None  # the cluster's; the label of a class, if the person chose one
    noise: bool
    verdict: Verdict | None  # a rejected unit does not belong to its cluster's name
    new_label: str | None  # with `relabelled`


def stored_clips(state: Path) -> list[StoredClip]:
    """Every clip whose file is there, oldest first. Changes nothing, so a daemon may be running."""
    try:
        if not (database := open_for_reading(state)):
            raise HarkenError(f"{state}: no daemon has stored anything here")
        with closing(database):
            database.execute("BEGIN")
            groups = read_groups(database)
            query = "SELECT * FROM clips LEFT JOIN reviews USING (event) ORDER BY event"
            rows = database.execute(query).fetchall()
    except sqlite3.Error as error:
        raise HarkenError(f"{state}: cannot read the store: {error}") from error
    return [_clip(row, path, groups) for row in rows if (path := clip_file(state, row["path"]))]


def clip_file(state: Path, stored_path: str) -> Path | None:
    """None if the file is gone, or if a foreign database names one outside the clips' folder."""
    relative = Path(stored_path)
    inside = relative.parts[:1] == ("clips",) and ".." not in relative.parts
    return state / relative if inside and (state / relative).is_file() else None


def _clip(row: sqlite3.Row, path: Path, groups: Groups) -> StoredClip:
    group = groups.of(row["mixture"], row["cluster"]) if row["mixture"] else None
    same = ("event", "source", "recording", "channel", "score", "label", "mixture", "low_hz")
    return StoredClip(
        **{column: row[column] for column in (*same, "high_hz", "verdict", "new_label")},
        path=path,
        start_s=row["sound_start_s"],
        end_s=row["sound_end_s"],
        offset_s=row["start_s"],
        time=None if row["time"] is None else datetime.fromtimestamp(row["time"], UTC),
        cluster=group.cluster if group else None,
        name=group.name if group else None,
        noise=group.noise if group else False,
    )
