"""What the pages are told, against stores whose content is known."""

import io
import tempfile
from collections import Counter
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from harken import HarkenError
from harken.store import edits
from harken.store.database import open_for_notes
from harken.store.labels import Labels
from harken.store.model_classes import detections_by_model
from harken.store.sounds import ClipFinder
from harken.web import media
from harken.web.check import CheckFilter, check_page
from harken.web.gallery import GalleryFilter, gallery
from harken.web.history import HistoryFilter, ListPart, detections, summary
from harken.web.review import QueueFilter, review_page
from tests.outputs.stores import MIXTURE, RATE_HZ, writing
from tests.store.rigs import analyse, write_song

# Paris and Lord Howe Island both change their clocks in the days that follow.
START = datetime(2027, 3, 27, tzinfo=UTC)
DAY_S = 86_400
TIT = "Parmaj_song"


def opened(state):
    return closing(open_for_notes(state))


def totals(page):
    return {each["label"]: each["total"] for each in page["species"]}


@settings(max_examples=12)
@given(
    st.lists(st.integers(0, 9 * DAY_S - 1), min_size=20, max_size=60),
    st.sampled_from(["UTC", "Europe/Paris", "Asia/Kathmandu", "Australia/Lord_Howe"]),
)
def test_days_and_hours_agree_with_counting_each_event(times_s, zone):
    with tempfile.TemporaryDirectory() as folder:
        with writing(Path(folder), START, quota_bytes=0) as scribe:
            for at_s in sorted(times_s):
                scribe.detect(at_s)
                scribe.listen(0, at_s + 1)
            scribe.listen(0, 9 * DAY_S)
        with opened(Path(folder)) as database:
            calendar = summary(database, HistoryFilter(zone=zone, days=12, until=date(2027, 4, 6)))[
                "calendar"
            ]

    def cell(at_s):
        local = (START + timedelta(seconds=at_s)).astimezone(ZoneInfo(zone))
        return 24 * calendar["days"].index(local.date()) + local.hour

    counts, quarters = Counter(map(cell, times_s)), Counter(map(cell, range(0, 9 * DAY_S, 900)))
    assert calendar["detections"] == [counts[each] for each in range(12 * 24)]
    assert calendar["hours"] == [quarters[each] / 4 for each in range(12 * 24)]


@settings(max_examples=10)
@given(
    st.integers(0, 23),
    st.integers(1, 24),
    st.sampled_from([0, 0.6, 0.8]),
    st.sampled_from(["Europe/Paris", "Asia/Kathmandu"]),
    st.sampled_from(["newest", "oldest", "best"]),
)
def test_any_hours_and_scores_count_and_list_the_same(scattered, first, last, score, zone, order):
    state, made = scattered
    query = {"zone": zone, "days": 6, "until": date(2027, 3, 31), "min_score": score}
    query |= {"from_hour": first, "to_hour": last}
    hours = range(first, last if last > first else last + 24)

    def is_wanted(each):
        local = (START + timedelta(seconds=each.at_s)).astimezone(ZoneInfo(zone))
        return each.score >= score and local.hour in [hour % 24 for hour in hours]

    wanted = list(filter(is_wanted, made))
    keys = {"newest": lambda e: -e.at_s, "oldest": lambda e: e.at_s, "best": lambda e: -e.score}
    with opened(state) as database:
        page = summary(database, HistoryFilter(**query))
        part = ListPart(**query, order=order, rows=500)
        rows = detections(database, part, ClipFinder(database, state))["detections"]
    assert totals(page) == Counter(each.counts_as for each in wanted if each.counts_as)
    assert [row["event"] for row in rows] == [e.event for e in sorted(wanted, key=keys[order])]


@pytest.fixture(scope="module")
def scattered(tmp_path_factory):
    """Detections over a change of the clocks, of which some are rejected or relabelled."""
    state, random = tmp_path_factory.mktemp("scattered"), np.random.default_rng(0)
    made = [
        SimpleNamespace(event=event, at_s=at_s, score=random.uniform(0.5, 1), counts_as=TIT)
        for event, at_s in enumerate(np.sort(random.uniform(0, 3 * DAY_S, 200)).tolist(), 1)
    ]
    with writing(state, START, quota_bytes=0) as scribe:
        for each in made:
            scribe.detect(each.at_s, score=each.score)
        scribe.listen(0, 3 * DAY_S)
    with opened(state) as database:
        for each in made[::5]:
            each.counts_as = "Turmer_song" if each.event % 2 else None
            verdict = "relabelled" if each.counts_as else "rejected"
            edits.review(database, each.event, verdict, label=each.counts_as or "")
    return state, made


def test_a_file_counts_by_the_last_analysis_that_reached_its_end(tmp_path):
    def counted():
        with opened(tmp_path) as database:
            page = summary(database, HistoryFilter())
            cards = gallery(database, GalleryFilter(), ClipFinder(database, tmp_path))["clusters"]
        return totals(page), sum(page["calendar"]["hours"]), [each["n_units"] for each in cards]

    for model, label, ends, expected in [
        ("first", "Parmaj_song", True, "Parmaj_song"),
        ("interrupted", "Parmaj_call", False, "Parmaj_song"),
        ("last", "Turmer_song", True, "Turmer_song"),
    ]:
        with writing(tmp_path, START, file="a.wav", key="a", model=model) as scribe:
            scribe.detect(5, label)
            scribe.unit(9, 1)
            scribe.listen(0, 900)
            if ends:
                scribe.finish(1800)
        assert counted() == ({expected: 1}, 0.5, [1])


def test_the_list_and_the_counts_follow_filters_and_reviews(tmp_path):
    with writing(tmp_path, START) as scribe:
        for index in range(25):
            scribe.detect(10 * index, score=0.5 + index / 100)
        scribe.listen(0, 300)
        scribe.begin(START, source="pond")
        scribe.detect(500, "Turmer_song")
        scribe.listen(0, 600)
        scribe.begin(None, source="card", file="x.wav")
        scribe.detect(3, "Parmaj_call")
    with opened(tmp_path) as database:
        sounds = ClipFinder(database, tmp_path)

        def listed(**filters):
            return [
                each["event"]
                for each in detections(database, ListPart(**filters), sounds)["detections"]
            ]

        edits.review(database, 1, "rejected")
        edits.review(database, 2, "relabelled", label="Common Blackbird (song)")
        edits.review(database, 3, "relabelled", label="Great Tit (song)")
        assert listed() + listed(skip=20) == list(range(26, 0, -1))
        assert listed(source="pond") == [26] and listed(undated=True) == [27]
        assert listed(label="Turmer_song") == [26, 2]
        assert listed(label="Parmaj_song", min_score=0.725) == [25, 24]
        assert [listed(show=each) for each in ("confirmed", "relabelled", "rejected")] == [
            [3],
            [2],
            [1],
        ]
        assert listed(show="unreviewed", skip=20) == [6, 5, 4]
        assert totals(summary(database, HistoryFilter())) == {"Parmaj_song": 23, "Turmer_song": 2}
        assert totals(summary(database, HistoryFilter(undated=True))) == {"Parmaj_call": 1}
        assert totals(summary(database, HistoryFilter(until=date(2027, 3, 1)))) == {}
        page = summary(database, HistoryFilter(source="meadow", label="Turmer_song"))
        assert sum(page["calendar"]["detections"]) == 1
        assert page["sources"] == ["card", "meadow", "pond"]


def test_review_goes_to_the_least_known_class_and_homes_in_on_its_boundary(tmp_path):
    with writing(tmp_path, START) as scribe:
        for index in range(10):
            scribe.detect(10 * index, score=0.5 + 0.05 * index)
        scribe.detect(200, "Turmer_song")
    with opened(tmp_path) as database:
        sounds = ClipFinder(database, tmp_path)

        def judge_next():
            first = review_page(database, QueueFilter(), sounds)["queue"][0]
            edits.review(
                database, first["event"], "confirmed" if first["score"] > 0.68 else "rejected"
            )
            return round(first["score"], 2)

        assert review_page(database, QueueFilter(skipped="11,1"), sounds)["queue"][0]["event"] == 2
        assert [judge_next() for _ in range(5)] == [0.9, 0.5, 0.75, 0.65, 0.7]
        tit = review_page(database, QueueFilter(), sounds)["species"][0]
    assert (tit["right"], tit["reviewed"], tit["waiting"]) == (2, 4, 6)
    assert tit["interval"] == [0.15, 0.85]


def test_the_gallery_tells_background_from_song(tmp_path):
    with writing(tmp_path, START, quota_bytes=0) as scribe:
        for at_s in range(0, 2 * DAY_S, 600):
            scribe.unit(at_s, 1)
            for _ in range(6 if 4 <= at_s / 3600 % 24 < 7 else 0):
                scribe.unit(at_s, 2)
        scribe.unit(DAY_S, 3)
        scribe.listen(0, 2 * DAY_S)
    with opened(tmp_path) as database:
        edits.merge_clusters(database, MIXTURE, 3, into=2)
        hum, song = gallery(database, GalleryFilter(), ClipFinder(database, tmp_path))["clusters"]
    assert (hum["background"], song["background"]) == ("even", None)
    assert (song["n_units"], sum(song["activity"]), song["merged"]) == (217, 217, [3])
    assert song["first_time"] == START.timestamp() + 4 * 3600


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("great tit (song)", "Parmaj_song"),
        ("PARMAJ_CALL ", "Parmaj_call"),
        ("  Me\u0301sange\tbleue", "M\u00e9sange bleue"),
        ("WREN", "Wren"),
        ("a\x1b[2J", None),
        ("x" * 101, None),
    ],
)
def test_what_a_typed_name_means(tmp_path, typed, meant):
    with writing(tmp_path, START) as scribe:
        scribe.unit(0, 1)
    with opened(tmp_path) as database:
        edits.mark_cluster(database, MIXTURE, 1, name="Wren")
        if meant:
            assert Labels(database).meant_by(typed) == meant
        else:
            with pytest.raises(HarkenError, match="printable"):
                Labels(database).meant_by(typed)


def test_a_species_that_the_list_left_out_is_no_new_name(chorus, tmp_path):
    song, state = write_song(tmp_path / "a.wav", chorus), tmp_path / "state"
    analyse(song, state=state, species=("Great Tit",))
    with opened(state) as database:
        labels = Labels(database)
        match = labels.match("common blackbird (song)")
        assert (match.label, match.is_new) == ("Turmer_song", False)
        assert "Common Blackbird (song)" in labels.choices()
        # An export of it must still be refused, and not come out as an empty table.
        assert {each.common_name for each in labels.known()} == {"Great Tit"}


def test_check_counts_each_models_own_detections(tmp_path):
    for model, n_detections in (("a", 2), ("b", 0), ("a", 1), ("c", 4)):
        with writing(tmp_path, START, model=model) as scribe:
            scribe.detect(100, "Turmer_song")
            for index in range(n_detections):
                scribe.detect(10 * index)
    with opened(tmp_path) as database:
        assert list(detections_by_model(database, TIT).items()) == [("c", 4), ("a", 3)]
        assert detections_by_model(database, "Parmaj_call") == {}
        edits.review(database, 1, "relabelled", label="Parmaj_call")
        page = check_page(database, CheckFilter(), ClipFinder(database, tmp_path))
    assert totals(page) == {TIT: 7, "Turmer_song": 3}


def test_gaps_show_though_a_recorders_clock_is_ahead(tmp_path):
    with writing(tmp_path, datetime(2090, 5, 1, tzinfo=UTC), file="a.wav") as scribe:
        scribe.listen(0, 60)
        scribe.listen(5 * 3600, 5 * 3600 + 60)
    with opened(tmp_path) as database:
        assert summary(database, HistoryFilter(days=1))["calendar"]["n_cells_begun"] == 6


def test_a_whisper_under_rumble_is_heard_and_seen(tmp_path):
    with writing(tmp_path, START) as scribe:
        scribe.detect(0)
    with opened(tmp_path) as database:
        clip = ClipFinder(database, tmp_path).of_event(1)
    sound, rate_hz = soundfile.read(io.BytesIO(media.sound(clip)))
    assert np.abs(np.fft.rfft(sound)).argmax() * rate_hz / len(sound) == 3000
    assert np.abs(sound[rate_hz // 2 :][:1000]).max() > 0.3  # from 0.001
    shades = np.array(Image.open(io.BytesIO(media.picture(clip))))
    height = 1 - shades[:, shades.shape[1] // 2].argmax() / len(shades)
    axis_hz = media.describe_clip(clip)["bands_hz"]
    assert np.interp(height, np.linspace(0, 1, len(axis_hz)), axis_hz) == pytest.approx(
        3000, rel=0.05
    )


@pytest.mark.parametrize(
    ("rate_hz", "tone_hz", "heard_hz"), [(250_000, 45_000, 4500), (500, 20, 160)]
)
def test_bats_and_fin_whales_are_brought_into_hearing(tmp_path, rate_hz, tone_hz, heard_hz):
    soundfile.write(
        tmp_path / "a.flac", np.sin(2 * np.pi * tone_hz / rate_hz * np.arange(rate_hz)) / 9, rate_hz
    )
    clip = SimpleNamespace(low_hz=None, high_hz=None, band_hz=(tone_hz / 2, tone_hz * 2))
    clip.read = lambda: soundfile.read(tmp_path / "a.flac", dtype="float32")
    sound, played_hz = soundfile.read(io.BytesIO(media.sound(clip)))
    assert np.abs(np.fft.rfft(sound)).argmax() * played_hz / len(sound) == heard_hz
    assert Image.open(io.BytesIO(media.picture(clip))).width > 100


def test_quiet_notes_of_a_dense_song_are_not_background(tmp_path):
    """Loud notes every 0.1 s over hiss. Cluster 1 is a quiet note among them, and 2 the hiss."""
    times_s = np.arange(RATE_HZ) / RATE_HZ
    loudness = (times_s % 0.1 < 0.06) * np.where(abs(times_s - 0.53) < 0.05, 0.02, 0.5)
    hiss = np.random.default_rng(0).normal(0, 1e-3, RATE_HZ)
    with writing(tmp_path, START) as scribe:
        for at_s in range(6):
            scribe.unit(10 * at_s, at_s % 2 + 1)
    with opened(tmp_path) as database:
        database.execute("UPDATE clips SET sound_start_s = 0.5, sound_end_s = 0.56")
        sounds = ClipFinder(database, tmp_path)
        for clip in sounds.listed():
            song = loudness * np.sin(2 * np.pi * 3000 * times_s) * (clip.cluster == 1)
            soundfile.write(clip.path, hiss + song, RATE_HZ)
        cards = gallery(database, GalleryFilter(), sounds)["clusters"]
    assert {each["cluster"]: each["background"] for each in cards} == {1: None, 2: "faint"}
