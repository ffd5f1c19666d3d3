"""Teach a student with BirdNET on the shared audio, and score it on audio that it never heard.

    python -m benchmarks.field_teacher BIRDNET STUDENT [--labels] [--recipe FILE]

The student is bound by BirdNET's licence, so do not commit it. If it exists, it is only scored.
"""

import argparse
import tempfile
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.field_birds import (
    CLASSES,
    DATA,
    LEAST_SUPPORT,
    SPEEDS,
    foreign_files,
    rows_of,
    show_xeno_canto,
    species_key,
)
from benchmarks.workloads import HARKEN, cost_of
from harken.audio.files import read_audio
from harken.former_names import current_key
from harken.model.file import load_model
from harken.names import name_key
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
FIRST_DAY = sorted(DATA.glob("tropical-days/*_20170325_*"))
# The student starts from `birds`, which trained on the second day's other hours.
UNHEARD_HOURS = [path for path, _, is_test in foreign_files("tropical-days") if is_test]
WINDOW_S = 3
LEAST_LISTED_SCORE = 0.25


def windows_scores(part, paths, speeds=(1,)):
    """A row for the first and the last 3 s of each file, played at each speed."""
    rows = []
    for path, speed in product(paths, speeds):
        samples, rate_hz = read_audio(path)
        rate_hz = round(speed * rate_hz)
        for window in (samples[: WINDOW_S * rate_hz, 0], samples[-WINDOW_S * rate_hz :, 0]):
            rows.append(score_signal(part, window.copy(), rate_hz=rate_hz).scores.max(axis=0))
    return np.array(rows)


def show_agreement(teacher, student, speeds):
    thresholds = np.array([each.threshold for each in teacher.classes])
    teacher_scores = windows_scores(teacher, UNHEARD_HOURS, speeds)
    detected = teacher_scores >= thresholds
    labels = [each.label for each in teacher.classes]
    shared = [at for at, each in enumerate(student.classes) if each.label in labels]
    columns = [labels.index(student.classes[at].label) for at in shared]
    wanted = detected[:, columns]
    scores = windows_scores(student, UNHEARD_HOURS, speeds)[:, shared]
    precisions = average_precisions(wanted, scores)
    found = scores >= [student.classes[at].threshold for at in shared]
    n_supported = (teacher_scores[:, columns][found] >= LEAST_SUPPORT).sum()
    print(
        f"the second tropical day's unheard hours at {len(speeds)} speed(s): "
        f"mean average precision {np.nanmean(precisions):.2f} over "
        f"{wanted.any(axis=0).sum()} classes, which hold {wanted.sum()} of the teacher's "
        f"{detected.sum()} detections; the teacher supports {n_supported} of its {found.sum()}"
    )


def checklist(teacher):
    """The species of the labelled audio, and those that the teacher suggests on the first day."""
    names = [row["scientific_name"] for row in rows_of(CLASSES)]
    names += [row["labels"] for row in rows_of(DATA / "european-birds/labels.csv")]
    keys = {current_key(name_key(name), ()) for name in names}
    peaks = windows_scores(teacher, FIRST_DAY).max(axis=0)
    return [
        each.label
        for each, peak in zip(teacher.classes, peaks, strict=True)
        if peak >= LEAST_LISTED_SCORE or (each.scientific_name and species_key(each) in keys)
    ]


def nips4b_species():
    rows = rows_of(DATA / "nips4b/classes.csv")
    return {current_key(name_key(row["scientific_name"]), ()) for row in rows}


def teach(teacher, args):
    audio = [*(DATA / each for each in FOLDERS), *FIRST_DAY]
    labels = [DATA / "nips4b/events.csv", "--classes", CLASSES] * args.labels
    command = [*HARKEN, "train", *audio, *labels, "--teacher", args.birdnet, "-o", args.student]
    with tempfile.TemporaryDirectory() as folder:
        species = Path(folder) / "species.txt"
        species.write_text("\n".join(checklist(teacher)), encoding="utf-8")
        command += ["--species", species] + ["--recipe", args.recipe] * bool(args.recipe)
        cost = cost_of(command, show=True, one_thread=False)
    print(
        f"training: {cost.wall_s / 60:.1f} minutes, {cost.cpu_s / 60:.1f} of CPU, "
        f"{cost.peak_mib:.0f} MiB"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("birdnet")
    parser.add_argument("student", type=Path)
    parser.add_argument("--labels", action="store_true", help="give NIPS4B's timed labels too")
    parser.add_argument("--recipe", help="a TOML file of settings, for a shorter run")
    args = parser.parse_args()
    teacher = load_model(args.birdnet).species
    if not args.student.exists():
        teach(teacher, args)
    student = load_model(args.student).species
    show_xeno_canto(student)
    show_xeno_canto(student, among=nips4b_species())
    for speeds in ([1], SPEEDS):
        show_agreement(teacher, student, speeds)


if __name__ == "__main__":
    main()
