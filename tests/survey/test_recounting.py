"""The survey table at a new threshold, against the detections that `export` lists at it."""

from collections import Counter
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from harken.store import recounting
from harken.store.sites import Site
from harken.window_scores import WindowScores
from tests.store.rigs import events
from tests.survey.planted import NAMES, apply_threshold, cells, planting, review, survey

MIDNIGHT = datetime(2027, 5, 2, tzinfo=UTC)


@pytest.mark.parametrize("seed", range(4))
def test_it_counts_what_export_lists(tmp_path, monkeypatch, seed):
    """With two channels, answers, an applied threshold, a range, and rows that split a stretch."""
    monkeypatch.setattr(recounting, "_ANALYSES_AT_ONCE", 2)
    monkeypatch.setattr(recounting, "_ROWS_AT_ONCE", 3)
    monkeypatch.setattr("harken.store.saving._WINDOWS_PER_ROW", 7)
    random, hop_s, answered = np.random.default_rng(seed), (1, 3)[seed % 2], []
    with planting(tmp_path, Site("a", timezone="UTC"), Site("b", timezone="UTC")) as planter:
        for site in "aabab":
            start = MIDNIGHT - timedelta(seconds=int(random.integers(200)))
            heard = [(at_s, str(random.choice(list(NAMES)))) for at_s in range(5, 200, 40)]
            answered += planter.record(site, start, 200, heard)
            last = planter.batch.entries[-1]
            planter.batch.scores[last.analysis, start.timestamp()] = [
                WindowScores.of(channel, at_s, at_s + 3, random.random(3) ** 4, 0.05)
                for at_s in range(0, 197, hop_s)
                for channel in (1, 2)
            ]
    for event in answered:
        verdict = str(random.choice(["confirmed", "rejected", "relabelled"]))
        review(tmp_path, event, verdict, "toad" if verdict == "relabelled" else "")
    apply_threshold(tmp_path, "tit", 0.8)
    (table := tmp_path / "thresholds.csv").write_text("label,threshold\nowl,0.2\nwren,0.7")
    own, since = {"owl": 0.2, "wren": 0.7}, MIDNIGHT - timedelta(seconds=50)
    for options, query in (
        ((), {}),
        (("--reviews", "ignore"), {"reviews": "ignore"}),
        (("--since", since.isoformat()), {"since": since}),
    ):
        listed = events(tmp_path, rethreshold=lambda each: own.get(each.label), **query)
        expected = Counter((each.site, f"{each.time:%F}", each.label) for each in listed)
        found = cells(survey(tmp_path, "--thresholds", table, *options))
        assert {key: n for key, (n, _) in found.items() if n} == expected
        if hop_s == 1 and not query:  # stretches are long then, so many have an answer
            assert "toad" in {each.label for each in listed}
