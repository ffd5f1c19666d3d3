"""How well `harken discover` finds the units that people labelled, and how long it takes.

python -m benchmarks.units [--seeds 3]
"""

import argparse
import csv
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score

from benchmarks.workloads import DATA, HARKEN, cost_of

FINCHES = ("finch-gy6or6", "finch-katahira2", "finch-koumura")
MIN_EXAMPLES = 20


def read_spans(path, column):
    """Each file's (start_s, end_s, value of `column`), in order of time."""
    spans = defaultdict(list)
    with path.open(newline="") as file:
        for row in csv.DictReader(file):
            spans[row["file"]].append((float(row["start_s"]), float(row["end_s"]), row[column]))
    return {name: sorted(found) for name, found in spans.items()}


def match(truth, found):
    """(label, cluster) for each true unit; None unless a found one overlaps half their union."""
    pairs = []
    for name, spans in truth.items():
        others = found.get(name) or [(-2, -1, None)]
        starts, ends = np.array([span[:2] for span in others]).T
        for start, end, label in spans:
            shared = np.minimum(ends, end) - np.maximum(starts, start)
            overlap = shared / (np.maximum(ends, end) - np.minimum(starts, start))
            pairs.append((label, others[overlap.argmax()][2] if overlap.max() >= 0.5 else None))
    return pairs


def ari(pairs):
    """Over the types with enough examples. Missed units count as one more cluster."""
    counts = Counter(label for label, _ in pairs)
    kept = [(label, str(cluster)) for label, cluster in pairs if counts[label] >= MIN_EXAMPLES]
    return adjusted_rand_score(*zip(*kept, strict=True))


def discover(*arguments):
    """Run the command on one thread and return the CPU seconds of the whole process."""
    return cost_of([*HARKEN, "discover", *arguments]).cpu_s


def score(name, folder, *, seeds, events):
    truth = read_spans(DATA / name / "events.csv", "label")
    arguments = [DATA / name, "-o", folder / "model.harken"]
    arguments += ["--events", DATA / name / "events.csv"] if events else []
    aris, sizes = [], []
    for seed in range(seeds):
        report_s = discover(*arguments, "--seed", seed, "--report", folder)
        found = read_spans(folder / "units.csv", "cluster")
        pairs = match(truth, found)
        aris.append(ari(pairs))
        sizes.append(len({span[2] for spans in found.values() for span in spans}))
    n_matched = sum(cluster is not None for _, cluster in pairs)
    print(
        f"| `{name}` | {'labelled' if events else 'cut'} "
        f"| {aris[0]:.3f} ({min(aris):.3f} to {max(aris):.3f}) "
        f"| {sizes[0]} ({min(sizes)} to {max(sizes)}) "
        f"| {n_matched / len(pairs):.1%} | {n_matched / sum(map(len, found.values())):.1%} "
        f"| {discover(*arguments):.1f} | {report_s:.1f} |",
        flush=True,
    )


def read_boxes(path):
    """Each file's rows of start_s, end_s, low_hz and high_hz."""
    boxes = defaultdict(list)
    with path.open(newline="") as file:
        for row in csv.DictReader(file):
            boxes[row["file"]].append([row[c] for c in ("start_s", "end_s", "low_hz", "high_hz")])
    return {name: np.array(rows, float) for name, rows in boxes.items()}


def match_boxes(truth, found):
    """Pair boxes that overlap in time and in frequency, each at most once.

    A row for each pair: the error of its start, and the share of the union that is common to both,
    in time and in frequency.
    """
    pairs = []
    for name, boxes in truth.items():
        ours, theirs = found[name][None], boxes[:, None]
        lower, upper = np.minimum(ours, theirs), np.maximum(ours, theirs)
        shares = (lower[..., 1::2] - upper[..., ::2]) / (upper[..., 1::2] - lower[..., ::2])
        merit = (shares > 0).all(axis=2) * (10 + shares[..., 0])
        for row, column in zip(*linear_sum_assignment(merit, maximize=True), strict=True):
            if merit[row, column]:
                pairs.append((abs(boxes[row, 0] - found[name][column, 0]), *shares[row, column]))
    return np.array(pairs)


def bats(folder):
    discover(DATA / "bats", "-o", folder / "bats.harken", "--report", folder / "bats")
    truth, found = read_boxes(DATA / "bats/events.csv"), read_boxes(folder / "bats/units.csv")
    error_s, in_time, in_frequency = match_boxes(truth, found).T
    print(
        f"bats: {sum(map(len, found.values()))} units, {len(error_s)} on one of the "
        f"{sum(map(len, truth.values()))} calls; {sum(error_s <= 0.005)} start within 5 ms; "
        f"{sum(in_time >= 0.5)} share half of the time and {sum(in_frequency >= 0.5)} half of the "
        f"band; median shares {np.median(in_time):.2f} and {np.median(in_frequency):.2f}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    seeds = parser.parse_args().seeds
    print("| Set | Boundaries | ARI | Clusters | Found | Precision | CPU s | With report |")
    print("| --- " * 8 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for name in (*FINCHES, "humpback-units"):
            score(name, Path(folder), seeds=seeds, events=True)
        for name in FINCHES:
            score(name, Path(folder), seeds=seeds, events=False)
        bats(Path(folder))


if __name__ == "__main__":
    main()
