"""An evaluation's figures, as records, as text and as a table of scores."""

import csv
import io
from pathlib import Path

import msgspec
import numpy as np

from harken.formats.spreadsheet import text_cell
from harken.result_files import writing
from harken_offline.evaluation import metrics
from harken_offline.evaluation.cross_validation import in_order
from harken_offline.evaluation.events import EventCounts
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


class EventResult(msgspec.Struct, frozen=True, kw_only=True):
    n_events: int
    n_found: int
    n_detections: int
    n_false_alarms: int
    recall: float | None
    precision: float | None
    false_alarms_per_hour: float | None


class EventSummary(EventResult, frozen=True, kw_only=True):
    """What `analyze` finds in the uncut recordings: in all, and for each label."""

    n_recordings: int
    minutes_listened: float
    n_other_detections: int
    classes: dict[str, EventResult]

    @property
    def title(self) -> str:
        return f"{self.n_recordings} uncut recordings, {self.minutes_listened:.1f} minutes"

    def headlines(self) -> dict[str, str]:
        n_right = self.n_detections - self.n_false_alarms
        lines = {}
        if self.recall is not None:
            lines["recall of events"] = f"{self.recall:.3f} ({self.n_found} of {self.n_events})"
        if self.precision is not None:
            count = f"{n_right} of {self.n_detections}"
            lines["precision of detections"] = f"{self.precision:.3f} ({count})"
        if self.false_alarms_per_hour is not None:
            lines["false alarms an hour"] = f"{self.false_alarms_per_hour:.1f}"
        if self.n_other_detections:
            lines["detections of other classes"] = str(self.n_other_detections)
        return lines


class EvaluationSummary(msgspec.Struct, frozen=True, kw_only=True):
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
    events: EventSummary | None = None

    def headlines(self) -> dict[str, str]:
        figures = {title: getattr(self, name) for name, title in TITLES.items()}
        lines = {title: f"{value:.3f}" for title, value in figures.items() if value is not None}
        if self.n_empty_clips:
            count = f"{self.n_empty_clips_detected} of {self.n_empty_clips}"
            lines["empty clips with a detection"] = count
        return lines

    def text(self) -> str:
        folds = f", {len(self.folds)} folds" if self.folds else ""
        parts = {f"{self.n_clips} clips, {len(self.classes)} classes{folds}": self.headlines()}
        if self.events:
            parts[self.events.title] = self.events.headlines()
        return "\n\n".join(
            "\n".join([heading, *(f"{title:<30}{value}" for title, value in lines.items())])
            for heading, lines in parts.items()
        )


def summarise(evaluation: Evaluation) -> EvaluationSummary:
    dataset, scores, detected = evaluation.dataset, evaluation.scores, evaluation.detected
    targets = dataset.targets()
    precisions = metrics.average_precisions(targets, scores)
    precision, recall, f1 = metrics.precision_recall_f1(targets, detected)
    empty = np.array([clip.is_empty for clip in dataset.clips])
    # With one class every ranking is right, so measures of the ranking say nothing.
    n_classes = len(dataset.classes)
    return EvaluationSummary(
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
        events=_event_summary(evaluation.events) if evaluation.events.n_recordings else None,
    )


def _event_summary(counts: EventCounts) -> EventSummary:
    def result(n_events: int, n_found: int, n_detections: int, n_false: int) -> EventResult:
        hours = counts.listened_s / 3600
        return EventResult(
            n_events=n_events,
            n_found=n_found,
            n_detections=n_detections,
            n_false_alarms=n_false,
            recall=n_found / n_events if n_events else None,
            precision=1 - n_false / n_detections if n_detections else None,
            false_alarms_per_hour=n_false / hours if hours else None,
        )

    total = result(
        counts.events.total(), counts.found.total(), counts.n_detections, counts.n_false_alarms
    )
    return EventSummary(
        **msgspec.structs.asdict(total),
        n_recordings=counts.n_recordings,
        minutes_listened=counts.listened_s / 60,
        n_other_detections=counts.n_other_detections,
        classes={
            label: result(
                n, counts.found[label], counts.detections[label], counts.false_alarms[label]
            )
            for label, n in counts.events.items()
        },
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
    columns = {
        label: column
        for column, own in enumerate(evaluation.dataset.labels)
        for label in evaluation.joined_labels.get(own, [own])
    }
    table.writerow(["file", *map(text_cell, columns)])
    rows = evaluation.scores[:, list(columns.values())]
    for clip, scores in zip(evaluation.dataset.clips, rows, strict=True):
        table.writerow([text_cell(clip.name), *(f"{score:.9g}" for score in np.nan_to_num(scores))])
    with writing(path) as file:
        file.write(text.getvalue().encode(errors="surrogateescape"))
