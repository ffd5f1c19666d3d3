"""The report's long-term spectrograms and percentile spectra."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, tzinfo
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps, dates
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter

from harken.levels.bands import EDGES_HZ
from harken.store.database import Database
from harken.store.labels import Labels
from harken.store.sites import Site
from harken.survey.soundscape import (
    MAX_MARKED_SPECIES,
    PERCENTS,
    Soundscape,
    Track,
    read_soundscape,
)
from harken_offline.reports.page import figure_uri, new_figure
from harken_offline.reports.survey_figures import ACCENT, WIDTH_IN, short_names

MAX_CHARTED_TRACKS = 24
_COLOURS = colormaps["magma"].with_extremes(bad="#d5d9db")
_MAX_COLUMNS = 500  # the pixels that long names leave
_PICTURE_IN, _MARKS_IN = 2.6, 0.22


class LevelCharts(NamedTuple):
    """The charts are None past `MAX_CHARTED_TRACKS`."""

    track: Track
    soundscape: Soundscape
    spectrogram: str | None
    spectra: str | None


def level_charts(
    database: Database, tracks: list[Track], sites: Mapping[str, Site]
) -> Iterator[LevelCharts]:
    labels = Labels(database)
    for number, track in enumerate(tracks):
        if not (soundscape := read_soundscape(database, track, max_columns=_MAX_COLUMNS)):
            continue
        if number >= MAX_CHARTED_TRACKS:
            yield LevelCharts(track, soundscape, None, None)
            continue
        zone = sites[track.site].zone if track.span else None
        spectrogram = _spectrogram(soundscape, track.unit, zone, labels)
        yield LevelCharts(track, soundscape, spectrogram, _spectra(soundscape, track.unit))


def _spectrogram(soundscape: Soundscape, unit: str, zone: tzinfo | None, labels: Labels) -> str:
    """With no `zone`, the audio is undated."""
    marked = list(soundscape.detections)[:MAX_MARKED_SPECIES]
    heights_in = [_PICTURE_IN, _MARKS_IN * len(marked)] if marked else [_PICTURE_IN]
    figure = new_figure(WIDTH_IN, sum(heights_in) + 0.6)
    rows = figure.subplots(len(heights_in), sharex=True, squeeze=False, height_ratios=heights_in)
    picture, bottom = rows[0, 0], rows[-1, 0]
    edges = _time_edges(bottom, soundscape, zone)
    low_db, high_db = soundscape.scale_db()
    edges_hz, levels_db = EDGES_HZ[: len(soundscape.bands_hz) + 1], soundscape.spectrogram_db.T
    mesh = picture.pcolormesh(edges, edges_hz, levels_db, cmap=_COLOURS, vmin=low_db, vmax=high_db)
    picture.set_yscale("log")
    picture.yaxis.set_major_formatter(EngFormatter("Hz"))
    figure.colorbar(mesh, ax=picture, label=unit, pad=0.01, aspect=14, fraction=0.03)
    for row, label in enumerate(marked):
        counts = soundscape.detections[label]
        heights = np.where(counts > 0, 0.25 + 0.6 * counts / counts.max(), 0)
        floor = len(marked) - 1 - row
        bottom.stairs(floor + heights, edges, baseline=floor, fill=True, color=ACCENT)
        bottom.vlines(edges[:-1], floor, floor + heights, color=ACCENT, linewidth=0.6)
    if marked:
        names = short_names([labels.names(each).title for each in reversed(marked)])
        bottom.set_yticks(np.arange(len(marked)) + 0.5, names, fontsize=8)
        bottom.set_ylim(0, len(marked))
    return figure_uri(figure)


def _time_edges(axes: Axes, soundscape: Soundscape, zone: tzinfo | None) -> np.ndarray:
    """Label the time axis, and return the columns' edges along it."""
    span, n_edges = (soundscape.start, soundscape.end), len(soundscape.spectrogram_db) + 1
    if zone is None:
        axes.set_xlabel("minutes of undated recordings, laid end to end")
        return np.linspace(0, span[1] / 60, n_edges)
    locator = dates.AutoDateLocator(tz=zone, minticks=3, maxticks=8)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, tz=zone))  # type: ignore[no-untyped-call]
    axes.set_xlabel(f"time, {zone}")
    first, last = dates.date2num([datetime.fromtimestamp(each, UTC) for each in span])  # type: ignore[no-untyped-call]
    return np.linspace(first, last, n_edges)


def _spectra(soundscape: Soundscape, unit: str) -> str:
    figure, bands_hz = new_figure(WIDTH_IN, 3.0), soundscape.bands_hz
    axes, curves = figure.subplots(), soundscape.percentiles_db
    for low, high, alpha in ((0, 4, 0.15), (1, 3, 0.3)):
        name = f"{PERCENTS[low]}th to {PERCENTS[high]}th percentile"
        axes.fill_between(
            bands_hz, curves[low], curves[high], color=ACCENT, alpha=alpha, lw=0, label=name
        )
    axes.plot(bands_hz, curves[2], color=ACCENT, linewidth=2, label="median")
    axes.plot(bands_hz, soundscape.mean_db, "--", color="#845400", label="mean square")
    axes.set(xscale="log", xlabel="decidecade band", ylabel=unit, xmargin=0.01)
    axes.xaxis.set_major_formatter(EngFormatter("Hz"))
    axes.grid(color="#e3e6e8")
    axes.set_axisbelow(True)
    figure.legend(loc="outside upper center", ncols=4, frameon=False, fontsize=9)
    return figure_uri(figure)
