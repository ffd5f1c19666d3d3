from pathlib import Path

import numpy as np
import pytest
import soundfile

from benchmarks.units import ari, match, read_spans
from harken.clusters import OnlineCRP, UnitCutter
from harken.clusters.components import Statistics
from harken_offline.discovery import discover, export
from harken_offline.discovery.discover import Labelled, discover_units
from harken_offline.discovery.fitting import FitSettings, join_overlapping
from harken_offline.discovery.sample import RowSample
from harken_offline.discovery.scale import trial_front_end
from harken_offline.discovery.scale_search import find_scale
from harken_offline.discovery.timeline import Timeline
from harken_offline.discovery.tracks import Track, open_tracks
from harken_offline.export import ExportError
from tests.clusters.sounds import QUICK, RATE_HZ, sing, singer_part


def spans_of(discovery):
    return {
        each.track.name: list(zip(*each.boxes[:, :2].T, each.clusters, strict=True))
        for each in discovery.labelled()
    }


@pytest.mark.parametrize("speed", [1 / 16, 1, 16])
def test_band_and_time_scale_follow_the_audio_from_whales_to_bats(tmp_path, speed):
    soundfile.write(tmp_path / "a.wav", sing("abc" * 10)[0], round(RATE_HZ * speed))
    tracks = open_tracks([tmp_path])
    scale = find_scale(tracks)
    assert 0.08 < scale.unit_s * speed < 0.2
    assert 400 < scale.low_hz / speed < 1500
    assert 4500 < scale.high_hz / speed <= 8000
    clusters = discover_units(tracks, QUICK).labelled()[0].clusters.tolist()
    assert clusters == clusters[:3] * 10
    assert len(set(clusters)) == 3


@pytest.mark.parametrize("rate_hz", [500_000, 1_000_000])
def test_the_slowest_scale_can_be_tried_at_the_highest_rates(rate_hz):
    front_end = trial_front_end(2.0, rate_hz=rate_hz)
    assert front_end.frame_samples / front_end.rate_hz == pytest.approx(0.25, rel=0.02)


def test_more_units_than_can_be_fitted_are_all_labelled(tmp_path, monkeypatch):
    monkeypatch.setattr(discover, "MAX_FITTED_UNITS", 30)
    soundfile.write(tmp_path / "a.wav", sing("abc" * 40)[0], RATE_HZ)
    discovery = discover_units(open_tracks([tmp_path]), QUICK)
    assert discovery.part.mixture.clusters.count.sum() == pytest.approx(30)
    clusters = discovery.labelled()[0].clusters.tolist()
    assert clusters == clusters[:3] * 40


def test_a_sample_of_units_knows_which_were_neighbours():
    sample = RowSample(300, run_rows=16)
    for track in range(10):
        sample.start_sequence()
        for block in np.split(1000 * track + np.arange(200.0)[:, None], 4):
            sample.add(block)
    rows, follows = sample.rows()[:, 0], sample.follows()
    assert len(rows) == 300 and follows.mean() > 0.85
    assert np.array_equal(follows, np.diff(rows, prepend=-2) == 1)


def test_one_kind_of_sound_is_one_cluster(tmp_path):
    soundfile.write(tmp_path / "a.wav", sing("a" * 100)[0], RATE_HZ)
    assert len(discover_units(open_tracks([tmp_path]), QUICK).part.mixture.clusters.count) == 1


def test_slices_of_one_cloud_are_joined_and_two_clouds_are_not():
    points = np.random.default_rng(0).normal(size=(2000, 2))
    labels = np.digitize(points[:, 0], [-0.5, 0.5])
    points[:500, 1] += 10
    labels[:500] = 3
    groups = join_overlapping(Statistics.by_label(points, labels, 4), resolution=0.01)
    assert sorted(groups.count) == [500, 1500]


def test_export_refuses_a_graph_that_differs(monkeypatch):
    mixture, right_graph = singer_part().mixture, export._graph
    monkeypatch.setattr(export, "_graph", lambda ours, *rest: right_graph(ours[::-1], *rest))
    with pytest.raises(ExportError, match="differs"):
        export.export_mixture(mixture, mixture.clusters.mean.astype(np.float32))


def test_only_what_is_even_and_keeps_no_order_is_background():
    rng = np.random.default_rng(0)
    song_s = np.arange(0, 600, 3.0)
    starts_s = [song_s, song_s + 1, song_s + 2, rng.uniform(0, 600, 150), rng.uniform(0, 30, 150)]
    clusters = np.repeat([1, 2, 3, 4, 5], list(map(len, starts_s)))
    order = np.concatenate(starts_s).argsort()
    boxes = np.concatenate(starts_s)[order, None] + [0, 0.1, 0, 0]
    track = Track(Path("a.wav"), "a.wav", 0, 1, RATE_HZ, 601.0)
    timeline = Timeline([Labelled(track, boxes, clusters[order], order)], n_clusters=5)
    spread = timeline.spread(frame_s=None)
    assert spread.is_background.tolist() == [False, False, False, True, False]
    assert spread.entropy[4] == pytest.approx(np.log(30) / np.log(601), abs=0.03)
    assert timeline.activity_s(7).sum(axis=1) == pytest.approx([20, 20, 20, 15, 15])


@pytest.mark.parametrize(
    ("name", "least_ari", "n_types"),
    [
        ("finch-gy6or6", 0.88, 11),
        ("finch-katahira2", 0.75, 11),
        ("finch-koumura", 0.82, 9),
        ("humpback-units", 0.2, 13),
    ],
)
def test_clusters_agree_with_the_labelled_types(shared_data, name, least_ari, n_types):
    events = shared_data / name / "events.csv"
    discovery = discover_units(open_tracks([events.parent], events=events), FitSettings())
    assert ari(match(read_spans(events, "label"), spans_of(discovery))) >= least_ari
    assert len(discovery.part.mixture.clusters.count) <= 2 * n_types


def test_a_model_of_a_fifth_of_a_bird_cuts_and_sorts_the_rest(shared_data):
    tracks = open_tracks([shared_data / "finch-gy6or6"])
    part = discover_units(tracks[:8], QUICK).part
    crp, found = OnlineCRP(part), {}
    for track in tracks[8:]:
        cutter = UnitCutter(part)
        units = [unit for frames in track.frames(part.front_end) for unit in cutter.push(frames)]
        found[track.name] = [
            (unit.start_s, unit.end_s, crp.assign(unit.vector).cluster)
            for unit in units + cutter.finish()
        ]
    truth = read_spans(shared_data / "finch-gy6or6" / "events.csv", "label")
    pairs = match({name: truth[name] for name in found}, found)
    assert np.mean([cluster is not None for _, cluster in pairs]) >= 0.95
    assert ari(pairs) >= 0.85
