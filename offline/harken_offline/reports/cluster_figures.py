"""The figures of a cluster report, each as a data URI."""

import colorsys

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from harken.arrays import Integers
from harken.formats.clip import BandHz, clip_shades, picture_axis_hz
from harken.formats.picture import PALETTE
from harken_offline.discovery.fitting import Fit
from harken_offline.discovery.timeline import Timeline
from harken_offline.reports.cluster_examples import is_spoken_in, track_title
from harken_offline.reports.page import figure_uri, new_figure

_WIDTH_IN = 9.5
_ACTIVITY_BINS = 600
_PASSAGE_COLUMNS = 1000
_MAX_TICKS = 30
_MAX_MARKED_TRACKS = 60
_GOLDEN_TURN = 0.381966
_ACCENT = "#176b87"


def cluster_colour(row: int) -> str:
    """Light enough for black text, and far in hue from its neighbours."""
    rgb = colorsys.hls_to_rgb(row * _GOLDEN_TURN % 1, (0.8, 0.66)[row % 2], 0.75)
    return "#" + bytes(round(255 * value) for value in rgb).hex()


def component_figure(fit: Fit) -> str:
    """The posterior of the number of components or, for EM, the ICL of each number."""
    figure, axes = _axes(_WIDTH_IN / 2, 2.4)
    if fit.posterior:
        axes.bar(list(fit.posterior), list(fit.posterior.values()), color=_ACCENT)
        axes.set(ylabel="posterior", xlim=(min(fit.posterior) - 2.5, max(fit.posterior) + 2.5))
    else:
        axes.plot(list(fit.icl), list(fit.icl.values()), ".-", color=_ACCENT)
        axes.set(ylabel="ICL (lower is better)")
    axes.set(xlabel="number of components")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure_uri(figure)


def activity_figure(timeline: Timeline) -> str:
    activity_s = timeline.activity_s(_ACTIVITY_BINS)
    unit, unit_s = ("minutes", 60) if timeline.duration_s > 600 else ("seconds", 1)
    figure, axes = _axes(_WIDTH_IN, 1 + min(0.2 * timeline.n_clusters, 6))
    axes.imshow(
        np.sqrt(activity_s / activity_s.max(axis=1, keepdims=True).clip(min=1e-9)),
        aspect="auto",
        cmap="Blues",
        interpolation="nearest",
        extent=(0, timeline.duration_s / unit_s, timeline.n_clusters + 0.5, 0.5),
    )
    if len(timeline.labelled) <= _MAX_MARKED_TRACKS:
        borders = timeline.offsets_s[1:-1] / unit_s
        axes.vlines(borders, 0.5, timeline.n_clusters + 0.5, color="0.6", linewidth=0.4)
    axes.set(xlabel=f"{unit}, recordings end to end", ylabel="cluster")
    axes.set_yticks(_cluster_ticks(timeline.n_clusters))
    return figure_uri(figure)


def transition_figure(counts: Integers) -> str:
    figure, axes = _axes(5.6, 4.8)
    edge = len(counts) + 0.5
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    image = axes.imshow(shares, cmap="Blues", vmin=0, extent=(0.5, edge, edge, 0.5))
    ticks = _cluster_ticks(len(counts))
    axes.set(xlabel="is followed by cluster", ylabel="cluster", xticks=ticks, yticks=ticks)
    axes.tick_params(labelsize=7)
    figure.colorbar(image, label="probability", shrink=0.8)
    return figure_uri(figure)


def passage_figure(
    timeline: Timeline, band_hz: BandHz, *, length_s: float, keep_speech: bool
) -> tuple[str | None, str] | None:
    """The busiest stretch with its clusters marked, unless someone speaks in it, and a caption."""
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
        return None, track_title(track)
    picture = clip_shades(samples, track.rate_hz, band_hz, max_columns=_PASSAGE_COLUMNS)
    n_bands = len(picture)
    figure, axes = _axes(_WIDTH_IN, 2.6)
    extent = (start_s, end_s, -0.5, n_bands - 0.5)
    colours = np.frombuffer(PALETTE, np.uint8).reshape(-1, 3)
    axes.imshow(colours[picture], aspect="auto", extent=extent)
    inside = slice(first, first + n_inside[first])
    spans = list(zip(timeline.boxes[inside, 0], timeline.lengths_s[inside], strict=True))
    rows = timeline.rows[inside].tolist()
    axes.broken_barh(spans, (n_bands, n_bands / 8), facecolors=list(map(cluster_colour, rows)))
    for (left_s, width_s), row in zip(spans, rows, strict=True):
        if width_s > (end_s - start_s) / 100 and left_s + width_s / 2 < end_s:
            axes.text(left_s + width_s / 2, n_bands * 1.035, str(row + 1), ha="center", size=7)
    marks_hz = picture_axis_hz((band_hz[0], min(band_hz[1], track.rate_hz / 2)), n_marks=5)
    axes.set_yticks(np.linspace(0, n_bands - 1, 5), [f"{mark_hz:.0f}" for mark_hz in marks_hz])
    axes.set(xlabel="seconds", ylabel="Hz", xlim=(start_s, end_s), ylim=(0, n_bands * 1.125))
    return figure_uri(figure), track_title(track)


def _axes(width_in: float, height_in: float) -> tuple[Figure, Axes]:
    figure = new_figure(width_in, height_in)
    return figure, figure.subplots()


def _cluster_ticks(n_clusters: int) -> range:
    return range(1, n_clusters + 1, -(-n_clusters // _MAX_TICKS))
