"""The survey report's charts and captions."""

import base64
import io
import re
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pytest
from PIL import Image

from harken.survey.activity import SurveyActivity
from harken.survey.precision import PrecisionFit, score_bins
from harken_offline.reports.survey import write_report
from harken_offline.reports.survey_charts import SurveyCharts, precision_chart
from tests.levels.planted import plant_levels
from tests.outputs.stores import writing
from tests.store.rigs import analyse, events, write_song
from tests.web.looks import report_flaws


def charts_of(hours_by_day, counts_by_day):
    """All listening is at 06:00."""
    days = [date(2025, 1, 1) + timedelta(n) for n in range(len(hours_by_day))]
    hours, counts = np.zeros((2, len(days), 24))
    hours[:, 6], counts[:, 6] = hours_by_day, counts_by_day
    return SurveyCharts(
        SurveyActivity(days, hours, {"tit": counts}, {"wood": hours.sum(axis=1)}, {})
    )


def painted_shares(chart):
    """Of each column of its first row."""
    png = base64.b64decode(chart.rows[0].picture.partition(",")[2])
    return (np.array(Image.open(io.BytesIO(png)))[:, :, 3] > 0).mean(axis=0)


def test_one_unheard_day_shows_among_seven_hundred():
    hours = np.ones(700)
    hours[333] = 0
    charts = charts_of(hours, hours)
    for chart in (charts.effort_by_site(), charts.season({"tit": "Tit"})):
        shares = painted_shares(chart)
        assert len(shares) <= 180
        assert np.flatnonzero(shares < 1).tolist() == [333 // charts.days_per_column]


def test_distant_visits_share_the_width_and_a_minute_sets_no_scale():
    hours, counts = np.zeros((2, 300))
    hours[[0, 2, 298, 299]], counts[[0, 299]] = [1, 1, 1, 1 / 60], [4, 3]
    chart = charts_of(hours, counts).season({"tit": "Tit"})
    assert painted_shares(chart).tolist() == [1, 0, 1, 1, 0.4]
    assert chart.scale.high == "4+ detections an hour"
    assert "2025-10-26" in [each.text for each in chart.across()]


def test_the_precision_chart_marks_the_threshold_on_its_own_axis():
    scores = np.linspace(0.2, 0.9, 60)
    fit = PrecisionFit(np.bincount(score_bins(scores)).astype(float), scores, scores > 0.5)
    chart = precision_chart(fit, 0.6)
    (position,) = [each.position for each in chart.x_ticks if each.text == "0.6"]
    assert chart.shapes[-1].path == f"M{position:.4f} 0V1"
    assert chart.upward()[-1].text == "100%"


def test_captions_keep_the_folder_and_the_page_has_no_flaw(tmp_path):
    start = datetime(2026, 5, 1, 4, tzinfo=UTC)
    plant_levels(tmp_path, start, n_minutes=3000, source="W" * 100)
    for folder in ("north", "south"):
        with writing(tmp_path, None, file=f"{folder}/1.wav") as scribe:
            scribe.detect(3, "Parmaj_call")
            scribe.finish(10)
    write_report(tmp_path, tmp_path / "report")
    html = (tmp_path / "report/index.html").read_text()
    for folder in ("north", "south"):
        assert f"meadow, channel 1, {folder}/1.wav at 3.0 s" in html
    assert report_flaws(html) == []


@pytest.mark.parametrize("name", ["20270501_060000.wav", "undated.wav"])
def test_a_site_that_did_not_listen_for_a_species_gets_no_zero(chorus, tmp_path, name):
    state = tmp_path / "state"
    analyse(write_song(tmp_path / "a" / name, chorus), state=state, timezone="UTC", threshold=0.1)
    label = events(state)[0].label
    for first_s, (site, option) in enumerate([("b", "exclude"), ("c", "species")], 1):
        song = write_song(tmp_path / site / name, chorus, first_s, length_s=2)
        analyse(song, state=state, timezone="UTC", threshold=1.0, **{option: [label]})
    write_report(state, tmp_path / "report")
    table = (tmp_path / "report/index.html").read_text().partition("Species by site</h2>")[2]
    row = table.partition(f">{events(state)[0].common_name}")[2].partition("</tr>")[0]
    assert re.findall(r'class="number">(.*?)<', row)[-2:] == ["\N{EN DASH}", "0"]
