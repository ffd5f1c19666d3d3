"""The charts of a cluster report."""

import colorsys
from typing import NamedTuple

import numpy as np

from harken.arrays import Integers
from harken.formats.clip import BandHz, clip_picture, picture_axis_hz
from harken_offline.discovery.fitting import Fit
from harken_offline.discovery.timeline import Timeline
from harken_offline.reports.charts import (
    Axis,
    Chart,
    Shape,
    Tick,
    cell_ticks,
    colour_scale,
    heat_picture,
    line,
    uprights,
)
from harken_offline.reports.examples import is_spoken_in, track_title
from harken_offline.reports.page import data_uri

_ACTIVITY_BINS = 280  # so that each has a pixel on a phone
_PASSAGE_COLUMNS = 1000
_MAX_MARKED_TRACKS = 60
_GOLDEN_TURN = 0.381966  # the golden angle as a share of a turn, which keeps hues far apart
_COLOURS = "Blues"


class Passage(NamedTuple):
    """There is no `chart` if someone speaks. A unit is its cluster, left edge and width."""

    title: str
    chart: Chart | None = None
    units: tuple[tuple[int, float, float], ...] = ()


def cluster_colour(row: int) -> str:
    """Light enough for black text, and far in hue from its neighbours."""
    rgb = colorsys.hls_to_rgb(row * _GOLDEN_TURN % 1, (0.84, 0.72)[row % 2], 0.75)
    return "#" + bytes(round(255 * value) for value in rgb).hex()


def component_chart(fit: Fit) -> Chart:
    """The posterior of the number of components or, for EM, the ICL of each number."""
    evidence = fit.posterior or fit.icl
    numbers, values = np.array(sorted(evidence.items())).T
    across = Axis(numbers[0] - 1.5, numbers[-1] + 1.5)
    up = Axis(0, values.max()) if fit.posterior else Axis(values.min() - 1, values.max() + 1)
    if fit.posterior:
        edges = across.positions(numbers[:, None] + [-0.4, -0.4, 0.4, 0.4])
        heights = up.positions(values[:, None] * [0, 1, 1, 0])
        shape = Shape("solid", line(edges.ravel(), heights.ravel()))
    else:
        shape = Shape("main", line(across.positions(numbers), up.positions(values)))
    return Chart(
        x_title="number of components",
        x_ticks=across.ticks(whole=True),
        y_title="posterior" if fit.posterior else "ICL (lower is better)",
        y_ticks=up.ticks("{:,.10g}".format),
        height_rem=9,
        shapes=[shape],
    )


def activity_chart(timeline: Timeline) -> Chart:
    activity_s = timeline.activity_s(_ACTIVITY_BINS)
    shares = np.sqrt(activity_s / activity_s.max(axis=1, keepdims=True).clip(min=1e-9))
    unit, unit_s = ("minutes", 60) if timeline.duration_s > 600 else ("seconds", 1)
    is_marked = len(timeline.labelled) <= _MAX_MARKED_TRACKS
    borders = timeline.offsets_s[1:-1] / timeline.duration_s
    return Chart(
        x_title=f"{unit}, recordings end to end",
        x_ticks=Axis(0, timeline.duration_s / unit_s).ticks(),
        y_title="cluster",
        y_ticks=cell_ticks(_numbers(timeline.n_clusters), downward=True),
        height_rem=_height_rem(timeline.n_clusters),
        picture=heat_picture(shares, _COLOURS),
        shapes=[Shape("minor", uprights(borders))] * is_marked,
    )


def transition_chart(counts: Integers) -> Chart:
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    top = shares.max() or 1
    return Chart(
        x_title="is followed by cluster",
        x_ticks=cell_ticks(_numbers(len(counts))),
        y_title="cluster",
        y_ticks=cell_ticks(_numbers(len(counts)), downward=True),
        height_rem=_height_rem(len(counts)),
        picture=heat_picture(shares / top, _COLOURS),
        scale=colour_scale(_COLOURS, "probability 0", f"{top:.2g}"),
    )


def passage_chart(
    timeline: Timeline, band_hz: BandHz, *, length_s: float, keep_speech: bool
) -> Passage | None:
    """The busiest stretch, with its units."""
    limits_s = np.minimum(timeline.starts_s + length_s, timeline.offsets_s[timeline.tracks + 1])
    n_inside = timeline.starts_s.searchsorted(limits_s) - np.arange(len(limits_s))
    first = int(n_inside.argmax())
    track = timeline.labelled[timeline.tracks[first]].track
    start_s = max(0.0, timeline.boxes[first, 0] - length_s / 50)
    samples = track.samples(start_s, start_s + length_s)
    if not len(samples):
        return None
    end_s = start_s + len(samples) / track.rate_hz
    if not keep_speech and is_spoken_in(track, start_s, end_s):
        return Passage(track_title(track))
    jpeg = clip_picture(samples, track.rate_hz, band_hz, max_columns=_PASSAGE_COLUMNS, form="jpeg")
    marks_hz = picture_axis_hz((band_hz[0], min(band_hz[1], track.rate_hz / 2)), n_marks=5)
    times, inside = Axis(start_s, end_s), slice(first, first + n_inside[first])
    chart = Chart(
        x_title="seconds",
        x_ticks=times.ticks(),
        y_ticks=[Tick(index / 4, f"{hz:,.0f} Hz") for index, hz in enumerate(marks_hz)],
        height_rem=11,
        picture=data_uri(jpeg, "image/jpeg"),
    )
    lefts, rights = times.positions(timeline.boxes[inside, :2]).clip(0, 1).T
    units = zip((timeline.rows[inside] + 1).tolist(), lefts, rights - lefts, strict=True)
    return Passage(track_title(track), chart, tuple(units))


def _numbers(n_clusters: int) -> list[str]:
    return [str(row + 1) for row in range(n_clusters)]


def _height_rem(n_clusters: int) -> float:
    return min(36, 2 + 1.25 * n_clusters)
