"""Check the pages of an Ogg file (RFC 3533), and find the files that were joined in it."""

import functools
import re
import struct
import zlib
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from harken.audio.file_bytes import FileBytes
from harken.audio.flaws import CUT_SHORT, JOINED, PARTS_SKIPPED
from harken.audio.pieces import Piece, Pieces, open_piece

_PAGE_OPENING = re.compile(b"OggS")
_PAGE = struct.Struct("<5xB8xII4sB")  # flags, stream, page number, checksum, number of segments
_CHECKSUM = slice(22, 26)
_FIRST_PAGE, _LAST_PAGE = 2, 4
_MAX_SHORT_HOLE_BYTES = 1 << 15  # ffmpeg takes 64 KiB without a page for the end of the file
_MIRRORED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


class _Page(NamedTuple):
    first_byte: int
    stop_byte: int
    flags: int
    stream: int
    number: int


def ogg_pieces(path: Path) -> Pieces:
    """One for each file that was joined; none at all if a page is lost or streams interleave."""
    links: list[list[_Page]] = []
    with FileBytes(path) as content:
        for page in _whole_pages(content):
            if page.flags & _FIRST_PAGE or not links:
                links.append([])
            links[-1].append(page)
        if not (links and all(map(_is_unbroken, links))):
            return Pieces([])
        has_more = page.flags & _LAST_PAGE and content.has_more_than_a_tag(page.stop_byte)
    pieces: list[Piece] = []
    for pages in links:
        start_s = pieces[-1].end_s if pieces else 0.0
        piece = Piece(start_s, 0, 0, pages[0].first_byte, pages[-1].stop_byte)
        with open_piece(path, piece) as sound:
            pieces.append(piece._replace(n_samples=sound.frames, rate_hz=sound.samplerate))
    is_cut = not all(pages[-1].flags & _LAST_PAGE for pages in links)
    notes = {JOINED: len(links) > 1, CUT_SHORT: is_cut, PARTS_SKIPPED: has_more}
    return Pieces(pieces, [note for note, applies in notes.items() if applies])


@functools.lru_cache(maxsize=64)
def ogg_runs(path: Path, *stamp: int) -> tuple[range, ...]:
    """The bytes on either side of each long hole. `stamp` is as in `file_bytes.cache_key`."""
    runs: list[range] = []
    with FileBytes(path) as content:
        for page in _whole_pages(content):
            continues = runs and page.first_byte - runs[-1].stop <= _MAX_SHORT_HOLE_BYTES
            runs.append(range(runs.pop().start if continues else page.first_byte, page.stop_byte))
    return tuple(runs)


def _is_unbroken(pages: list[_Page]) -> bool:
    return len(pages) > 1 and all(
        (after.stream, after.number) == (before.stream, before.number + 1)
        for before, after in pairwise(pages)
    )


def _whole_pages(content: FileBytes) -> Iterator[_Page]:
    position, last = 0, len(content) - _PAGE.size
    while (start := content.find(_PAGE_OPENING, position, last + 1)) is not None:
        flags, stream, number, checksum, n_segments = _PAGE.unpack(content.at(start, _PAGE.size))
        n_bytes = _PAGE.size + n_segments + sum(content.at(start + _PAGE.size, n_segments))
        is_whole = _checksum(bytearray(content.at(start, n_bytes))) == checksum
        position = start + (n_bytes if is_whole else 1)
        if is_whole:
            yield _Page(start, position, flags, stream, number)


def _checksum(page: bytearray) -> bytes:
    """Ogg's CRC is zlib's with the bits in the opposite order, and without its two inversions."""
    page[_CHECKSUM] = bytes(4)
    mirrored = zlib.crc32(page.translate(_MIRRORED_BITS), 0xFFFFFFFF) ^ 0xFFFFFFFF
    return mirrored.to_bytes(4).translate(_MIRRORED_BITS)
