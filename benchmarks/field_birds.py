"""The training tables of the shipped `birds`, and its scores on audio that they leave out.

python -m benchmarks.field_birds tables FOLDER
python -m benchmarks.field_birds score BIRDNET [MODEL...]
"""

import argparse
import csv
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.workloads import DATA
from harken.audio.files import read_audio
from harken.former_names import current_key
from harken.model.file import load_model
from harken.names import name_key
from harken.species.detections import Detector
from harken.species.stage import score_signal
from harken_offline.datasets import load_dataset
from harken_offline.evaluation import metrics
from harken_offline.evaluation.trained import evaluate_model

CLASSES = Path(__file__).parents[1] / "models/birds.csv"
FOREIGN = ("tropical-days", "boobook", "noise", "speech")
SPEEDS = (0.85, 0.92, 1, 1.09, 1.18)
INSECT_TEST_FOLDS = ("0", "1")
LEAST_SUPPORT = 0.03


def rows_of(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def foreign_files(folder):
    """Sounds of none of the species: each file, its group, and whether it is kept for scoring."""
    for number, path in enumerate(sorted((DATA / folder).rglob("*.opus"))):
        if folder == "tropical-days":
            day, hour = path.stem[-15:-7], int(path.stem[-6:-4])
            yield path, f"{day} {hour:02}", day == "20170326" and hour % 2 == 0
        elif folder == "boobook":
            yield path, path.parent.name, path.parent.name.startswith("st_george")
        else:
            yield path, path.stem, number % 5 == 0


def other_taxa():
    """The labels of the insects and the frog."""
    return {row["label"] for row in rows_of(DATA / "nips4b/classes.csv") if row["type"] != "bird"}


def is_insect_test(row):
    labels = set(row["labels"].split(";"))
    return row["random_fold"] in INSECT_TEST_FOLDS and bool(labels & other_taxa())


def write_tables(folder):
    classes = rows_of(CLASSES)
    names = {name_key(row["scientific_name"]): row["scientific_name"] for row in classes}
    # A species with no class for its song or its call has one class, for any of its sounds.
    only_labels = {
        row["scientific_name"]: row["label"] for row in classes if "_" not in row["label"]
    }
    rows = [
        (DATA / "nips4b" / row["file"], row["labels"], f"nips4b {row['group']}")
        for row in rows_of(DATA / "nips4b/labels.csv")
        if not is_insect_test(row)
    ]
    for row in rows_of(DATA / "european-birds/labels.csv"):
        name = names.get(current_key(name_key(row["labels"]), names), row["labels"])
        # Where the recordist is unknown, neighbouring ids are often one person's uploads.
        group = f"recordist {row['recordist'] or row['xeno_canto_id'][:-3] or row['file']}"
        rows.append((DATA / "european-birds" / row["file"], only_labels.get(name, name), group))
    # The other labels are scientific names: they say which species sounds, and not how.
    species = dict.fromkeys(labels for _, labels, _ in rows if " " in labels)
    classes += [{"label": name, "scientific_name": name} for name in species]
    for source in FOREIGN:
        files = foreign_files(source)
        rows += [(path, "", f"{source} {group}") for path, group, is_test in files if not is_test]

    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "labels.csv").open("w", encoding="utf-8", newline="") as file:
        resolved = [(path.resolve(), *rest) for path, *rest in rows]
        csv.writer(file).writerows([("file", "labels", "group"), *resolved])
    with (folder / "classes.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(classes[0]))
        writer.writeheader()
        writer.writerows(classes)


def detections(part, path, speed=1):
    """The class of each detection that `analyze` would give, and the seconds heard."""
    samples, rate_hz = read_audio(path)
    rate_hz = round(speed * rate_hz)
    spans_s, scores, _ = score_signal(part, samples[:, 0], rate_hz=rate_hz)
    detector = Detector([each.threshold for each in part.classes])
    found = [
        each
        for span, row in zip(spans_s, scores, strict=True)
        for each in detector.push(*span, row)
    ]
    return [part.classes[each.class_index] for each in found + detector.finish()], len(
        samples
    ) / rate_hz


def species_key(named):
    return current_key(name_key(named.scientific_name), ())


def show_false_detections(part):
    for speeds in ([1], SPEEDS):
        counts, seconds = Counter(), Counter()
        for source in FOREIGN:
            for path in (path for path, _, is_test in foreign_files(source) if is_test):
                for speed in speeds:
                    found, heard_s = detections(part, path, speed)
                    counts[source] += len(found)
                    seconds[source] += heard_s
        each = ", ".join(
            f"{name} {counts[name]} in {seconds[name] / 60:.0f} min" for name in FOREIGN
        )
        # Speech is easy, and would flatter the rate.
        rate = 3600 * (counts.total() - counts["speech"]) / (seconds.total() - seconds["speech"])
        print(f"false detections at {len(speeds)} speed(s): {rate:.1f} an hour ({each})")


def show_xeno_canto(part, *, among=None):
    """`among` limits the ranking to the species with these keys."""
    scored = evaluate_model(part, load_dataset(DATA / "xeno-canto/recordings.csv"))
    is_ranked = [
        among is None or current_key(name_key(each.scientific_name or each.label), ()) in among
        for each in scored.dataset.classes
    ]
    targets, scores, detected = (
        each[:, is_ranked] for each in (scored.dataset.targets(), scored.scores, scored.detected)
    )
    # A recording of a species that the model lacks counts as wrong.
    top_1, top_5 = (metrics.top_k(targets, scores, k) * targets.any(1).mean() for k in (1, 5))
    print(
        f"xeno-canto among {targets.shape[1]} species: top-1 {top_1:.2f}, top-5 {top_5:.2f}; "
        f"{(~targets.any(1)).sum()} recordings are of species that it lacks; "
        f"{(detected & targets).sum()} of its {detected.sum()} detections are right"
    )


def show_insects(part):
    rows = [row for row in rows_of(DATA / "nips4b/labels.csv") if is_insect_test(row)]
    taxa, counts = other_taxa(), Counter()
    for row in rows:
        present = set(row["labels"].split(";")) & taxa
        found = {each.label for each in detections(part, DATA / "nips4b" / row["file"])[0]} & taxa
        counts.update(present=len(present), right=len(found & present), wrong=len(found - present))
    print(f"insects and frog in {len(rows)} clips: {dict(counts)}")


def birdnet_peaks(birdnet, path):
    samples, rate_hz = read_audio(path)
    return score_signal(birdnet, samples[:, 0], rate_hz=rate_hz).scores.max(axis=0)


def supported_species(birdnet, folder):
    """For each file, the keys of the species to which BirdNET gives at least `LEAST_SUPPORT`."""
    return {
        path: {
            species_key(birdnet.classes[column])
            for column in np.flatnonzero(birdnet_peaks(birdnet, path) >= LEAST_SUPPORT)
        }
        for path in sorted((DATA / folder).iterdir())
        if path.suffix in (".flac", ".opus")
    }


def show_support(part, folder, supported):
    pairs = {(path, species_key(each)) for path in supported for each in detections(part, path)[0]}
    n_supported = sum(key in supported[path] for path, key in pairs)
    print(f"{folder}: BirdNET supports {n_supported} of {len(pairs)} pairs of file and species")


def score(birdnet_model, models):
    birdnet = load_model(birdnet_model).species
    supported = {each: supported_species(birdnet, each) for each in ("xeno-canto", "forest-day")}
    for model in models:
        print(model)
        part = load_model(model).species
        show_xeno_canto(part)
        show_false_detections(part)
        for folder, by_file in supported.items():
            show_support(part, folder, by_file)
        show_insects(part)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("tables").add_argument("folder", type=Path)
    scoring = commands.add_parser("score")
    scoring.add_argument(
        "birdnet", help="BirdNET V2.4 as a harken model, to judge unlabelled singers"
    )
    scoring.add_argument("models", nargs="*", default=["birds"])
    args = parser.parse_args()
    write_tables(args.folder) if args.command == "tables" else score(args.birdnet, args.models)


if __name__ == "__main__":
    main()
