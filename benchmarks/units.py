"""How well `harken discover` finds the units that people labelled, and how long it takes.

python -m benchmarks.units [--seeds 3]
"""

import argparse
import csv
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from sklearn.metrics import adjusted_rand_score

from benchmarks.workloads import DATA, HARKEN, cost_of

FINCHES = ("finch-gy6or6", "finch-katahira2")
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


if __name__ == "__main__":
    main()
