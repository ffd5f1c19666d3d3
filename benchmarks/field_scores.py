"""Score the field recipe on NIPS4B and xeno-canto, and print the figures.

    python -m benchmarks.field_scores [--unheard] [-o MODEL]

The work without labels is done once and shared by the final model and all twenty folds. Each
row is what `harken train` or `harken evaluate` gives for the same data and number of threads.
"""

import argparse
import resource
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from benchmarks.field_birds import is_insect_test, other_taxa
from benchmarks.workloads import DATA
from harken.model.file import Model, save_model
from harken_offline.datasets import load_dataset
from harken_offline.evaluation.cross_validation import cross_validate
from harken_offline.evaluation.folds import column_folds
from harken_offline.evaluation.summary import summarise
from harken_offline.evaluation.trained import evaluate_model
from harken_offline.recipes.field import FieldRecipe

NIPS4B = DATA / "nips4b"
UNHEARD_FOLDS = ["1", "4", "7"]


def show(title, evaluation):
    print(f"\n{title}\n{summarise(evaluation).text()}", flush=True)


def show_reliability(evaluation):
    scores, targets = evaluation.scores, evaluation.dataset.targets()
    for low in (0.1, 0.3, 0.5, 0.7, 0.9):
        right = targets[(scores >= low) & (scores < low + 0.2)]
        print(f"scores of {low} to {min(low + 0.2, 1):.1f}: {right.sum()} of {right.size} right")


def show_insects(evaluation):
    """On the clips that `birds` leaves out for the same count."""
    dataset = evaluation.dataset
    cells = np.ix_(
        [is_insect_test(each.columns) for each in dataset.clips],
        np.isin(dataset.labels, list(other_taxa())),
    )
    present, found = dataset.targets()[cells], evaluation.detected[cells]
    n_right, n_wrong = (found & present).sum(), (found & ~present).sum()
    print(f"insects and frog: {n_right} of {present.sum()} found, and {n_wrong} wrong")


def compare_unheard(dataset, trainer):
    """Does it matter that the encoder heard the held-out clips, though not their labels?"""
    is_held_out = np.isin(column_folds(dataset, "grouped_fold"), UNHEARD_FOLDS)
    training = dataset.subset(np.flatnonzero(~is_held_out))
    held_out = dataset.subset(np.flatnonzero(is_held_out))
    show("70/30 by group, test audio heard", evaluate_model(trainer.fit(training), held_out))
    unheard = FieldRecipe().prepare(training.without_labels())
    show("70/30 by group, test audio unheard", evaluate_model(unheard.fit(training), held_out))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--unheard", action="store_true", help="also train without the test audio")
    parser.add_argument("-o", "--output", type=Path, help="keep the model of all the clips")
    args = parser.parse_args()

    dataset = load_dataset(
        NIPS4B / "labels.csv",
        events=NIPS4B / "events.csv",
        classes=NIPS4B / "classes.csv",
        unlabelled=NIPS4B / "unlabelled",
    )
    trainer = FieldRecipe().prepare(dataset.without_labels())
    part = trainer.fit(dataset)
    peak_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"training: {time.process_time():.0f} CPU seconds, {peak_mib:.0f} MiB")
    thresholds = np.quantile([each.threshold for each in part.classes], [0, 0.5, 1])
    print("least, median and greatest threshold:", *thresholds)
    if args.output:
        save_model(Model(name=args.output.stem, species=part), args.output)

    show("xeno-canto", evaluate_model(part, load_dataset(DATA / "xeno-canto/recordings.csv")))
    prepared = SimpleNamespace(prepare=lambda audio: trainer)
    for column in ("random_fold", "grouped_fold"):
        evaluation = cross_validate(prepared, dataset, column_folds(dataset, column))
        show(column, evaluation)
        show_reliability(evaluation)
        show_insects(evaluation)
    if args.unheard:
        compare_unheard(dataset, trainer)


if __name__ == "__main__":
    main()
