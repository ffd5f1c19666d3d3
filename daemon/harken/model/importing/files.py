"""The files in which networks are published."""

import zipfile
from collections.abc import Sequence
from pathlib import Path

from harken.errors import HarkenError
from harken.model.file import MAX_UNPACKED_BYTES, SIGNS_OF_DAMAGE
from harken.runtime.graph import Graph
from harken.runtime.lite_graph import LiteGraph
from harken.runtime.network import Network

MAX_NETWORK_BYTES = 1 << 30


def read_network(path: Path) -> Network:
    if path.stat().st_size > MAX_NETWORK_BYTES:
        raise HarkenError(f"{path}: a network may have {MAX_NETWORK_BYTES >> 30} GiB at most")
    content = path.read_bytes()
    if content[4:8] == b"TFL3":
        return LiteGraph(content)
    if content[:1] == b"\x08":  # ONNX starts with the number of its version
        return Graph(content)
    raise HarkenError(f"{path}: not a TensorFlow Lite or ONNX model")


def unpack(path: Path, folder: Path) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise HarkenError(f"{path.name}: unpacks to over {MAX_UNPACKED_BYTES >> 30} GiB")
            archive.extractall(folder)
    except SIGNS_OF_DAMAGE as error:
        raise HarkenError(f"{path.name}: a damaged zip file: {error}") from error


def find(folders: Sequence[Path], *patterns: str) -> Path | None:
    """The file, at any depth, whose name fits the earliest pattern."""
    matches = (
        path
        for pattern in patterns
        for folder in folders
        for path in sorted(folder.rglob(pattern))
        if path.is_file() and not path.name.startswith("._")  # macOS adds these to zips and sticks
    )
    return next(matches, None)
