"""An evaluation's figures, as records, as text and as a table of scores."""

import csv
import io
from pathlib import Path

import msgspec
import numpy as np

from harken.formats.spreadsheet import text_cell
from harken.results import writing
from harken_offline.evaluation import metrics
from harken_offline.evaluation.cross_validation import in_order
from harken_offline.evaluation.scoring import Evaluation

TITLES = {
    "auc": "AUC",
    "auc_labelled": "AUC' (labelled clips)",
    "top_1": "top-1",
    "top_5": "top-5",
    "mean_average_precision": "mean average precision",
    "best_cut_f1": "F1 at each clip's best cut",
    "precision": "precision at the thresholds",
    "recall": "recall at the thresholds",
    "f1": "F1 at the thresholds",
}


class ClassResult(msgspec.Struct, frozen=True):
    label: str
    n_clips: int
    average_precision: float | None
    precision: float | None
    recall: float | None
    f1: float | None


class FoldResult(msgspec.Struct, frozen=True):
    fold: str
    n_clips: int
    auc: float | None
    auc_labelled: float | None
    top_1: float | None


class Summary(msgspec.Struct, frozen=True, kw_only=True):
    """None stands for a figure that this data cannot give."""

    version: int = 1
    n_clips: int
    auc: float | None
    auc_labelled: float | None
    top_1: float | None
    top_5: float | None
    mean_average_precision: float | None
    best_cut_f1: float | None
    precision: float | None
    recall: float | None
    f1: float | None
    n_empty_clips: int
    n_empty_clips_detected: int
    folds: list[FoldResult]
    classes: list[ClassResult]

    def headlines(self) -> dict[str, str]:
        figures = {title: getattr(self, name) for name, title in TITLES.items()}
        lines = {title: f"{value:.3f}" for title, value in figures.items() if value is not None}
        if self.n_empty_clips:
            count = f"{self.n_empty_clips_detected} of {self.n_empty_clips}"
            lines["empty clips with a detection"] = count
        return lines

    def text(self) -> str:
        folds = f", {len(self.folds)} folds" if self.folds else ""
        lines = [f"{title:<30}{value}" for title, value in self.headlines().items()]
        return "\n".join([f"{self.n_clips} clips, {len(self.classes)} classes{folds}", *lines])


def summarise(evaluation: Evaluation) -> Summary:
    dataset, scores, detected = evaluation.dataset, evaluation.scores, evaluation.detected
    targets = dataset.targets()
    precisions = metrics.average_precisions(targets, scores)
    precision, recall, f1 = metrics.precision_recall_f1(targets, detected)
    empty = np.array([clip.is_empty for clip in dataset.clips])
    # With one class every ranking is right, so measures of the ranking say nothing.
    n_classes = len(dataset.classes)
    return Summary(
        n_clips=len(dataset.clips),
        auc=metrics.auc(targets, scores),
        auc_labelled=metrics.auc_labelled(targets, scores),
        top_1=metrics.top_k(targets, scores, 1) if n_classes > 1 else None,
        top_5=metrics.top_k(targets, scores, 5) if n_classes > 5 else None,
        mean_average_precision=float(np.nanmean(precisions)) if targets.any() else None,
        best_cut_f1=metrics.best_cut_f1(targets, scores) if n_classes > 1 else None,
        precision=precision,
        recall=recall,
        f1=f1,
        n_empty_clips=int(empty.sum()),
        n_empty_clips_detected=int(detected[empty].any(axis=1).sum()),
        folds=[_fold_result(evaluation, fold) for fold in in_order(evaluation.folds)],
        classes=[
            ClassResult(
                label,
                int(present.sum()),
                float(average_precision) if present.any() else None,
                *metrics.precision_recall_f1(present, found),
            )
            for label, present, found, average_precision in zip(
                dataset.labels, targets.T, detected.T, precisions, strict=True
            )
        ],
    )


def _fold_result(evaluation: Evaluation, fold: str) -> FoldResult:
    rows = np.array(evaluation.folds) == fold
    targets, scores = evaluation.dataset.targets()[rows], evaluation.scores[rows]
    return FoldResult(
        fold,
        int(rows.sum()),
        metrics.auc(targets, scores),
        metrics.auc_labelled(targets, scores),
        metrics.top_k(targets, scores, 1) if targets.shape[1] > 1 else None,
    )


def write_scores(evaluation: Evaluation, path: Path) -> None:
    """`file`, then a column for each label. A class that a fold never saw scores 0."""
    text = io.StringIO()
    table = csv.writer(text, lineterminator="\n")
    table.writerow(["file", *map(text_cell, evaluation.dataset.labels)])
    for clip, scores in zip(evaluation.dataset.clips, evaluation.scores, strict=True):
        table.writerow([text_cell(clip.name), *(f"{score:.9g}" for score in np.nan_to_num(scores))])
    with writing(path) as file:
        file.write(text.getvalue().encode(errors="surrogateescape"))
