"""Measures of a classifier. Arrays are shaped (clips, classes); NaN marks an unranked class.

"The paper" is Loza Mencía, Nam and Lee (2013), whose method is the `paper` recipe.
"""

import numpy as np
from sklearn.metrics import average_precision_score

from harken.arrays import Booleans, Doubles


def clip_aucs(targets: Booleans, scores: Doubles) -> Doubles:
    """The paper's equation 3 for each clip: the share of (right, wrong) label pairs in order.

    NaN for a clip with no such pair, such as an empty one.
    """
    aucs = np.full(len(targets), np.nan)
    for row, (present, score) in enumerate(zip(targets, scores, strict=True)):
        ranked = ~np.isnan(score)
        right, wrong = score[present & ranked, None], score[~present & ranked]
        if right.size and wrong.size:
            aucs[row] = np.mean((right > wrong) + 0.5 * (right == wrong))
    return aucs


def auc(targets: Booleans, scores: Doubles) -> float | None:
    """The paper's AUC, in which a clip with no label counts as 1."""
    aucs = clip_aucs(targets, scores)
    if np.isnan(aucs).all():
        return None
    return float(np.nanmean(np.where(targets.any(axis=1), aucs, 1.0)))


def auc_labelled(targets: Booleans, scores: Doubles) -> float | None:
    """The paper's AUC', which leaves out clips with no label."""
    aucs = clip_aucs(targets, scores)
    return None if np.isnan(aucs).all() else float(np.nanmean(aucs))


def top_k(targets: Booleans, scores: Doubles, k: int) -> float | None:
    """The share of labelled clips with a right label in the first k. A tie counts against."""
    labelled = targets.any(axis=1)
    if not labelled.any():
        return None
    scores = np.nan_to_num(scores, nan=-np.inf)
    best_right = np.where(targets, scores, -np.inf).max(axis=1, keepdims=True)
    n_ahead = ((scores >= best_right) & ~targets).sum(axis=1)
    return float(((n_ahead < k) & np.isfinite(best_right[:, 0]))[labelled].mean())


def best_cut_f1(targets: Booleans, scores: Doubles) -> float | None:
    """The paper's F1 under perfect thresholding: each labelled clip's ranking cut at its best."""
    labelled = targets.any(axis=1)
    if not labelled.any():
        return None
    order = np.argsort(-scores[labelled], axis=1, kind="stable")
    hits = np.take_along_axis((targets & ~np.isnan(scores))[labelled], order, axis=1).cumsum(axis=1)
    sizes = targets[labelled].sum(axis=1, keepdims=True) + np.arange(1, targets.shape[1] + 1)
    return float((2 * hits / sizes).max(axis=1).mean())


def average_precisions(targets: Booleans, scores: Doubles) -> Doubles:
    """For each class, over all clips. NaN for a class with no example."""
    scores = np.nan_to_num(scores, nan=-1.0)
    return np.array(
        [
            average_precision_score(present, score) if present.any() else np.nan
            for present, score in zip(targets.T, scores.T, strict=True)
        ]
    )


def precision_recall_f1(
    targets: Booleans, detected: Booleans
) -> tuple[float | None, float | None, float | None]:
    """Over all (clip, class) pairs given. None where there is nothing to divide by."""
    n_right, n_detected, n_present = (int(a.sum()) for a in (targets & detected, detected, targets))
    return (
        n_right / n_detected if n_detected else None,
        n_right / n_present if n_present else None,
        2 * n_right / (n_detected + n_present) if n_detected + n_present else None,
    )


def confusions(targets: Booleans, scores: Doubles) -> Doubles:
    """Rows are true classes and columns first-ranked ones. A miss is shared among true labels."""
    counts = np.zeros((targets.shape[1],) * 2)
    for present, first in zip(targets, np.nan_to_num(scores, nan=-1).argmax(axis=1), strict=True):
        if present[first]:
            counts[first, first] += 1
        elif present.any():
            counts[present, first] += 1 / present.sum()
    return counts
