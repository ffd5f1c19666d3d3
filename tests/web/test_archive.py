"""An archive's detections are played from its original files, wherever those have gone."""

from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from harken.store.sounds import OUT_OF_REACH
from tests.outputs.stores import writing
from tests.store.rigs import analyse, events, write_song
from tests.support import run_harken, wait_until


def test_unplugged_cards_are_named_as_the_cause_and_found_again(
    chorus, start_dashboard, page, tmp_path
):
    state, cards = tmp_path / "state", tmp_path / "cards"
    write_song(cards / "wood/20270501_050000.wav", chorus, length_s=30)
    analyse(cards, state=state, timezone="UTC", threshold=0.2)
    dashboard = start_dashboard("--state", state)

    def expect_a_picture():
        wait_until(lambda: page.locator(".question img").evaluate("image => image.naturalWidth"))

    page.goto(f"{dashboard.url}/#review")
    expect_a_picture()
    with page.expect_response("**/api/verdict*"):
        page.keyboard.press("y")

    moved = cards.rename(tmp_path / "another disk")
    page.reload()
    expect(page.get_by_text(OUT_OF_REACH).first).to_be_visible()
    training = run_harken("train", state)
    assert training.returncode == 1 and OUT_OF_REACH in training.stderr.splitlines()[-1]

    analyse(moved, state=state, timezone="UTC", threshold=0.2)
    page.reload()
    expect_a_picture()
    assert len(events(state, reviews="only")) == 1


def test_an_archive_opens_on_history_and_misses_no_daemon(start_dashboard, page, tmp_path):
    state = tmp_path / "state"
    with writing(state, datetime.now(UTC) - timedelta(hours=2), file="card.wav") as scribe:
        scribe.detect(5)
        scribe.listen(0, 60)
    config = tmp_path / "harken.toml"
    config.write_text('state = "state"\n[[sources]]\ninput = "cards"\nwatch = true')
    archive, station = start_dashboard("--state", state), start_dashboard("--config", config)
    page.goto(archive.url)
    expect(page.get_by_text("1 detection in 60 s of listening")).to_be_visible()
    expect(page.locator("#health")).to_have_text("Archive")
    assert page.locator(".problem").count() == 0
    page.get_by_role("link", name="Live").click()
    expect(page.get_by_text("There is no live sound")).to_be_visible()

    # The same store, as that of a station which watches a folder.
    page.goto(station.url)
    expect(page.get_by_text("The station is not listening")).to_be_visible()
    page.goto("about:blank")
    wait_until(lambda: "is it running" in station.log())
    assert "is it running" not in archive.log()
