"""The report of `harken analyze`: who sang when, against when anyone was listening."""

from collections.abc import Mapping, Sequence
from datetime import date, timedelta, tzinfo
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.ticker import FuncFormatter, MaxNLocator

from harken.archive.plan import PlannedFile
from harken.arrays import Doubles
from harken.features import NIPS4B
from harken.model.file import Model
from harken.pipeline.analysis import model_needs
from harken_offline.discovery.tracks import Track
from harken_offline.reports.archive_tally import Candidate, Slot, Tally
from harken_offline.reports.cluster_examples import Example, make_example
from harken_offline.reports.page import PAGE_NAME, figure_uri, new_figure, plot_text, write_page

MAX_SHOWN_SPECIES = 40
MAX_SHOWN_CLUSTERS = 30
_MAX_CALENDAR_DAYS = 400
_MAX_EXAMPLE_S = 6.0
_COLOURS = colormaps["YlGnBu"].with_extremes(bad="#d5d9db")  # grey: nobody was listening


class ArchiveReport(Tally):
    def __init__(
        self,
        folder: Path,
        files: Sequence[PlannedFile],
        *,
        model: Model,
        zone: tzinfo | None,
        keep_speech: bool,
    ) -> None:
        super().__init__(files, zone=zone)
        self._folder = folder
        self._model = model
        self._keep_speech = keep_speech
        self._n_files = len(files)
        zoneless = {not each.recording.start_time for each in files if each.clock_time}
        clocks = {True: "as the recorder wrote them", False: f"in {zone or 'UTC'}"}
        self._clock_name = " or, for other files, ".join(clocks[each] for each in sorted(zoneless))

    def write(self, problems: Sequence[str]) -> None:
        labels = [label for label, _ in self.totals.most_common(MAX_SHOWN_SPECIES)]
        clusters = sorted(self.units, key=lambda n: -self.units[n].total())[:MAX_SHOWN_CLUSTERS]
        days = self._days()
        effort_h = _grid(self.effort_s, days) / 3600
        counts = {label: _grid(self.detections[label], days) for label in labels}
        write_page(
            self._folder / PAGE_NAME,
            "archive.html",
            title=f"What the model {self._model.name} heard",
            tally=self,
            n_files=self._n_files,
            clock_name=self._clock_name,
            problems=problems,
            effort=_calendar(effort_h * 60, effort_h, days, "minutes listened") if days else None,
            overview=_overview(counts, effort_h, days) if days and labels else None,
            species=[
                (
                    label,
                    _calendar(_rate(counts[label], effort_h), effort_h, days, "detections an hour")
                    if counts[label].any()
                    else None,
                    self._examples(label),
                )
                for label in labels
            ],
            timeline=self._timeline(clusters) if clusters else None,
            clusters=[(number, self._examples(number)) for number in clusters],
        )

    def _days(self) -> list[date]:
        """Every day from first to last; if that is too many, those with any listening."""
        days = sorted({day for day, _ in self.effort_s})
        if days and (n_days := (days[-1] - days[0]).days + 1) <= _MAX_CALENDAR_DAYS:
            return [days[0] + timedelta(days=index) for index in range(n_days)]
        return days

    def _examples(self, subject: str | int) -> list[Example]:
        return list(filter(None, map(self._example, sorted(self.best[subject], reverse=True))))

    def _example(self, best: Candidate) -> Example | None:
        track = Track(best.path, best.path.name, best.channel - 1, best.channel, best.rate_hz, 0)
        window_s = min(_MAX_EXAMPLE_S, best.end_s - best.start_s + 0.5)
        front_end = next(iter(model_needs(self._model).front_ends), NIPS4B)
        band_hz = (front_end.low_hz, front_end.high_hz)
        return make_example(
            track,
            best.start_s,
            best.end_s,
            window_s=window_s,
            band_hz=band_hz,
            keep_speech=self._keep_speech,
        )

    def _timeline(self, clusters: Sequence[int]) -> str:
        n_bins = 1 + max(max(self.units[number]) for number in clusters)
        counts = np.array([[self.units[n][index] for index in range(n_bins)] for n in clusters])
        figure = new_figure(9.5, 1.3 + 0.2 * len(clusters))
        axes = figure.subplots()
        _heat(axes, counts * 60 / self.bin_s, "units a minute")
        axes.set_yticks(range(len(clusters)), map(str, clusters), fontsize=8)
        axes.set(ylabel="cluster", xlabel="the recordings, end to end")
        _label_ticks(
            axes,
            [
                self.bin_times[index].strftime("%Y-%m-%d\n%H:%M")
                if index in self.bin_times
                else str(timedelta(seconds=round(index * self.bin_s)))
                for index in range(n_bins)
            ],
        )
        return figure_uri(figure)


def _grid(values: Mapping[Slot, float], days: Sequence[date]) -> Doubles:
    """Shaped (hours, days)."""
    return np.array([[values.get((day, hour), 0) for day in days] for hour in range(24)], float)


def _rate(counts: Doubles, effort_h: Doubles) -> Doubles:
    return counts / np.where(effort_h > 0, effort_h, np.nan)


def _heat(axes: Axes, values: Doubles, unit: str) -> None:
    norm = PowerNorm(0.5, vmin=0, vmax=max(np.nanmax(values), 1e-9))
    image = axes.imshow(values, aspect="auto", cmap=_COLOURS, norm=norm, interpolation="nearest")
    axes.figure.colorbar(image, label=unit, pad=0.01, aspect=12, fraction=0.03)


def _label_ticks(axes: Axes, labels: Sequence[str], n_ticks: int = 6) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(n_ticks, integer=True, min_n_ticks=1))
    axes.xaxis.set_major_formatter(
        FuncFormatter(lambda place, _: labels[int(place)] if 0 <= place < len(labels) else "")
    )


def _calendar(values: Doubles, effort_h: Doubles, days: Sequence[date], unit: str) -> str:
    figure = new_figure(9.5, 2.0)
    axes = figure.subplots()
    _heat(axes, np.where(effort_h > 0, values, np.nan), unit)
    axes.set(ylabel="hour", yticks=range(0, 24, 6))
    _label_ticks(axes, [day.isoformat() for day in days])
    return figure_uri(figure)


def _overview(counts: Mapping[str, Doubles], effort_h: Doubles, days: Sequence[date]) -> str:
    figure = new_figure(9.5, 1.3 + 0.2 * len(counts))
    by_day, by_hour = figure.subplots(1, 2, sharey=True, width_ratios=[3, 2])
    for axes, summed in ((by_day, 0), (by_hour, 1)):
        rates = [_rate(each.sum(summed), effort_h.sum(summed)) for each in counts.values()]
        _heat(axes, np.array(rates), "detections an hour" if summed else "")
    by_day.set_yticks(range(len(counts)), map(plot_text, counts), fontsize=8)
    _label_ticks(by_day, [day.isoformat() for day in days], n_ticks=3)
    by_hour.set(xlabel="hour", xticks=range(0, 24, 6))
    return figure_uri(figure)
