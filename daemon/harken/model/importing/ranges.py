"""Join a range model to the classes of a network."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from harken.errors import HarkenError
from harken.former_names import current_key
from harken.model.importing.files import find, read_network, unpack
from harken.model.importing.labels import LabelFile, read_labels
from harken.names import name_key
from harken.runtime.network import running
from harken.species.range import NOT_COVERED, RangeModel

_V2_CLASSES = 6522


def read_range_model(path: Path, labels: LabelFile, own_labels: Path | None = None) -> RangeModel:
    """`path` is a network, or the zip in which V3.0's comes with its labels."""
    if path.suffix.lower() == ".zip":
        with TemporaryDirectory() as name:
            unpack(path, folder := Path(name))
            if not (inner := find([folder], "*_FP16.onnx", "*.onnx", "*.tflite")):
                raise HarkenError(f"{path}: holds no range model")
            return read_range_model(inner, labels, own_labels)
    network = read_network(path)
    try:
        with running("not a range model, which takes a latitude, a longitude and a week"):
            width = network(np.ones((1, 3), np.float32)).shape[-1]
    except ValueError as error:
        raise HarkenError(f"{path}: {error}") from error
    beside = path.with_name(f"{path.stem.rpartition('_')[0]}_Labels.csv")
    own_labels = own_labels or (beside if beside.is_file() else None)
    covered = read_labels(own_labels) if own_labels else labels
    if width != len(covered.classes):
        advice = "" if own_labels else "; give its own with --range-labels"
        raise HarkenError(
            f"{path}: there are {len(covered.classes)} labels, "
            f"but the range model has {width}{advice}"
        )
    outputs = _outputs(labels, covered) if own_labels else list(range(width))
    if max(outputs) == NOT_COVERED:
        raise HarkenError(f"{path}: covers none of the network's classes")
    if width == _V2_CLASSES:
        return RangeModel.of_birdnet_v2(network, [each.label for each in labels.classes], outputs)
    return RangeModel(network=network, outputs=np.array(outputs, np.int32))


def _outputs(labels: LabelFile, covered: LabelFile) -> list[int]:
    """Joined by BirdNET's ids where both have them, and otherwise by scientific name."""

    def keys(side: LabelFile) -> list[str]:
        if labels.ids and covered.ids:
            return side.ids
        return [name_key(each.scientific_name or each.label) for each in side.classes]

    outputs = {key: output for output, key in enumerate(keys(covered)) if key}
    return [outputs.get(current_key(key, outputs, exact=True), NOT_COVERED) for key in keys(labels)]
