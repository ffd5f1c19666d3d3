"""What the framing of a compressed file shows, and libsndfile does not tell."""

import io
import re
import struct
from typing import BinaryIO, Literal

_OGG_PAGE = struct.Struct("<5xB8xII4xB")  # flags, stream, page number, number of segments
_OGG_LAST_PAGE = 4
_FLAC_SYNC = re.compile(rb"\xff[\xf8\xf9]")
_MAX_FLAC_FRAME_BYTES = 1 << 17
_FLAC_TAGS_BLOCK, _MAX_FLAC_BLOCKS = 4, 64
_MAX_SYNCS_TRIED = 8
_FLAC_CRC_POLYNOMIAL = 0x18005
_MAX_TAG_BYTES = 1024
_SCAN_BYTES = 1 << 20


def has_more_than_a_tag(file: BinaryIO, position: int) -> bool:
    """Whether what follows `position` is more than a small tag and padding."""
    file.seek(position)
    n_bytes = 0
    while n_bytes <= _MAX_TAG_BYTES and (data := file.read(_SCAN_BYTES)):
        n_bytes += len(data.strip(b"\0\xff"))
    return n_bytes > _MAX_TAG_BYTES


def ogg_pages(file: BinaryIO) -> Literal["whole", "cut", "broken"]:
    """They are `broken` by a gap, a join or a second stream."""
    position, expected, flags = 0, None, 0
    n_bytes = file.seek(0, io.SEEK_END)
    while True:
        file.seek(position)
        header = file.read(_OGG_PAGE.size)
        if len(header) < _OGG_PAGE.size or not header.startswith(b"OggS"):
            if has_more_than_a_tag(file, position):
                return "broken"
            return "whole" if flags & _OGG_LAST_PAGE and position <= n_bytes else "cut"
        flags, stream, number, n_segments = _OGG_PAGE.unpack(header)
        if expected not in (None, (stream, number)):
            return "broken"
        expected = (stream, number + 1)
        position += _OGG_PAGE.size + n_segments + sum(file.read(n_segments))


def mp3_states_its_length(file: BinaryIO) -> bool:
    """Without a Xing frame, a decoder estimates the length from the first frame's bit rate."""
    file.seek(0)
    opening = file.read(10)
    tag_bytes = sum(byte << 7 * place for place, byte in enumerate(reversed(opening[6:])))
    file.seek(10 + tag_bytes if opening.startswith(b"ID3") else 0)
    return bool(re.search(b"Xing|Info", file.read(64)))


def flac_tags(file: BinaryIO) -> dict[bytes, bytes]:
    """A FLAC file's block of tags, as if it were a WAV file's chunk named `fLaC`."""
    file.seek(0)
    is_last = file.read(4) != b"fLaC"
    for _ in range(_MAX_FLAC_BLOCKS):
        if is_last or len(header := file.read(4)) < 4:
            break
        is_last, kind, size = header[0] > 0x7F, header[0] & 0x7F, int.from_bytes(header[1:])
        if kind == _FLAC_TAGS_BLOCK:
            return {b"fLaC": file.read(min(size, _SCAN_BYTES))}
        file.seek(size, io.SEEK_CUR)
    return {}


def last_flac_frame(file: BinaryIO) -> int | None:
    """The first sample of a FLAC file's last frame, or None if that frame is not whole."""
    file.seek(10)
    frame_samples = int.from_bytes(file.read(2))
    file.seek(max(0, file.seek(0, io.SEEK_END) - _MAX_FLAC_FRAME_BYTES))
    tail = file.read()
    for sync in list(_FLAC_SYNC.finditer(tail))[::-1][:_MAX_SYNCS_TRIED]:
        frame = tail[sync.start() :]
        if len(frame) > 10 and _flac_crc(frame) == 0:
            counts_samples = frame[1] & 1
            return _coded_number(frame[4:]) * (1 if counts_samples else frame_samples)
    return None


def _flac_crc(data: bytes) -> int:
    crc = 0
    for byte in data:
        crc ^= byte << 8
        for _ in range(8):
            crc = crc << 1 ^ (_FLAC_CRC_POLYNOMIAL if crc & 0x8000 else 0)
    return crc


def _coded_number(data: bytes) -> int:
    """FLAC writes a frame's number as UTF-8 writes a character, but in up to seven bytes."""
    n_leading_ones = 8 - (data[0] ^ 0xFF).bit_length()
    number = data[0] & 0x7F >> n_leading_ones
    for byte in data[1:n_leading_ones]:
        number = number << 6 | byte & 0x3F
    return number
