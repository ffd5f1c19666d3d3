"""Rebuild the shipped speech detector. `models/speech.md` lists what this needs."""

import argparse
import logging
from pathlib import Path

import numpy as np

from harken.atomic import replacing
from harken_offline.speech.mixing import SpeechMixer
from harken_offline.speech.training import N_BATCHES, export_detector, fit_network, load_sounds


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m harken_offline.speech", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds speech/, noise/ and so on")
    parser.add_argument("-o", "--output", type=Path, required=True, help="the ONNX file to write")
    parser.add_argument("--batches", type=int, default=N_BATCHES, help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=0, help="default: %(default)s")
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s", level=logging.INFO)
    rng = np.random.default_rng(arguments.seed)
    training = SpeechMixer(load_sounds(arguments.data, "training", rng), rng)
    validation = SpeechMixer(load_sounds(arguments.data, "validation", rng), rng)
    graph = export_detector(fit_network(training, rng, n_batches=arguments.batches), validation)
    with replacing(arguments.output) as file:
        file.write(graph.content)


if __name__ == "__main__":
    main()
