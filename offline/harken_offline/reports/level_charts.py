"""The report's long-term spectrograms and percentile spectra."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, tzinfo
from typing import NamedTuple

import numpy as np
from matplotlib import dates

from harken.store.database import Database
from harken.store.labels import Labels
from harken.store.sites import Site
from harken.survey.soundscape import (
    MAX_MARKED_SPECIES,
    PERCENTS,
    SiteLevels,
    Soundscape,
    read_soundscape,
)
from harken_offline.reports.charts import (
    Axis,
    Chart,
    ChartRow,
    Shape,
    Tick,
    band,
    cell_ticks,
    colour_scale,
    heat_picture,
    line,
    uprights,
)

MAX_CHARTED_TRACKS = 24
_COLOURS = "magma"
_MAX_COLUMNS = 280  # so that each has a pixel on a phone
_BANDS_PER_DECADE = 10
_LEAST_MARK = 0.45  # of the colour map, so that a lone detection shows
_DAY_S = 86_400


class LevelCharts(NamedTuple):
    """The charts are None past `MAX_CHARTED_TRACKS`."""

    track: SiteLevels
    soundscape: Soundscape
    spectrogram: Chart | None
    spectra: Chart | None


def level_charts(
    database: Database, tracks: list[SiteLevels], sites: Mapping[str, Site]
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


def _spectrogram(soundscape: Soundscape, unit: str, zone: tzinfo | None, labels: Labels) -> Chart:
    """With no `zone`, the audio is undated."""
    levels = Axis(*soundscape.scale_db())
    rows = []
    for label, counts in list(soundscape.detections.items())[:MAX_MARKED_SPECIES]:
        shares = np.where(counts > 0, _LEAST_MARK + (1 - _LEAST_MARK) * counts / counts.max(), 0)
        rows.append(ChartRow(labels.names(label).title, heat_picture(shares[None], "Blues")))
    times = Axis(soundscape.start, soundscape.end)
    return Chart(
        x_title=f"time, {zone}" if zone else "minutes of undated recordings, laid end to end",
        x_ticks=_time_ticks(times, zone) if zone else Axis(0, times.high / 60).ticks(),
        y_ticks=_decades(soundscape),
        height_rem=14,
        picture=heat_picture(levels.positions(soundscape.spectrogram_db.T[::-1]), _COLOURS),
        rows=rows,
        scale=colour_scale(_COLOURS, f"{levels.low}", f"{levels.high} {unit}"),
    )


def _time_ticks(times: Axis, zone: tzinfo) -> list[Tick]:
    locator = dates.AutoDateLocator(tz=zone, minticks=3, maxticks=9)  # type: ignore[no-untyped-call]
    ends = (datetime.fromtimestamp(each, UTC).astimezone(zone) for each in times)
    moments = dates.num2date(locator.tick_values(*ends), zone)  # type: ignore[no-untyped-call]
    form = "%Y-%m-%d" if times.high - times.low > 4 * _DAY_S else "%Y-%m-%d %H:%M"
    ticks = [Tick(float(times.positions(each.timestamp())), f"{each:{form}}") for each in moments]
    return [each for each in ticks if 0 <= each.position <= 1]


def _decades(soundscape: Soundscape) -> list[Tick]:
    texts = [f"{hz:g} Hz" if hz < 1000 else f"{hz / 1000:g} kHz" for hz in soundscape.bands_hz]
    return cell_ticks(texts)[::_BANDS_PER_DECADE]


def _spectra(soundscape: Soundscape, unit: str) -> Chart:
    all_db = np.vstack([soundscape.percentiles_db, soundscape.mean_db])
    levels = Axis(10 * (np.nanmin(all_db) // 10), 10 * (np.nanmax(all_db) // 10 + 1))
    *curves, mean = levels.positions(all_db)
    positions = (np.arange(len(mean)) + 0.5) / len(mean)
    x_ticks, y_ticks = _decades(soundscape), levels.ticks()
    grid = uprights(each.position for each in x_ticks)
    shapes = [Shape("grid", grid + "".join(line([0, 1], [each.position] * 2) for each in y_ticks))]
    for style, low, high in (("band", 0, 4), ("inner-band", 1, 3)):
        name = f"{PERCENTS[low]}th to {PERCENTS[high]}th percentile"
        shapes.append(Shape(style, band(positions, curves[low], curves[high]), name))
    shapes.append(Shape("main", line(positions, curves[2]), "median"))
    shapes.append(Shape("dashed", line(positions, mean), "mean square"))
    return Chart(
        x_title="decidecade band",
        x_ticks=x_ticks,
        y_title=unit,
        y_ticks=y_ticks,
        height_rem=14,
        shapes=shapes,
    )
