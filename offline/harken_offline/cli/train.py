"""Train a species model on labelled audio."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from harken.errors import HarkenError
from harken_offline.cli.data_options import (
    RECIPE_HELP,
    add_data_arguments,
    make_writable,
    print_problems,
    read_data,
)

if TYPE_CHECKING:
    from harken.clusters.part import ClusterPart


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", type=Path, metavar="MODEL", help="the model to write")
    add("--recipe", help=RECIPE_HELP)
    add("--check", action="store_true", help="list the problems in the data, and stop")
    add_data_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from harken.model.file import Model, save_model
    from harken_offline.evaluation.scoring import narrow_band_problems
    from harken_offline.recipes import DEFAULT_RECIPE, load_recipe

    if args.check:
        return 1 if read_data(args).problems else 0
    if args.output is None:
        raise HarkenError("name the model to write with -o MODEL")
    recipe = load_recipe(args.recipe or DEFAULT_RECIPE, seed=args.seed)
    _existing_clusters(args.output)
    dataset = read_data(args)
    if dataset.targets().all():
        raise HarkenError(f"{args.data}: every clip has every label; add clips of background")
    make_writable(args.output.parent)
    species = recipe.prepare(dataset.without_labels()).fit(dataset)
    print_problems(narrow_band_problems(dataset.clips, species))
    clusters = _existing_clusters(args.output)
    save_model(Model(name=args.output.stem, species=species, clusters=clusters), args.output)
    front_end = species.front_end
    print(
        f"wrote {args.output}: {len(species.classes)} classes, "
        f"{front_end.low_hz:.0f} to {front_end.high_hz:.0f} Hz"
        + (", and its cluster part as it was" if clusters else ""),
        file=sys.stderr,
    )
    return 0


def _existing_clusters(path: Path) -> "ClusterPart | None":
    """Retraining keeps a model's cluster part, and never writes over another kind of file."""
    from harken.model.file import load_model

    if path.is_dir():
        raise HarkenError(f"{path}: is a folder; name a file, such as {path / 'my.harken'}")
    if not path.is_file() or not path.stat().st_size:
        return None
    try:
        return load_model(path).clusters
    except HarkenError as error:
        raise HarkenError(f"{error}; remove it or choose another -o") from error
