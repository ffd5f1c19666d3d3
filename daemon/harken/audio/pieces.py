"""Decode a joined or damaged file as separate pieces, each at its own place in the recording.

`flac`, `mpeg`, `ogg` and `joined_wav` find the pieces of their formats, and libsndfile reads them.
"""

import functools
import io
from bisect import bisect_right
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soundfile
import soxr

from harken.arrays import Floats
from harken.audio.flaws import AUDIO_LOST, DAMAGED_AT

COMPRESSED_FORMATS = ("FLAC", "MP3", "OGG")
# After a seek, a lossy decoder needs this much audio before it is right.
PREROLL_SAMPLES = 1 << 15
DECODED_SAMPLES = 1 << 17  # at a time
_MAX_SHORTFALL_S = 0.2  # of a piece whose encoder's delay and padding are unknown


class Piece(NamedTuple):
    """Bytes that can be decoded alone once `header` is put before them.

    `start_s` is their place in the recording, and `n_samples` counts at their own `rate_hz`.
    """

    start_s: float
    n_samples: int
    rate_hz: int
    first_byte: int
    stop_byte: int
    header: bytes = b""
    padding_bytes: int = 0  # zeros that the decoder is shown after them
    skip: int = 0  # samples that they begin with, but that are not of this piece
    follows_loss: bool = False
    split: "Callable[[], Iterable[Piece]] | None" = None  # gives smaller pieces, if it fails

    @property
    def end_s(self) -> float:
        return self.start_s + self.n_samples / self.rate_hz


class Pieces(NamedTuple):
    """All that was found in a file, in order."""

    pieces: Sequence[Piece]
    notes: Sequence[str] = ()


class Format(NamedTuple):
    rate_hz: int
    channels: int
    comment: str
    date: str


class ForwardSoundFile(soundfile.SoundFile):
    def seekable(self) -> bool:
        """False if compressed: soundfile would seek after each read, and reset the decoder."""
        return not self._is_compressed and super().seekable()

    @functools.cached_property
    def _is_compressed(self) -> bool:
        return self.format in COMPRESSED_FORMATS  # soundfile searches a table for each `format`


@contextmanager
def open_piece(path: Path, piece: Piece) -> Iterator[soundfile.SoundFile]:
    with path.open("rb") as file, ForwardSoundFile(_PieceFile(file, piece)) as sound:
        yield sound


class _PieceFile(io.RawIOBase):
    """A piece as if it were a file of its own."""

    def __init__(self, file: io.BufferedReader, piece: Piece) -> None:
        self._file, self._piece, self._position = file, piece, 0
        self._real_bytes = len(piece.header) + piece.stop_byte - piece.first_byte
        self._size = self._real_bytes + piece.padding_bytes

    def seek(self, position: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, position + (0, self._position, self._size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        start, header = self._position, self._piece.header
        stop = max(start, min(start + len(buffer), self._size))
        data = header[start:stop]
        self._file.seek(self._piece.first_byte + max(0, start - len(header)))
        data += self._file.read(max(0, min(stop, self._real_bytes) - start - len(data)))
        buffer[: stop - start] = data.ljust(stop - start, b"\0")
        self._position = stop
        return stop - start


class PieceDecoder:
    """All pieces come at the rate and with the channels of the file's beginning."""

    def __init__(self, path: Path, found: Pieces, *, beginning: Format) -> None:
        self.rate_hz, self.channels = beginning.rate_hz, beginning.channels
        self.comment, self.date = beginning.comment, beginning.date
        self.n_samples = round(found.pieces[-1].end_s * self.rate_hz) if found.pieces else 0
        self.notes = list(found.notes)
        self.first_lost: int | None = None
        self._path, self._found = path, found
        self.seek(0)

    def seek(self, sample: int) -> None:
        pieces = self._found.pieces
        first = bisect_right(pieces, sample, key=lambda piece: round(piece.end_s * self.rate_hz))
        self._position = self._held_start = sample
        self._blocks = self._decode(pieces[first:])
        self._held = np.empty((0, self.channels), np.float32)
        self._has_failed = not pieces  # since the last audio

    def read(self, n_samples: int) -> Floats:
        if not len(self._held):
            self._held_start, self._held = next(self._blocks, (self._position, self._held))
        n_samples *= self._held_start == self._position
        block, self._held = self._held[:n_samples], self._held[n_samples:]
        self._position += len(block)
        self._held_start += len(block)
        return block

    def resume(self) -> int | None:
        self._position = self._held_start
        return self._position if len(self._held) else None

    def problem_at_end(self, position: int) -> str | None:
        return DAMAGED_AT if self._has_failed else None

    def close(self) -> None:
        self._blocks.close()

    def _decode(self, pieces: Iterable[Piece]) -> Generator[tuple[int, Floats]]:
        """What lies past the position, with the number of each block's first sample."""
        for piece in pieces:
            start, stop = (round(each * self.rate_hz) for each in (piece.start_s, piece.end_s))
            position = max(start, self._position)
            self._has_failed |= piece.follows_loss and start > self._position
            try:
                for block in self._samples(piece, position - start) if position < stop else ():
                    if len(block := block[: stop - position]):
                        self._note_loss()
                        yield position, block
                        position += len(block)
                self._has_failed |= stop - position > _MAX_SHORTFALL_S * self.rate_hz
            except soundfile.LibsndfileError:
                if piece.split:
                    yield from self._decode(piece.split())
                else:
                    self._has_failed = True

    def _note_loss(self) -> None:
        if self._has_failed and self.first_lost is None:
            self.first_lost = self._position
            self.notes.append(AUDIO_LOST)
        self._has_failed = False

    def _samples(self, piece: Piece, n_skipped: int) -> Iterator[Floats]:
        position = piece.skip + round(n_skipped * piece.rate_hz / self.rate_hz)
        stop = piece.skip + piece.n_samples
        resampler = None
        if piece.rate_hz != self.rate_hz:
            resampler = soxr.ResampleStream(piece.rate_hz, self.rate_hz, self.channels)
        with open_piece(self._path, piece) as sound:
            # A piece of FLAC is short, and its frames' numbers would mislead a seek.
            preroll = position if sound.format == "FLAC" else min(position, PREROLL_SAMPLES)
            if position > preroll:
                sound.seek(position - preroll)
            sound.read(preroll, "float32")
            while position < stop:
                n_wanted = min(DECODED_SAMPLES, stop - position)
                block = sound.read(n_wanted, "float32", always_2d=True)
                position = position + n_wanted if len(block) == n_wanted else stop
                if sound.channels != self.channels:
                    block = block.mean(axis=1, keepdims=True).repeat(self.channels, axis=1)
                if resampler:
                    block = resampler.resample_chunk(block, last=position == stop)
                yield block
