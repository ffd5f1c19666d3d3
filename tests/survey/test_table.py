"""`export --format survey`."""

from collections import Counter
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, logit

from harken.cli import main
from harken.store.sites import Site
from harken.survey.table import MAX_UNDETECTED_CLASSES
from tests.store.rigs import analyse, events, write_song
from tests.survey.planted import (
    NAMES,
    apply_threshold,
    cells,
    export,
    planting,
    review,
    settings_for,
    survey,
)

MAY = datetime(2027, 5, 1, 4, tzinfo=UTC)
DAY = timedelta(1)


def test_zeros_gaps_and_names_are_as_documented(tmp_path):
    with planting(tmp_path, Site("=moor", timezone="UTC+2"), Site("wood")) as planter:
        owls = settings_for("owl")
        planter.record("=moor", MAY, 90, [(5, "owl"), (30, "owl")], owls)
        planter.record("=moor", MAY + 2 * DAY, 600, settings=owls)
        planter.record("wood", MAY + DAY, 60, settings=owls)
    survey(tmp_path)
    owl = "owl,Strix aluco,Tawny Owl"
    assert (tmp_path / "survey.csv").read_text().splitlines() == [
        "site,date,label,scientific_name,common_name,detections,minutes_listened",
        f"'=moor,2027-05-01,{owl},2,1.5",
        f"'=moor,2027-05-02,{owl},,0",
        f"'=moor,2027-05-03,{owl},0,10",
        f"wood,2027-05-01,{owl},,0",
        f"wood,2027-05-02,{owl},0,1",
        f"wood,2027-05-03,{owl},,0",
    ]


@pytest.mark.parametrize("seed", range(12))
def test_it_equals_a_count_made_minute_by_minute(seed, tmp_path):
    """Across changes of the clocks, with other species lists, answers, thresholds and ranges."""
    random = np.random.default_rng(seed)
    # Lord Howe's clocks move by half an hour, and Santiago's at midnight.
    zones = ("Europe/Paris", "Australia/Lord_Howe", "Asia/Kathmandu", "America/Santiago")
    sites = [Site(zone, timezone=zone) for zone in zones]
    first = datetime(*[(2027, 3, 25), (2027, 4, 1), (2027, 9, 2)][seed % 3], tzinfo=UTC)
    since, until = (first + timedelta(minutes=int(m)) for m in np.sort(random.integers(0, 9000, 2)))
    since, until = (since if seed & 1 else None), (until if seed & 2 else None)
    reviews = "ignore" if seed >= 8 else "apply"

    minutes, detections, answers = Counter(), Counter(), []
    with planting(tmp_path, *sites) as planter:
        for site in sites * 4:
            start = first + timedelta(minutes=int(random.integers(7000)))
            labels = [NAMES, ["owl"], ["wren", "tit"]][random.integers(3)]
            n_minutes = int(random.integers(1, 3000))
            calls = {m: str(random.choice(list(labels))) for m in random.choice(n_minutes, 30)}
            heard = [(60.0 * minute, label) for minute, label in calls.items()]
            ids = planter.record(site.name, start, 60 * n_minutes, heard, settings_for(*labels))
            for event, minute in list(zip(ids, calls, strict=True))[:6]:
                answers.append((event, str(random.choice(["", *labels]))))
                calls[minute] = answers[-1][1] if reviews == "apply" else calls[minute]
            if seed in (2, 3, 4, 7):  # a threshold will be applied over the tits' scores
                calls |= {m: "" for m in list(calls)[6:] if calls[m] == "tit"}
            for minute in range(n_minutes):
                time = start + timedelta(minutes=minute)
                if (since or time) <= time < (until or time + DAY):
                    place = (site.name, time.astimezone(site.zone).date().isoformat())
                    minutes.update((*place, label) for label in labels)
                    detections[*place, calls.get(minute)] += 1
    for event, label in answers:
        review(tmp_path, event, "relabelled" if label else "rejected", label)
    if seed in (2, 3, 4, 7, 9):
        apply_threshold(tmp_path, "tit", 0.95)

    bounds = [f"--{n}={t.isoformat()}" for n, t in (("since", since), ("until", until)) if t]
    found = cells(survey(tmp_path, "--reviews", reviews, *bounds))
    assert {key: each for key, each in found.items() if each != (None, 0)} == {
        key: (detections[key], n) for key, n in minutes.items()
    }
    days = sorted({date.fromisoformat(day) for _, day, _ in minutes})
    assert len(found) == len(sites) * ((days[-1] - days[0]).days + 1) * len(NAMES)


def test_a_relabelled_sound_counts_where_the_model_could_not_report_it(tmp_path):
    with planting(tmp_path) as planter:
        (event,) = planter.record("pond", MAY, 120, [(5, "owl")])
        planter.record("pond", MAY + DAY, 60)
    review(tmp_path, event, "relabelled", "frog")
    found = cells(survey(tmp_path, "--species", "frog", "--species", "Tawny Owl"))
    assert found == {
        ("pond", "2027-05-01", "frog"): (1, 2),
        ("pond", "2027-05-01", "owl"): (0, 2),
        ("pond", "2027-05-02", "frog"): (None, 0),
        ("pond", "2027-05-02", "owl"): (0, 1),
    }


def test_of_a_long_list_only_the_detected_or_named_get_rows(tmp_path):
    many = settings_for(*(f"class {n}" for n in range(MAX_UNDETECTED_CLASSES + 1)))
    with planting(tmp_path) as planter:
        planter.record("pond", MAY, 60, [(1, "class 1"), (5, "class 2")], many)

    def labels(*options):
        return {row["label"]: row["detections"] for row in survey(tmp_path, *options)}

    assert labels() == {"class 1": "1", "class 2": "1"}
    assert labels("--exclude", "class 1") == {"class 2": "1"}
    assert labels("--species", "class 7") == {"class 7": "0"}


def test_undated_recordings_are_named_and_a_reset_clock_adds_no_decades(tmp_path, caplog):
    with planting(tmp_path) as planter:
        planter.record("pond", MAY, 60)
        planter.record("pond", datetime(1970, 1, 1, 5, tzinfo=UTC), 60, [(5, "owl")])
        planter.record("barn", None, 90, [(5, "owl")])
    assert cells(survey(tmp_path, "--species", "owl")) == {
        ("barn", "1970-01-01", "owl"): (None, 0),
        ("barn", "2027-05-01", "owl"): (None, 0),
        ("pond", "1970-01-01", "owl"): (1, 1),
        ("pond", "2027-05-01", "owl"): (0, 1),
    }
    assert "1 recording(s) have no known time, so their 1.5 minutes" in caplog.text
    assert "their dates are UTC: pond" in caplog.text
    assert "no known time" in (tmp_path / "survey.csv.record.json").read_text()

    for refused in (["--since", "2030-01-01"], ["--type", "cluster"], ["--reviews", "all"]):
        assert export(tmp_path, "--format", "survey", *refused) != 0
    assert "nothing listened in this range" in caplog.text


def test_a_new_threshold_counts_what_export_lists(chorus, tmp_path):
    write_song(tmp_path / "wood/20270501_235950.wav", chorus, length_s=30)
    state = tmp_path / "state"
    analyse(tmp_path / "wood", state=state, timezone="Europe/Paris")
    totals = []
    for threshold in (0.1, 0.6):
        listed = events(state, rethreshold=lambda _, threshold=threshold: threshold)
        expected = Counter((f"2027-05-0{1 + (each.start_s >= 10)}", each.label) for each in listed)
        found = cells(survey(state, "--threshold", threshold))
        assert {key[1:]: n for key, (n, _) in found.items() if n} == expected
        totals.append(expected.total())
    assert totals[0] > totals[1]


def test_a_species_that_the_range_model_rules_out_gets_no_zero(birdnet, chorus, tmp_path):
    """Swifts spend May in Paris, but not January, and never visit Sydney."""
    for at_s, name in enumerate(("paris/20270110", "paris/20270520", "sydney/20270520")):
        write_song(tmp_path / f"{name}_120000.wav", chorus, at_s, length_s=3)
    sites = tmp_path / "sites.csv"
    sites.write_text("folder,latitude,longitude,timezone\nparis,49,2,UTC\nsydney,-34,151,UTC\n")
    command = [tmp_path / "paris", tmp_path / "sydney", "--sites", sites, "--model", birdnet]
    assert main(["analyze", *map(str, command), "--state", str(tmp_path / "state")]) == 0
    rows = survey(tmp_path / "state", "--species", "Apus apus")
    assert [(row["site"], row["date"]) for row in rows if row["detections"]] == [
        ("paris", "2027-05-20")
    ]


def plant_occupancy(state, occupancy, per_minute, *, n_sites=300, n_days=8):
    """Recorders miss a third of their days, and listen for 2 to 20 minutes on the others."""
    random = np.random.default_rng(0)
    with planting(state) as planter:
        for site in range(n_sites):
            is_occupied = random.random() < occupancy
            for day in np.flatnonzero(random.random(n_days) > 1 / 3):
                n_minutes = int(random.integers(2, 21))
                heard = np.flatnonzero(random.random(n_minutes) < per_minute * is_occupied)
                calls = [(60.0 * minute, "owl") for minute in heard]
                planter.record(f"site {site:03}", MAY + int(day) * DAY, 60 * n_minutes, calls)


def test_an_occupancy_model_recovers_planted_values(tmp_path):
    """The single-season model of MacKenzie and others (2002), with a chance for each minute."""
    plant_occupancy(tmp_path, 0.6, 0.025)
    table = np.array(list(cells(survey(tmp_path, "--species", "owl")).values()), float)
    detections, minutes = table.reshape(300, 8, 2).transpose(2, 0, 1)

    def cost(logits):
        occupancy, per_minute = expit(logits)
        missed = (1 - per_minute) ** minutes
        history = np.where(np.isnan(detections), 1, np.where(detections > 0, 1 - missed, missed))
        is_unheard = np.nansum(detections, axis=1) == 0
        return -np.log(occupancy * history.prod(axis=1) + (1 - occupancy) * is_unheard).sum()

    occupancy, per_minute = expit(minimize(cost, logit([0.3, 0.1]), method="Nelder-Mead").x)
    assert occupancy == pytest.approx(0.6, abs=0.07)
    assert per_minute == pytest.approx(0.025, rel=0.2)
    assert (np.nansum(detections, axis=1) > 0).mean() < 0.52  # the sites heard are too few
    assert np.array_equal(np.isnan(detections), minutes == 0)
