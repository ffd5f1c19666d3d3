"""Table 2 of Bartcus et al., on a random sample of the frames of a folder of humpback song.

The paper's own protocol, on every frame, takes some hours of one core:
python -m benchmarks.table2 --frames 0 --runs 10 --k-step 1
"""

import argparse
import warnings
from pathlib import Path

from sklearn.exceptions import ConvergenceWarning

from benchmarks.mixtures_data import HUMPBACK_UNITS, print_header, print_row, shuffled_frames
from harken_offline.mixtures import PAPER_MODELS, FiniteMixture, InfiniteMixture

MAX_COMPONENTS = 60


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=HUMPBACK_UNITS)
    parser.add_argument("--frames", type=int, default=10_000, help="sample size; 0 takes all")
    parser.add_argument("--runs", type=int, default=3, help="EM starts for each K, and chains")
    parser.add_argument("--k-step", type=int, default=3, help="step between the K that EM tries")
    args = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)

    frames = shuffled_frames(args.folder)
    sample = frames[: args.frames or None]
    unseen = frames[len(sample) :][:50_000]
    sizes = [1, *range(args.k_step, MAX_COMPONENTS + 1, args.k_step)]
    print(f"{len(sample):,} of {len(frames):,} frames. Log likelihoods are divided by 10^6.")
    columns = ["K", "log lik.", *(["held out"] if len(unseen) else [])]
    methods = ("EM-ML", "EM-MAP", "Gibbs")
    print_header("Model", *(f"{method} {column}" for method in methods for column in columns))
    for name in PAPER_MODELS:
        cells: list[object] = []
        for model in (
            FiniteMixture(sizes, name, method="ml", n_init=args.runs, random_state=0),
            FiniteMixture(sizes, name, method="map", n_init=args.runs, random_state=0),
            InfiniteMixture(name, n_chains=args.runs, random_state=0),
        ):
            model.fit(sample)
            cells += [model.n_components_, f"{model.score(sample) * len(sample) / 1e6:.4f}"]
            cells += [f"{model.score(unseen):.2f}"] if len(unseen) else []
        print_row(name, *cells)


if __name__ == "__main__":
    main()
