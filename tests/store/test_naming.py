"""Names, merges and reviews: what they do to messages, to clips and to retraining's view."""

import shutil
from contextlib import closing
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harken import HarkenError
from harken.outputs.store.labelled import stored_clips
from harken.store import edits
from harken.store.clip_batch import EXAMPLES_PER_CLUSTER
from harken.store.database import open_for_notes
from harken.store.entries import Batch, Outdated
from harken.store.examples import TaughtSpan, teach
from harken.store.lock import reload_daemon
from harken.store.naming import Groups, Note
from harken.store.retraining import answers_digest
from harken.store.sounds import ClipFinder
from tests.outputs.stores import MIXTURE, writing
from tests.support import events_of, exported, wait_until

DAWN = datetime(2027, 5, 1, 4, tzinfo=UTC)


def edit(state, change, *arguments, **options):
    with closing(open_for_notes(state)) as database:
        change(database, *arguments, **options)


def mark(state, cluster, **marks):
    edit(state, edits.mark_cluster, MIXTURE, cluster, **marks)


def said(unit):
    return unit.cluster, unit.merged_from, unit.name, unit.noise


@pytest.fixture
def state(tmp_path):
    """Clusters 1 to 4, with a clip each."""
    with writing(tmp_path / "state", DAWN) as scribe:
        for cluster in range(1, 5):
            scribe.unit(10 * cluster, cluster)
    return tmp_path / "state"


def test_a_running_daemon_takes_up_a_name_and_keeps_it(start_daemon, tmp_path):
    state = tmp_path / "state"
    daemon = start_daemon("--demo", "--state", state)
    unit = daemon.wait_for("cluster")
    wait_until(lambda: (state / "clips").exists())
    edit(state, edits.mark_cluster, unit["mixture"], unit["cluster"], name="Wren <b>")
    # Every other cluster joins it, so that the test need not wait for this one to sing again.
    with closing(open_for_notes(state)) as database:
        database.execute("PRAGMA busy_timeout = 10000")
        rows = [
            (unit["mixture"], n, unit["cluster"]) for n in range(1, 300) if n != unit["cluster"]
        ]
        database.executemany("INSERT INTO cluster_notes VALUES (?, ?, NULL, 0, ?)", rows)
    named = daemon.wait_for("cluster", lambda each: each["name"] and each["merged_from"])
    assert (unit["name"], named["name"], named["cluster"]) == (None, "Wren <b>", unit["cluster"])

    assert reload_daemon(state)
    daemon.wait_for("status", lambda each: each["notices"] == ["reloaded birds"])
    assert daemon.stop() == 0 and not reload_daemon(state)
    assert exported(state, "--reviews", "ignore") == events_of(daemon.messages())
    assert start_daemon("--demo", "--state", state).wait_for("cluster")["name"] == "Wren <b>"


def test_marks_follow_the_crps_merges_through_restarts(state):
    mark(state, 1, name="Wren")
    mark(state, 3, noise=True)
    with writing(state, DAWN) as scribe:
        scribe.merge(0, survivor=2, other=1)
        scribe.merge(0, survivor=4, other=3)
        at_once = [said(scribe.unit(0, each)) for each in (2, 4)]
    with writing(state, DAWN) as scribe:
        assert [said(scribe.unit(0, each)) for each in (2, 4)] == at_once
    assert at_once == [(2, None, "Wren", False), (4, None, None, True)]
    assert {(each.cluster, each.name) for each in stored_clips(state)} == {(2, "Wren"), (4, None)}


def test_the_crp_cannot_rename_what_a_person_has_heard(state):
    mark(state, 1, name="Wren")
    mark(state, 2, name="Robin")
    with writing(state, DAWN) as scribe:
        scribe.merge(0, survivor=2, other=1)
        assert scribe.unit(0, 2).name == "Robin"
    assert [each.name for each in stored_clips(state)] == ["Wren", "Robin", None, None, "Robin"]
    with pytest.raises(HarkenError, match="marked differently"):
        edit(state, edits.merge_clusters, MIXTURE, 1, into=2)


def test_a_persons_merge_outlasts_the_crps_and_can_be_undone(state):
    mark(state, 2, name="Wren")
    edit(state, edits.merge_clusters, MIXTURE, 1, into=2)
    with writing(state, DAWN) as scribe:
        assert said(scribe.unit(0, 1)) == (2, 1, "Wren", False)
        scribe.merge(0, survivor=3, other=1)
        assert said(scribe.unit(5, 3)) == (2, 3, "Wren", False)
    edit(state, edits.separate_cluster, MIXTURE, 1)
    assert [(each.cluster, each.name) for each in stored_clips(state)][-2:] == [(3, None)] * 2


@given(st.permutations(range(1, 9)), st.lists(st.tuples(st.booleans(), st.integers(0, 99))))
def test_no_run_of_merges_loses_a_name(order, steps):
    notes, merges, live = {1: Note(MIXTURE, 1, "Wren", False, None)}, [], list(order)
    for by_person, pick in steps[:7]:
        groups, other = Groups(notes.values(), merges), live.pop()
        survivor = live[pick % len(live)]
        source, target = (groups.of(MIXTURE, each).cluster for each in (other, survivor))
        if not by_person:
            merges.append((MIXTURE, survivor, other))
        elif source != target:
            note = notes.get(source, Note(MIXTURE, source, None, False, None))
            notes[source] = note._replace(merged_into=target)
        groups = Groups(notes.values(), merges)
        assert groups.of(MIXTURE, other) is groups.of(MIXTURE, survivor)
        assert groups.of(MIXTURE, 1).name == "Wren"
        for number in order:
            group = groups.of(MIXTURE, number)
            assert group.cluster in group.members and (group.name is None) != (1 in group.members)


def test_names_outlast_the_loss_of_the_database(state):
    mark(state, 1, name="Wren")
    with writing(state, DAWN) as scribe:
        scribe.merge(0, survivor=2, other=1)
        wait_until(lambda: not scribe.store.pending_events())
        for path in state.glob("harken.sqlite*"):
            path.unlink()
        scribe.unit(0, 2)
    assert [each.name for each in stored_clips(state)] == ["Wren"]


def test_reviewed_clips_and_named_examples_outlast_the_quota(state):
    with writing(state, DAWN) as scribe:
        for at_s in (0, 10, 20):
            scribe.detect(at_s)
    named, _, _, _, reviewed, taken_back, _ = stored_clips(state)
    mark(state, 1, name="Wren")
    for clip, verdict in ((reviewed, "rejected"), (taken_back, "confirmed"), (taken_back, None)):
        edit(state, edits.review, clip.event, verdict)
    with writing(state, DAWN, quota_bytes=reviewed.path.stat().st_size + 100) as scribe:
        for index in range(EXAMPLES_PER_CLUSTER + 3):
            scribe.unit(10 * index, 1)
        scribe.detect(900)
    clips = stored_clips(state)
    assert [each.event for each in clips if each.event <= 7] == [named.event, reviewed.event]
    assert sum(each.name == "Wren" for each in clips) == 1 + EXAMPLES_PER_CLUSTER
    assert len(list(state.glob("clips/*/*"))) == len(clips)


def test_the_clips_of_rare_firsts_are_the_last_to_go(tmp_path):
    with writing(tmp_path / "one", DAWN) as scribe:
        scribe.detect(0)
    clip_bytes = stored_clips(tmp_path / "one")[0].path.stat().st_size

    def kept_s(firsts_by_s, *, room):
        with writing(tmp_path / "state", DAWN, quota_bytes=room * clip_bytes) as scribe:
            for at_s, first in firsts_by_s.items():
                scribe.detect(at_s, first=first)
        return [each.offset_s for each in stored_clips(tmp_path / "state")]

    common = dict.fromkeys(range(30, 200, 10))
    ever, year, recent, newest = kept_s({0: "ever", 10: "year", 20: "day"} | common, room=4)
    assert (ever, year, newest) == (0, 10, 190) and recent > 100
    assert kept_s({200: None}, room=2) == [0, 10]
    assert kept_s({210: "ever"}, room=2) == [0, 210]
    assert kept_s({220: None}, room=1) == [210]


def test_teaching_a_sound_is_a_new_answer_for_retraining(state):
    before = answers_digest([state])
    with closing(open_for_notes(state)) as database:
        span = TaughtSpan(1, 1, 0.0, 1.0, 2000.0, 4000.0, is_match=True)
        teach(database, ClipFinder(database, state), "Wren", [span])
    assert answers_digest([state]) != before


def test_a_review_outlives_its_file_and_reads_from_a_copy(tmp_path):
    state, copy = tmp_path / "state", tmp_path / "copy"
    with writing(state, DAWN, file="a.wav", key="a") as scribe:
        scribe.detect(7, score=0.6)
        scribe.unit(20, 1)
    edit(state, edits.review, 1, "relabelled", label=" great tit (CALL) ")
    with writing(state, DAWN, file="a.wav", key="a") as scribe:
        scribe.store.add(Batch([Outdated(scribe.analysis, [1, 2])]))
    shutil.copytree(state, copy)
    (clip,) = stored_clips(copy)
    assert (clip.label, clip.verdict, clip.new_label) == (
        "Parmaj_song",
        "relabelled",
        "Parmaj_call",
    )
    assert (clip.recording, clip.offset_s, clip.start_s, clip.end_s) == ("a.wav", 7, 0, 1)
    assert clip.path.is_relative_to(copy) and clip.time == DAWN.replace(second=7)
