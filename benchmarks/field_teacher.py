"""Teach a student with BirdNET on the shared audio, and score it on audio that it never heard.

    python -m benchmarks.field_teacher BIRDNET STUDENT [--recipe FILE]

The student is bound by BirdNET's licence, so do not commit it. If it exists, it is only scored.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.field_birds import DATA, show_xeno_canto
from benchmarks.workloads import HARKEN, cost_of
from harken.audio.files import read_audio
from harken.model.file import load_model
from harken.species.stage import score_signal
from harken_offline.evaluation.metrics import average_precisions

FOLDERS = (
    "european-birds/audio",
    "nips4b/audio",
    "nips4b/unlabelled",
    "boobook",
    "noise",
    "speech",
)
FIRST_DAY, SECOND_DAY = (sorted(DATA.glob(f"tropical-days/*_2017032{day}_*")) for day in (5, 6))
WINDOW_S = 3


def windows_scores(part, paths):
    """A row for the first and the last 3 s of each file."""
    rows = []
    for path in paths:
        samples, rate_hz = read_audio(path)
        for window in (samples[: WINDOW_S * rate_hz, 0], samples[-WINDOW_S * rate_hz :, 0]):
            rows.append(score_signal(part, window.copy(), rate_hz=rate_hz).scores.max(axis=0))
    return np.array(rows)


def show_agreement(teacher, student):
    thresholds = np.array([each.threshold for each in teacher.classes])
    detected = windows_scores(teacher, SECOND_DAY) >= thresholds
    labels = [each.label for each in teacher.classes]
    shared = [at for at, each in enumerate(student.classes) if each.label in labels]
    wanted = detected[:, [labels.index(student.classes[at].label) for at in shared]]
    precisions = average_precisions(wanted, windows_scores(student, SECOND_DAY)[:, shared])
    print(
        f"the second tropical day: mean average precision {np.nanmean(precisions):.2f} over "
        f"{wanted.any(axis=0).sum()} classes, which hold {wanted.sum()} of the teacher's "
        f"{detected.sum()} detections"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("birdnet")
    parser.add_argument("student", type=Path)
    parser.add_argument("--recipe", help="a TOML file of settings, for a shorter run")
    args = parser.parse_args()
    if not args.student.exists():
        audio = [*(DATA / each for each in FOLDERS), *FIRST_DAY]
        command = [*HARKEN, "train", *audio, "--teacher", args.birdnet, "-o", args.student]
        cost = cost_of(command + ["--recipe", args.recipe] * bool(args.recipe), show=True)
        print(f"training: {cost.cpu_s / 60:.1f} minutes of CPU, {cost.peak_mib:.0f} MiB")
    student = load_model(args.student).species
    show_xeno_canto(student)
    show_agreement(load_model(args.birdnet).species, student)


if __name__ == "__main__":
    main()
