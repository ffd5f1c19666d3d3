"""The charts of a survey's report. Grey always means that nobody was listening."""

from collections.abc import Mapping, Sequence
from datetime import date

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.ticker import MaxNLocator

from harken.arrays import Doubles
from harken.survey.activity import Activity
from harken.survey.precision import PrecisionFit
from harken_offline.reports.page import figure_uri, new_figure, plot_text

MAX_SHOWN_GAP_DAYS = 14
WIDTH_IN = 8.0
ACCENT = "#176b87"
_COLOURS = colormaps["YlGnBu"].with_extremes(bad="#d5d9db")
_MAX_NAME_LENGTH = 32


class Charts:
    """A long gap in all listening is drawn as one day, so that distant visits stay readable."""

    def __init__(self, activity: Activity) -> None:
        self._activity = activity
        heard = np.flatnonzero(activity.hours_listened.any(axis=1))
        self._columns = [int(heard[0])]
        self._breaks: list[int] = []
        for day in heard[1:].tolist():
            last = self._columns[-1]
            if (activity.days[day] - activity.days[last]).days > MAX_SHOWN_GAP_DAYS + 1:
                self._breaks.append(len(self._columns))
                self._columns.append(day)
            else:
                self._columns += range(last + 1, day + 1)
        self._days: list[date] = [activity.days[each] for each in self._columns]
        self._hours = activity.hours_listened[self._columns]

    @property
    def has_breaks(self) -> bool:
        return bool(self._breaks)

    def effort_by_site(self) -> str:
        hours = {name: each[self._columns] for name, each in self._activity.site_hours.items()}
        minutes = {name: np.where(each > 0, 60 * each, np.nan) for name, each in hours.items()}
        return self._rows_by_day(minutes, "minutes listened")

    def effort_by_hour(self) -> str:
        return self._calendar(
            np.where(self._hours > 0, 60 * self._hours, np.nan), "minutes listened"
        )

    def season(self, titles: Mapping[str, str]) -> str:
        rates = {
            title: _rate(self._counts(label).sum(axis=1), self._hours.sum(axis=1))
            for label, title in titles.items()
        }
        return self._rows_by_day(rates, "detections an hour")

    def day(self, titles: Mapping[str, str]) -> str:
        rates = {
            title: _rate(self._counts(label).sum(axis=0), self._hours.sum(axis=0))
            for label, title in titles.items()
        }
        axes = _rows(rates, "detections an hour")
        axes.set(xlabel="hour of the day, local time", xticks=range(0, 24, 3))
        return _uri(axes)

    def calendar(self, label: str) -> str | None:
        counts = self._counts(label)
        return (
            self._calendar(_rate(counts, self._hours), "detections an hour")
            if counts.any()
            else None
        )

    def accumulation(self) -> str:
        axes, activity = new_figure(WIDTH_IN, 3.0).subplots(), self._activity
        curves = [
            (activity.accumulation(), {"color": ACCENT, "linewidth": 2, "label": "all sites"})
        ]
        for number, site in enumerate(activity.site_hours if len(activity.site_hours) > 1 else ()):
            style = {"color": "#8a979d", "linewidth": 0.8, "label": None if number else "each site"}
            curves.insert(0, (activity.accumulation(site), style))
        in_minutes = self._hours.sum() < 2
        for (hours, species), style in curves:
            axes.plot([0, *hours * (60 if in_minutes else 1)], [0, *species], **style)  # type: ignore[arg-type]
        axes.set(xlabel=f"{'minutes' if in_minutes else 'hours'} listened", ylabel="species so far")
        axes.set(xlim=(0, None), ylim=(0, None))
        axes.yaxis.set_major_locator(MaxNLocator(integer=True))
        axes.legend(loc="lower right", frameon=False)
        return _uri(axes)

    def _counts(self, label: str) -> Doubles:
        return self._activity.detections[label][self._columns]

    def _rows_by_day(self, rows: Mapping[str, Doubles], unit: str) -> str:
        return self._with_dates(_rows(rows, unit))

    def _calendar(self, values: Doubles, unit: str) -> str:
        axes = new_figure(WIDTH_IN, 2.0).subplots()
        _heat(axes, values.T, unit)
        axes.set(ylabel="local hour", yticks=range(0, 24, 6))
        return self._with_dates(axes)

    def _with_dates(self, axes: Axes) -> str:
        ticks = np.unique(np.linspace(0, len(self._days) - 1, 5).round().astype(int))
        axes.set_xticks(ticks, [self._days[each].isoformat() for each in ticks], fontsize=9)
        for column in self._breaks:
            axes.axvline(column - 0.5, color="black", linewidth=1, linestyle=":")
        return _uri(axes)


def precision_chart(fit: PrecisionFit, threshold: float | None) -> str:
    axes = new_figure(4.5, 2.4).subplots()
    scores = fit.spaced_thresholds(25)
    low, middle, high = 100 * np.array([fit.precision(each) for each in scores]).T
    axes.fill_between(scores, low, high, color=ACCENT, alpha=0.18, linewidth=0)
    axes.plot(scores, middle, color=ACCENT)
    if threshold:
        axes.axvline(threshold, color="#845400", linewidth=1)
    axes.set(xlabel="threshold", ylabel="precision, %", ylim=(0, 102))
    return _uri(axes)


def _rows(rows: Mapping[str, Doubles], unit: str) -> Axes:
    axes = new_figure(WIDTH_IN, max(1.8, 0.9 + 0.2 * len(rows))).subplots()
    _heat(axes, np.array(list(rows.values())), unit)
    axes.set_yticks(range(len(rows)), short_names(list(rows)), fontsize=9)
    return axes


def short_names(names: Sequence[str]) -> list[str]:
    limit = _MAX_NAME_LENGTH
    return [plot_text(each if len(each) <= limit else f"{each[: limit - 1]}…") for each in names]


def _rate(counts: Doubles, hours: Doubles) -> Doubles:
    return counts / np.where(hours > 0, hours, np.nan)


def _heat(axes: Axes, values: Doubles, unit: str) -> None:
    norm = PowerNorm(0.5, vmin=0, vmax=max(np.nanmax(values), 1e-9))
    image = axes.imshow(values, aspect="auto", cmap=_COLOURS, norm=norm, interpolation="nearest")
    axes.figure.colorbar(image, label=unit, pad=0.01, aspect=14, fraction=0.03)


def _uri(axes: Axes) -> str:
    return figure_uri(axes.get_figure(root=True))  # type: ignore[arg-type]
