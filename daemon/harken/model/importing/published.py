"""The models that the catalogue offers, from the files that their makers publish."""

import hashlib
from pathlib import Path

from harken.errors import HarkenError
from harken.model.catalogue import PUBLISHED_MODELS
from harken.model.importing.assembly import imported_part, upgraded
from harken.model.importing.files import find, unpack
from harken.model.importing.labels import read_labels, read_translations
from harken.model.importing.networks import NetworkOptions
from harken.model.importing.ranges import read_range_model
from harken.species.stage import AnySpecies

# Of BirdNET V2.4's FP32 network for TensorFlow Lite.
_V2_NETWORK_SHA256 = "55f3e4055b1a13bfa9a2452731d0d34f6a02d6b775a334362665892794165e4c"
# The network, labels and range model: by their names on Zenodo, then by any other that they have.
_PATTERNS = {
    "birdnet": (
        ("audio-model.tflite", "*V2.4_Model_FP32.tflite"),
        ("en_us.txt", "*V2.4_Labels.txt"),
        ("meta-model.tflite", "*V2.4_MData_Model_V2_FP16.tflite"),
    ),
    "birdnet-3": (
        tuple(f"BirdNET*_V3.0_Global_12K_{each}.onnx" for each in ("FP16", "FP32", "FP16_pruned")),
        ("BirdNET*_V3.0_Global_12K_Labels.csv",),
        ("BirdNET*_Geomodel_V3.0*.zip", "BirdNET*_Geomodel_V3.0*_FP16.onnx"),
    ),
}


def published_part(name: str, folder: Path, scratch: Path) -> AnySpecies:
    """`folder` holds the files as they were downloaded, or unpacked."""
    if name == "birdnet" and (packed := find([folder], *PUBLISHED_MODELS[name].files)):
        unpack(packed, scratch)
    found = [find([scratch, folder], *patterns) for patterns in _PATTERNS[name]]
    network, labels_path, range_model = found
    if not (network and labels_path and range_model):
        missing = _PATTERNS[name][found.index(None)][0]
        raise HarkenError(
            f"found no {missing}; {name} is made from {', '.join(PUBLISHED_MODELS[name].files)}"
        )
    labels = read_labels(labels_path)
    if name == "birdnet":
        if hashlib.sha256(network.read_bytes()).hexdigest() != _V2_NETWORK_SHA256:
            raise HarkenError(f"{network.name}: has the wrong checksum for BirdNET V2.4")
        labels = labels._replace(translations=read_translations(labels_path.parent, labels))
    try:
        ranges = read_range_model(range_model, labels)
        return upgraded(imported_part("birdnet", network, labels, NetworkOptions(), ranges))
    except ValueError as error:
        raise HarkenError(f"{network.name}: {error}") from error
