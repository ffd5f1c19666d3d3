"""Each edit is made once, replaces nobody's work unasked, and can be undone exactly."""

import random
import shutil
from contextlib import closing, suppress
from datetime import UTC, datetime

import pytest

from harken.errors import ConflictError, HarkenError
from harken.store import edits, examples
from harken.store.database import open_for_notes
from harken.store.detections import site_totals
from harken.store.edits import ClusterMark, Review
from harken.store.examples import TaughtSpan
from harken.store.journal import undo
from harken.store.labels import LabelNames, NameMatcher
from harken.store.model_classes import ModelClass, detections_by_model
from harken.store.naming import read_groups
from harken.store.samples import read_sample
from harken.store.sounds import ClipFinder, training_clips
from harken.survey.validation import draw_sample
from harken.web.gallery import GalleryFilter, gallery
from tests.outputs.stores import MIXTURE, NAMES, writing
from tests.store.rigs import assert_totals_match_rows, events
from tests.survey.planted import export, read_rows

DAWN = datetime(2027, 5, 1, 4, tzinfo=UTC)
LABEL = "Parmaj_song"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Events 1 to 5 are detections by `m`, 6 to 11 units of clusters 1 to 6, of which the CRP has
    merged the last two, and 13 to 17 detections by `other`.
    """
    state = tmp_path_factory.mktemp("edits") / "state"
    with writing(state, DAWN) as scribe:
        for index in range(5):
            scribe.detect(10 * index, score=0.5 + index / 10)
        for cluster in range(1, 7):
            scribe.unit(100 * cluster, cluster)
        scribe.merge(700, survivor=5, other=6)
        scribe.begin(DAWN, source="pond", model="other")
        for index in range(5):
            scribe.detect(10 * index, score=0.5 + index / 10)
    return state


@pytest.fixture
def state(original, tmp_path):
    return shutil.copytree(original, tmp_path / "state")


@pytest.fixture
def database(state):
    with closing(open_for_notes(state)) as database:
        yield database


def names(database, *clusters):
    return [read_groups(database).of(MIXTURE, each).name for each in clusters]


def contents(database):
    """Every table that an edit can reach, without the ids that mean nothing."""
    whole = ("annotations", "examples", "cluster_notes", "thresholds", "samples", "clips")
    queries = [f"SELECT * FROM {table}" for table in whole] + [
        "SELECT verdicts.event, review_time FROM verdicts LEFT JOIN annotations ON id = annotation",
        "SELECT * FROM tallies WHERE slots != zeroblob(length(slots))",
    ]
    return [
        sorted(repr(dict(row) | {"id": None}) for row in database.execute(query))
        for query in queries
    ]


def random_edit(database, sounds, chance):
    """Returns a function that makes it under a token."""
    one, other = chance.sample(range(1, 7), 2)
    name = chance.choice(["Gate", "gate", "Frog", "great tit (call)"])
    event = chance.choice([1, 2, 3, 6, 7, 13])
    verdict = chance.choice(["confirmed", "rejected", "relabelled", None])
    threshold, model = chance.choice([None, 0.6, 0.85]), chance.choice(["m", "other"])
    spans = [TaughtSpan(1, 1, at, at + 1, 2e3, 4e3, chance.random() < 0.7) for at in (0, 100 * one)]
    calls = [
        (edits.review, (event, verdict), {"label": name}),
        (edits.mark_cluster, (MIXTURE, one), {"name": name}),
        (edits.mark_cluster, (MIXTURE, one), {"name": chance.choice([name, ""])}),
        (edits.mark_cluster, (MIXTURE, one), {"noise": chance.random() < 0.5}),
        (edits.merge_clusters, (MIXTURE, one), {"into": other}),
        (edits.separate_cluster, (MIXTURE, one), {}),
        (edits.accept_examples, (MIXTURE, one, range(6, 12)), {}),
        (edits.apply_threshold, (LABEL, threshold), {"model_id": model}),
        (draw_sample, (ModelClass(LABEL, model),), {}),
        (examples.teach, (sounds, name, spans), {"overrule": True}),
        (examples.forget, (name,), {}),
    ]
    function, arguments, options = chance.choice(calls)
    return lambda token: function(database, *arguments, **options, token=token)


@pytest.mark.parametrize("seed", range(8))
def test_any_run_of_edits_is_undone_exactly_and_repeats_change_nothing(seed, state, database):
    chance, sounds = random.Random(seed), ClipFinder(database, state)
    done, sent, seen = [], [], set()
    for step in range(150):
        before, dice = contents(database), chance.random()
        if dice < 0.25 and done:
            token, earlier = done.pop()
            undo(database, token)
            assert contents(database) == earlier
            sent.append((lambda each: undo(database, each), token))
        elif dice < 0.4 and sent:
            request, token = chance.choice(sent)
            request(token)
            assert contents(database) == before
        else:
            request = random_edit(database, sounds, chance)
            try:
                request(str(step))
            except HarkenError as error:
                assert "marked differently" in str(error) and contents(database) == before
            else:
                done.append((str(step), before))
                sent.append((request, str(step)))
        seen.add(repr(before))
    assert len(seen) > 30
    assert_totals_match_rows(state)
    for token, earlier in reversed(done):
        undo(database, token)
        assert contents(database) == earlier


@pytest.mark.parametrize("seed", range(8))
def test_an_undo_out_of_turn_is_refused_whole_or_leaves_a_sound_store(seed, state, database):
    chance, sounds = random.Random(seed), ClipFinder(database, state)
    for step in range(40):
        with suppress(HarkenError):
            random_edit(database, sounds, chance)(str(step))
    n_refused = 0
    for (token,) in chance.sample(database.execute("SELECT token FROM edits").fetchall(), 30):
        before = contents(database)
        try:
            undo(database, token)
        except ConflictError:
            n_refused += 1
            assert contents(database) == before
        groups = read_groups(database)
        for member in range(1, 7):
            assert member in groups.of(MIXTURE, groups.of(MIXTURE, member).cluster).members
    assert 0 < n_refused < 30
    assert_totals_match_rows(state)


def test_a_second_person_is_told_and_replaces_nothing(state, database):
    spans = [TaughtSpan(1, 1, 0, 1, 2e3, 4e3, True)]
    sounds = ClipFinder(database, state)
    edits.mark_cluster(database, MIXTURE, 1, name="Gate", seen=ClusterMark(), token="name")
    edits.review(database, 1, "rejected", seen=Review())
    edits.apply_threshold(database, LABEL, 0.7, seen=None)
    examples.teach(database, sounds, "Frog", spans)
    before = contents(database)
    for change, arguments, options, cause in [
        (edits.mark_cluster, (MIXTURE, 1), {"name": "Frog", "seen": ClusterMark()}, "“Gate”"),
        (edits.mark_cluster, (MIXTURE, 1), {"noise": True, "seen": ClusterMark()}, "“Gate”"),
        (
            edits.merge_clusters,
            (MIXTURE, 2),
            {"into": 1, "seen": (ClusterMark(), ClusterMark())},
            "“Gate”",
        ),
        (edits.accept_examples, (MIXTURE, 1, [6]), {"seen": ClusterMark("Frog")}, "“Gate”"),
        (edits.review, (1, "confirmed"), {"seen": Review()}, "rejected this clip"),
        (edits.apply_threshold, (LABEL, 0.8), {"seen": None}, "0.7"),
        (examples.teach, (sounds, "frog", [spans[0]._replace(is_match=False)]), {}, "opposite"),
    ]:
        with pytest.raises(ConflictError, match=cause):
            change(database, *arguments, **options)
    # One who agrees has changed nothing, so their undo takes nothing from the first.
    edits.review(database, 1, "rejected", seen=Review(), token="same")
    undo(database, "same")
    assert contents(database) == before

    edits.mark_cluster(database, MIXTURE, 1, name="Frog", seen=ClusterMark("Gate"))
    with pytest.raises(ConflictError, match="changed again"):
        undo(database, "name")
    edits.mark_cluster(database, MIXTURE, 1, name="", token="removal")
    edits.mark_cluster(database, MIXTURE, 2, name="Door")
    edits.merge_clusters(database, MIXTURE, 2, into=1)
    with pytest.raises(ConflictError, match="changed again"):
        undo(database, "removal")
    assert names(database, 1, 2) == ["Door", "Door"]


def test_a_name_outlasts_a_noise_mark_and_stays_with_its_cluster(database):
    edits.mark_cluster(database, MIXTURE, 1, name="Gate")
    edits.mark_cluster(database, MIXTURE, 1, noise=True)
    assert names(database, 1) == [None]
    edits.mark_cluster(database, MIXTURE, 1, noise=False)
    edits.merge_clusters(database, MIXTURE, 1, into=2)
    assert names(database, 1, 2) == ["Gate", "Gate"]
    edits.mark_cluster(database, MIXTURE, 2, name="Door")
    edits.separate_cluster(database, MIXTURE, 1)
    assert names(database, 1, 2) == ["Door", None]


def test_a_change_of_capitals_is_saved_wherever_the_name_is_used(state, database):
    for cluster, name in ((1, "tree frog"), (2, "TREE FROG")):
        edits.mark_cluster(database, MIXTURE, cluster, name=name)
    edits.review(database, 1, "relabelled", label="Tree-frog")
    assert names(database, 1, 2) == ["tree frog"] * 2
    edits.mark_cluster(database, MIXTURE, 1, name="Tree Frog")
    assert names(database, 1, 2) == ["Tree Frog"] * 2 and events(state)[0].label == "Tree Frog"


@pytest.mark.parametrize(
    ("typed", "label", "candidates"),
    [
        ("turdus  MERULA", "Turmer_song", None),
        ("Eurasian Blackbird", "Turmer_song", None),
        ("Sylvia undata", "Sylund_song", None),
        ("great tit call", "Parmaj_call", None),
        ("GATE", "Gate", None),
        ("Great Tit", None, {"Parmaj_song", "Parmaj_call"}),
        ("Parus major", None, {"Parmaj_song", "Parmaj_call"}),
        ("Blackbird", "Blackbird", {"Turmer_song"}),
        ("Blackbrd", "Blackbrd", {"Turmer_song"}),
        ("Parus mayor", "Parus mayor", {"Parmaj_song", "Parmaj_call"}),
        ("Gates", "Gates", {"Gate"}),
        ("Type 2", "Type 2", set()),
    ],
)
def test_what_a_typed_species_matches(typed, label, candidates):
    classes = [*NAMES, ("Sylund_song", "Curruca undata", "Dartford Warbler")]
    matcher = NameMatcher(map(LabelNames._make, classes), ["Gate", "Type 1", "Great Tit"])
    match = matcher.match(typed, suggest=True)
    assert (match.is_ambiguous, match.is_new) == (not label, bool(label) and candidates is not None)
    assert (match.label, set(match.candidates)) == (label or typed, candidates or set())


def test_later_units_are_neither_learnt_nor_exported_as_checked_until_accepted(state, database):
    def checked():
        learnt = [each.event for each in training_clips(state, n_archived=0) if each.cluster == 1]
        card = gallery(database, GalleryFilter(cluster=1), ClipFinder(database, state))["clusters"][
            0
        ]
        units = [(e.start_s, e.name, e.verdict) for e in events(state, "cluster", reviews="only")]
        return learnt, card["n_new"], units

    edits.mark_cluster(database, MIXTURE, 1, name="Gat")
    with writing(state, DAWN) as scribe:
        scribe.unit(800, 1)
        scribe.unit(900, 1)
    edits.mark_cluster(database, MIXTURE, 1, name="Gate")
    assert checked() == ([6], 2, [(100, "Gate", "confirmed")])
    edits.review(database, 6, "rejected")
    edits.accept_examples(database, MIXTURE, 1, [18])
    assert checked() == ([6, 18], 1, [(800, "Gate", "confirmed")])


def test_a_table_counts_a_cluster_as_its_card_does(state, database, tmp_path):
    cards = gallery(database, GalleryFilter(), ClipFinder(database, state))["clusters"]
    assert export(state, "--type", "cluster", "-o", tmp_path / "units.csv") == 0
    rows = read_rows(tmp_path / "units.csv")
    numbers = [int(row["cluster"]) for row in rows if row["type"] == "cluster"]
    assert {card["cluster"]: card["n_units"] for card in cards} == {
        each: numbers.count(each) for each in numbers
    }
    assert cards[0]["joined"] == [{"cluster": 6, "n_units": 1}]


def test_a_threshold_and_a_sample_belong_to_one_model(state, database):
    edits.apply_threshold(database, LABEL, 0.8, model_id="m")
    assert [site_totals(database)[site][LABEL] for site in ("meadow", "pond")] == [2, 5]
    assert [each.model for each in events(state)] == ["m"] * 2 + ["other"] * 5
    assert database.execute("SELECT count(label) FROM results").fetchone()[0] == 7
    assert_totals_match_rows(state)
    draw_sample(database, other := ModelClass(LABEL, "other"))
    assert {each.event for each in read_sample(database, other).members} == set(range(13, 18))
    assert detections_by_model(database, LABEL)["other"] == 5
    assert not read_sample(database, ModelClass(LABEL, "m"))
