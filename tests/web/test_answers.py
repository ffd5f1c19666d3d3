"""Review, Check and Clusters in a real browser: answers are given once, and nothing is lost."""

from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from harken.store.clips import SPEECH_WITHHELD
from harken.store.sounds import stored_clips
from tests.outputs.stores import MIXTURE, writing
from tests.support import exported, run_harken, wait_until
from tests.web.rigs import name_cluster, open_page, press, settle

MARKUP = '<img src=x onerror="boom()">'
START = datetime(2027, 5, 1, 4, tzinfo=UTC)
BLACKBIRD = "Is this Common Blackbird (song)?"

expect.set_options(timeout=60_000)


@pytest.fixture
def state(tmp_path):
    """Review asks about event 5 first, and then about 1 to 4."""
    with writing(tmp_path / "state", START, source=MARKUP) as scribe:
        for index, label in enumerate(["Parmaj_song"] * 4 + ["Turmer_song"]):
            scribe.detect(10 * index, label, score=0.5 + index / 10)
        for cluster in (1, 2, 3):
            scribe.unit(100 * cluster, cluster)
        scribe.listen(0, 3600)
    return tmp_path / "state"


def answers(state):
    return {
        each.event: each.new_label or each.verdict for each in stored_clips(state) if each.verdict
    }


def units(state):
    return [(each.cluster, each.name, each.noise) for each in stored_clips(state) if each.cluster]


def click(page, name, within=None):
    settle(page)
    (within or page).get_by_role("button", name=name, exact=True).click()


def shows(page, text):
    expect(page.locator("body")).to_contain_text(text)
    settle(page)


def test_review_by_keyboard_alone(page, dashboard, state):
    page.goto(f"{dashboard.url}/#review")
    shows(page, BLACKBIRD)
    press(page, "n")
    shows(page, "score 0.50")
    page.reload()
    shows(page, "score 0.50")
    press(page, "u")
    shows(page, BLACKBIRD)
    assert not answers(state)

    page.keyboard.down("r")
    page.keyboard.down("r")  # held, so it must not be typed into the box
    page.keyboard.up("r")
    page.keyboard.type("Parus major\n")  # holds the keys for relabelling and more
    page.get_by_role("button", name="Great Tit (call)").press("Enter")
    shows(page, "Relabelled as “Great Tit (call)”.")
    press(page, "r")
    page.keyboard.type("Squeak\n")
    shows(page, "Relabelled as “Squeak”. That is a new name.")
    press(page, "r")
    page.keyboard.type("Comon Blackbird\n")
    page.get_by_role("button", name="Common Blackbird (song)").wait_for()
    page.keyboard.press("Escape")
    for key in "ssy":
        press(page, key)
    shows(page, "Only skipped clips are left")
    assert sorted(answers(state).values()) == ["Parmaj_call", "Squeak", "confirmed"]


def test_one_press_gives_one_answer_wherever_the_focus_is(page, dashboard, state):
    page.goto(f"{dashboard.url}/#review")
    page.get_by_role("button", name="Confirm").dblclick()
    shows(page, "score 0.50")
    press(page, "Space")
    assert answers(state) == {5: "confirmed"}
    for number, key in enumerate(("Enter", "n"), 2):  # Confirm still has the focus
        for _ in range(3):
            page.keyboard.down(key)
            settle(page)
        page.keyboard.up(key)
        assert len(answers(state)) == number

    menu = page.get_by_label("Species", exact=True)
    menu.focus()
    menu.select_option(label="Great Tit (song)")
    page.locator(".question").wait_for()
    press(page, "s")
    shows(page, "Skipped")
    expect(menu).to_have_value("Parmaj_song")

    # The answer is recorded, but its reply is lost.
    page.route("**/api/verdict?", lambda route: (route.fetch(), route.abort()), times=1)
    press(page, "y")
    shows(page, "cannot be reached")
    press(page, "y")
    shows(page, "Only skipped clips are left")
    assert len(answers(state)) == 4
    press(page, "u")
    shows(page, "Undone")
    assert len(answers(state)) == 3

    # With no clip on the page, no key answers.
    page.route("**/api/review?*", lambda route: route.abort())
    press(page, "s")
    shows(page, "This page cannot be shown")
    press(page, "y")
    settle(page)
    assert len(answers(state)) == 3


def test_an_edit_that_gets_no_reply_can_be_undone(page, dashboard, state):
    def lose_reply(path):
        page.route(f"**/api/{path}?", lambda route: (route.fetch(), route.abort()), times=1)

    page.goto(f"{dashboard.url}/#review")
    shows(page, BLACKBIRD)
    lose_reply("verdict")
    press(page, "y")
    shows(page, "cannot be reached")
    assert answers(state) == {5: "confirmed"}
    press(page, "u")
    shows(page, "Undone")
    assert not answers(state)
    press(page, "y")  # the same request again, which must now count as a new one
    shows(page, "score 0.50")
    assert answers(state) == {5: "confirmed"}

    held = []  # this request arrives only after it has been undone
    page.route("**/api/verdict?", lambda route: (held.append(route.request), route.abort()))
    press(page, "n")
    settle(page)
    press(page, "u")
    shows(page, "Undone")
    dashboard.post("verdict", **held[0].post_data_json)
    assert answers(state) == {5: "confirmed"}

    page.goto(f"{dashboard.url}/#clusters")
    lose_reply("mark")
    click(page, "Noise", page.get_by_label("Cluster 1", exact=True))
    shows(page, "did not confirm")
    assert (1, None, True) in units(state)
    click(page, "Take it back")
    shows(page, "Undone")
    assert (1, None, False) in units(state)


def test_a_phone_shows_missing_links_conflicts_and_all_its_buttons(browser, dashboard, state):
    with open_page(browser, viewport={"width": 360, "height": 640}) as page:
        page.goto(f"{dashboard.url}/#review?event=999")
        shows(page, "This detection is not in the store")
        expect(page.locator(".question")).to_have_count(0)
        click(page, "Review the others")
        shows(page, BLACKBIRD)
        dashboard.post("verdict", event=5, verdict="rejected")
        click(page, "Confirm")
        page.get_by_text("Someone else has rejected this clip").wait_for()
        page.get_by_role("button", name="Leave it as it is").click()
        shows(page, "already rejected")
        assert answers(state) == {5: "rejected"}
        click(page, "Confirm")
        shows(page, "Confirmed: Common Blackbird")
        expect(page.locator("#toast")).to_be_empty()
        click(page, "Undo")
        shows(page, "already rejected")


def test_clusters_are_named_merged_and_marked(page, dashboard, state):
    name_cluster(page, dashboard, 1, MARKUP)
    expect(page.get_by_role("heading", name=MARKUP)).to_be_visible()
    shows(page, "That is a new name.")
    click(page, "All")
    first, second, third = (page.get_by_label(f"Cluster {n}", exact=True) for n in (1, 2, 3))
    click(page, "Merge…", second)
    click(page, "Merge 2 into this", first)
    expect(first).to_contain_text("2 sounds")
    settle(page)
    first.get_by_role("button", name="Noise").dblclick()
    expect(first).to_contain_text("Not noise")
    assert units(state) == [(1, None, True), (1, None, True), (3, None, False)]
    click(page, "Not noise", first)
    shows(page, "no longer marked")
    click(page, "Noise", third)
    expect(third).to_contain_text("Not noise")
    assert units(state) == [(1, MARKUP, False), (1, MARKUP, False), (3, None, True)]

    click(page, "Undo")
    expect(third).not_to_contain_text("Not noise")
    click(page, "Separate cluster 2", first)
    with writing(state, START) as scribe:
        scribe.unit(500, 1)
        scribe.unit(600, 1)
    click(page, "Check 2 new examples", first)  # the page keeps up by itself
    page.reload()
    page.get_by_label("Leave out").first.check()
    page.get_by_role("button", name="Accept 1 new example").click()
    wait_until(lambda: not any(each.is_new for each in stored_clips(state)))
    assert list(answers(state).values()) == ["rejected"]
    assert units(state)[:3] == [(1, MARKUP, False), (2, None, False), (3, None, False)]


def test_a_typed_name_outlasts_other_cards_pages_and_people(page, dashboard, state):
    page.goto(f"{dashboard.url}/#clusters")
    first, second = (page.get_by_label(f"Name of cluster {n}", exact=True) for n in (1, 2))
    first.fill("Gate")
    click(page, "All examples", page.get_by_label("Cluster 3", exact=True))
    page.get_by_role("button", name="Close").click()
    dashboard.post("mark", mixture=MIXTURE, cluster=1, name="Door")
    second.fill("tree frog")
    second.press("Enter")
    shows(page, "Cluster 2 is now “tree frog”")
    second.fill("Tree Frog")
    second.press("Enter")
    shows(page, "Cluster 2 is now “Tree Frog”")
    click(page, "To name (1)")
    shows(page, "“Gate” is not saved yet for cluster 1")
    page.go_back()
    page.reload()
    expect(first).to_have_value("Gate")

    first.press("Enter")
    page.get_by_text("Someone else has named cluster 1 “Door”").wait_for()
    page.keyboard.press("Escape")
    shows(page, "Door")
    assert first.input_value() == "Gate" and units(state)[0][1] == "Door"
    click(page, "Save", page.get_by_label("Cluster 1", exact=True))
    click(page, "Name it “Gate” instead")
    shows(page, "Cluster 1 is now “Gate”")
    dashboard.post("mark", mixture=MIXTURE, cluster=1, name="Hinge")
    click(page, "Take it back")
    shows(page, "changed again since")
    click(page, "Take it back")
    expect(second).to_have_value("tree frog")
    assert [name for _, name, _ in units(state)] == ["Hinge", "tree frog", None]


def test_cards_keep_their_places_under_a_person(page, dashboard, state):
    cards = page.locator(".cluster h2")
    page.goto(f"{dashboard.url}/#clusters?order=recent")
    expect(cards).to_have_text(["Cluster 3", "Cluster 2", "Cluster 1"])
    cards.first.hover()
    with writing(state, START) as scribe:
        scribe.unit(500, 1)
        scribe.unit(600, 4)
    expect(cards).to_have_count(4)
    assert cards.all_inner_texts() == ["Cluster 3", "Cluster 2", "Cluster 1", "Cluster 4"]
    page.get_by_label("Order", exact=True).select_option(label="Newest")
    expect(cards).to_have_text(["Cluster 4", "Cluster 3", "Cluster 2", "Cluster 1"])


def test_a_headsets_pause_and_a_right_click_do_not_freeze_the_page(page, dashboard, state):
    page.add_init_script(
        "window.Audio = new Proxy(Audio, {construct: (kind) => (window.sound = new kind())})"
    )
    page.goto(f"{dashboard.url}/#history")
    page.evaluate("sound.loop = true")
    clip = page.locator("button.clip").first
    clip.click()
    wait_until(lambda: page.evaluate("sound.currentTime"))
    page.evaluate("sound.pause()")
    expect(clip).to_have_attribute("aria-pressed", "false")
    page.mouse.down(button="right")  # the browser's menu takes the release
    dashboard.post("verdict", event=5, verdict="rejected")
    expect(page.locator(".detections")).to_contain_text("Rejected")

    # Nor does a clip sound on once it has left the page.
    page.mouse.up(button="right")
    clip.click()
    wait_until(lambda: not page.evaluate("sound.paused"))
    page.get_by_label("Species", exact=True).select_option(label="Great Tit (song)")
    wait_until(lambda: page.evaluate("sound.paused"))


def test_a_clip_that_turns_out_to_be_withheld_can_only_be_skipped(page, dashboard, state):
    """An archive's audio is checked for speech only when it is first drawn."""
    refusal = {"status": 404, "json": {"error": SPEECH_WITHHELD}}
    page.route("**/api/clips/5/*", lambda route: route.fulfill(**refusal))
    page.goto(f"{dashboard.url}/#review")
    shows(page, SPEECH_WITHHELD)
    for key in "ynrs":
        press(page, key)
    settle(page)
    assert not answers(state)
    shows(page, "Skipped: Common Blackbird")


def test_relabelling_to_the_same_class_confirms(page, dashboard, state):
    page.goto(f"{dashboard.url}/#review")
    shows(page, BLACKBIRD)
    press(page, "r")
    page.keyboard.type("Turdus merula\n")
    shows(page, "Confirmed: Common Blackbird")
    assert answers(state) == {5: "confirmed"}


def test_check_can_leave_out_a_species_that_is_nearly_always_wrong(page, start_dashboard, tmp_path):
    with writing(tmp_path, START) as scribe:
        for index in range(60):
            scribe.detect(10 * index, score=round(0.5 + index / 200, 4) if index < 59 else 0.9999)
    dashboard = start_dashboard("--state", tmp_path)
    page.goto(f"{dashboard.url}/#check?label=Parmaj_song")
    click(page, "Draw a sample")
    shows(page, "0 of 0 answers")
    for event in range(11, 61):
        dashboard.post("verdict", event=event, verdict="confirmed" if event == 20 else "rejected")
    page.reload()
    shows(page, "No threshold is likely")
    assert len(exported(tmp_path)) == 11
    click(page, "Apply 1.00")
    shows(page, "Only the detections that you have confirmed now count")
    assert [each["seq"] for each in exported(tmp_path)] == [20]
    run_harken("report", "--state", tmp_path, "-o", tmp_path / "report")
    assert "only confirmed detections count" in (tmp_path / "report/index.html").read_text()


def test_check_proposes_a_fine_threshold_for_one_model(page, start_dashboard, tmp_path):
    with writing(tmp_path, START) as scribe:
        for index in range(60):
            scribe.detect(10 * index, score=round(0.99 + index / 6200, 4))
    dashboard = start_dashboard("--state", tmp_path)
    page.goto(f"{dashboard.url}/#check?label=Parmaj_song")
    click(page, "Draw a sample")
    shows(page, "0 of 0 answers")
    for event in range(1, 61):
        dashboard.post("verdict", event=event, verdict="confirmed" if event > 36 else "rejected")
    page.reload()
    threshold = dashboard.get("check", label="Parmaj_song")["sample"]["proposal"]["threshold"][1]
    assert 0.995 <= threshold <= 0.996  # those from 0.9958 up are right
    click(page, f"Apply {threshold}")
    shows(page, f"A threshold of {threshold} is applied")
    with writing(tmp_path, START, model="newer") as scribe:
        scribe.detect(0, score=0.6)
    page.goto(f"{dashboard.url}/#check?label=Parmaj_song")
    shows(page, "for m does not apply here")
    shows(page, "1 detection")
