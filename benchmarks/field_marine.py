"""Ten marine mammals, trained on one half of their cuts and scored on the other, both ways.

    python -m benchmarks.field_marine [BASE_MODEL...]

The clips are short, at mixed rates, and often full of sound from end to end.
"""

import sys

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks.workloads import DATA
from harken.features import speech_features
from harken_offline.datasets import clip_frames, load_dataset
from harken_offline.evaluation import metrics
from harken_offline.evaluation.cross_validation import cross_validate
from harken_offline.evaluation.folds import column_folds
from harken_offline.extension.fitting import BaseRecipe
from harken_offline.recipes.field import FieldRecipe


def mfcc_svm_top_1(dataset, halves, rate_hz):
    """The plain baseline: the mean and deviation of MFCCs, into an RBF support vector machine."""
    mfccs = [clip_frames(clip, speech_features(rate_hz)).mfcc for clip in dataset.clips]
    features = np.array([[*each.mean(0), *each.std(0)] for each in mfccs])
    labels, n_right = dataset.targets().argmax(1), 0
    for half in set(halves):
        test = np.array(halves) == half
        svm = make_pipeline(StandardScaler(), SVC(C=10)).fit(features[~test], labels[~test])
        n_right += (svm.predict(features[test]) == labels[test]).sum()
    return n_right / len(labels)


def top_1(recipe, dataset, halves):
    return metrics.top_k(dataset.targets(), cross_validate(recipe, dataset, halves).scores, 1)


def main():
    dataset = load_dataset(DATA / "marine-mammals/labels.csv")
    halves = column_folds(dataset, "half")
    for rate_hz in (16_000, 44_100):
        print(f"MFCCs at {rate_hz} Hz and an SVM: {mfcc_svm_top_1(dataset, halves, rate_hz):.3f}")
    for base in sys.argv[1:] or ["birds"]:
        recipe = BaseRecipe.load(base, join=None, keep_base=False, seed=0)
        print(f"--base {base}: {top_1(recipe, dataset, halves):.3f}", flush=True)
    for seed in range(3):
        print(
            f"field, seed {seed}: {top_1(FieldRecipe(seed=seed), dataset, halves):.3f}", flush=True
        )


if __name__ == "__main__":
    main()
