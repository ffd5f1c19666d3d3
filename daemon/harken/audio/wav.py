"""What libsndfile does not tell about a WAV file: its other chunks, and where its audio ends."""

import io
import re
import struct
from dataclasses import dataclass, field
from typing import BinaryIO

_OPENINGS = (b"RIFF", b"RF64")
# The first eight bytes of FLAC, Ogg, MP4, AIFF, Matroska and an ID3 tag, which opens most MP3s.
_OTHER_OPENING = re.compile(
    rb"fLaC.\0\0\x22|OggS\0\x02|\0\0..ftyp|FORM|\x1a\x45\xdf\xa3|ID3[\2-\4]\0", re.DOTALL
)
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
        elif _opens_other_format(name, size):
            layout.other_format = position - 8
            break
        elif name in _METADATA_CHUNKS:
            layout.chunks[name] = file.read(min(size, _MAX_METADATA_BYTES))
        position += size
        # Odd chunks should be padded, but not every recorder does it.
        if size % 2 and not _starts_chunk(file, position, file_bytes):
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
    end = offset + size
    continues = available - size > (_MAX_TRAILER_BYTES if size else 0) and not any(
        _starts_chunk(file, position, file_bytes) for position in (end, end + size % 2)
    )
    layout.data_offset, layout.declared_bytes = offset, size
    layout.present_bytes = available if continues else min(size, available)
    layout.has_true_size &= layout.present_bytes == size


def _chunk_header(file: BinaryIO, position: int) -> tuple[bytes, int]:
    file.seek(position)
    header = file.read(8)
    return struct.unpack("<4sI", header) if len(header) == 8 else (b"", 0)


def _starts_chunk(file: BinaryIO, position: int, file_bytes: int) -> bool:
    name, size = _chunk_header(file, position)
    fits = position + 8 + size <= file_bytes + _MAX_TRAILER_BYTES
    opens_file = name in _OPENINGS or _opens_other_format(name, size)
    return opens_file or (name.strip(b" _").isalnum() and fits)


def _opens_other_format(name: bytes, size: int) -> bool:
    return bool(_OTHER_OPENING.match(struct.pack("<4sI", name, size)))


class DataOnly(io.FileIO):
    """A WAV file that seems to start at its first sample, to be read as raw audio."""

    data_offset = 0

    def seek(self, position: int, whence: int = io.SEEK_SET) -> int:
        shift = self.data_offset if whence == io.SEEK_SET else 0
        return super().seek(position + shift, whence) - self.data_offset

    def tell(self) -> int:
        return super().tell() - self.data_offset
