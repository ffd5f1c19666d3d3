"""`harken discover`: find the kinds of sound in unlabelled audio."""

import argparse
import itertools
import logging
import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from harken.cli.options import add_expansion_argument, add_speech_argument, positive_int
from harken.errors import HarkenError
from harken_offline.cli.data_options import add_seed_argument, short_path

if TYPE_CHECKING:
    from harken_offline.discovery.tracks import Track

log = logging.getLogger(__name__)

COVARIANCES = ("EII", "VII", "EEI", "VEI", "EEE", "VEE", "VVV")
MAX_COMPONENTS = 500


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="+", type=Path, metavar="PATH", help="audio files or folders")
    add("-o", "--output", type=Path, required=True, metavar="MODEL", help="the model to write")
    add("--model", metavar="M", help="keep this model's species part, and share its front end")
    add("--events", type=Path, metavar="FILE", help="take the units' boundaries from this table")
    add("--frames", action="store_true", help="cluster 10 ms frames instead of sound units")
    add("--report", type=Path, metavar="DIR", help="write index.html, units.csv and labels here")
    add_expansion_argument(parser)
    add_speech_argument(parser)
    add(
        "--covariance",
        type=str.upper,
        choices=COVARIANCES,
        default="VVV",
        help="the covariance model (default: VVV, a full one for each component)",
    )
    add(
        "--method",
        type=str.lower,
        choices=("gibbs", "em-ml", "em-map"),
        default="gibbs",
        help="how the mixture is fitted (default: gibbs)",
    )
    add("--clusters", type=positive_int, metavar="N", help="with EM: this many, not chosen by ICL")
    add("--sweeps", type=positive_int, default=60, metavar="N", help="Gibbs sweeps (default: 60)")
    add("--runs", type=positive_int, default=2, metavar="N", help="chains or restarts (default: 2)")
    add_seed_argument(parser, default=0)


def run(args: argparse.Namespace) -> int:
    _check(args)

    from msgspec.structs import replace

    from harken.model.file import Model, load_model, model_at, model_name, save_model
    from harken_offline.discovery.tracks import distinct_tracks, open_tracks

    donor = load_model(args.model) if args.model else model_at(args.output)
    species = donor.species if donor else None
    if args.model and not species:
        raise HarkenError(f"{args.model}: has no species part to keep; leave out --model")
    given = open_tracks(args.paths, events=args.events, time_expansion=args.time_expansion)
    tracks = distinct_tracks(given)
    report_guard = _check_report(args, given, tracks) if args.report else nullcontext()

    from harken_offline.discovery.discover import discover_frames, discover_units
    from harken_offline.discovery.fitting import FitSettings

    settings = FitSettings(
        method=args.method,
        covariance=args.covariance,
        n_components=args.clusters,
        n_sweeps=args.sweeps,
        n_runs=args.runs,
        seed=args.seed,
    )
    discover = discover_frames if args.frames else discover_units
    # An imported network takes samples, and has no frames to share.
    front_end = next(iter(species.needs.front_ends), None) if species else None
    discovery = discover(tracks, settings, front_end=front_end)
    name = model_name(args.output)
    args.output.parent.mkdir(parents=True, exist_ok=True)
    model = Model(name=name, clusters=discovery.part)
    if donor and species:  # its licence goes with its species part
        model = replace(donor, name=name, clusters=discovery.part)
    save_model(model, args.output)
    log.info("wrote %s with %d clusters", args.output, len(discovery.part.mixture.clusters.count))
    if args.report:
        from harken_offline.reports.cluster_tables import remove_other_labels
        from harken_offline.reports.clusters import write_cluster_report

        with report_guard:
            remove_other_labels(args.report, [each.name for each in tracks], inputs=[args.events])
            page = write_cluster_report(
                args.report, discovery, name=name, keep_speech=args.keep_speech
            )
        log.info("wrote %s", page)
    return 0


def _check_report(
    args: argparse.Namespace, given: "Sequence[Track]", tracks: "Sequence[Track]"
) -> AbstractContextManager[None]:
    """Refuse a report that may not replace what is there. Write it within the returned context."""
    from harken.result_files import Coverage, check_replaceable, covering
    from harken_offline.reports import cluster_tables as tables
    from harken_offline.reports.page import PAGE_NAME

    coverage = Coverage({short_path(each.path) for each in given})
    whole = [args.report / name for name in (PAGE_NAME, tables.UNITS_NAME, tables.TRANSITIONS_NAME)]
    labels = tables.label_files(args.report, [each.name for each in tracks])
    for path in itertools.chain(whole, *labels.values()):
        check_replaceable(path, coverage, inputs=[args.events])
    return covering(whole, coverage)


def _check(args: argparse.Namespace) -> None:
    """Refuse now what would otherwise fail after the work is done."""
    from harken.audio.scanning import is_audio_name
    from harken.model.file import check_model_replaceable

    if args.clusters and args.method == "gibbs":
        raise HarkenError(
            "--clusters needs --method em-ml or em-map; gibbs finds the number itself"
        )
    if (args.clusters or 0) > MAX_COMPONENTS:
        raise HarkenError(f"--clusters is limited to {MAX_COMPONENTS}")
    if args.output.is_dir():
        raise HarkenError(f"{args.output}: is a folder; -o needs the name of the model file")
    is_events = args.events and args.events.resolve() == args.output.resolve()
    if is_events or is_audio_name(args.output.name):
        raise HarkenError(f"{args.output}: -o names the model to write, such as sounds.harken")
    check_model_replaceable(args.output)
    for folder in filter(None, (args.output.parent, args.report)):
        nearest = next(each for each in (folder, *folder.absolute().parents) if each.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise HarkenError(f"{nearest}: not a folder that can be written to")
