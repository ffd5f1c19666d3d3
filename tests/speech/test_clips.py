"""Stored and served clips. What holds speech is known from where the voices were mixed in."""

import shutil
import signal
from contextlib import closing

import pytest
from playwright.sync_api import expect

from harken.audio.files import read_audio
from harken.audio.recent import Excerpt
from harken.store import edits
from harken.store.clip_batch import ClipBatch
from harken.store.clips import SPEECH_WITHHELD
from harken.store.database import open_for_notes, reading
from harken.store.screening import sites_keeping_speech
from harken.store.sounds import ClipFinder, stored_clips
from tests.speech.voices import TALK_S
from tests.support import content, exported, free_port, run_harken, wait_until

OPTIONS = ("--threshold", "0.2", "--timezone", "UTC")


def listen(state, *arguments):
    endpoint = f"tcp://127.0.0.1:{free_port()}"
    result = run_harken("listen", "--state", state, "--quiet", "--bind", endpoint, *arguments)
    assert result.returncode == 0, result.stderr
    return state


def talk_s(clip):
    """How much talk a clip holds; negative for its distance from the talk."""
    return min(clip.offset_s + clip.duration_s, TALK_S[1]) - max(clip.offset_s, TALK_S[0])


def spoken(clips):
    return [clip for clip in clips if talk_s(clip) > 0.5]


def quiet(clips):
    return [clip for clip in clips if talk_s(clip) < -1]


def all_sounds(state):
    with reading(state) as database:
        events = [event for (event,) in database.execute("SELECT id FROM events")]
        return ClipFinder(database, state).of_events(events)


@pytest.fixture(scope="module")
def guarded(garden_file, tmp_path_factory):
    return listen(tmp_path_factory.mktemp("guarded"), garden_file, *OPTIONS)


@pytest.fixture(scope="module")
def unguarded(garden_file, tmp_path_factory):
    return listen(tmp_path_factory.mktemp("unguarded"), garden_file, *OPTIONS, "--keep-speech")


@pytest.fixture
def unchecked(unguarded, tmp_path):
    """Clips as an earlier release left them: never checked, at a site with the default setting."""
    state = shutil.copytree(unguarded, tmp_path / "unchecked")
    with closing(open_for_notes(state)) as database:
        database.execute("UPDATE sites SET keep_speech = 0")
    return state


def test_no_clip_of_speech_is_stored_and_nothing_else_changes(guarded, unguarded):
    kept, everything = stored_clips(guarded), stored_clips(unguarded)
    assert {bool(clip.label) for clip in spoken(everything)} == {True, False}
    assert spoken(kept) == []
    assert set(guarded.glob("clips/*/*")) == {clip.path for clip in kept}
    assert (
        {clip.event for clip in quiet(kept)} >= {clip.event for clip in quiet(everything)} != set()
    )
    assert content(exported(guarded)) == content(exported(unguarded))
    assert exported(guarded, "--type", "effort") == exported(unguarded, "--type", "effort")
    assert {clip.refusal() for clip in spoken(all_sounds(guarded))} == {SPEECH_WITHHELD}


def test_a_clip_inside_a_clear_one_is_clear_but_a_longer_one_is_checked(garden_file, tmp_path):
    samples, rate_hz = read_audio(garden_file)
    clips = ClipBatch(None, tmp_path, quota_bytes=0, marked={})

    def holds_speech(start_s, end_s, *, channel=1, heard_s=None):
        first, stop = (round(each * rate_hz) for each in heard_s or (start_s, end_s))
        pieces = [samples[first:stop, 0]]
        return clips._holds_speech(Excerpt(pieces, start_s, rate_hz, pieces), (1, channel))

    talk_s = (TALK_S[0], TALK_S[0] + 4)
    assert not holds_speech(0, 5)
    assert not holds_speech(1, 5, heard_s=talk_s)  # these samples are not looked at
    assert holds_speech(1, 5, heard_s=talk_s, channel=2)
    assert holds_speech(2, 6, heard_s=talk_s)
    assert holds_speech(2, 6, heard_s=talk_s)


@pytest.mark.parametrize("options", [("--model", "humpback"), ("--species", "Parus major")])
def test_it_holds_for_any_model_and_species_list(garden_file, tmp_path, options):
    listen(tmp_path, garden_file, *options)
    assert spoken(all_sounds(tmp_path))
    assert spoken(stored_clips(tmp_path)) == []


def test_each_source_has_its_own_setting(garden_file, tmp_path):
    later = shutil.copy(garden_file, tmp_path / "20270502_060000.flac")
    (tmp_path / "harken.toml").write_text(
        f"[[sources]]\ninput = '{garden_file}'\nname = 'garden'\n"
        f"[[sources]]\ninput = '{later}'\nname = 'sea'\nkeep_speech = true\n"
    )
    state = listen(tmp_path / "state", "--config", tmp_path / "harken.toml")
    assert {clip.source for clip in spoken(stored_clips(state))} == {"sea"}


def test_the_setting_follows_a_folder_to_its_sites_and_can_be_taken_back(garden_file, tmp_path):
    (tmp_path / "cards/north/Data").mkdir(parents=True)
    shutil.copy(garden_file, tmp_path / "cards/north/Data")
    state = listen(tmp_path / "state", tmp_path / "cards", "--keep-speech")
    clip = max(stored_clips(state), key=talk_s)
    assert (clip.source, clip.site, clip.refusal()) == ("cards", "north", None)
    listen(state, tmp_path / "cards")
    assert max(stored_clips(state), key=talk_s).refusal() == SPEECH_WITHHELD


def test_a_reload_turns_the_guard_on_for_a_watched_folder(garden_file, tmp_path, start_daemon):
    config, inbox, state = tmp_path / "harken.toml", tmp_path / "inbox", tmp_path / "state"
    inbox.mkdir()
    source = "[[sources]]\ninput = 'inbox'\nwatch = true\nsettle_s = 0\n"
    config.write_text(f"{source}keep_speech = true\n")
    daemon = start_daemon("--config", config, "--state", state)
    wait_until(lambda: "publishing on" in daemon.log() and sites_keeping_speech(state))
    config.write_text(source)
    daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: not sites_keeping_speech(state))
    shutil.copy(garden_file, tmp_path / "new.flac").rename(inbox / "new.flac")
    wait_until(lambda: any(clip.offset_s > TALK_S[1] for clip in stored_clips(state)))
    assert spoken(stored_clips(state)) == []


def served(dashboard, clip):
    forms = ("picture", "sound", "download")
    return {dashboard.request(f"/api/clips/{clip.event}/{form}")[0] for form in forms}


def test_the_dashboard_cuts_no_speech_from_an_archive(garden_file, tmp_path, start_dashboard, page):
    analyze = ("analyze", garden_file, "--state", tmp_path, *OPTIONS)
    assert run_harken(*analyze).returncode == 0
    dashboard = start_dashboard("--state", tmp_path)
    detections = [clip for clip in all_sounds(tmp_path) if clip.label]
    assert set().union(*(served(dashboard, clip) for clip in spoken(detections))) == {404}
    assert served(dashboard, quiet(detections)[0]) == {200}
    label, withheld = spoken(detections)[0].label, {clip.event for clip in spoken(detections)}
    assert not withheld & {each["event"] for each in dashboard.get("review", label=label)["queue"]}

    page.set_viewport_size({"width": 1200, "height": 4000})  # pictures load once they are in view
    page.goto(f"{dashboard.url}/#history")
    row = page.get_by_role("listitem").filter(has_text=SPEECH_WITHHELD).first
    expect(row).to_be_visible(timeout=60_000)
    expect(row.get_by_text("Download")).to_have_count(0)

    assert run_harken(*analyze, "--keep-speech").returncode == 0
    assert served(dashboard, spoken(detections)[0]) == {200}


def test_the_dashboard_serves_no_speech_from_earlier_clips(unchecked, start_dashboard):
    dashboard, clips = start_dashboard("--state", unchecked), stored_clips(unchecked)
    assert served(dashboard, max(clips, key=talk_s)) == {404}
    assert served(dashboard, quiet(clips)[0]) == {200}


def test_earlier_speech_is_listed_and_then_removed_beside_a_daemon(unchecked, start_daemon):
    before = stored_clips(unchecked)
    loudest = max((clip for clip in before if clip.label), key=talk_s)
    with closing(open_for_notes(unchecked)) as database:
        edits.review(database, loudest.event, "confirmed")
    lost = shutil.copy(loudest.path, loudest.path.with_name("0123abcd-7.flac"))
    users_own = shutil.copy(loudest.path, loudest.path.with_name("interview.flac"))
    reviews = exported(unchecked, "--reviews", "only")
    daemon = start_daemon("--demo", "--state", unchecked)
    wait_until(lambda: len(all_sounds(unchecked)) > len(before))

    listed = run_harken("speech", "--state", unchecked)
    paths = {line.split("\t")[0] for line in listed.stdout.splitlines()}
    assert paths >= {str(clip.path) for clip in before if talk_s(clip) > 1} | {str(lost)}
    assert not paths & {str(clip.path) for clip in quiet(before)}
    assert all(clip.path.exists() for clip in before)

    removed = run_harken("speech", "--state", unchecked, "--remove")
    assert (removed.returncode, removed.stdout) == (0, listed.stdout)
    assert {str(clip.path) for clip in before if not clip.path.exists()} == paths - {str(lost)}
    assert (lost.exists(), users_own.exists()) == (False, True)
    assert exported(unchecked, "--reviews", "only") == reviews != []
    (after,) = (clip for clip in all_sounds(unchecked) if clip.event == loudest.event)
    assert (after.missing, after.verdict) == (SPEECH_WITHHELD, "confirmed")
    assert run_harken("speech", "--state", unchecked, "--remove").stdout == ""
    assert daemon.process.poll() is None


def test_a_source_that_keeps_speech_is_passed_over(unguarded):
    result = run_harken("speech", "--state", unguarded, "--remove")
    assert (result.returncode, result.stdout) == (0, "")
    assert "is set to keep speech" in result.stderr
