"""The stored form of a model and of its pieces, and the digests that identify them.

Cluster names and analyses are kept under these digests, so a later harken must give the same
ones. A field that holds its default is therefore left out: adding such a field changes no digest.
The default of a stored field must never change.
"""

import functools
import hashlib
import io
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import IO, Any, NamedTuple, Self

import msgspec
import numpy as np

# Format 1 wrote these fields even where they held their default. Never add to this table. It goes
# by the names of the classes, so those must not be renamed.
_DEFAULTS_OF_FORMAT_1 = {
    "Model": "species clusters",
    "FrontEndSettings": (
        "fft_samples window preemphasis pad_last_frame band_scale n_mfcc energy lifter "
        "floor_hops floor_quantile floor_depth"
    ),
    "SoundClass": "scientific_name common_name threshold",
    "SpeciesPart": "stride_frames inputs pooling pad_edges embedder background_width references",
    "WaveformPart": "onnx litert input_rank score_output embedding_output range_model",
    "ExtendedPart": "joined",
    "Head": "taught_by",
}


Opener = Callable[[], AbstractContextManager[IO[bytes]]]


class Attachment:
    """Bytes that are stored beside the manifest, such as a graph.

    `content` may be a function that opens them, so that a large network is not held in memory
    beside its own weights. Their `digest` is then given too.
    """

    suffix: str

    def __init__(self, content: bytes | Opener, digest: str | None = None) -> None:
        self._content = content
        if digest:
            self.digest = digest

    @property
    def content(self) -> bytes:
        with self.open() as file:
            return file.read()

    def open(self) -> AbstractContextManager[IO[bytes]]:
        return io.BytesIO(self._content) if isinstance(self._content, bytes) else self._content()

    @functools.cached_property
    def digest(self) -> str:
        return digest_of(self.content)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Attachment) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __reduce__(self) -> tuple[type[Self], tuple[bytes]]:
        return type(self), (self.content,)  # neither a session nor a file can travel to a worker


class Stored(NamedTuple):
    """`members` are the graphs and arrays that `json` names."""

    json: bytes
    members: dict[str, Attachment | np.ndarray]
    is_format_1: bool  # whether it uses no field that came later


def digest_of(content: bytes | Any) -> str:
    """The first 16 hexadecimal digits of the SHA-256 of bytes, or of an open binary file."""
    if isinstance(content, bytes):
        return hashlib.sha256(content).hexdigest()[:16]
    return hashlib.file_digest(content, "sha256").hexdigest()[:16]


def fingerprint(value: Any) -> str:
    """A digest of a model, or of any piece of one, that changes with any weight or setting."""
    return digest_of(stored(value).json)


def stored(value: Any) -> Stored:
    members: dict[str, Attachment | np.ndarray] = {}

    def detach(attachment: Any) -> str:
        if isinstance(attachment, np.ndarray):
            name = f"{digest_of(array_bytes(attachment))}.npy"
        else:
            name = f"{attachment.digest}.{attachment.suffix}"
        members[name] = attachment
        return name

    later_fields: set[str] = set()
    json = msgspec.json.encode(stable_form(value, later_fields), enc_hook=detach)
    return Stored(json, members, not later_fields)


def stable_form(value: Any, later_fields: set[str] | None = None) -> Any:
    """`value` with its structs as dictionaries. `later_fields` collects those beyond format 1."""
    if isinstance(value, tuple | list):
        return [stable_form(each, later_fields) for each in value]
    if not isinstance(value, msgspec.Struct):
        return value
    config = value.__struct_config__
    form = {config.tag_field: config.tag} if config.tag_field else {}
    for name, key, default in _fields(type(value)):
        held = getattr(value, name)
        if default is not msgspec.NODEFAULT:
            if not isinstance(held, np.ndarray) and held == default:
                continue
            if later_fields is not None:
                later_fields.add(key)
        form[key] = stable_form(held, later_fields)
    return form


def array_bytes(array: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return buffer.getvalue()


def array_from_bytes(content: bytes) -> np.ndarray:
    return np.load(io.BytesIO(content), allow_pickle=False)


@functools.cache
def _fields(kind: type[msgspec.Struct]) -> list[tuple[str, str, Any]]:
    """Each field's name, its key in the file, and the value at which it is left out."""
    always = " ".join(_DEFAULTS_OF_FORMAT_1.get(each.__name__, "") for each in kind.__mro__).split()
    fields = []
    for field in msgspec.structs.fields(kind):
        has_factory = field.default_factory is not msgspec.NODEFAULT
        default = field.default_factory() if has_factory else field.default
        key = field.encode_name
        fields.append((field.name, key, msgspec.NODEFAULT if key in always else default))
    return fields
