"""The sample that a person checks, the intervals that follow, and the threshold that they apply."""

from collections import Counter
from contextlib import closing
from datetime import UTC, datetime

import numpy as np
import pytest

from harken.store import edits
from harken.store.database import open_for_notes
from harken.store.detections import site_totals
from harken.store.model_classes import ModelClass
from harken.store.samples import read_population
from harken.store.sounds import ClipFinder, stored_clips
from harken.survey.precision import MIN_ANSWERS
from harken.survey.sample import sample_order
from harken.survey.validation import draw_sample, read_validation
from harken.web.history import HistoryFilter, ListPart, detections, summary
from tests.outputs.stores import writing
from tests.store.rigs import assert_totals_match_rows, events, write_song
from tests.support import exported, wait_until
from tests.survey.simulation import CURVES, simulate

START = datetime(2027, 5, 1, tzinfo=UTC)
LABEL = "Parmaj_song"
CLASS = ModelClass(LABEL, "m")


@pytest.mark.parametrize(("least_score", "n_surveys"), [(0.1, 40), (0.9, 20)])
def test_the_intervals_cover_the_truth(least_score, n_surveys):
    random = np.random.default_rng(7)
    outcomes = [
        simulate(curve, 100, random, least_score=least_score)
        for curve in CURVES
        for _ in range(n_surveys)
    ]
    assert (np.mean([each[:2] for each in outcomes], axis=0) >= 0.92).all()
    # Wide intervals would cover too, so the proposals must also be near the mark.
    reached = [each.true_precision for each in outcomes if each.true_precision]
    assert len(reached) > 2 * n_surveys and 0.89 < np.median(reached) < 0.95


def test_a_sample_is_stratified_spread_and_fair():
    random = np.random.default_rng(0)
    scores, sites = random.beta(1, 4, 3000), np.repeat(np.arange(10), 300)
    counts = np.zeros(len(scores))
    for _ in range(300):
        counts[asked := sample_order(scores, random)[:100]] += 1
    strata = np.digitize(scores, np.linspace(scores.min(), scores.max(), 6)[1:-1])
    assert np.bincount(strata[asked]).min() >= min(20, np.bincount(strata).min())
    assert len(set(sites[[each for each in asked if strata[each] == 0]])) == 10
    by_site = [counts[(strata == 0) & (sites == site)].mean() for site in range(10)]
    assert max(by_site) < 1.1 * min(by_site)


def test_a_threshold_reaches_history_and_exports_and_can_be_taken_back(tmp_path):
    with writing(tmp_path, START) as scribe:
        for index in range(60):
            scribe.detect(100 * index, score=0.3 + index / 100)
        scribe.listen(0, 6000)
    with closing(open_for_notes(tmp_path)) as database:

        def counted():
            wanted = ListPart(skip=20)
            listed = detections(database, wanted, ClipFinder(database, tmp_path))
            totals = {
                summary(database, HistoryFilter())["species"][0]["total"],
                site_totals(database)["meadow"][LABEL],
                len(events(tmp_path)),
                database.execute(
                    "SELECT count(*) FROM results WHERE verdict IS NOT 'rejected'"
                ).fetchone()[0],
            }
            assert len(totals) == 1 and listed["detections"]
            return totals.pop()

        edits.review(database, 1, "confirmed")
        edits.apply_threshold(database, LABEL, 0.6)
        assert counted() == 31
        assert len(events(tmp_path, reviews="ignore")) == 60
        assert_totals_match_rows(tmp_path)
        edits.apply_threshold(database, LABEL, None)
        assert counted() == 60

        draw_sample(database, CLASS)
        members = read_validation(database, CLASS).sample.members
        for number, member in enumerate(members):
            fit = read_validation(database, CLASS).fit if number in (5, MIN_ANSWERS + 1) else None
            assert bool(fit) == (number == MIN_ANSWERS + 1)
            edits.review(database, member.event, "confirmed" if member.score >= 0.6 else "rejected")
        proposal = read_validation(database, CLASS).fit.propose(0.9)
    assert proposal.threshold.low <= 0.57 <= proposal.threshold.high and len(members) == 60
    assert proposal.n_discarded == round(100 * (proposal.threshold.middle - 0.3))


def test_a_running_station_takes_up_a_threshold(start_daemon, chorus, tmp_path):
    state, folder = tmp_path / "state", tmp_path / "in"
    write_song(folder / "20270501_060000.wav", chorus, length_s=20)
    (tmp_path / "c.toml").write_text('[[sources]]\ninput = "in"\nwatch = true\nsettle_s = 0')
    daemon = start_daemon("--config", tmp_path / "c.toml", "--state", state, "--threshold", 0.06)
    daemon.wait_for("ranking", lambda each: each["end_s"] == 20)
    status = daemon.wait_for("status", after=daemon.seq())
    first = daemon.messages("detection")
    weakest = min(first, key=lambda each: each["score"])
    with closing(open_for_notes(state)) as database:
        edits.apply_threshold(database, weakest["label"], weakest["score"] + 0.001)
    status = daemon.wait_for("status", after=daemon.wait_for("status", after=status["seq"])["seq"])
    write_song(tmp_path / "next.wav", chorus, length_s=20).rename(folder / "20270502_060000.wav")
    wait_until(lambda: len(exported(state, "--type", "effort")) == 2)
    daemon.wait_for("ranking", lambda each: each["end_s"] == 20, after=status["seq"])
    assert daemon.stop() == 0
    later = daemon.messages("detection")[len(first) :]
    dropped = Counter(each["label"] for each in first) - Counter(each["label"] for each in later)
    assert list(dropped) == [weakest["label"]]


@pytest.fixture(scope="module")
def under_quota(tmp_path_factory):
    """400 detections of one class and 40 clusters, with room for about 100 clips."""
    state = tmp_path_factory.mktemp("quota")
    with writing(state / "one", START) as scribe:
        scribe.detect(0)
    n_bytes = stored_clips(state / "one")[0].path.stat().st_size
    with writing(state, START, quota_bytes=100 * n_bytes) as scribe:
        for index in range(400):
            scribe.detect(10 * index)
            scribe.unit(10 * index + 5, index % 40 + 1)
    return state


def test_the_quota_leaves_a_fair_sample_and_the_newest(under_quota):
    kept = [each for each in stored_clips(under_quota) if each.label]
    assert len(kept) >= 70 and [each.offset_s for each in kept[-5:]] == list(range(3950, 4000, 10))
    with closing(open_for_notes(under_quota)) as database:
        candidates = read_population(database, CLASS).candidates
    quarters = np.bincount([event // 200 for event, _ in candidates])
    assert len(quarters) == 4 and quarters.min() > 0.6 * quarters.mean() and len(candidates) > 60
