"""`harken analyze`: files in, JSON Lines out."""

import argparse
import logging
import sys
from contextlib import nullcontext
from pathlib import Path

from harken.atomic import replacing
from harken.cli.options import positive_int
from harken.errors import AudioError

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="a file or a folder")
    parser.add_argument("--model", default="birds", help="a model file or a shipped name")
    parser.add_argument("--format", choices=["jsonl"], default="jsonl")
    parser.add_argument("-o", "--output", type=Path, help="write here, not to standard output")
    parser.add_argument("--top", type=positive_int, default=5, help="species in each ranking")


def run(arguments: argparse.Namespace) -> int:
    from harken.analysis import Analyser, Finding
    from harken.audio.files import AudioFile, find_audio
    from harken.audio.recording import source_name
    from harken.messages import Numbering, encode
    from harken.model.file import load_model
    from harken.pipeline import Clusterer

    files = {file: source_name(path) for path in arguments.paths for file in find_audio([path])}
    model = load_model(arguments.model)
    clusterer, numbering, n_failed = Clusterer(model), Numbering(), 0

    def write(findings: list[Finding]) -> None:
        for message in clusterer.resolve(findings):
            numbering.stamp(message)
            out.write(encode(message) + b"\n")

    with replacing(arguments.output) if arguments.output else nullcontext(sys.stdout.buffer) as out:
        for file, source in files.items():
            try:
                with AudioFile(file) as audio:
                    analyser = Analyser(model, audio.recording(source), top=arguments.top)
                    if analyser.warning:
                        log.warning("%s: %s", file, analyser.warning)
                    try:
                        for block in audio.blocks():
                            write(analyser.push(block))
                    finally:
                        write(analyser.finish())
            except AudioError as error:
                log.error("%s", error)
                n_failed += 1
    return 1 if n_failed else 0
