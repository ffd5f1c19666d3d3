"""The models that go by a name: those that are shipped, and those that can be fetched."""

import os
from pathlib import Path
from typing import NamedTuple

from harken.errors import HarkenError

SUFFIX = ".harken"
FOLDER_VARIABLE = "HARKEN_MODELS"
# In a wheel the shipped models lie inside the package; in a checkout, beside it.
_PACKAGE = Path(__file__).parents[1]
_SHIPPED_FOLDERS = (_PACKAGE / "shipped_models", _PACKAGE.parents[1] / "models")
SHIPPED_SUMMARIES = {
    "birds": "Western European birds and insects, in very little CPU",
    "humpback": "Units of humpback whale song",
}


class PublishedModel(NamedTuple):
    """A model that its makers publish on Zenodo."""

    summary: str
    licence: str
    terms: str
    record: int
    files: tuple[str, ...]
    download: str


PUBLISHED_MODELS = {
    "birdnet": PublishedModel(
        summary="BirdNET V2.4: 6,522 classes, worldwide",
        licence="CC BY-NC-SA 4.0",
        terms="It allows no commercial use, and applies to any model that you build on it.",
        record=15050749,
        files=("BirdNET_v2.4_tflite.zip",),
        download="77 MB",
    ),
    "birdnet-3": PublishedModel(
        summary="BirdNET V3.0: 11,725 classes, at ten times the arithmetic",
        licence="Apache 2.0",
        terms="Its makers' Zenodo record has their terms of use.",
        record=24362980,
        files=(
            "BirdNET+_V3.0_Global_12K_FP16.onnx",
            "BirdNET+_V3.0_Global_12K_Labels.csv",
            "BirdNET+_Geomodel_V3.0.5_Global_14K.zip",
        ),
        download="over 174 MB",
    ),
}


def shipped() -> dict[str, Path]:
    return _models_in(next(folder for folder in _SHIPPED_FOLDERS if folder.is_dir()))


def fetched() -> dict[str, Path]:
    """The installed models by name. The user's own folder overrides the machine's."""
    found: dict[str, Path] = {}
    for folder in _folders():
        found = _models_in(folder) | found
    return found


def install_folder() -> Path:
    """Where a fetched model goes. For root it is the machine's folder, which a service can read."""
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    return _folders()[-1 if is_root and "XDG_DATA_HOME" not in os.environ else 0]


def model_path(model: str | Path) -> Path:
    """Resolve a name. A folder called `birds` does not hide the shipped model."""
    if Path(model).is_file():
        return Path(model)
    if path := shipped().get(str(model)):
        return path
    named, name = fetched() | shipped(), str(model).lower()
    if path := named.get(str(model)) or named.get(name):
        return path
    if name in PUBLISHED_MODELS:
        is_service = "INVOCATION_ID" in os.environ and FOLDER_VARIABLE not in os.environ
        command = f"{'sudo ' if is_service else ''}harken models get {name}"
        raise HarkenError(f"{name} has not been fetched; run: {command}")
    names = ", ".join(dict.fromkeys([*shipped(), *named, *PUBLISHED_MODELS]))
    raise HarkenError(f"{model}: no such model file; the named models are {names}")


def _folders() -> list[Path]:
    if chosen := os.environ.get(FOLDER_VARIABLE):
        return [Path(chosen).expanduser()]
    import platformdirs

    places = (platformdirs.user_data_path, platformdirs.site_data_path)
    return [place("harken", appauthor=False) / "models" for place in places]


def _models_in(folder: Path) -> dict[str, Path]:
    try:
        return {each.stem: each for each in sorted(folder.iterdir()) if each.suffix == SUFFIX}
    except OSError:  # there is none, or it is another user's
        return {}
