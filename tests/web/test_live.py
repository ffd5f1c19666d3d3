"""The Live page in a real browser. The test publishes the daemon's messages, to time them."""

import re
import threading
import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pytest
import zmq
from playwright.sync_api import expect

from harken.messages import (
    Detection,
    Numbering,
    Ranking,
    Score,
    SourceStatus,
    Spectrogram,
    Status,
    encode,
)
from harken.web.station import MAX_STREAMS
from tests.outputs.stores import writing
from tests.support import wait_until
from tests.web.rigs import RunningDashboard

START = datetime(2027, 5, 1, 4, tzinfo=UTC)
BANDS_HZ = [1000.0, 2000.0, 4000.0, 8000.0]
TIT = {"label": "Parmaj_song", "scientific_name": "Parus major", "common_name": "Great Tit"}
LANE_Y, PICTURE_Y = 7, 150

expect.set_options(timeout=60_000)


class Announcer:
    """Sends a status five times a second, and whatever it is told to."""

    def __init__(self, sockets):
        self.states = {}
        self._sockets, self._numbering, self._lock = sockets, Numbering(), threading.Lock()
        for socket in sockets:
            socket.bind("tcp://127.0.0.1:*")
        self.endpoint, self._pictures = (each.last_endpoint.decode() for each in sockets)
        self._is_over = threading.Event()
        self._thread = threading.Thread(target=self._beat)
        self._thread.start()

    def stop(self):
        self._is_over.set()
        self._thread.join()

    def say(self, kind, source, start_s, end_s, *, file=None, **fields):
        when = {"time": START + timedelta(seconds=start_s), "time_source": "clock"}
        where = {"source": source, "site": source, "file": file, "channel": 1}
        self._send(kind(**when, **where, start_s=start_s, end_s=end_s, model="m", **fields))

    def draw(self, source, start_s, end_s, **options):
        levels = bytes([200]) * 10 * len(BANDS_HZ)
        self.say(Spectrogram, source, start_s, end_s, bands_hz=BANDS_HZ, levels=levels, **options)

    def detect(self, source, start_s, end_s, **options):
        peak = {"peak_start_s": start_s, "peak_end_s": end_s, "score": 0.9}
        self.say(Detection, source, start_s, end_s, **TIT, **peak, **options)

    def _send(self, message):
        with self._lock:
            self._numbering.stamp(message)
            socket = self._sockets[isinstance(message, Spectrogram)]
            socket.send_multipart([message.topic.encode(), encode(message)])

    def _beat(self):
        while not self._is_over.wait(0.2):
            sources = [SourceStatus(source=k, state=v, channels=1) for k, v in self.states.items()]
            now = datetime.now(UTC)
            self._send(Status(time=now, state="ok", sources=sources, spectrograms=self._pictures))


@pytest.fixture(scope="module")
def station(tmp_path_factory):
    """Its store has clips of seconds 10 and 20, and of no other time."""
    state = tmp_path_factory.mktemp("live")
    with writing(state, START) as scribe:
        scribe.detect(10)
        scribe.detect(20, "Turmer_song")
        scribe.listen(0, 60)
    with zmq.Context() as context, ExitStack() as stack:
        announcer = Announcer([stack.enter_context(context.socket(zmq.PUB)) for _ in range(2)])
        stack.callback(announcer.stop)
        options = ("--state", state, "--timezone", "UTC")
        with RunningDashboard(*options, endpoint=announcer.endpoint) as dashboard:
            yield announcer, dashboard


@pytest.fixture
def announcer(station):
    station[0].states = {"meadow": "listening", "pond": "listening"}
    return station[0]


@pytest.fixture
def dashboard(station, announcer):
    wait_until(lambda: len((station[1].get("station")["status"] or {}).get("sources", [])) == 2)
    return station[1]


def is_painted(page, share, y):
    """Whether anything brighter than the background lies this far across the picture."""
    script = """(canvas, [share, y]) => canvas.getContext("2d")
        .getImageData(share * canvas.width, y, 1, 1).data.some((value, i) => i < 3 && value > 99)"""
    return page.locator("canvas").evaluate(script, [share, y])


def show_sound(page, announcer, source, end_s, **options):
    """Messages are lost until the page has subscribed, so this one is repeated until it is seen."""

    def is_seen():
        announcer.draw(source, 0, end_s, **options)
        time.sleep(0.3)
        return is_painted(page, 0.99, PICTURE_Y)

    wait_until(is_seen)


def test_a_picture_is_only_ever_under_its_own_name(page, announcer, dashboard):
    page.goto(dashboard.url)
    expect(page).to_have_url(f"{dashboard.url}/#live?source=meadow")
    show_sound(page, announcer, "meadow", 12)
    page.get_by_role("button", name="Pause").click()
    expect(page.get_by_text("Paused. The sound up to")).to_contain_text("meadow, channel 1")
    page.get_by_label("Source", exact=True).select_option("pond, channel 1")
    expect(page.get_by_text("Waiting for sound")).to_be_visible()
    wait_until(lambda: not is_painted(page, 0.99, PICTURE_Y))

    show_sound(page, announcer, "pond", 12)
    announcer.say(Ranking, "pond", 0, 3, species=[Score(**TIT, score=0.4)])
    announcer.detect("pond", 1, 2)
    expect(page.locator(".ranking li")).to_have_count(1)
    latest = page.locator("section", has_text="Latest detections")
    expect(latest).to_contain_text("1 May 2027, 04:00:01 UTC · pond, channel 1")
    announcer.states = {"meadow": "listening", "pond": "absent"}
    expect(page.locator(".overlay")).to_have_text("pond: Not found")
    assert page.locator(".ranking li").count() == 0
    announcer.states = {"meadow": "listening"}
    expect(page.locator(".overlay")).to_contain_text("The station has no source called “pond”")


def test_a_files_bars_end_with_its_own_sound(page, announcer, dashboard):
    page.goto(dashboard.url)
    show_sound(page, announcer, "meadow", 10, file="a.wav")
    announcer.detect("meadow", 2, 50, file="a.wav")  # of which only 10 s were drawn
    announcer.draw("meadow", 0, 10, file="b.wav")
    expect(page.locator(".under-scope")).to_contain_text("b.wav")
    wait_until(lambda: is_painted(page, 0.45, LANE_Y) and is_painted(page, 0.9, PICTURE_Y))
    wait_until(lambda: not is_painted(page, 0.9, LANE_Y))


def test_withheld_speech_is_grey_and_says_why(page, announcer, dashboard):
    def is_grey(share):
        script = """(canvas, [share, y]) => [...canvas.getContext("2d")
            .getImageData(share * canvas.width, y, 1, 1).data]"""
        red, _, blue, _ = page.locator("canvas").evaluate(script, [share, PICTURE_Y])
        return red > 80 and abs(red - blue) < 30

    page.goto(dashboard.url)
    show_sound(page, announcer, "meadow", 12)
    assert "withheld" not in page.locator(".under-scope").inner_text() and not is_grey(0.9)
    nothing = {"bands_hz": BANDS_HZ, "levels": bytes(40), "withheld": True}
    for start_s in range(12, 17):
        announcer.say(Spectrogram, "meadow", start_s, start_s + 1, **nothing)
    expect(page.locator(".under-scope")).to_contain_text("withheld, since someone may be speaking")
    wait_until(lambda: is_grey(0.9) and not is_grey(0.7))


def test_it_works_without_storage_and_after_a_failed_first_request(page, announcer, dashboard):
    page.add_init_script(
        "Object.defineProperty(window, 'localStorage', {get() { throw new DOMException('no') }})"
    )
    page.route("**/api/station?*", lambda route: route.abort(), times=1)
    page.goto(dashboard.url)
    expect(page.get_by_text("The station is out of reach")).to_be_visible()
    show_sound(page, announcer, "meadow", 12)
    page.get_by_label("Switch between light and dark").click()
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")


def test_a_view_too_many_is_told_why(page, announcer, dashboard):
    with ExitStack() as streams:
        while not dashboard.get("station")["refusal"]:
            streams.enter_context(dashboard.stream("meadow")).readline()
        page.goto(dashboard.url)
        expect(page.get_by_text(f"{MAX_STREAMS} live views are open already")).to_be_visible()
    show_sound(page, announcer, "meadow", 12)


def test_firsts_are_on_the_opening_page(page, dashboard):
    page.goto(dashboard.url)
    expect(page.locator(".headline")).to_contain_text("first ever at meadow: Common Blackbird")
    is_today = datetime.now(UTC).date() == START.date()  # a day that is still to come is not
    expect(page.locator(".firsts h2")).to_contain_text("today" if is_today else "on 1 May 2027")
    rows = page.locator(".firsts li")
    expect(rows).to_contain_text(["Blackbird (song) ★ First ever", "Great Tit (song) ★ First ever"])
    expect(rows.last).to_contain_text("1 May 2027, 04:00:10 UTC · meadow, channel 1")
    blackbird = dashboard.get("firsts")["of_day"][0]["event"]
    dashboard.post("verdict", event=blackbird, verdict="relabelled", label="Tractor")
    page.reload()
    expect(page.locator(".headline")).to_contain_text("first ever at meadow: Tractor")


def test_a_box_searches_audio_that_was_kept_and_explains_the_rest(page, announcer, dashboard):
    def drag(start_s, end_s):
        """The picture shows 56 pixels a second, and ends at second 14."""
        area = page.locator("canvas").bounding_box()
        left, right = (area["x"] + area["width"] - 56 * (14 - each) for each in (start_s, end_s))
        page.mouse.move(left, area["y"] + 140)
        page.mouse.down()
        page.mouse.move(right, area["y"] + 240, steps=3)
        page.mouse.up()

    page.goto(dashboard.url)
    expect(page.locator(".headline")).to_be_visible()
    show_sound(page, announcer, "meadow", 14)
    page.wait_for_timeout(2500)  # the picture glides to its end
    drag(3, 4)
    expect(page.get_by_text("The station has not kept this audio.")).to_be_visible()
    expect(page.get_by_role("button", name="Resume")).to_be_visible()
    expect(page.locator("main > [aria-busy=true]")).to_have_count(0)
    with page.expect_response("**/api/drawn?*") as answer:
        drag(10.2, 10.8)
    span = answer.value.json()["span"]
    assert (span["start_s"], span["end_s"]) == pytest.approx((10.2, 10.8), abs=0.05)
    assert span["low_hz"] < 3000 < span["high_hz"]
    expect(page).to_have_url(re.compile("#search.span="))
