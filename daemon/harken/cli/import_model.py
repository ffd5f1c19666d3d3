"""`harken import`: make a harken model of BirdNET, Perch or any network that takes a waveform."""

import argparse
import logging
from pathlib import Path

from msgspec.structs import replace

from harken.cli.options import positive_int, score, seconds
from harken.errors import HarkenError

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("kind", choices=["birdnet", "perch", "onnx"])
    add("network", type=Path, metavar="FILE", help="a .tflite or .onnx file")
    add("--labels", type=Path, required=True, metavar="FILE", help="a list or table, in order")
    add("-o", "--output", type=Path, required=True, metavar="MODEL", help="the model to write")
    add("--hop", type=seconds, metavar="S", help="between windows (default: a whole window)")
    add("--threshold", type=score, metavar="SCORE", help="of a detection (default: 0.5)")
    add("--clusters", metavar="MODEL", help="whose cluster part to use, or none")
    add("--range-model", type=Path, metavar="FILE", help="from a place and week to species")
    add("--range-labels", type=Path, metavar="FILE", help="the range model's own labels")
    add("--rate", type=positive_int, metavar="HZ", help="onnx: the sample rate that it takes")
    add("--window", type=seconds, metavar="S", help="onnx: the length of audio that it takes")
    add("--activation", choices=["sigmoid", "softmax", "none"], help="onnx: for its scores")
    add("--scores", metavar="NAME", help="the output that holds the scores")
    add("--embedding", metavar="NAME", help="the output that holds the embedding, or none")
    add("--check-on", type=Path, metavar="AUDIO", help="V2.4: check its translation on this too")
    add("--no-translation", action="store_true", help="V2.4: run it in LiteRT, at its own speed")


def run(arguments: argparse.Namespace) -> int:
    from harken.model.catalogue import PUBLISHED_MODELS
    from harken.model.file import (
        Model,
        check_model_replaceable,
        load_model,
        model_at,
        model_name,
        save_model,
    )
    from harken.model.importing.assembly import imported_part, upgraded
    from harken.model.importing.labels import read_labels
    from harken.model.importing.networks import V2_RATE_HZ, NetworkOptions
    from harken.model.importing.ranges import read_range_model

    path, output = arguments.network, arguments.output
    check_model_replaceable(output)
    if arguments.range_labels and not arguments.range_model:
        raise HarkenError("--range-labels needs --range-model")
    labels = read_labels(arguments.labels)
    if arguments.threshold:
        classes = tuple(replace(each, threshold=arguments.threshold) for each in labels.classes)
        labels = labels._replace(classes=classes)
    if arguments.clusters:
        clusters = None if arguments.clusters == "none" else load_model(arguments.clusters).clusters
    else:
        clusters = (model_at(output) or load_model()).clusters
    names = ("rate", "window", "hop", "activation", "scores", "embedding")
    given = NetworkOptions._make(getattr(arguments, name) for name in names)
    ranges = None
    if arguments.range_model:
        ranges = read_range_model(arguments.range_model, labels, arguments.range_labels)
    try:
        original = imported_part(arguments.kind, path, labels, given, ranges)
        part = (
            original
            if arguments.no_translation
            else upgraded(original, check_on=arguments.check_on)
        )
    except (ValueError, RuntimeError) as error:
        raise HarkenError(f"{path}: {error}") from error
    published = None
    if arguments.kind == "birdnet":
        published = PUBLISHED_MODELS["birdnet" if original.rate_hz == V2_RATE_HZ else "birdnet-3"]
    licence = published.licence if published else None
    save_model(
        Model(name=model_name(output), species=part, clusters=clusters, licence=licence), output
    )
    log.info("wrote %s: %d classes at %d Hz", output, len(part.classes), original.rate_hz)
    if published:
        log.info("BirdNET's licence is %s. %s", published.licence, published.terms)
    return 0
