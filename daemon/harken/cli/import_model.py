"""`harken import`: make a harken model of BirdNET, or of an ONNX network that takes a waveform."""

import argparse
import logging
from pathlib import Path

from harken.cli.options import positive_int, score, seconds
from harken.errors import HarkenError

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("kind", choices=["birdnet", "onnx"])
    add("network", type=Path, metavar="FILE", help="a .tflite or .onnx file")
    add("--labels", type=Path, required=True, metavar="FILE", help="one label a line, in order")
    add("-o", "--output", type=Path, required=True, metavar="MODEL", help="the model to write")
    add("--hop", type=seconds, metavar="S", help="between windows (default: a whole window)")
    add(
        "--threshold",
        type=score,
        default=0.5,
        metavar="SCORE",
        help="of a detection (default: 0.5)",
    )
    add("--clusters", metavar="MODEL", help="whose cluster part to use, or none")
    add("--range-model", type=Path, metavar="FILE", help="birdnet: its MData model")
    add("--rate", type=positive_int, metavar="HZ", help="onnx: the sample rate that it takes")
    add("--window", type=seconds, metavar="S", help="onnx: the length of audio that it takes")
    add("--activation", choices=["sigmoid", "softmax", "none"], help="onnx: for its scores")
    add("--scores", metavar="NAME", help="onnx: the output that holds the scores")
    add("--embedding", metavar="NAME", help="onnx: the output that holds the embedding")


def run(arguments: argparse.Namespace) -> int:
    from harken.model import importing
    from harken.model.file import Model, check_replaceable, load_model, model_at, save_model

    path, hop_s = arguments.network, arguments.hop
    check_replaceable(arguments.output)
    classes = importing.read_labels(arguments.labels, threshold=arguments.threshold)
    if arguments.clusters:
        clusters = None if arguments.clusters == "none" else load_model(arguments.clusters).clusters
    else:
        clusters = (model_at(arguments.output) or load_model()).clusters
    try:
        if arguments.kind == "birdnet":
            range_path = arguments.range_model
            part = importing.birdnet_part(path, classes, hop_s=hop_s, range_path=range_path)
        elif not (arguments.rate and arguments.activation):
            raise HarkenError(
                "an ONNX file does not say these itself: give --rate and --activation"
            )
        else:
            part = importing.onnx_part(
                path,
                classes,
                rate_hz=arguments.rate,
                window_s=arguments.window,
                hop_s=hop_s,
                activation=arguments.activation,
                scores=arguments.scores,
                embedding=arguments.embedding,
            )
        part.check()
    except (ValueError, RuntimeError) as error:
        raise HarkenError(f"{path}: {error}") from error
    save_model(Model(name=arguments.output.stem, species=part, clusters=clusters), arguments.output)
    log.info("wrote %s: %d classes", arguments.output, len(classes))
    if arguments.kind == "birdnet":
        log.info("BirdNET's weights are licensed for non-commercial use only (CC BY-NC-SA 4.0)")
    return 0
