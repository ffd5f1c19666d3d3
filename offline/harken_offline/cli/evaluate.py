"""Cross-validate a recipe, or score a trained model, on labelled audio."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from harken.cli.options import whole_number
from harken.errors import HarkenError
from harken.result_files import Coverage, check_replaceable, covering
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

if TYPE_CHECKING:
    from harken_offline.datasets import Dataset
    from harken_offline.evaluation.scoring import Evaluation


def add_arguments(parser: argparse.ArgumentParser) -> None:
    subject = parser.add_mutually_exclusive_group()
    subject.add_argument("--recipe", help=RECIPE_HELP)
    subject.add_argument("--model", help="score this model file or shipped name; train nothing")
    folds = parser.add_mutually_exclusive_group()
    folds.add_argument("--folds", metavar="COLUMN", help="the column that names each clip's fold")
    folds.add_argument(
        "--n-folds", type=whole_number(2, 100), metavar="N", help="automatic folds (default 5)"
    )
    add = parser.add_argument
    add("--only", nargs="+", default=[], metavar="FOLD", help="run just these folds")
    add("--cache", type=Path, metavar="DIR", help="keep each fold's model, and resume from them")
    add("--scores", type=Path, metavar="FILE", help="write every clip's scores as CSV")
    add("--report", type=Path, metavar="DIR", help="write index.html and summary.json")
    add("--json", action="store_true", help="print the figures as JSON")
    add_base_arguments(parser)
    add_data_arguments(parser)


def run(args: argparse.Namespace) -> int:
    outputs = _check_outputs(args)
    (_score_model if args.model else _cross_validate)(args, outputs)
    return 0


def _write_results(args: argparse.Namespace, dataset: "Dataset", evaluation: "Evaluation") -> None:
    import msgspec

    from harken_offline.evaluation.summary import summarise, write_scores

    print_problems(evaluation.dataset.problems[len(dataset.problems) :])
    if n_unlisted := len({each.path for each in dataset.timed} - {c.path for c in dataset.clips}):
        note = f"{n_unlisted} files have no row in the table: they count as listening with no event"
        print(note, file=sys.stderr)
    summary = summarise(evaluation)
    print(msgspec.json.encode(summary).decode() if args.json else summary.text())
    if args.scores:
        write_scores(evaluation, args.scores)
    if args.report:
        from harken_offline.recipes import DEFAULT_RECIPE
        from harken_offline.reports.species import write_report

        subject = Path(args.model or args.base or args.recipe or DEFAULT_RECIPE).stem
        title = f"{subject} {'model' if args.model else 'recipe'} on {args.data.resolve().name}"
        write_report(args.report, evaluation, summary, title=title)


def _check_outputs(args: argparse.Namespace) -> list[Path]:
    outputs = [args.scores] if args.scores else []
    if args.report:
        from harken_offline.reports.species import report_files

        outputs += report_files(args.report)
    inputs = (args.data, args.events, args.classes, args.model, args.recipe, args.base)
    for path in outputs:
        check_replaceable(path, inputs=inputs)
    for folder in filter(None, (args.scores and args.scores.parent, args.report, args.cache)):
        make_writable(folder)
    return outputs


def _score_model(args: argparse.Namespace, outputs: list[Path]) -> None:
    from harken.model.file import load_model
    from harken_offline.evaluation.trained import evaluate_model

    if args.folds or args.n_folds or args.only or args.cache or args.base:
        raise HarkenError("--model scores every clip with one model, so it takes no folds or base")
    species = load_model(args.model).species
    if species is None:
        raise HarkenError(f"{args.model}: has no species part")
    dataset = read_data(args, for_training=False)
    with covering(outputs, coverage_of(dataset)):
        _write_results(args, dataset, evaluate_model(species, dataset))


def _cross_validate(args: argparse.Namespace, outputs: list[Path]) -> None:
    from harken_offline.evaluation.cross_validation import cross_validate
    from harken_offline.evaluation.folds import automatic_folds, column_folds, fold_name

    if args.keep_base:
        raise HarkenError("only the data's own classes can be scored, so leave out --keep-base")
    recipe = chosen_recipe(args)
    dataset = read_data(args)
    if args.folds:
        folds = column_folds(dataset, args.folds)
    else:
        folds = automatic_folds(dataset, args.n_folds or 5)
    coverage = coverage_of(dataset)
    if only := set(map(fold_name, args.only)):
        rows = [row for row, fold in enumerate(folds) if fold in only]
        coverage = Coverage(coverage_of(dataset.subset(rows)).recordings)
    with covering(outputs, coverage):
        evaluation = cross_validate(recipe, dataset, folds, only=args.only, cache_folder=args.cache)
        _write_results(args, dataset, evaluation)
