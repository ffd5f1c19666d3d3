"""The charts of a survey's report. Hatching always means that nobody was listening."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from harken.arrays import Doubles
from harken.store.calendar import min_effort_h
from harken.survey.activity import SurveyActivity
from harken.survey.precision import PrecisionFit
from harken_offline.reports.charts import (
    Axis,
    Chart,
    ChartRow,
    ColourScale,
    Shape,
    Tick,
    band,
    cell_ticks,
    colour_scale,
    heat_picture,
    line,
    uprights,
)

MAX_SHOWN_GAP_DAYS = 14
_MAX_COLUMNS = 180  # so that each has a pixel on a phone
_COLOURS = "YlGnBu"
_POWER = 0.5  # spreads out the low values
_HARDLY_FILL = 0.4  # the painted share of a cell in which there was hardly any listening
_MINUTES, _RATE = "min listened", "detections an hour"


class SurveyCharts:
    """A long gap in all listening is drawn as a line, so that distant visits stay readable."""

    def __init__(self, activity: SurveyActivity) -> None:
        self._activity = activity
        heard = np.flatnonzero(activity.hours_listened.any(axis=1))
        gaps = np.diff([activity.days[each].toordinal() for each in heard]) - 1
        visits = np.split(heard, np.flatnonzero(gaps > MAX_SHOWN_GAP_DAYS) + 1)
        runs = [np.arange(each[0], each[-1] + 1) for each in visits]
        self._shown = np.concatenate(runs)
        self.days_per_column = math.ceil(len(self._shown) / _MAX_COLUMNS)
        firsts = [each[:: self.days_per_column] for each in runs]
        self._starts = self._shown.searchsorted(np.concatenate(firsts))
        n_columns = np.cumsum([len(each) for each in firsts])
        self.has_breaks = len(runs) > 1
        dates = cell_ticks([activity.days[each].isoformat() for each in np.concatenate(firsts)])
        landmarks = [dates[0], dates[-1], *(dates[each] for each in n_columns[:-1])]
        breaks = [Shape("break", uprights(n_columns[:-1] / n_columns[-1]))] * self.has_breaks
        self._by_day = Chart(x_ticks=dates, x_landmarks=landmarks, shapes=breaks)

    def effort_by_site(self) -> Chart:
        hours = np.array(list(self._activity.site_hours.values()))
        pictures, scale = _heat(*self._minutes(hours), _MINUTES, by_row=True)
        rows = list(map(ChartRow, self._activity.site_hours, pictures))
        return replace(self._by_day, rows=rows, scale=scale)

    def effort_by_hour(self) -> Chart:
        return self._calendar(*self._minutes(self._activity.hours_listened.T), _MINUTES)

    def season(self, titles: Mapping[str, str]) -> Chart:
        counts = np.array([self._activity.detections[label].sum(axis=1) for label in titles])
        hours = self._activity.hours_listened.sum(axis=1)[None]
        pictures, scale = _heat(*self._rates(counts, hours), _RATE, by_row=True)
        return replace(
            self._by_day, rows=list(map(ChartRow, titles.values(), pictures)), scale=scale
        )

    def day(self, titles: Mapping[str, str]) -> Chart:
        counts = np.array([self._activity.detections[label].sum(axis=0) for label in titles])
        hours = self._activity.hours_listened.sum(axis=0)[None]
        fill = np.where(hours < min_effort_h(hours), _HARDLY_FILL, 1)
        pictures, scale = _heat(_ratio(counts, hours), fill, _RATE, by_row=True)
        return Chart(
            x_title="hour of the day, local time",
            x_ticks=[Tick(hour / 24, str(hour)) for hour in range(0, 25, 3)],
            rows=list(map(ChartRow, titles.values(), pictures)),
            scale=scale,
        )

    def calendar(self, label: str) -> Chart | None:
        counts, hours = self._activity.detections[label].T, self._activity.hours_listened.T
        return self._calendar(*self._rates(counts, hours), _RATE) if counts.any() else None

    def accumulation(self) -> Chart:
        activity = self._activity
        total_h, n_species = (each[-1] for each in activity.accumulation())
        unit, per_hour = ("minutes", 60) if total_h < 2 else ("hours", 1)
        across, up = Axis(0, per_hour * total_h), Axis(0, max(1, n_species))

        def curve(site: str | None) -> str:
            hours, species = activity.accumulation(site)
            return line(across.positions([0, *per_hour * hours]), up.positions([0, *species]))

        shapes = [Shape("main", curve(None), "all sites")]
        if len(activity.site_hours) > 1:
            shapes.insert(0, Shape("minor", "".join(map(curve, activity.site_hours)), "each site"))
        return Chart(
            x_title=f"{unit} listened",
            x_ticks=across.ticks(),
            y_title="species so far",
            y_ticks=up.ticks(whole=True),
            height_rem=12,
            shapes=shapes,
        )

    def _columns(self, by_day: np.ndarray) -> Doubles:
        """Sums (rows, days) to (rows, columns)."""
        return np.add.reduceat(by_day[:, self._shown].astype(float), self._starts, axis=1)

    def _fill(self, hours: Doubles) -> Doubles:
        """The share of each column's days with listening, or less if there was hardly any."""
        n_heard = self._columns(hours > 0)
        share = n_heard / self._columns(np.ones_like(hours))
        is_hardly = self._columns(hours) < n_heard * min_effort_h(hours)
        return np.where(is_hardly, np.minimum(share, _HARDLY_FILL), share)

    def _minutes(self, hours: Doubles) -> tuple[Doubles, Doubles]:
        """The mean minutes of the days with listening in each column, and its fill."""
        return 60 * _ratio(self._columns(hours), self._columns(hours > 0)), self._fill(hours)

    def _rates(self, counts: Doubles, hours: Doubles) -> tuple[Doubles, Doubles]:
        return _ratio(self._columns(counts), self._columns(hours)), self._fill(hours)

    def _calendar(self, values: Doubles, fill: Doubles, unit: str) -> Chart:
        (picture,), scale = _heat(values, fill, unit, by_row=False)
        hours = [Tick(1 - hour / 24, f"{hour:02}:00") for hour in range(0, 25, 6)]
        return replace(self._by_day, y_ticks=hours, height_rem=10, picture=picture, scale=scale)


def precision_chart(fit: PrecisionFit, threshold: float | None) -> Chart:
    scores = fit.spaced_thresholds(25)
    low, middle, high = np.array([fit.precision(each) for each in scores]).T
    across = Axis(min(scores[0], threshold or 1), max(scores[-1], threshold or 0))
    positions = across.positions(scores)
    shapes = [Shape("band", band(positions, low, high)), Shape("main", line(positions, middle))]
    if threshold:
        shapes.append(Shape("dashed", uprights(across.positions([threshold])), "applied threshold"))
    return Chart(
        x_title="threshold",
        x_ticks=across.ticks(),
        y_title="precision",
        y_ticks=Axis(0, 1).ticks("{:.0%}".format),
        height_rem=9,
        shapes=shapes,
    )


def _ratio(counts: Doubles, hours: Doubles) -> Doubles:
    return counts / np.where(hours > 0, hours, np.nan)


def _heat(
    values: Doubles, fill: Doubles, unit: str, *, by_row: bool
) -> tuple[list[str], ColourScale]:
    """Heat maps and their scale. Cells with hardly any listening have unreliable rates, so they
    set the scale only if there are no others.
    """
    fill = np.broadcast_to(fill, values.shape)
    known = np.nan_to_num(values)
    top = known[fill > _HARDLY_FILL].max(initial=0) or known.max() or 1
    shares = (values / top) ** _POWER
    parts = zip(shares[:, None], fill[:, None], strict=True) if by_row else [(shares, fill)]
    high = f"{float(f'{top:.3g}'):,g}{'+' if known.max() > top else ''} {unit}"
    pictures = [heat_picture(each, _COLOURS, fill=filled) for each, filled in parts]
    return pictures, colour_scale(_COLOURS, "0", high, power=_POWER)
