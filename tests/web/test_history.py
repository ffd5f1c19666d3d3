"""History in a real browser, and through it the layer that every page is built on."""

import re
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from harken.store import edits
from harken.store.database import open_for_notes
from tests.outputs.stores import writing
from tests.support import wait_until
from tests.web.rigs import RunningDashboard, open_page

HOUR_S, DAY_S = 3600, 86_400
# Local midnight. A day later, Paris has the hour from 02:00 twice.
START = datetime(2025, 10, 24, 22, tzinfo=UTC)
FIRST_DAY = "#history?days=1&until=2025-10-25"
N_AT_DAWN, N_LATER = 5, 70

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    state = tmp_path_factory.mktemp("history")
    with writing(state, START, quota_bytes=0, file="card.wav") as scribe:
        scribe.listen(0, 12 * HOUR_S)
        scribe.listen(13 * HOUR_S, 13 * HOUR_S + 1)
        scribe.listen(DAY_S, DAY_S + 6 * HOUR_S)
        for index, score in enumerate([0.6, 0.95, 0.7, 0.85, 0.65]):
            scribe.detect(5 * HOUR_S + 60 * index, "Turmer_song", score)
        for index in range(N_LATER):
            scribe.detect(9 * HOUR_S + 60 * index, score=0.55)
        for hour in (2.5, 3.5):
            scribe.detect(DAY_S + hour * HOUR_S)
        scribe.listen(10 * DAY_S, 10 * DAY_S + 60)
        scribe.detect(10 * DAY_S + 1, "Turmer_song")
    with closing(open_for_notes(state)) as database:
        edits.review(database, 6, "confirmed")
        edits.review(database, 7, "relabelled", label="Parmaj_call")
    with RunningDashboard("--state", state, "--timezone", "Europe/Paris") as dashboard:
        yield f"{dashboard.url}/"


def rows(page):
    return page.locator(".detections li")


def choose(page, label, text):
    page.get_by_label(label, exact=True).select_option(label=text)


def test_what_sang_at_dawn_and_the_way_back(page, url):
    summary = page.get_by_text(re.compile("detections? in .* of listening"))
    page.goto(url + FIRST_DAY)
    expect(summary).to_have_text("75 detections in 12 h of listening")
    page.get_by_role("button", name="05:00 5 60 min").dblclick()
    expect(summary).to_have_text("5 detections in 60 min of listening")
    expect(page.locator("tbody tr")).to_have_text([re.compile("Common Blackbird.*5")])
    choose(page, "Order", "Best")
    expect(rows(page)).to_have_text([re.compile(f"Score 0.{n}") for n in (95, 85, 70, 65, 60)])
    choose(page, "Score", "0.8 or more")
    expect(summary).to_have_text("2 detections in 60 min of listening")
    expect(page.locator("tbody .figure")).to_have_text(["2"])
    page.reload()
    expect(rows(page)).to_have_count(2)
    for n_rows in (N_AT_DAWN, N_AT_DAWN, 20):
        page.go_back()
        expect(rows(page)).to_have_count(n_rows)
    page.go_forward()
    expect(page.get_by_text("25 Oct 2025 · 05:00 to 06:00 · Europe/Paris").first).to_be_visible()


def test_listening_is_told_apart_by_shape_and_words(page, url):
    page.goto(url + FIRST_DAY)
    hours = page.locator(".day-hours button")
    for hour, text in [(11, "11:00060 min"), (12, "12:00off"), (13, "13:0001 s")]:
        expect(hours.nth(hour)).to_have_text(text)
    page.goto(f"{url}#history?days=7&until=2025-10-31")
    cells = page.locator(".with-counts .cell")
    expect(cells.nth(5)).to_have_text("5")
    pattern = "cell => getComputedStyle(cell).backgroundImage.split('gradient').length"
    assert [cells.nth(hour).evaluate(pattern) for hour in (11, 12, 13)] == [1, 2, 3]

    page.goto(f"{url}#history?days=365&label=Turmer_song")
    bars = page.get_by_role("img", name="Common Blackbird (song) by day").locator("path").last
    widths, heights = zip(*re.findall(r"h([\d.]+)v-([\d.]+)", bars.get_attribute("d")), strict=True)
    assert (widths, heights) == (("0.84", "0.24"), ("20", "20"))  # a minute flattens no week


def test_the_repeated_hour_is_told_apart_in_the_stations_zone(browser, url):
    with open_page(browser, timezone_id="Asia/Tokyo") as page:
        page.goto(f"{url}#history?days=1&until=2025-10-26")
        times = [f"26 Oct 2025, 02:30:00 {zone} · meadow, channel 1" for zone in ("CET", "CEST")]
        expect(rows(page)).to_contain_text(times)
        expect(page.get_by_text("its cell for 02:00 holds 2 h")).to_be_visible()
        expect(page.get_by_text("Times are in Europe/Paris.")).to_be_visible()


def test_the_stations_zone_is_used_though_the_first_request_fails(page, url):
    page.route("**/api/station?*", lambda route: route.abort(), times=1)
    page.goto(url + FIRST_DAY)
    expect(rows(page).first).to_contain_text("10:09:00 CEST")


def test_the_list_drops_no_row_and_keeps_its_place(page, url):
    def top_row():
        script = "all => all.find(row => row.getBoundingClientRect().bottom > 1)?.dataset.place"
        return rows(page).evaluate_all(script)

    page.goto(url + FIRST_DAY)
    for n_rows in (40, 60):
        page.get_by_role("button", name="Show more").dblclick()
        expect(rows(page)).to_have_count(n_rows)
    places = rows(page).evaluate_all("all => all.map(row => Number(row.dataset.place))")
    assert places == list(range(75, 15, -1))
    page.locator('[data-place="30"]').evaluate("row => row.scrollIntoView()")
    place = top_row()
    wait_until(lambda: page.evaluate("location.hash").endswith(f"&at={place}"))
    page.evaluate("location.hash = '#check'")
    page.get_by_role("heading", name="Check").wait_for()
    for come_back in (page.go_back, page.reload):
        come_back()
        page.locator(".opened .detections").wait_for()
        assert top_row() == place
    bookmark = page.context.new_page()
    bookmark.goto(f"{url}{FIRST_DAY}&at=30")
    expect(bookmark.locator('[data-place="30"]')).to_be_in_viewport()


def test_answers_are_listed_by_their_kind(page, url):
    page.goto(f"{url}{FIRST_DAY}&show=confirmed")
    expect(rows(page)).to_have_text([re.compile("Confirmed")])
    choose(page, "Show", "Relabelled")
    expect(rows(page)).to_contain_text(["Great Tit (call) The model said Great Tit (song)"])


def test_days_are_typed_and_a_bookmark_keeps_them(page, url):
    page.goto(f"{url}#history")
    expect(page).to_have_url(f"{url}#history?days=7&until=2025-11-03")
    page.get_by_label("First day").press_sequentially("10102025", delay=60)
    expect(page.get_by_text("10 Oct 2025 to 3 Nov 2025").first).to_be_visible()
    page.get_by_role("button", name="Day", exact=True).click()
    expect(page.get_by_label("First day")).to_have_count(0)
    page.get_by_label("Last day").press_sequentially("03032026", delay=60)
    expect(page.get_by_text("meadow · 3 Mar 2026 · ").first).to_be_visible()


def test_a_bad_bookmark_gets_a_plain_message(page, url):
    for address, message in [
        ("history?days=many", "The address gives “many” for “days”, which is not possible."),
        ("history?until=2025-13-45", "The address gives “2025-13-45” for “until”"),
        ("history?source=moon", "There is no site called “moon”."),
        ("history?view=stars", "History has no such view."),
        ("story", "The dashboard has no page at this address."),
    ]:
        page.goto(f"{url}#{address}")
        expect(page.locator("main")).to_contain_text(message)


def test_late_and_failed_answers_never_stand_under_new_choices(page, url):
    held = []
    page.goto(url + FIRST_DAY)
    expect(rows(page)).to_have_count(20)
    page.route("**/api/history?*label=Parmaj_song*", lambda route: held.append(route))
    choose(page, "Species", "Great Tit (song)")
    expect(page.locator("section.card").first).to_have_css("opacity", "0")
    choose(page, "Species", "Common Blackbird (song)")
    expect(rows(page)).to_have_count(N_AT_DAWN)
    with page.expect_response("**/api/detections?*label=Parmaj_song*"):
        held[0].continue_()
    page.wait_for_timeout(200)
    assert rows(page).count() == N_AT_DAWN

    page.route("**/api/detections?*", lambda route: route.abort())
    expect(page.locator("#stale")).to_contain_text("This is how things stood at")
    choose(page, "Species", "All")
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    assert rows(page).count() == 0
    page.unroute("**/api/detections?*")
    expect(rows(page)).to_have_count(20)
    expect(page.locator("#stale")).to_be_empty()


def test_an_outage_shows_up_to_now_and_an_open_page_keeps_up(page, start_dashboard, tmp_path):
    start = datetime.fromtimestamp(time.time() // HOUR_S * HOUR_S, UTC) - timedelta(10)
    with writing(tmp_path, start, quota_bytes=0) as scribe:
        scribe.detect(5)
        scribe.listen(0, HOUR_S)
    page.goto(f"{start_dashboard('--state', tmp_path).url}/#history")
    expect(page.get_by_text("Nothing has been listened to since about")).to_be_visible()
    expect(page.get_by_role("button", name="Month")).to_have_attribute("aria-pressed", "true")
    expect(rows(page)).to_have_count(1)
    with writing(tmp_path, datetime.now(UTC) - timedelta(seconds=60), quota_bytes=0) as scribe:
        scribe.detect(5, "Turmer_song")
        scribe.listen(0, 60)
    expect(rows(page)).to_contain_text(["Common Blackbird"])
    expect(page.get_by_text("Nothing has been listened to")).to_have_count(0)
