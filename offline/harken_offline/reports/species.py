"""The report of `harken evaluate`: figures, each class, confusions and learned filters."""

from pathlib import Path

import msgspec
import numpy as np
import onnx
from matplotlib.figure import Figure

from harken.arrays import Doubles, Floats
from harken.results import writing
from harken.species import SpeciesPart
from harken.species.stage import AnySpecies
from harken_offline.evaluation import metrics
from harken_offline.evaluation.scoring import Evaluation
from harken_offline.evaluation.summary import Summary
from harken_offline.reports.page import PAGE_NAME, figure_uri, new_figure, plot_text, write_page

SUMMARY_NAME = "summary.json"
MAX_PLOTTED_CLASSES = 100
_MAX_FILTERS = 24
_N_LISTED_CONFUSIONS = 10
_ACCENT = "#176b87"


def report_files(folder: Path) -> list[Path]:
    return [folder / PAGE_NAME, folder / SUMMARY_NAME]


def write_report(folder: Path, evaluation: Evaluation, summary: Summary, *, title: str) -> None:
    """Write the page, and its figures as `summary.json`."""
    dataset = evaluation.dataset
    confusions = metrics.confusions(dataset.targets(), evaluation.scores)
    filters = first_filters(evaluation.part)
    is_ranked = len(dataset.classes) > 1 and confusions.any()
    write_page(
        folder / PAGE_NAME,
        "species.html",
        title=title,
        summary=summary,
        problems=dataset.problems,
        names={name.label: name.common_name or "" for name in dataset.classes},
        precision_plot=figure_uri(_precision_plot(summary)),
        confusion_plot=is_ranked and figure_uri(_confusion_plot(confusions, dataset.labels)),
        worst_confusions=_worst_confusions(confusions, dataset.labels),
        filter_plot=filters is not None and figure_uri(_filter_plot(filters)),
    )
    with writing(folder / SUMMARY_NAME) as file:
        file.write(msgspec.json.format(msgspec.json.encode(summary)) + b"\n")


def first_filters(part: AnySpecies) -> Floats | None:
    """The encoder's first convolution, as (filters, rows, columns), if it has one."""
    if not isinstance(part, SpeciesPart):
        return None
    graph = onnx.load_from_string(part.encoder.content).graph
    weights = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Conv" and node.input[1] in weights:
            filters = onnx.numpy_helper.to_array(weights[node.input[1]])
            return filters.reshape(len(filters), -1, filters.shape[-1])
    if part.inputs == ("mfcc",) and weights:  # the paper's, which is done by Fourier transform
        taps = max(map(onnx.numpy_helper.to_array, weights.values()), key=np.size)
        return taps.reshape(part.span_frames, part.front_end.n_mfcc, -1).transpose(2, 1, 0)
    return None


def _short(label: str) -> str:
    return plot_text(label if len(label) <= 28 else f"{label[:27]}…")


def _precision_plot(summary: Summary) -> Figure:
    commonest = sorted(summary.classes, key=lambda result: -result.n_clips)[:MAX_PLOTTED_CLASSES]
    shown = [result for result in commonest if result.n_clips]
    shown.sort(key=lambda result: -(result.average_precision or 0))
    figure = new_figure(min(10, 3 + 0.3 * len(shown)), 3.8)
    axes, places = figure.subplots(), range(len(shown))
    axes.bar(places, [result.average_precision or 0 for result in shown], color=_ACCENT)
    chance = [result.n_clips / summary.n_clips for result in shown]
    axes.plot(places, chance, "_", color="#e08a1e", label="chance")
    axes.set_xticks(places, [_short(result.label) for result in shown], rotation=90)
    axes.tick_params(axis="x", labelsize=6.5 if len(shown) > 40 else 9)
    axes.set(ylabel="average precision", ylim=(0, 1), xlim=(-1, len(shown)))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper right", frameon=False)
    return figure


def _confusion_plot(confusions: Doubles, labels: list[str]) -> Figure:
    involved = confusions.sum(axis=0) + confusions.sum(axis=1)
    busiest = np.argsort(-involved, kind="stable")[:MAX_PLOTTED_CLASSES]
    shown = np.sort(busiest[involved[busiest] > 0])
    shares = confusions / np.maximum(confusions.sum(axis=1, keepdims=True), 1e-9)
    side_in = min(9, 3.5 + 0.2 * len(shown))
    figure = new_figure(side_in + 1, side_in)
    axes = figure.subplots()
    image = axes.imshow(shares[np.ix_(shown, shown)], cmap="Blues", vmin=0, vmax=1)
    names = [_short(labels[index]) for index in shown]
    axes.set_xticks(range(len(shown)), names, rotation=90)
    axes.set_yticks(range(len(shown)), names)
    axes.tick_params(labelsize=6 if len(shown) > 40 else 9)
    axes.set(xlabel="ranked first", ylabel="true class")
    figure.colorbar(image, shrink=0.5, label="share of the row")
    return figure


def _worst_confusions(confusions: Doubles, labels: list[str]) -> list[tuple[str, str, float]]:
    misses = confusions - np.diag(confusions.diagonal())
    worst = np.argsort(-misses, axis=None, kind="stable")[:_N_LISTED_CONFUSIONS]
    return [
        (labels[true], labels[first], misses[true, first])
        for true, first in zip(*np.unravel_index(worst, misses.shape), strict=True)
        if misses[true, first]
    ]


def _filter_plot(filters: Floats) -> Figure:
    strongest = np.argsort(-filters.std(axis=(1, 2)), kind="stable")[:_MAX_FILTERS]
    n_columns = 4 if filters.shape[2] > 2 * filters.shape[1] else 8
    n_rows = -(-len(strongest) // n_columns)
    figure = new_figure(10, n_rows * (0.8 if n_columns == 4 else 1.25))
    for place, weights in enumerate(filters[strongest], start=1):
        axes, limit = figure.add_subplot(n_rows, n_columns, place), np.abs(weights).max()
        axes.imshow(weights, cmap="RdBu_r", vmin=-limit, vmax=limit, origin="lower", aspect="auto")
        axes.set_axis_off()
    return figure
