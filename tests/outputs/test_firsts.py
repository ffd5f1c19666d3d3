"""A site's first detection of a species: as it is published, and as the dashboard lists it."""

from contextlib import closing, contextmanager
from datetime import UTC, date, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harken.audio.recording import Recording
from harken.messages import Detection, Numbering, new_run
from harken.outputs.store.firsts import FirstMarker
from harken.outputs.store.writer import StoreWriter
from harken.store import edits
from harken.store.database import open_for_notes, reading
from harken.store.entries import Analysis, AnalysisSettings, Batch, Published, ReportedClass
from harken.store.sites import Site
from harken.store.sounds import ClipFinder
from harken.web.firsts import FirstsFilter, firsts_page
from tests.outputs.stores import writing
from tests.store.rigs import answer, events
from tests.support import wait_until

SPECIES = {
    "Parmaj_song": "Parus major",
    "Parmaj_call": "Parus major",
    "Turmer_song": "Turdus merula",
    "Parate_song": "Periparus ater",
    "Parus ater_Coal Tit": "Parus ater",
}
SETTINGS = AnalysisSettings(
    **dict.fromkeys(("key", "model", "model_id", "mixture"), "m"),
    band_hz=(200, 8000),
    score_floor=0.05,
    classes=[ReportedClass(label, name, None, 0.5) for label, name in SPECIES.items()],
)


def detection(when, label="Parmaj_song", *, site="wood", channel=1, score=0.9):
    """`when` is in UTC."""
    return Detection(
        **{"source": site, "site": site, "file": None, "channel": channel, "model": "m"},
        **{"start_s": 0.0, "end_s": 1.0, "peak_start_s": 0.0, "peak_end_s": 1.0},
        time=when and datetime.fromisoformat(when).replace(tzinfo=UTC),
        time_source=None,
        label=label,
        scientific_name=SPECIES.get(label),
        common_name=None,
        score=score,
    )


class Station:
    def __init__(self, state):
        self._numbering = Numbering()
        self.store = StoreWriter(state, run=self._numbering.run, clip_quota_bytes=0)
        self._marker = FirstMarker(self.store)

    def publish(self, *detections):
        self._marker.mark(detections)
        for each in detections:
            self._numbering.stamp(each)
            recording = Recording(source=each.site, rate_hz=16_000, start_time=each.time)
            analysis = Analysis(key=new_run(), recording=recording, settings=SETTINGS)
            self.store.add(Batch([Published(analysis, each)]))
        return [each.first for each in detections]

    def hear(self, *arguments, **options):
        return self.publish(detection(*arguments, **options))[0]

    def save(self):
        self.store.hurry()
        wait_until(lambda: not self.store.pending_events())


@contextmanager
def running(state, zone=None):
    station = Station(state)
    if zone:
        station.store.add(Batch([Site("wood", timezone=zone), Site("pond", timezone="UTC")]))
    try:
        yield station
    finally:
        station.store.close(60)


def listed(state, day, **wanted):
    with reading(state) as database:
        wanted = FirstsFilter(day=date.fromisoformat(day), **wanted)
        page = firsts_page(database, wanted, ClipFinder(database, state))
    return [
        [(row["first"], row["label"], f"{datetime.fromtimestamp(row['time'], UTC):%m-%d %H:%M}")
         for row in page[part]]
        for part in ("of_day", "earlier")
    ]  # fmt: skip


@pytest.mark.parametrize("restarts", [False, True])
def test_days_and_years_are_the_sites_own(tmp_path, restarts):
    heard = [
        ("2026-12-30T10:00", "ever"),
        ("2026-12-30T18:14", None),
        ("2026-12-30T18:15", "day"),  # midnight in Nepal
        ("2026-12-31T18:14", None),
        ("2026-12-31T18:15", "year"),
        ("2027-01-01T00:01", None),
    ]
    found = []
    with running(tmp_path, "Asia/Kathmandu") as station:
        found += [station.hear(when) for when, _ in heard[: 1 if restarts else None]]
    for when, _ in heard[len(found) :]:
        with running(tmp_path) as station:  # the store remembers the zone
            found.append(station.hear(when))
    assert found == [first for _, first in heard] == [each.first for each in events(tmp_path)]


def test_a_species_is_one_over_channels_labels_and_former_names_but_not_over_sites(tmp_path):
    with running(tmp_path, "UTC") as station:
        both = [detection("2027-05-01T05:00", channel=channel) for channel in (1, 2)]
        assert station.publish(*both) == ["ever", None]
        assert station.hear("2027-05-01T04:59", "Parmaj_call") is None
        assert station.hear("2027-05-01T05:00", site="pond") == "ever"
        assert station.hear("2027-05-01T06:00", "Parate_song") == "ever"
    with running(tmp_path) as station:
        assert station.hear("2027-05-01T07:00", "Parus ater_Coal Tit") is None
        assert station.hear("2027-05-02T07:00", "Parus ater_Coal Tit") == "day"
        assert station.hear("2027-05-02T07:00", "Parmaj_call") == "day"
    assert listed(tmp_path, "2027-05-01", source="wood") == [
        [("ever", "Parate_song", "05-01 06:00"), ("ever", "Parmaj_call", "05-01 04:59")],
        [],
    ]


def test_a_detection_of_unknown_time_is_only_ever_a_first_ever(tmp_path):
    with running(tmp_path, "UTC") as station:
        assert [station.hear(None), station.hear(None)] == ["ever", None]
        station.save()
        assert station.hear("2027-05-01T05:00") == "year"


def test_answers_and_thresholds_change_what_is_news(tmp_path):
    with running(tmp_path, "UTC") as station:

        def edit(change):
            station.save()
            wait_until(lambda: station.store.n_edits)
            n_edits = station.store.n_edits
            change()
            wait_until(lambda: station.store.hurry() or station.store.n_edits > n_edits)

        station.publish(wrong := detection("2027-05-01T05:00"))
        edit(lambda: answer(tmp_path, wrong, "rejected"))
        wrong = detection("2027-05-01T05:01")
        assert station.publish(wrong) == ["ever"]
        edit(lambda: answer(tmp_path, wrong, "relabelled", "Turmer_song"))
        assert station.hear("2027-05-01T05:02", "Turmer_song") is None
        assert station.hear("2027-05-01T05:03", score=0.6) == "ever"
        with closing(open_for_notes(tmp_path)) as database:
            edit(lambda: edits.apply_threshold(database, "Parmaj_song", 0.8))
        assert station.hear("2027-05-01T05:04") == "ever"
    assert listed(tmp_path, "2027-05-01")[0] == [
        ("ever", "Parmaj_song", "05-01 05:04"),
        ("ever", "Parmaj_song", "05-01 05:01"),  # the model's label, shown with its answer
    ]


def test_the_last_day_with_listening_is_that_of_the_site_that_listened(tmp_path):
    evening = datetime(2027, 5, 1, 20, tzinfo=UTC)  # in Sydney it is the next morning
    with writing(tmp_path, evening - timedelta(30), source="Sydney") as scribe:
        scribe.store.add(Batch([Site("Sydney", timezone="Australia/Sydney")]))
        scribe.listen(0, 60)
        scribe.begin(evening)
        scribe.listen(0, 60)
        scribe.detect(10)
    with reading(tmp_path) as database:
        page = firsts_page(database, FirstsFilter(), ClipFinder(database, tmp_path))
    assert (page["day"], page["n_of_day"]) == (evening.date(), 1)


TIMES = [
    f"{year}-0{month}-01T0{hour}:00" for year in (2026, 2027) for month in (3, 5) for hour in (5, 6)
]


@given(st.permutations(TIMES), st.integers(0, len(TIMES)))
def test_in_any_order_each_mark_is_given_once_and_the_list_is_by_time(
    tmp_path_factory, times, n_before_restart
):
    state, found = tmp_path_factory.mktemp("state"), []
    for part in (times[:n_before_restart], times[n_before_restart:]):
        with running(state, "UTC") as station:
            found += map(station.hear, part)
    assert sorted(filter(None, found)) == ["day", "day", "ever", "year"]
    assert listed(state, "2026-03-01") == [[("ever", "Parmaj_song", "03-01 05:00")], []]
    assert listed(state, "2027-05-01") == [
        [("day", "Parmaj_song", "05-01 05:00")],
        [("year", "Parmaj_song", "03-01 05:00")],
    ]
    assert listed(state, "2027-02-28") == [[], []]
