"""The pages in a real browser."""

import re
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from harken.outputs.store.labelled import stored_clips
from tests.outputs.stores import writing
from tests.support import wait_until
from tests.web.rigs import open_page

MARKUP = '<img src=x onerror="boom()">'
LONG = "W" * 100

expect.set_options(timeout=60_000)


@pytest.fixture
def state(tmp_path):
    with writing(tmp_path / "state", datetime(2027, 5, 1, 4, tzinfo=UTC), source=MARKUP) as scribe:
        for index, label in enumerate(["Parmaj_song", "Parmaj_song", "Turmer_song"]):
            scribe.detect(10 * index, label, score=0.6 + index / 10)
        for cluster in (1, 2, 3):
            scribe.unit(100 * cluster, cluster)
        scribe.listen(0, 3600)
    return tmp_path / "state"


def test_history_filters_plays_and_downloads(browser, start_dashboard, state, monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Kolkata")
    dashboard = start_dashboard("--state", state)
    with open_page(browser, timezone_id="America/Lima") as page:
        page.goto(f"{dashboard.url}/#history")
        expect(page.get_by_text("3 detections in 60 min of listening")).to_be_visible()
        page.get_by_label("Species", exact=True).select_option(label="Common Blackbird (song)")
        rows = page.locator(".detections li")
        expect(rows).to_have_count(1)
        page.reload()
        expect(rows).to_have_text(
            [re.compile(f"1 May 2027, 09:30:20 GMT.5:30 · {re.escape(MARKUP)}")]
        )
        clip = rows.get_by_label("Play")
        clip.press("Enter")
        wait_until(lambda: re.search(r"--played: [1-9]", clip.get_attribute("style") or ""))
        wait_until(lambda: clip.locator("img").evaluate("image => image.naturalWidth"))
        with page.expect_download() as download:
            rows.get_by_text("Download").click()
        assert download.value.path().read_bytes() == stored_clips(state)[2].path.read_bytes()
        rows.get_by_text("Review").click()
        expect(page.get_by_text("Is this Common Blackbird (song)?")).to_be_visible()


def test_every_page_fits_a_small_phone_in_the_dark(browser, dashboard):
    dashboard.post("mark", mixture="m1", cluster=1, name=LONG)
    dashboard.post("verdict", event=1, verdict="relabelled", label=LONG)
    with open_page(browser, viewport={"width": 320, "height": 600}, color_scheme="dark") as page:
        page.goto(dashboard.url)
        for name in ("History", "Clusters", "Review", "Live"):
            page.get_by_role("navigation").get_by_text(name).click()
            page.locator(f".{name.lower()} :is(button.clip, .scope)").first.wait_for()
            assert page.evaluate("document.documentElement.scrollWidth") == 320, name
        expect(page.locator("body")).to_have_css("background-color", "rgb(16, 21, 19)")
        page.get_by_label("Switch between light and dark").click()
        expect(page.locator("body")).to_have_css("background-color", "rgb(244, 245, 241)")


def test_live_from_signing_in_to_the_daemons_end(page, start_daemon, start_dashboard, tmp_path):
    daemon = start_daemon("--demo")
    dashboard = start_dashboard("--token-file", tmp_path / "token", endpoint=daemon.endpoint)
    page.goto(dashboard.url)
    page.get_by_label("Access token").fill((tmp_path / "token").read_text())
    page.keyboard.press("Enter")
    expect(page.locator(".ranking li")).to_have_count(5)
    expect(page.locator(".source")).to_contain_text("synthetic-demoListening")
    colours = """canvas => new Set(new Uint32Array(canvas.getContext("2d")
        .getImageData(canvas.width - 100, 100, 100, canvas.height - 130).data.buffer)).size"""
    wait_until(lambda: page.locator("canvas").evaluate(colours) > 50)
    daemon.stop()
    expect(page.get_by_text("The station has stopped")).to_be_visible()
    page.get_by_role("link", name="History").click()
    expect(page.get_by_text("Only the live view is available")).to_be_visible()
