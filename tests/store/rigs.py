"""Run `analyze --state` and read its store, in this process, which is several times quicker."""

from collections import Counter
from contextlib import closing
from functools import cache
from unittest import mock

import soundfile

from harken.archive import job
from harken.config import Config
from harken.messages import Detection
from harken.model.file import load_model
from harken.store import edits
from harken.store.analyses import Analyses
from harken.store.database import open_for_notes, reading
from harken.store.query import Query
from harken.store.results import Results

RATE_HZ = 44_100
_load_once = cache(load_model)


def write_song(path, chorus, first_s=0, length_s=8, **options):
    """Each `first_s` gives other audio."""
    path.parent.mkdir(parents=True, exist_ok=True)
    samples = chorus[round(first_s * RATE_HZ) :][: round(length_s * RATE_HZ)]
    soundfile.write(path, samples, RATE_HZ, **options)
    return path


def analyse(*paths, state, **settings):
    """Returns whether there were no problems."""
    request = job.Request(paths=paths, config=Config(state=state, **settings), workers=1)
    with mock.patch("harken.model.station.load_model", _load_once):
        return job.analyse_archive(request)


def events(state, kind="detection", **query):
    with reading(state) as database:
        return list(Results(database, Query(types=(kind,), **query)).events())


def heard_s(state):
    with reading(state) as database:
        return sum(each.end_s - each.start_s for each in Results(database, Query()).effort())


def spans(detections):
    return Counter((d.channel, d.start_s, d.end_s, d.label) for d in detections)


def answer(state, detection: Detection, verdict, label=""):
    """Review a detection, as the dashboard does."""
    with closing(open_for_notes(state)) as database:
        query = "SELECT base_id + ? FROM runs WHERE run = ?"
        (event,) = database.execute(query, (detection.seq, detection.run)).fetchone()
        edits.review(database, event, verdict, label=label)
    return event


def assert_totals_match_rows(state):
    """The running totals are what counting every row again gives."""

    def totals(database):
        slots = "SELECT * FROM tallies WHERE slots != zeroblob(length(slots)) ORDER BY 1, 2, 3, 4"
        units = "SELECT mixture, cluster, n_units FROM clusters WHERE n_units ORDER BY 1, 2"
        return [list(map(tuple, database.execute(query))) for query in (slots, units)]

    with closing(open_for_notes(state)) as database:
        database.execute("BEGIN")
        running, analyses = totals(database), Analyses(database)
        analyses.tally_afresh()
        analyses.tallies.write()
        assert running == totals(database)
        database.rollback()
