"""A search may be so good that nobody ever says no."""

import csv
from contextlib import closing

import numpy as np

import harken
from harken.audio.files import read_audio
from harken.species.stage import score_signal
from harken.store.database import open_for_notes
from harken.store.examples import TaughtSpan, teach
from harken.store.sounds import ClipFinder
from harken_offline.extension.station import retrain


def test_a_class_of_yes_answers_alone_is_not_its_sites_background(shared_data, birds, tmp_path):
    folder = shared_data / "boobook"
    harken.analyze(folder, state=tmp_path)
    with (folder / "events.csv").open() as file:
        calls = list(csv.DictReader(file))
    with closing(open_for_notes(tmp_path)) as database:
        ids = dict(database.execute("SELECT file, id FROM recordings").fetchall())
        box = ("start_s", "end_s", "low_hz", "high_hz")
        spans = [
            TaughtSpan(ids[str(folder / each["file"])], 1, *(float(each[at]) for at in box), True)
            for each in calls[::2]
        ]
        teach(database, ClipFinder(database, tmp_path), "Owl", spans)
    result = retrain(birds.species, [tmp_path], seed=0)
    assert not result.unfound

    part, with_owls = result.candidate, {str(folder / each["file"]) for each in calls}
    shares = {True: [], False: []}
    for file in ids:
        samples, rate_hz = read_audio(folder / file)
        scores = score_signal(part, samples[:, 0], rate_hz=rate_hz)[1][:, -1]
        shares[file in with_owls].append(np.mean(scores >= part.classes[-1].threshold))
    # The owls are faint, and some files without a marked call hold one too.
    assert np.mean(shares[True]) > 0.55 and np.mean(shares[False]) < 0.25
