"""Plant listening and detections in a real store, and export it in this process."""

import csv
from contextlib import closing, contextmanager
from datetime import timedelta
from itertools import count

from harken.audio.recording import Recording
from harken.cli import main
from harken.messages import Detection, Numbering
from harken.store import edits
from harken.store.database import open_for_notes, open_for_writing
from harken.store.entries import (
    Analysis,
    AnalysisSettings,
    Batch,
    Published,
    ReportedClass,
    unix_time,
)
from harken.store.saving import save_batch

NAMES = {
    "owl": ("Strix aluco", "Tawny Owl"),
    "wren": ("Troglodytes troglodytes", "Eurasian Wren"),
    "tit": ("Parus major", "Great Tit"),
}


def settings_for(*labels, model="m", expected=None):
    return AnalysisSettings(
        key=f"{model} {labels} {expected}",
        model=model,
        model_id=model,
        mixture="",
        band_hz=(200, 8000),
        score_floor=0.05,
        classes=[ReportedClass(label, *NAMES.get(label, (None, None)), 0.5) for label in labels],
        expected=expected,
    )


class Planter:
    def __init__(self, sites):
        self.batch, self.numbering, self._keys = Batch(list(sites)), Numbering(), count()

    def record(self, site, start_time, duration_s, detections=(), settings=None):
        """`detections` are pairs of seconds and a label. Returns the ids of their events."""
        recording = Recording(source=site, rate_hz=16_000, start_time=start_time)
        settings = settings or settings_for(*NAMES)
        analysis = Analysis(key=str(next(self._keys)), recording=recording, settings=settings)
        self.batch.effort[analysis, unix_time(recording), 0.0] = duration_s
        ids = []
        for at_s, label in detections:
            scientific_name, common_name = NAMES.get(label, (None, None))
            event = Detection(
                source=site,
                site=site,
                file=None,
                channel=1,
                start_s=at_s,
                end_s=at_s + 1,
                peak_start_s=at_s,
                peak_end_s=at_s + 1,
                time=start_time and start_time + timedelta(seconds=at_s),
                time_source=None,
                model=settings.model,
                label=label,
                scientific_name=scientific_name,
                common_name=common_name,
                score=0.9,
            )
            self.numbering.stamp(event)
            self.batch.entries.append(Published(analysis, event))
            ids.append(event.seq)
        return ids


@contextmanager
def planting(state, *sites):
    """For a new store."""
    state.mkdir(exist_ok=True)
    yield (planter := Planter(sites))
    with closing(open_for_writing(state)) as database:
        save_batch(database, state, planter.batch, run=planter.numbering.run)


def review(state, event, verdict, label=""):
    with closing(open_for_notes(state)) as database:
        edits.review(database, event, verdict, label=label)


def apply_threshold(state, label, threshold):
    with closing(open_for_notes(state)) as database:
        edits.apply_threshold(database, label, threshold)


def export(state, *options):
    """The exit status."""
    return main(["export", "--state", str(state), *map(str, options)])


def read_rows(path, **dialect):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, **dialect))


def survey(state, *options):
    path = state / "survey.csv"
    path.unlink(missing_ok=True)
    assert export(state, "--format", "survey", "-o", path, *options) == 0
    return read_rows(path)


def cells(rows):
    """Detections, or None, and minutes; by site, date and label."""
    found = {
        (row["site"], row["date"], row["label"]): (
            int(row["detections"]) if row["detections"] else None,
            float(row["minutes_listened"]),
        )
        for row in rows
    }
    assert len(found) == len(rows)
    return found
