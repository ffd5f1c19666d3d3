"""Train a species model on labelled audio."""

import argparse
import sys
from pathlib import Path

from msgspec.structs import replace

from harken.errors import HarkenError
from harken.result_files import covering
from harken_offline.cli.data_options import (
    RECIPE_HELP,
    add_base_arguments,
    add_data_arguments,
    chosen_recipe,
    coverage_of,
    make_writable,
    print_problems,
    read_data,
)
from harken_offline.cli.distil import add_teacher_arguments, check_teacher_options, distil
from harken_offline.cli.retrain import retrain_station


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", type=Path, metavar="MODEL", help="the model to write")
    add("--recipe", help=RECIPE_HELP)
    add("--check", action="store_true", help="list the problems in the data, and stop")
    add_base_arguments(parser)
    add_teacher_arguments(parser)
    add_data_arguments(parser)
    add(
        "more",
        nargs="*",
        type=Path,
        metavar="MORE",
        help="more state folders or, with --teacher, audio",
    )


def run(args: argparse.Namespace) -> int:
    from harken.model.file import check_model_replaceable
    from harken.state_folder import is_state_folder

    check_teacher_options(args)
    is_state = is_state_folder(args.data)
    if args.more and not (is_state or args.teacher):
        raise HarkenError(f"{args.data}: not a state folder, and only those can be given together")
    if args.check and not is_state:
        return 1 if read_data(args).problems else 0
    if args.output:
        check_model_replaceable(args.output)
    elif args.teacher or not is_state:
        raise HarkenError("name the model to write with -o MODEL")
    if args.teacher:
        return distil(args)
    return retrain_station(args) if is_state else _train(args)


def _train(args: argparse.Namespace) -> int:
    from harken.model.file import Model, load_model, model_at, model_name, save_model
    from harken_offline.evaluation.scoring import narrow_band_problems
    from harken_offline.licences import inherited_licence

    recipe = chosen_recipe(args)
    # A cluster part is kept, since stations' cluster numbers and names depend on it.
    clusters = replaced.clusters if (replaced := model_at(args.output)) else None
    base = load_model(args.base) if args.base else None
    clusters = clusters or (base.clusters if base else None)
    dataset = read_data(args)
    if dataset.targets().all():
        raise HarkenError(f"{args.data}: every clip has every label; add clips of background")
    make_writable(args.output.parent)
    with covering([args.output], coverage_of(dataset)):
        species = recipe.prepare(dataset.without_labels()).fit(dataset)
        print_problems(narrow_band_problems(dataset.clips, species))
        model = Model(name=model_name(args.output), species=species, clusters=clusters)
        if base:
            joined = load_model(args.join) if args.join else None
            teacher = base.teacher or (joined.teacher if joined else None)
            model = replace(model, licence=inherited_licence(base, joined), teacher=teacher)
        save_model(model, args.output)
    low_hz, high_hz = species.needs.band_hz
    print(
        f"wrote {args.output}: {len(species.classes)} classes, {low_hz:.0f} to {high_hz:.0f} Hz"
        + (", and its cluster part as it was" if clusters else ""),
        file=sys.stderr,
    )
    return 0
