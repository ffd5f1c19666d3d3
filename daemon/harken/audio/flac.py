"""Find the frames of a FLAC file (RFC 9639). Each states its own place, so none is lost in time."""

import random
import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from harken.arrays import Integers
from harken.audio.file_bytes import FileBytes
from harken.audio.flaws import CUT_SHORT, JOINED, PARTS_SKIPPED
from harken.audio.pieces import DECODED_SAMPLES, Piece, Pieces

# The marker and the header of STREAMINFO, a block of 34 bytes that always comes first.
_OPENING = re.compile(rb"fLaC[\0\x80]\0\0\x22")
_OPENING_BYTES, _STREAMINFO_BYTES = 8, 34
_TOTAL_SAMPLES_MASK = (1 << 36) - 1
_SYNC = re.compile(rb"\xff[\xf8\xf9]")
_MAX_HEADER_BYTES = 16
_HEADER_CRC_POLYNOMIAL = 0x107
# What a frame header's codes stand for. Code 0, and the rates past these, are not compared.
_BLOCK_SAMPLES = (0, 192, 576, 1152, 2304, 4608, 0, 0, *(256 << n for n in range(8)))
_RATES_HZ = (0, 88_200, 176_400, 192_000, 8000, 16_000, 22_050, 24_000, 32_000, 44_100, 48_000)
_BITS = (0, 8, 12, -1, 16, 20, 24, 32)
_TAGS_BLOCK, _MAX_BLOCKS, _MAX_TAGS_BYTES = 4, 64, 1 << 20
_SEARCHED_BYTES = 1 << 20  # a longer file is only probed for a join
_N_PROBES = 32
_MAX_FRAME_BYTES = 1 << 17


class _Stream(NamedTuple):
    """One of the files that were joined, as its STREAMINFO describes it."""

    block_samples: int
    rate_hz: int
    channels: int
    bits: int
    n_samples: int  # 0 if it is not stated
    info: bytes
    first_frame_byte: int

    @property
    def max_frame_bytes(self) -> int:
        return self.block_samples * self.channels * (self.bits + 1) // 8 + 2 * _MAX_HEADER_BYTES

    def header(self, n_samples: int) -> bytes:
        """Of a file like this one that has no tags and is `n_samples` long."""
        packed = int.from_bytes(self.info[10:18]) & ~_TOTAL_SAMPLES_MASK | n_samples
        return b"fLaC\x80\0\0\x22" + self.info[:10] + packed.to_bytes(8) + bytes(16)


class _Frame(NamedTuple):
    first_byte: int
    first_sample: int
    n_samples: int


def flac_tags(path: Path) -> dict[bytes, bytes]:
    """A FLAC file's block of tags, as if it were a WAV file's chunk named `fLaC`."""
    with FileBytes(path) as content:
        for kind, start, size in _blocks(content, 0) if content.at(0, 4) == b"fLaC" else ():
            if kind == _TAGS_BLOCK:
                return {b"fLaC": content.at(start, min(size, _MAX_TAGS_BYTES))}
    return {}


def is_numbered_in_order(path: Path) -> bool:
    """A quick look at whether the frames' numbers rise from 0, as libsndfile needs them to.

    They do not in files that were joined, or in one that was cut out of another.
    """
    with FileBytes(path) as content:
        if (start := content.find(_OPENING, 0)) is None:
            return True
        if _origin(content, stream := _stream_at(content, start)):
            return False
        if len(content) <= _SEARCHED_BYTES:
            return content.find(_OPENING, start + 1) is None
        last = len(content) - _MAX_FRAME_BYTES
        # At even steps, the probes could miss every join between files of equal length.
        offsets = sorted(random.Random(0).sample(range(last), _N_PROBES))
        probed = [next(_frames(content, stream, at, at + _MAX_FRAME_BYTES), None) for at in offsets]
        tail = list(_frames(content, stream, last, len(content)))
    numbers = [frame.first_sample for frame in probed + tail if frame]
    is_rising = numbers == sorted(numbers)
    return bool(tail) and is_rising and numbers[-1] < (stream.n_samples or _TOTAL_SAMPLES_MASK)


def flac_pieces(path: Path) -> Pieces:
    """Runs of frames with whole headers. Damage inside a frame shows only when it is decoded."""
    pieces: list[Piece] = []
    notes: list[str] = []
    starts, heard_s = [-1], 0.0
    with FileBytes(path) as content:
        while (start := content.find(_OPENING, starts[-1] + 1)) is not None:
            starts.append(start)
        for first_byte, stop_byte in pairwise([*starts[1:], len(content)]):
            stream = _stream_at(content, first_byte)
            frames = _in_order(list(_frames(content, stream, first_byte, stop_byte)))
            if not (frames and stream.rate_hz):
                continue
            origin = min(_origin(content, stream), frames[0].first_sample)
            start_s = heard_s - origin / stream.rate_hz
            for run in _runs(frames, stop_byte):
                piece = _piece(stream, run, start_s)
                is_late = (piece.start_s - heard_s) * stream.rate_hz > 0.5
                pieces.append(piece._replace(follows_loss=is_late))
                heard_s = piece.end_s
            last = frames[-1]
            notes += [CUT_SHORT] * (last.first_sample + last.n_samples < stream.n_samples)
        if pieces and content.has_more_than_a_tag(last.first_byte + stream.max_frame_bytes):
            notes.append(PARTS_SKIPPED)
    return Pieces(pieces, notes + [JOINED] * (len(starts[1:]) > 1))


def _blocks(content: FileBytes, position: int) -> Iterator[tuple[int, int, int]]:
    """The kind, first byte and size of each block of metadata in a stream that opens here."""
    position += len(b"fLaC")
    for _ in range(_MAX_BLOCKS):
        header = content.at(position, 4).ljust(4, b"\xff")
        yield header[0] & 0x7F, position + 4, (size := int.from_bytes(header[1:]))
        if header[0] > 0x7F:
            return
        position += 4 + size


def _stream_at(content: FileBytes, position: int) -> _Stream:
    info = content.at(position + _OPENING_BYTES, _STREAMINFO_BYTES)
    packed = int.from_bytes(info[10:18])
    *_, (_, start, size) = _blocks(content, position)
    return _Stream(
        block_samples=int.from_bytes(info[2:4]),
        rate_hz=packed >> 44,
        channels=(packed >> 41 & 7) + 1,
        bits=(packed >> 36 & 31) + 1,
        n_samples=packed & _TOTAL_SAMPLES_MASK,
        info=info,
        first_frame_byte=start + size,
    )


def _origin(content: FileBytes, stream: _Stream) -> int:
    """The number of the stream's first sample; 0 if its first frame is lost."""
    frames = _frames(content, stream, stream.first_frame_byte, stream.first_frame_byte + 1)
    return next((frame.first_sample for frame in frames), 0)


def _frames(
    content: FileBytes, stream: _Stream, first_byte: int, stop_byte: int
) -> Iterator[_Frame]:
    while (start := content.find(_SYNC, first_byte, stop_byte)) is not None:
        header = content.at(start, _MAX_HEADER_BYTES).ljust(_MAX_HEADER_BYTES, b"\0")
        if samples := _read_header(header, stream):
            yield _Frame(start, *samples)
        first_byte = start + 1


def _read_header(header: bytes, stream: _Stream) -> tuple[int, int] | None:
    """A frame's first sample and length, if these bytes are a header that suits the stream."""
    size_code, rate_code = divmod(header[2], 16)
    channels = header[3] // 16 + 1 if header[3] < 0x80 else 2
    if (
        channels != stream.channels
        or _BITS[header[3] >> 1 & 7] not in (0, stream.bits)
        or (rate_code < len(_RATES_HZ) and _RATES_HZ[rate_code] not in (0, stream.rate_hz))
    ):
        return None
    # The number is written as UTF-8 writes a character, but in up to seven bytes.
    n_leading_ones = 8 - (header[4] ^ 0xFF).bit_length()
    number, end = header[4] & 0x7F >> n_leading_ones, 4 + max(1, n_leading_ones)
    for byte in header[5:end]:
        number = number << 6 | byte & 0x3F
    size_bytes = {6: 1, 7: 2}.get(size_code, 0)
    n_samples = _BLOCK_SAMPLES[size_code] or int.from_bytes(header[end : end + size_bytes]) + 1
    end += size_bytes + {12: 1, 13: 2, 14: 2}.get(rate_code, 0)
    if n_samples > stream.block_samples or n_leading_ones in (1, 8) or _crc(header[: end + 1]):
        return None
    counts_samples = header[1] & 1
    return number * (1 if counts_samples else stream.block_samples), n_samples


def _crc(data: bytes) -> int:
    crc = 0
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc << 1 ^ (_HEADER_CRC_POLYNOMIAL if crc & 0x80 else 0)
    return crc


def _in_order(frames: list[_Frame]) -> list[_Frame]:
    """Leave out bytes that only look like a header, and another file's frames on a faulty card.

    A true frame adjoins a neighbour. Of those, this keeps the longest increasing subsequence.
    """
    starts = {frame.first_sample for frame in frames}
    ends = {frame.first_sample + frame.n_samples for frame in frames} | {0}
    frames = [f for f in frames if f.first_sample in ends or f.first_sample + f.n_samples in starts]
    lasts: list[int] = []  # for each length, the sequence of it that ends lowest: its last frame
    before: list[int | None] = []
    for index, frame in enumerate(frames):
        length = bisect_left(lasts, frame.first_sample, key=lambda at: frames[at].first_sample)
        before.append(lasts[length - 1] if length else None)
        if length == len(lasts) or frames[lasts[length]].first_sample > frame.first_sample:
            lasts[length : length + 1] = [index]
    kept, last = [], lasts[-1] if lasts else None
    while last is not None:
        kept.append(frames[last])
        last = before[last]
    return kept[::-1]


def _runs(frames: list[_Frame], stop_byte: int) -> Iterator[Integers]:
    """Adjoining frames that are decoded in one call. A row is a `_Frame` and its stop byte."""
    stops = [frame.first_byte for frame in frames[1:]] + [stop_byte]
    rows, first = np.column_stack([frames, stops]), 0
    for index, (frame, following) in enumerate(pairwise(frames), 1):
        n_samples = following.first_sample + following.n_samples - frames[first].first_sample
        adjoins = following.first_sample == frame.first_sample + frame.n_samples
        if n_samples > DECODED_SAMPLES or not adjoins:
            yield rows[first:index]
            first = index
    yield rows[first:]


def _piece(stream: _Stream, run: Integers, stream_start_s: float) -> Piece:
    n_samples = int(run[:, 2].sum())
    return Piece(
        start_s=stream_start_s + int(run[0, 1]) / stream.rate_hz,
        n_samples=n_samples,
        rate_hz=stream.rate_hz,
        first_byte=int(run[0, 0]),
        stop_byte=int(run[-1, 3]),
        header=stream.header(n_samples),
        split=partial(_each_frame, stream, run, stream_start_s) if len(run) > 1 else None,
    )


def _each_frame(stream: _Stream, run: Integers, stream_start_s: float) -> list[Piece]:
    return [_piece(stream, row[None], stream_start_s) for row in run]
