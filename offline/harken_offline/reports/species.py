"""The report of `harken evaluate`: figures, each class, confusions and learned filters."""

from pathlib import Path

import msgspec
import numpy as np
import onnx

from harken.arrays import Doubles, Floats
from harken.result_files import writing
from harken.species import SpeciesPart
from harken.species.stage import AnySpecies
from harken.store.labels import LabelNames
from harken_offline.evaluation import metrics
from harken_offline.evaluation.scoring import Evaluation
from harken_offline.evaluation.summary import ClassResult, EvaluationSummary
from harken_offline.reports.charts import Chart, ChartRow, cell_ticks, colour_scale, heat_picture
from harken_offline.reports.page import PAGE_NAME, write_page

SUMMARY_NAME = "summary.json"
MAX_PLOTTED_CLASSES = 100
_MAX_FILTERS = 24
_N_LISTED_CONFUSIONS = 10
_MAX_CONFUSED_CLASSES = 20
_COLOURS = "Blues"


def report_files(folder: Path) -> list[Path]:
    return [folder / PAGE_NAME, folder / SUMMARY_NAME]


def write_report(
    folder: Path, evaluation: Evaluation, summary: EvaluationSummary, *, title: str
) -> None:
    """Write the page, and its figures as `summary.json`."""
    dataset = evaluation.dataset
    confusions = metrics.confusions(dataset.targets(), evaluation.scores)
    filters = first_filters(evaluation.part)
    is_ranked = len(dataset.classes) > 1 and confusions.any()
    titles = _titles(evaluation)
    in_order = [titles[label] for label in dataset.labels]
    write_page(
        folder / PAGE_NAME,
        "species.html",
        title=title,
        summary=summary,
        problems=dataset.problems,
        titles=titles,
        plotted=_plotted_classes(summary),
        confusion_chart=is_ranked and _confusion_chart(confusions, in_order),
        worst_confusions=_worst_confusions(confusions, in_order),
        filter_pictures=filters is not None and _filter_pictures(filters),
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


def _titles(evaluation: Evaluation) -> dict[str, str]:
    """By label. Where the data gives a class no name, the model may."""
    titles: dict[str, str] = {}
    for each in (*evaluation.part.classes, *evaluation.dataset.classes):
        if (name := each.common_name or each.scientific_name) or each.label not in titles:
            title = LabelNames(each.label, None, name).title
            is_joined = len(evaluation.joined_labels.get(each.label, ())) > 1
            titles[each.label] = name if is_joined and name else title  # neither call nor song
    return titles


def _plotted_classes(summary: EvaluationSummary) -> list[ClassResult]:
    commonest = sorted(summary.classes, key=lambda result: -result.n_clips)[:MAX_PLOTTED_CLASSES]
    shown = [result for result in commonest if result.n_clips]
    return sorted(shown, key=lambda result: -(result.average_precision or 0))


def _confusion_chart(confusions: Doubles, titles: list[str]) -> Chart:
    """The confusion matrix of the classes with the most mistakes. More could not be read."""
    misses = confusions - np.diag(confusions.diagonal())
    involved = confusions.sum(axis=0) + confusions.sum(axis=1)
    worst = np.lexsort((-involved, -misses.sum(axis=0) - misses.sum(axis=1)))
    shown = np.sort(worst[involved[worst] > 0][:_MAX_CONFUSED_CLASSES])
    shares = confusions / np.maximum(confusions.sum(axis=1, keepdims=True), 1e-9)
    return Chart(
        x_title="ranked first",
        x_ticks=cell_ticks([str(index + 1) for index in range(len(shown))]),
        y_title="true class",
        rows=[
            ChartRow(f"{number}. {titles[row]}", heat_picture(shares[row, shown][None], _COLOURS))
            for number, row in enumerate(shown, start=1)
        ],
        scale=colour_scale(_COLOURS, "0", "100% of the class's clips"),
    )


def _worst_confusions(confusions: Doubles, titles: list[str]) -> list[tuple[str, str, float]]:
    misses = confusions - np.diag(confusions.diagonal())
    worst = np.argsort(-misses, axis=None, kind="stable")[:_N_LISTED_CONFUSIONS]
    return [
        (titles[true], titles[first], misses[true, first])
        for true, first in zip(*np.unravel_index(worst, misses.shape), strict=True)
        if misses[true, first]
    ]


def _filter_pictures(filters: Floats) -> list[str]:
    strongest = np.argsort(-filters.std(axis=(1, 2)), kind="stable")[:_MAX_FILTERS]
    return [
        heat_picture(0.5 + weights[::-1] / (2 * np.abs(weights).max() or 1), "RdBu_r")
        for weights in filters[strongest].astype(float)
    ]
