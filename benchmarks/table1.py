"""Repeat the cross-validation rows of Table 1 in Loza Mencía, Nam and Lee (2013), as Markdown.

    python -m benchmarks.table1 [NIPS4B_FOLDER]

Each learner is trained once for each fold and shared by the rows that merge it. Times are CPU
seconds on one thread, for a mean fold of `random_fold`.
"""

import argparse
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from benchmarks.workloads import DATA
from harken_offline.datasets import load_dataset
from harken_offline.evaluation import metrics
from harken_offline.evaluation.folds import column_folds
from harken_offline.recipes.paper import PaperRecipe
from harken_offline.recipes.paper.ensemble import mean_rank
from harken_offline.recipes.paper.scale import FeatureScale

NIPS4B = DATA / "nips4b"
# For each set of features: its recipe, and its rows with the paper's AUC where it gives one.
FEATURE_SETS = {
    "raw": (PaperRecipe(features="raw"), {("svm",): "0.899"}),
    "small": (PaperRecipe(features="small"), {("svm",): "0.939"}),
    "big": (
        PaperRecipe(features="big", n_trees=50_000),
        {
            ("svm",): "0.940",
            ("trees",): "0.937",
            ("network",): "0.926",
            ("svm", "trees"): "",
            ("trees", "network"): "",
            ("svm", "network"): "",
            ("svm", "trees", "network"): "",
        },
    ),
    "small, untrained": (PaperRecipe(n_patches=1, autoencoder_learning_rate=0), {("svm",): ""}),
}


def cross_validate(recipe, features, targets, folds, rows):
    """Each row's out-of-fold scores, and each learner's seconds to train and to predict."""
    scores = {row: np.full(targets.shape, np.nan) for row in rows}
    seconds = defaultdict(list)
    for fold in np.unique(folds):
        train, test = folds != fold, folds == fold
        seen = targets[train].any(axis=0)
        known = targets[np.ix_(train, seen)]
        started = time.process_time()
        scale = FeatureScale(features[train])
        scaled = scale(torch.tensor(features[train]))
        scaling_s = time.process_time() - started
        predicted, held_out = {}, scale(torch.tensor(features[test]))
        for name in sorted({name for row in rows for name in row}):
            started = time.process_time()
            learner = recipe.fit_learner(name, scaled, known)
            trained = time.process_time()
            predicted[name] = torch.cat([learner(rows) for rows in held_out.split(16)])
            seconds[name].append((scaling_s + trained - started, time.process_time() - trained))
        for row in rows:
            merged = mean_rank([predicted[name] for name in row], torch.tensor(known.mean(axis=0)))
            scores[row][np.ix_(test, seen)] = merged.numpy()
    return scores, {name: np.mean(times, axis=0) for name, times in seconds.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path, default=NIPS4B)
    folder = parser.parse_args().folder
    dataset = load_dataset(folder / "labels.csv", unlabelled=folder / "unlabelled")
    targets = dataset.targets()
    random_folds, grouped_folds = (
        np.array(column_folds(dataset, column)) for column in ("random_fold", "grouped_fold")
    )
    print(
        "| Learners | Features | Paper's AUC | AUC | Top-1 | Best-cut F1 "
        "| Grouped AUC' | Training, s | Predicting, s |"
    )
    print("| --- " * 9 + "|")
    for title, (recipe, rows) in FEATURE_SETS.items():
        prepared = recipe.prepare(dataset.without_labels())
        features = np.array([prepared.features[clip.key] for clip in dataset.clips])
        scores, seconds = cross_validate(recipe, features, targets, random_folds, rows)
        grouped, _ = cross_validate(recipe, features, targets, grouped_folds, rows)
        for row, papers_auc in rows.items():
            by_fold = [
                metrics.auc(targets[random_folds == fold], scores[row][random_folds == fold])
                for fold in np.unique(random_folds)
            ]
            cells = [
                " + ".join(row),
                title,
                papers_auc,
                f"{metrics.auc(targets, scores[row]):.3f} ± {np.std(by_fold, ddof=1):.3f}",
                f"{metrics.top_k(targets, scores[row], 1):.2f}",
                f"{metrics.best_cut_f1(targets, scores[row]):.2f}",
                f"{metrics.auc_labelled(targets, grouped[row]):.3f}",
                *(f"{each:.2f}" for each in sum(seconds[name] for name in row)),
            ]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
