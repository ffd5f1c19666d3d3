"""`harken train AUDIO --teacher MODEL`: a small model that learns from another's scores."""

import argparse
import sys
from typing import TYPE_CHECKING

from harken.cli.options import add_place_arguments
from harken.errors import HarkenError
from harken_offline.cli.data_options import LABEL_OPTIONS, first_given, make_writable

if TYPE_CHECKING:
    from harken.model.file import Model
    from harken_offline.recipes.distillation.recipe import Student


def add_teacher_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--teacher", metavar="MODEL", help="learn from this model's scores; DATA needs no labels")
    add(
        "--species",
        action="append",
        metavar="NAME|FILE",
        help="with --teacher: learn only this class, or those listed in this file; may be repeated",
    )
    add_place_arguments(parser)


def check_teacher_options(args: argparse.Namespace) -> None:
    has_place = [args.latitude is not None, args.longitude is not None]
    if not args.teacher and (args.species or any(has_place)):
        raise HarkenError("--species, --latitude and --longitude go with --teacher")
    if any(has_place) and not all(has_place):
        raise HarkenError("give both --latitude and --longitude")
    taken = ("classes", "audio", "label_column", "time_expansion")
    refused = [name for name in ("base", "join", "keep_base", *LABEL_OPTIONS) if name not in taken]
    if args.teacher and (given := first_given(args, refused)):
        raise HarkenError(f"{given} does not go with --teacher")


def distil(args: argparse.Namespace) -> int:
    from harken.identity import fingerprint
    from harken.model.file import (
        Model,
        TeacherId,
        load_model,
        model_at,
        model_name,
        model_path,
        save_model,
    )
    from harken.species_list import read_species
    from harken_offline.datasets.label_table import read_classes
    from harken_offline.licences import inherited_licence
    from harken_offline.recipes import load_settings
    from harken_offline.recipes.distillation.recipe import Distillation
    from harken_offline.recipes.distillation.sources import InputOptions

    teacher, species = load_model(args.teacher), read_species(args.species or ())
    if teacher.species is None:
        raise HarkenError(f"{args.teacher}: has no species part, so it gives no scores")
    if args.output.exists() and args.output.samefile(model_path(args.teacher)):
        raise HarkenError(f"{args.output}: is the teacher; choose another -o")
    settings = load_settings(Distillation, args.recipe, seed=args.seed)
    # A cluster part is kept, since stations' cluster numbers and names depend on it.
    replaced = model_at(args.output)
    clusters = (replaced and replaced.clusters) or teacher.clusters
    make_writable(args.output.parent)

    student = settings.run(
        teacher,
        [args.data, *args.more],
        folder=args.output.with_name(f"{args.output.name}.partial"),
        species=species,
        place=None if args.latitude is None else (args.latitude, args.longitude),
        class_names=read_classes(args.classes) if args.classes else (),
        options=InputOptions(args.time_expansion, args.label_column, args.audio),
    )
    origin = TeacherId(name=teacher.name, fingerprint=fingerprint(teacher))
    model = Model(
        name=model_name(args.output),
        species=student.part,
        clusters=clusters,
        licence=inherited_licence(teacher, student.start),
        teacher=origin,
    )
    save_model(model, args.output)
    student.workspace.remove()
    _report(student, model, args)
    return 0


def _report(student: "Student", model: "Model", args: argparse.Namespace) -> None:
    from harken_offline.recipes.distillation.agreement import class_title

    assert model.teacher
    print(f"Agreement with {model.teacher.name} on held-out {student.held_out_unit}, in windows.")
    print("These are model-labelled: they show how well the teacher is copied, not who is right.")
    print(student.agreement.table())
    if student.unheard:
        names = ", ".join(map(class_title, student.unheard))
        print(f"heard too seldom to learn: {names}")
    print(
        f"wrote {args.output}: {len(student.part.classes)} classes, "
        f"taught by {model.teacher.name}. Licence: {model.licence or 'not recorded'}",
        file=sys.stderr,
    )
