"""The cost of `harken train` on several copies of NIPS4B.

    python -m benchmarks.field_scale COPIES [--n-steps N]

Memory does not depend on the encoder's steps, so a few are enough to measure it.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

from benchmarks.workloads import DATA, HARKEN, cost_of

NIPS4B = DATA / "nips4b"


def copy_data(folder, n_copies):
    for copy in range(n_copies):
        for name in ("audio", "unlabelled"):
            shutil.copytree(NIPS4B / name, folder / name / str(copy))
    for name in ("labels.csv", "events.csv"):
        header, rows = (NIPS4B / name).read_text("utf-8").split("\n", 1)
        copies = (rows.replace("audio/", f"audio/{copy}/") for copy in range(n_copies))
        (folder / name).write_text("\n".join([header, *copies]), "utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("copies", type=int)
    parser.add_argument("--n-steps", type=int)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        copy_data(folder, args.copies)
        (folder / "recipe.toml").write_text(f"n_steps = {args.n_steps}" if args.n_steps else "")
        command = [*HARKEN, "train", folder / "labels.csv", "-o", folder / "model.harken"]
        command += ["--events", folder / "events.csv", "--unlabelled", folder / "unlabelled"]
        cost = cost_of([*command, "--recipe", folder / "recipe.toml"])
    print(f"{args.copies} copies: {cost.cpu_s:.0f} CPU seconds, {cost.peak_mib:.0f} MiB")


if __name__ == "__main__":
    main()
