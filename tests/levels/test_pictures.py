"""The long-term spectrogram and percentile spectra, against the minutes that they sum up."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from playwright.sync_api import expect

from harken.store.database import reading
from harken.survey.soundscape import PERCENTS, read_site_levels, read_soundscape
from harken_offline.reports.survey import write_report
from tests.levels.planted import plant_levels
from tests.levels.test_levels import write_hum
from tests.store.rigs import analyse, answer, events
from tests.web.rigs import RunningDashboard, chromium, open_page

START = datetime(2027, 5, 1, 4, tzinfo=UTC)
N_MINUTES = 20 * 1440
SITE = "<b>$reef$"


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    state = tmp_path_factory.mktemp("levels") / "state"
    levels_db = plant_levels(state, START, n_minutes=N_MINUTES, source=SITE)
    detections = events(state)
    answer(state, detections[2], "rejected")
    answer(state, detections[3], "relabelled", "Turmer_song")
    return state, levels_db


@pytest.mark.parametrize(("n_minutes", "per_column"), [(600, 1), (7 * 1440, 15), (19 * 1440, 60)])
def test_every_period_gives_what_its_minutes_do(planted, n_minutes, per_column):
    state, levels_db = planted
    start, minutes_db = START.timestamp() + 3600, levels_db[60 : 60 + n_minutes, 1:]
    with reading(state) as database:
        (track,) = read_site_levels(database)
        found = read_soundscape(database, track, (start, start + 60 * n_minutes))
        assert read_soundscape(database, track, (0, 1)) is None
    assert (found.column_s, found.measured_s) == (60 * per_column, 60 * n_minutes)
    powers = (10 ** (minutes_db / 10)).reshape(-1, per_column, minutes_db.shape[1])
    np.testing.assert_allclose(found.spectrogram_db, 10 * np.log10(powers.mean(1)), atol=0.001)
    exact_db = np.percentile(minutes_db, PERCENTS, axis=0, method="inverted_cdf")
    np.testing.assert_allclose(found.percentiles_db, exact_db, atol=0.251)
    assert sum(each.sum() for each in found.detections.values()) == n_minutes // 60 - 1
    first_hours = found.detections["Parmaj_song"][: 240 // per_column]
    assert np.flatnonzero(first_hours).tolist() == [1 // per_column, 181 // per_column]


def test_a_duty_cycle_is_not_drawn_as_stripes(tmp_path):
    for n in range(24):
        moment = START + timedelta(minutes=10 * n)
        write_hum(tmp_path / f"card/{moment:%Y%m%d_%H%M%S}Z.wav", 2, amplitudes=(0.1 + n / 100,))
    assert analyse(tmp_path / "card", state=tmp_path / "state", model="humpback", levels=True)
    with reading(tmp_path / "state") as database:
        found = read_soundscape(database, read_site_levels(database)[0])
    assert found.column_s == 900 and np.isfinite(found.spectrogram_db).any(axis=1).all()


def test_undated_and_uncalibrated_levels_are_kept_apart_and_reported(tmp_path):
    state, card = tmp_path / "state", tmp_path / "card"
    write_hum(card / "undated.wav", 61, amplitudes=(0.99,))
    write_hum(card / "20270501_040000Z.wav", 5, amplitudes=(0.01,))
    assert analyse(card, state=state, model="humpback", levels=True)
    later = write_hum(card / "20270501_050000Z.wav", 6)
    assert analyse(later, state=state, model="humpback", levels=True, sensitivity=100)
    with reading(state) as database:
        found = {each.title: read_soundscape(database, each) for each in read_site_levels(database)}
    assert {title: round(each.broadband_mean_db) for title, each in found.items()} == {
        "card": 77,
        "card, uncalibrated": -43,
        "card, uncalibrated, undated": -3,
    }
    write_report(state, tmp_path / "report")
    page = (tmp_path / "report/index.html").read_text()
    assert (
        page.count('label="Long-term spectrogram') == page.count('label="Percentile spectra') == 3
    )


def test_the_dashboard_draws_it_and_opens_a_day(planted):
    with (
        RunningDashboard("--state", planted[0]) as dashboard,
        chromium() as browser,
        open_page(browser) as page,
    ):
        page.goto(f"{dashboard.url}/#history?view=levels")
        page.get_by_role("heading", name=f"Long-term spectrogram of {SITE}").wait_for()
        expect(page.get_by_text("Great Tit (song): 118 detections")).to_be_visible()
        page.get_by_role("img", name="480 h measured").click()
        page.get_by_text("24 h measured. Each column is the mean square of 2 min").wait_for()
