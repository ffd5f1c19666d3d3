"""A `.harken` file: a zip archive of `manifest.json` and the graphs and arrays that it names."""

import functools
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import msgspec
import numpy as np

from harken import identity
from harken.atomic import replacing
from harken.audio.recording import path_text
from harken.clusters.part import ClusterPart
from harken.errors import HarkenError
from harken.identity import array_bytes, array_from_bytes, digest_of, stored
from harken.model.catalogue import model_path as model_path
from harken.result_files import REFUSAL_ADVICE, check_unprotected
from harken.runtime.graph import Graph
from harken.runtime.lite_graph import LiteGraph
from harken.runtime.network import Network
from harken.runtime.split_graph import SplitGraph
from harken.species.stage import AnySpecies

FORMAT_VERSION = 2
MAX_UNPACKED_BYTES = 2 << 30
DEFAULT_MODEL = "birds"
_MANIFEST = "manifest.json"
SIGNS_OF_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError)
# A graph of this size stays in the file until it is needed.
_LARGE_BYTES = 8 << 20
_NETWORKS = {kind.suffix: kind for kind in (Graph, LiteGraph, SplitGraph)}


class TeacherId(msgspec.Struct, frozen=True, kw_only=True):
    """Identifies the model from whose scores a species part was distilled."""

    name: str
    fingerprint: str


class Model(msgspec.Struct, frozen=True, kw_only=True, dict=True):
    """A species part, a cluster part or both."""

    name: str
    species: AnySpecies | None = None
    clusters: ClusterPart | None = None
    licence: str | None = None  # of imported weights or of the models that it was made from
    teacher: TeacherId | None = None

    def __post_init__(self) -> None:
        if self.species is None and self.clusters is None:
            raise ValueError("a model needs a species part or a cluster part")

    @functools.cached_property
    def derived(self) -> dict[str, Any]:
        """A cache of values that are computed from this model, and are freed with it."""
        return {}

    def __reduce__(self) -> tuple[Any, ...]:
        return (*super().__reduce__(), vars(self))  # so that no worker repeats that work


class _Manifest(msgspec.Struct, omit_defaults=True):
    format_version: int
    model: msgspec.Raw
    mixture_id: str | None = None  # the first release stored none


def fingerprint(value: Any) -> str:
    """`identity.fingerprint`, which is computed only once for a whole model."""
    known = value.derived if isinstance(value, Model) else {}
    if "fingerprint" not in known:
        known["fingerprint"] = identity.fingerprint(value)
    return known["fingerprint"]


def save_model(model: Model, path: Path) -> None:
    """Write atomically, in the oldest format that holds it. Equal models give equal bytes."""
    encoded, members, is_format_1 = stored(model)
    version = 1 if is_format_1 else FORMAT_VERSION
    manifest = _Manifest(
        version, msgspec.Raw(encoded), model.clusters.id if model.clusters else None
    )
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        text = msgspec.json.format(msgspec.json.encode(manifest))
        archive.writestr(zipfile.ZipInfo(_MANIFEST), text)
        for name, member in members.items():
            content = array_bytes(member) if isinstance(member, np.ndarray) else member.content
            archive.writestr(zipfile.ZipInfo(name), content)


def check_model_replaceable(path: Path) -> None:
    """Raise `HarkenError` unless a model may be written to `path`.

    This is the rule of `result_files`, with no receipt: the zip shows whether harken wrote it.
    """
    check_unprotected(path)
    if not (path.is_file() and path.stat().st_size):
        return
    members = {}
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        members = {member.filename: member for member in archive.infolist()}
    if _MANIFEST not in members:
        raise HarkenError(f"{path}: exists, and is not a harken model; {REFUSAL_ADVICE}")
    # `save_model` leaves its members undated, and every zip tool dates what it changes.
    if any(member.date_time != zipfile.ZipInfo().date_time for member in members.values()):
        raise HarkenError(f"{path}: has been changed since harken wrote it; {REFUSAL_ADVICE}")


def model_name(path: Path) -> str:
    """The name of the model that is saved at `path`. A manifest can hold only valid Unicode."""
    return path_text(path.stem)


def model_at(output: Path) -> Model | None:
    """The model that writing here would replace. A command keeps the part that it does not make."""
    return load_model(output) if output.is_file() and output.stat().st_size else None


def load_model(model: str | Path = DEFAULT_MODEL, *, check: bool = True) -> Model:
    """Read a model. Raises `HarkenError` if it is missing, damaged or of a newer format.

    Parameters
    ----------
    model : str or path
        A model file, or the name of a shipped or fetched model, as `harken models` lists them.
    check : bool
        Run its species part once, to check that the networks fit their settings and labels.

    Examples
    --------
    >>> model = harken.load_model("birds")
    >>> model.name
    'birds'
    >>> detections = harken.analyze("card/", model=model)
    """
    path = model_path(model)
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise ValueError(f"it unpacks to over {MAX_UNPACKED_BYTES >> 30} GiB")
            manifest = msgspec.json.decode(archive.read(_MANIFEST), type=_Manifest)
            if not 1 <= manifest.format_version <= FORMAT_VERSION:
                raise HarkenError(
                    f"{path}: model format {manifest.format_version} needs a newer harken; "
                    f"this one reads up to format {FORMAT_VERSION}"
                )
            loaded = msgspec.json.decode(
                manifest.model, type=Model, dec_hook=_reader(archive, path)
            )
        if loaded.clusters and manifest.mixture_id:
            vars(loaded.clusters)["id"] = manifest.mixture_id
        if loaded.species and check:
            loaded.species.check()
    except OSError as error:
        raise HarkenError(f"{path}: {error.strerror}") from error
    except SIGNS_OF_DAMAGE as error:
        raise HarkenError(f"{path}: not a usable harken model: {error}") from error
    return loaded


def _reader(archive: zipfile.ZipFile, path: Path) -> Callable[[type, Any], Any]:
    def attach(kind: type, name: Any) -> Any:
        if kind is np.ndarray:
            return array_from_bytes(archive.read(name))
        if kind is Network:
            kind = _NETWORKS.get(str(name).rpartition(".")[2], Graph)
        if (member := archive.getinfo(name)).file_size < _LARGE_BYTES:
            return kind(archive.read(member))
        with archive.open(member) as file:
            return kind(functools.partial(_open_again, path.absolute(), member), digest_of(file))

    return attach


@contextmanager
def _open_again(path: Path, member: zipfile.ZipInfo) -> Iterator[IO[bytes]]:
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.getinfo(member.filename).CRC != member.CRC:
                raise KeyError(member.filename)
            with archive.open(member.filename) as file:
                yield file
    except (OSError, KeyError, zipfile.BadZipFile) as error:
        raise HarkenError(f"{path}: was replaced or removed while in use; start again") from error
