"""From "Find more" to a class that the model detects."""

import json
import shutil
from contextlib import closing
from datetime import UTC, datetime
from urllib.parse import urlencode

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect

import harken
from harken.audio.files import read_audio
from harken.store.clips import SPEECH_WITHHELD
from harken.store.database import open_for_notes
from harken.store.examples import TaughtSpan, taught_clips, teach
from harken.store.sounds import ClipFinder
from tests.outputs.stores import writing
from tests.retrieval.scene import SWEEP_S, scene, write_scene
from tests.support import run_harken
from tests.web.looks import flaws, phone_with_large_text
from tests.web.rigs import open_page, press

RISING_S = [3.0, 31.0, 62.0, 88.0, 113.0, 145.0]
FALLING_S = [17.0, 46.0, 75.0, 130.0]
SPAN = {"recording": 1, "channel": 1, "start_s": 3, "end_s": 3.3, "low_hz": 2000, "high_hz": 4000}
MARKUP = "<b>Sweep</b>"

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def analysed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("search")
    write_scene(folder / "marsh/a.wav", RISING_S, FALLING_S, length_s=160)
    harken.analyze(folder / "marsh", state=folder / "state", keep_speech=True)
    return folder / "state"


@pytest.fixture
def state(analysed, tmp_path):
    return shutil.copytree(analysed, tmp_path / "state")


def test_answers_by_keyboard_become_a_class_that_is_detected(page, state, start_dashboard):
    dashboard = start_dashboard("--state", state)
    page.goto(f"{dashboard.url}/#search?{urlencode({'span': json.dumps(SPAN)})}")
    expect(page.get_by_role("button", name="Teach this")).to_be_disabled()
    for key, n_yes, n_no in [("n", 0, 1), ("u", 0, 0), *(("y", n, 0) for n in range(1, 6))]:
        press(page, key)
        expect(page.get_by_text(f"{n_yes} yes, {n_no} no")).to_be_visible()
    for n_no in range(1, 5):
        press(page, "n")
        expect(page.get_by_text(f"5 yes, {n_no} no")).to_be_visible()
    page.get_by_role("link", name="Clusters").click()
    # A page notes its defaults in the address, which `go_back` could take for its own arrival.
    page.locator(".clusters.opened").wait_for()
    page.go_back()
    expect(page.get_by_text("5 yes, 4 no")).to_be_visible()
    page.reload()
    expect(page.get_by_text("5 yes, 4 no")).to_be_visible()
    for _ in range(4):  # other people's searches take its place in memory
        dashboard.post("search", example={"span": SPAN})
    press(page, "t")
    page.get_by_label("Name of the class").fill(MARKUP)
    page.keyboard.press("Enter")
    expect(page.locator("#toast")).to_contain_text(
        f"“{MARKUP}” at the next harken train. That is a new"
    )
    taught = [each for each in taught_clips(state) if each.verdict == "confirmed"]
    assert sorted(round(each.offset_s + each.start_s) for each in taught) == RISING_S

    assert run_harken("train", state).returncode == 0
    (model,) = (state / "retrained").glob("*.harken")
    unheard = scene([10.0], length_s=40, seed=5)
    found = harken.analyze(unheard, rate_hz=22_050, model=model, species=MARKUP)
    assert [each.start_s < 10 < each.end_s < 20 for each in found] == [True]

    page.get_by_role("link", name="Search").click()
    page.get_by_label(f"Forget {MARKUP}").click()
    page.get_by_role("button", name="Forget them").click()
    expect(page.get_by_text("Taught from searches")).to_have_count(0)
    assert taught_clips(state) == []
    page.get_by_role("button", name="Undo").click()
    expect(page.get_by_text("6 yes, 4 no")).to_be_visible()


def test_a_cluster_is_an_example_and_a_drawn_box_replaces_it(page, state, start_dashboard):
    page.goto(f"{start_dashboard('--state', state).url}/#clusters")
    page.get_by_text("Find more").first.click()
    expect(page.get_by_text("Is this the same sound?")).to_be_visible()
    area = page.locator(".picker").bounding_box()
    for share, button in ((0.25, page.mouse.down), (0.75, page.mouse.up)):
        page.mouse.move(
            area["x"] + share * area["width"], area["y"] + share * area["height"], steps=3
        )
        button()
    page.wait_for_url("**/*box=*")
    drawn = page.locator(".outline").bounding_box()
    assert drawn["width"] / area["width"] == pytest.approx(0.5, abs=0.03)
    assert (drawn["y"] - area["y"]) / area["height"] == pytest.approx(0.25, abs=0.03)


def test_the_hits_have_no_flaw_on_a_desk_or_a_phone(browser, state, start_dashboard):
    url = f"{start_dashboard('--state', state).url}/#search?{urlencode({'span': json.dumps(SPAN)})}"
    for device in (open_page, phone_with_large_text):
        with device(browser) as page:
            page.goto(url)
            page.locator(".hits figure").first.wait_for()
            assert flaws(page) == []


def test_answers_that_contradict_each_other_give_no_model(tmp_path):
    """Every answer is about the very same sound."""
    soundfile.write(tmp_path / "a.wav", np.tile(scene([9.0], length_s=20), 10), 22_050)
    harken.analyze(tmp_path / "a.wav", state=(state := tmp_path / "state"))
    starts_s = range(9, 200, 20)
    spans = [TaughtSpan(1, 1, at, at + SWEEP_S, 2000, 4000, at < 120) for at in starts_s]
    with closing(open_for_notes(state)) as database:
        teach(database, ClipFinder(database, state), "Nothing", spans)
    result = run_harken("train", state)
    assert result.returncode == 3 and "Find more" in result.stdout + result.stderr
    assert not list(state.glob("retrained/*.harken"))


def test_bad_requests_are_refused(state, start_dashboard):
    dashboard = start_dashboard("--state", state)
    yes = [[1, 1, at_s, True] for at_s in RISING_S[1:4]]
    for path, body, cause in [
        ("search", {"event": 10**9}, b"no such sound"),
        ("search", {"span": SPAN | {"recording": 9}}, b"no such span"),
        ("search", {"span": SPAN | {"end_s": 100}}, b"no such span"),
        ("search", {"span": SPAN | {"channel": 2}}, b"no such channel"),
        ("search", {"span": SPAN, "box": [2, 1, 0, 9]}, b"after the start"),
        ("teach", {"answers": yes[:1], "name": "a"}, b"at least 3"),
        ("teach", {"answers": [*yes, [9, 1, 5, False]], "name": "a"}, b"no such span"),
        ("teach", {"answers": yes, "name": " "}, b"a name is"),
    ]:
        example = body if path == "search" else {"span": SPAN}
        status, content, _ = dashboard.request(f"/api/{path}", body=body | {"example": example})
        assert status == 400 and cause in content
    assert dashboard.request(f"/api/spans/sound?{urlencode(SPAN)}")[1].startswith(b"RIFF")


def test_speech_is_neither_an_example_nor_played(shared_data, tmp_path, start_dashboard):
    voice, rate_hz = read_audio(next(each for each in sorted(shared_data.glob("speech/**/*.opus"))))
    soundfile.write(tmp_path / "talk.wav", np.tile(voice, (2, 1)), rate_hz)
    harken.analyze(tmp_path / "talk.wav", state=tmp_path / "state")
    dashboard = start_dashboard("--state", tmp_path / "state")
    answers = [
        dashboard.request(f"/api/spans/{form}?{urlencode(SPAN)}")
        for form in ("sound", "picture", "download")
    ]
    for _, content, _ in [
        *answers,
        dashboard.request("/api/search", body={"example": {"span": SPAN}}),
    ]:
        assert json.loads(content) == {"error": SPEECH_WITHHELD}


def test_a_card_suggests_the_clusters_that_keep_it_company(tmp_path, start_dashboard):
    with writing(tmp_path / "state", datetime(2027, 5, 1, tzinfo=UTC)) as scribe:
        for bout in range(6):
            for cluster in (1, 2, 3):
                scribe.unit(100 * bout + 0.3 * cluster, cluster)
            for step in range(10):  # the third is heard all the time
                scribe.unit(100 * bout + 10 + 5 * step, 3)
    cards = start_dashboard("--state", tmp_path / "state").get("clusters")["clusters"]
    first = next(each for each in cards if each["cluster"] == 1)
    assert first["companions"] == [{"cluster": 2, "name": None}]
