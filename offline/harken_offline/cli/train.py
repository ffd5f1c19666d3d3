"""Train a species model on labelled audio."""

import argparse
import sys
from pathlib import Path

from harken.errors import HarkenError
from harken_offline.cli.data_options import (
    RECIPE_HELP,
    add_base_arguments,
    add_data_arguments,
    chosen_recipe,
    make_writable,
    print_problems,
    read_data,
)

EXIT_KEPT_CURRENT = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", type=Path, metavar="MODEL", help="the model to write")
    add("--recipe", help=RECIPE_HELP)
    add("--check", action="store_true", help="list the problems in the data, and stop")
    add_base_arguments(parser)
    add_data_arguments(parser)
    add("more", nargs="*", type=Path, metavar="STATE", help="DATA may be one or more state folders")


def run(args: argparse.Namespace) -> int:
    from harken.model.file import check_replaceable
    from harken.outputs.store.database import DATABASE_NAME

    is_state = (args.data / DATABASE_NAME).is_file()
    if args.more and not is_state:
        raise HarkenError(f"{args.data}: not a state folder, and only those can be given together")
    if args.check and not is_state:
        return 1 if read_data(args).problems else 0
    if args.output is None:
        raise HarkenError("name the model to write with -o MODEL")
    if args.output.is_dir():
        raise HarkenError(f"{args.output}: is a folder; name a file, such as my.harken")
    check_replaceable(args.output)
    return _retrain(args) if is_state else _train(args)


def _train(args: argparse.Namespace) -> int:
    from harken.model.file import Model, load_model, model_at, save_model
    from harken.species.stage import needs_of
    from harken_offline.evaluation.scoring import narrow_band_problems

    recipe = chosen_recipe(args)
    # A cluster part is kept, since stations' cluster numbers and names hang on it.
    clusters = replaced.clusters if (replaced := model_at(args.output)) else None
    if args.base and not clusters:
        clusters = load_model(args.base).clusters
    dataset = read_data(args)
    if dataset.targets().all():
        raise HarkenError(f"{args.data}: every clip has every label; add clips of background")
    make_writable(args.output.parent)
    species = recipe.prepare(dataset.without_labels()).fit(dataset)
    print_problems(narrow_band_problems(dataset.clips, species))
    save_model(Model(name=args.output.stem, species=species, clusters=clusters), args.output)
    low_hz, high_hz = needs_of(species).band_hz
    print(
        f"wrote {args.output}: {len(species.classes)} classes, {low_hz:.0f} to {high_hz:.0f} Hz"
        + (", and its cluster part as it was" if clusters else ""),
        file=sys.stderr,
    )
    return 0


def _retrain(args: argparse.Namespace) -> int:
    from harken.model.file import Model, load_model
    from harken.model.swap import install
    from harken.outputs.store.folder import reload_daemon
    from harken_offline.extension.station import retrain
    from harken_offline.extension.teaching import species_to_build_on

    if args.recipe or args.join or args.events or args.classes or args.check:
        raise HarkenError("retraining from a state folder takes only --base, --seed and -o")
    if not (args.base or args.output.is_file()):
        raise HarkenError("say which model the station runs, as in --base birds")
    states, base = [args.data, *args.more], load_model(args.base or args.output)
    make_writable(args.output.parent)
    result = retrain(species_to_build_on(base), states, seed=args.seed or 0)
    print(result.comparison())
    if not result.is_no_worse:
        print("the candidate does worse, so nothing was changed")
        return EXIT_KEPT_CURRENT
    candidate = Model(name=args.output.stem, species=result.candidate, clusters=base.clusters)
    if not install(candidate, args.output, base=base):
        print("nothing new was learnt, so nothing was changed")
        return 0
    print(f"wrote {args.output}; to undo: harken rollback {args.output} --state {args.data}")
    for state in filter(reload_daemon, states):
        print(f"the daemon on {state} is reloading the model that it was started with")
    return 0
