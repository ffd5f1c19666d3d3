"""Every page can be read and used: by axe-core's rules, and on a phone with large text."""

from datetime import UTC, datetime, timedelta

import pytest

from harken.web.gallery import PAGE_CLUSTERS
from tests.levels.planted import plant_levels
from tests.outputs.stores import writing
from tests.web.looks import flaws, phone_with_large_text
from tests.web.rigs import RunningDashboard, open_page, press

START = datetime(2026, 5, 1, 4, tzinfo=UTC)
LONG_NAME = "W" * 100
DAY = "until=2026-05-01"
ADDRESSES = [
    "live",
    f"history?days=1&{DAY}&from_hour=4&to_hour=5",
    f"history?days=7&{DAY}",
    "history?view=sites",
    "history?view=levels&until=2026-05-02",
    "history?days=0",
    "clusters?page=1",
    "review",
    "search",
    "check",
    "check?label=Parmaj_song",
]


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    state = tmp_path_factory.mktemp("looks")
    plant_levels(state, START + timedelta(hours=18), n_minutes=240)
    with writing(state, START, source=LONG_NAME) as scribe:
        for index, label in enumerate(["Parmaj_song", "Parmaj_song", "Turmer_song"]):
            scribe.detect(10 * index, label, score=0.6 + index / 10)
        for cluster in range(1, PAGE_CLUSTERS + 2):
            scribe.unit(100 * cluster, cluster)
        scribe.listen(0, 3610)
    with RunningDashboard("--state", state, "--timezone", "UTC") as dashboard:
        dashboard.post("mark", mixture="m1", cluster=1, name=LONG_NAME)
        dashboard.post("verdict", event=5, verdict="relabelled", label=LONG_NAME)
        dashboard.post("sample", label="Parmaj_song")
        yield dashboard.url


@pytest.mark.parametrize("device", [open_page, phone_with_large_text])
def test_no_page_has_a_flaw(browser, url, device):
    found = {}
    with device(browser) as page:
        for address in ADDRESSES:
            page.goto(f"{url}/#{address}")
            page.locator("main > .opened").wait_for()
            assert page.get_by_role("alert").count() == address.endswith("days=0"), address
            found[address] = flaws(page)
        page.goto(f"{url}/#clusters?cluster=1&examples=1")
        page.get_by_label("Leave out").wait_for()
        found["examples"] = flaws(page)
        page.goto(f"{url}/#review")
        page.locator(".question").wait_for()
        press(page, "r")
        page.keyboard.type("Grate Tit\n")
        page.get_by_text("Did you mean").wait_for()
        found["a name"] = flaws(page)
        page.keyboard.press("Escape")
        conflict = {"status": 412, "json": {"error": f"someone has named it {LONG_NAME}"}}
        page.route("**/api/verdict?", lambda route: route.fulfill(**conflict))
        press(page, "y")
        page.get_by_text("Not saved yet").wait_for()
        found["a conflict"] = flaws(page)
    assert [(address, flaw) for address, each in found.items() for flaw in each] == []
