"""The station's health for Prometheus. docs/integrations.md lists the metrics."""

import typing
from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from harken.messages import SourceState, Status
from harken.web.station import Station

_SOURCE_METRICS = (
    (GaugeMetricFamily, "level_dbfs", "level_db", "Recent level relative to full scale"),
    (GaugeMetricFamily, "lag_seconds", "lag_s", "Wait between capture and analysis"),
    (CounterMetricFamily, "analysed_seconds", "analysed_s", "Audio analysed"),
    (CounterMetricFamily, "dropped_seconds", "dropped_s", "Audio dropped"),
)


class StationCollector(Collector):
    def __init__(self, station: Station) -> None:
        self._station = station

    def collect(self) -> Iterator[Metric]:
        station = self._station
        is_up = station.state in ("ok", "degraded")
        yield GaugeMetricFamily("harken_up", "Whether the daemon is sending status", is_up)
        for name, text, key, counts in (
            ("harken_detections", "Detections", "label", station.detections),
            ("harken_units", "Sound units, by their cluster's name", "name", station.units),
        ):
            family = CounterMetricFamily(name, text, labels=["source", key])
            for labels, count in counts.copy().items():
                family.add_metric(labels, count)
            yield family
        if is_up and station.status:  # a dead daemon's last level must not pass for a live one
            yield from _health(station.status)


def _health(status: Status) -> Iterator[Metric]:
    degraded = status.state == "degraded"
    yield GaugeMetricFamily("harken_degraded", "Whether a source or output has a problem", degraded)
    states = GaugeMetricFamily("harken_source_state", "1 if it holds", labels=["source", "state"])
    for source in status.sources:
        for state in typing.get_args(SourceState):
            states.add_metric([source.source, state], source.state == state)
    yield states
    for kind, name, field, text in _SOURCE_METRICS:
        family = kind(f"harken_source_{name}", text, labels=["source"])
        for source in status.sources:
            if (value := getattr(source, field)) is not None:
                family.add_metric([source.source], value)
        yield family
    problems = GaugeMetricFamily("harken_output_problem", "1 while failing", labels=["output"])
    dropped = CounterMetricFamily("harken_output_dropped", "Messages dropped", labels=["output"])
    for output in status.outputs:
        problems.add_metric([output.output], output.problem is not None)
        dropped.add_metric([output.output], output.dropped)
    yield from (problems, dropped)
