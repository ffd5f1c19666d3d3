"""What libsndfile does not tell about a WAV file: its other chunks, and where its audio ends."""

import io
import struct
from dataclasses import dataclass, field
from typing import BinaryIO

from harken.audio.signatures import starts_bare_frames, starts_container

_OPENINGS = (b"RIFF", b"RF64")
_METADATA_CHUNKS = (b"guan", b"wamd", b"bext", b"ds64")
_MAX_METADATA_BYTES = 1 << 16
_MAX_CHUNKS = 256
_SIZE_ELSEWHERE = 0xFFFFFFFF
# Less than this after the audio is a tag or padding, not audio that the header forgot.
_MAX_TRAILER_BYTES = 512


@dataclass
class WavLayout:
    data_offset: int = 0
    declared_bytes: int = 0
    present_bytes: int = 0
    has_true_size: bool = True  # or else its audio is taken to run to the end of the file
    next_file: int | None = None  # where another WAV file follows this one
    other_format: int | None = None  # where a tag, or a file of another format, follows it
    chunks: dict[bytes, bytes] = field(default_factory=dict)  # the start of each metadata chunk


def read_layout(file: BinaryIO, start: int = 0, stop: int | None = None) -> WavLayout | None:
    """None unless a WAV file with a data chunk begins at `start`."""
    file_bytes = stop or file.seek(0, io.SEEK_END)
    file.seek(start)
    opening = file.read(12)
    if opening[:4] not in _OPENINGS or opening[8:] != b"WAVE":
        return None
    layout, position = WavLayout(), start + 12
    for _ in range(_MAX_CHUNKS):
        name, size = _chunk_header(file, position)
        position += 8
        if not name or position > file_bytes:
            break
        if name == b"data" and not layout.data_offset:
            _measure_data(file, layout, offset=position, size=size, file_bytes=file_bytes)
            size = layout.present_bytes
        elif name in _OPENINGS:
            layout.next_file = position - 8
            break
        elif name in _METADATA_CHUNKS:
            layout.chunks[name] = file.read(min(size, _MAX_METADATA_BYTES))
        elif layout.data_offset and _starts_other_format(file, layout, position - 8):
            layout.other_format = position - 8
            break
        position += size
        # Odd chunks should be padded, but not every recorder does it.
        if size % 2 and not _starts_chunk(file, layout, position, file_bytes):
            position += 1
    return layout if layout.data_offset else None


def _measure_data(
    file: BinaryIO, layout: WavLayout, *, offset: int, size: int, file_bytes: int
) -> None:
    """A recorder that loses power leaves the size at zero, or at its last update."""
    available = file_bytes - offset
    if size == _SIZE_ELSEWHERE:
        large_size = layout.chunks.get(b"ds64", b"")[8:16]
        size = int.from_bytes(large_size, "little") if large_size else available
        layout.has_true_size = bool(large_size)
    layout.data_offset, layout.declared_bytes, end = offset, size, offset + size
    continues = available - size > (_MAX_TRAILER_BYTES if size else 0) and not any(
        _starts_chunk(file, layout, position, file_bytes) for position in (end, end + size % 2)
    )
    layout.present_bytes = available if continues else min(size, available)
    layout.has_true_size &= layout.present_bytes == size


def _chunk_header(file: BinaryIO, position: int) -> tuple[bytes, int]:
    file.seek(position)
    header = file.read(8)
    return struct.unpack("<4sI", header) if len(header) == 8 else (b"", 0)


def _starts_chunk(file: BinaryIO, layout: WavLayout, position: int, file_bytes: int) -> bool:
    """Whether a chunk or another file begins here, and so not more samples."""
    name, size = _chunk_header(file, position)
    fits = position + 8 + size <= file_bytes + _MAX_TRAILER_BYTES
    is_chunk = name in _OPENINGS or (name.strip(b" _").isalnum() and fits)
    return is_chunk or _starts_other_format(file, layout, position)


def _starts_other_format(file: BinaryIO, layout: WavLayout, position: int) -> bool:
    """In a WAV file that itself holds MP3 or AC-3, further frames are more of its own audio."""
    return starts_container(file, position) or (
        starts_bare_frames(file, position) and not starts_bare_frames(file, layout.data_offset)
    )


class DataOnly(io.FileIO):
    """A WAV file that seems to start at its first sample, to be read as raw audio."""

    data_offset = 0

    def seek(self, position: int, whence: int = io.SEEK_SET) -> int:
        shift = self.data_offset if whence == io.SEEK_SET else 0
        return super().seek(position + shift, whence) - self.data_offset

    def tell(self) -> int:
        return super().tell() - self.data_offset
