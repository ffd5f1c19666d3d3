"""How harken knows a file again as its own: by a digest of the content, noted as it was written.

The receipt is an extended attribute of the file. Where that cannot be (FAT, macOS, Windows, or a
receipt too large for one), it is a file of the same name in a hidden folder beside it. Times and
inode numbers are not used, since cards and copies keep neither.
"""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from harken.atomic import replacing

FOLDER = ".harken-receipts"
_ATTRIBUTE = "user.harken.receipt"
_ID_BYTES = 8


class Receipt(msgspec.Struct, frozen=True):
    sha256: bytes
    recording_ids: bytes = b""  # of the recordings that the file holds results of, joined
    version: int = 1

    @property
    def recordings(self) -> set[bytes]:
        joined = self.recording_ids
        return {joined[start : start + _ID_BYTES] for start in range(0, len(joined), _ID_BYTES)}


def recording_ids(recordings: Iterable[str]) -> set[bytes]:
    return {hashlib.sha256(os.fsencode(each)).digest()[:_ID_BYTES] for each in recordings}


def receipts_of(path: Path) -> list[Receipt]:
    """What harken has noted of `path`, newest first. The content may since have changed."""
    path, receipts = path.resolve(), []
    if hasattr(os, "getxattr"):
        with suppress(OSError, msgspec.DecodeError):
            receipts += _decode(os.getxattr(path, _ATTRIBUTE))
    with suppress(OSError, msgspec.DecodeError):
        receipts += _decode(_beside(path).read_bytes())
    return receipts


def valid_receipt(path: Path) -> Receipt | None:
    """The receipt for what `path` holds now; None unless harken wrote exactly that."""
    if not (path.is_file() and (receipts := receipts_of(path))):
        return None
    sha256 = _digest(path)
    return next((each for each in receipts if each.sha256 == sha256), None)


def issue_receipt(path: Path, recordings: Iterable[str], *, draft: Path | None = None) -> None:
    """Note that harken wrote `path`, or the `draft` that is about to replace it."""
    path = path.resolve()
    receipt = Receipt(_digest(draft or path), b"".join(sorted(recording_ids(recordings))))
    if hasattr(os, "setxattr"):
        with suppress(OSError):
            os.setxattr(draft or path, _ATTRIBUTE, msgspec.msgpack.encode([receipt]))
            return
        with suppress(OSError):
            os.removexattr(draft or path, _ATTRIBUTE)
    # The old content keeps its receipt, in case a crash comes before the draft takes its place.
    earlier = valid_receipt(path) if draft else None
    _beside(path).parent.mkdir(exist_ok=True)
    with replacing(_beside(path)) as file:
        file.write(msgspec.msgpack.encode([receipt, earlier] if earlier else [receipt]))


def _beside(path: Path) -> Path:
    # The ending keeps a search for `*.csv` from finding the receipt of a table.
    return path.parent / FOLDER / f"{path.name}~"


def _decode(content: bytes) -> list[Receipt]:
    return msgspec.msgpack.decode(content, type=list[Receipt])


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
