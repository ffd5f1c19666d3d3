"""What `train` and `evaluate` share: the options that say where the labelled audio is."""

import argparse
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from harken.cli.options import add_expansion_argument, number, whole_number
from harken.errors import HarkenError
from harken.result_files import Coverage

if TYPE_CHECKING:
    from harken_offline.datasets import Dataset
    from harken_offline.recipe_base import Recipe

RECIPE_HELP = "field (the default), supervised, paper, or a TOML file of settings"
# The options of `train` that only a data set of labelled audio can use.
LABEL_OPTIONS = (
    *("check", "events", "classes", "unlabelled", "audio"),
    *("label_column", "min_examples", "clip_seconds", "time_expansion"),
)


def add_data_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "data",
        type=Path,
        metavar="DATA",
        help="a table of files and labels, a folder for each class, "
        "or audio with Raven or Audacity files beside it",
    )
    add("--events", type=Path, metavar="FILE", help="times of the sounds: file,start_s,end_s,label")
    add("--classes", type=Path, metavar="FILE", help="the labels to learn, with their names")
    add("--unlabelled", type=Path, metavar="DIR", help="more audio for the autoencoder")
    add("--audio", type=Path, metavar="DIR", help="where DATA's audio is, if not beside it")
    add("--label-column", metavar="NAME", help="the column of DATA that holds the labels")
    add(
        "--min-examples",
        type=whole_number(1, 10**6),
        metavar="N",
        help="learn only labels with N examples or more",
    )
    add(
        "--clip-seconds",
        type=number(0.1, 40, "a time from 0.1 to 40 seconds"),
        metavar="S",
        help="length of the clips that timed recordings are cut into (default 5)",
    )
    add_expansion_argument(parser)
    add_seed_argument(parser)


def add_seed_argument(parser: argparse.ArgumentParser, *, default: int | None = None) -> None:
    """With no default, a recipe's own file may set the seed."""
    seed = whole_number(0, 2**32 - 1)
    parser.add_argument(
        "--seed", type=seed, default=default, metavar="N", help="random seed (default 0)"
    )


def add_base_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--base", metavar="MODEL", help="learn on top of this model, in place of a recipe")
    add("--join", metavar="MODEL", help="with --base: use this harken model's features as well")
    add("--keep-base", action="store_true", help="with --base: keep its classes beside the new")


def first_given(args: argparse.Namespace, names: Iterable[str]) -> str | None:
    """The first of these options that the user gave, as it is typed."""
    return next((f"--{name.replace('_', '-')}" for name in names if getattr(args, name)), None)


def chosen_recipe(args: argparse.Namespace) -> "Recipe":
    from harken_offline.recipes import DEFAULT_RECIPE, load_recipe

    if not args.base:
        if args.join or args.keep_base:
            raise HarkenError("--join and --keep-base go with --base")
        return load_recipe(args.recipe or DEFAULT_RECIPE, seed=args.seed)
    if args.recipe:
        raise HarkenError("--base takes no recipe; to add a recipe's features, use --join MODEL")
    from harken_offline.extension.fitting import BaseRecipe

    return BaseRecipe.load(args.base, join=args.join, keep_base=args.keep_base, seed=args.seed)


def read_data(args: argparse.Namespace, *, for_training: bool = True) -> "Dataset":
    """Load the data, and say what it holds and what is wrong with it."""
    from harken_offline.datasets import load_dataset

    dataset = load_dataset(
        args.data,
        events=args.events,
        classes=args.classes,
        unlabelled=args.unlabelled,
        audio_folder=args.audio,
        label_column=args.label_column,
        min_examples=args.min_examples or int(for_training),
        clip_s=args.clip_seconds,
        time_expansion=args.time_expansion,
    )
    clips = dataset.clips
    print(
        f"{len(clips)} clips ({sum(clip.is_empty for clip in clips)} empty), "
        f"{sum(clip.duration_s for clip in clips) / 60:.1f} minutes, "
        f"{len(dataset.classes)} classes, {sum(len(clip.events) for clip in clips)} timed events",
        file=sys.stderr,
    )
    print_problems(dataset.problems)
    return dataset


def coverage_of(dataset: "Dataset") -> Coverage:
    """The recordings that a result of this data covers.

    It may replace a result of more recordings if the user has taken those out of the data, but not
    if any were left out because of a problem.
    """
    recordings = {short_path(clip.path) for clip in dataset.clips}
    is_whole = not any(problem.endswith("left out") for problem in dataset.problems)
    return Coverage(recordings, may_lose="any" if is_whole else "all or none")


def short_path(path: Path) -> str:
    """Tells a recording from others in a `Coverage`, and stays the same when the data moves."""
    return f"{path.absolute().parent.name}/{path.name}"


def print_problems(problems: Iterable[str]) -> None:
    for problem in problems:
        print(f"problem: {problem}", file=sys.stderr)


def make_writable(folder: Path) -> None:
    """Find out now, and not after hours of training, that a result has nowhere to go."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise HarkenError(f"{folder}: cannot be made a folder: {error.strerror}") from error
    if not os.access(folder, os.W_OK):
        raise HarkenError(f"{folder}: not writable")
