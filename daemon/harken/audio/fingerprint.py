"""Know a recording by its samples, whatever its file's name, container, bit depth or tags.

The rules here are part of the store's format: to change one is to forget every stored recording.
"""

from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import xxhash

from harken.arrays import Floats
from harken.audio.files import AudioFile, has_equal_sides
from harken.errors import AudioError

_HEAD_SAMPLES = 2048  # from the first sample that is not zero
_PROBE_PIECES, _PROBE_PIECE_BYTES = 8, 2048
_CHECKSUM_BYTES = 4
_SILENT_SECOND = bytes(_CHECKSUM_BYTES)
_DAMAGED_SECOND = b"\xff" * _CHECKSUM_BYTES

Extent = Literal["shorter", "same", "longer"]


class Fingerprint(NamedTuple):
    """A checksum for each second, so that a file which has grown can be told from another.

    `n_filled` leaves out the zeros at the end, which may be room made for audio to come.
    """

    n_filled: int = 0
    checksums: bytes = b""

    def extent(self, known: "Fingerprint") -> Extent | None:
        """How this audio compares with `known`, if one is the beginning of the other.

        Damage hides all that follows it, so a file is longer than a damaged copy of itself.
        """
        own, theirs = self._before_damage(), known._before_damage()
        if self.n_filled == known.n_filled and len(own) == len(theirs):
            return "same" if own == theirs else None
        fewer, more = sorted((own, theirs), key=len)
        # The last second of the shorter one is incomplete, so its checksum cannot agree.
        if not more.startswith(fewer[:-_CHECKSUM_BYTES]):
            return None
        return "shorter" if (self.n_filled, len(own)) < (known.n_filled, len(theirs)) else "longer"

    def _before_damage(self) -> bytes:
        damaged = np.flatnonzero(np.frombuffer(self.checksums, "V4") == np.void(_DAMAGED_SECOND))
        return self.checksums[: (damaged[0] + 1) * _CHECKSUM_BYTES if len(damaged) else None]

    def followed_by(self, later: "Fingerprint", *, first_s: int) -> "Fingerprint":
        """With the fingerprint of a section that starts at `first_s`."""
        if not later.checksums:
            return self
        earlier = self.checksums.ljust(first_s * _CHECKSUM_BYTES, b"\0")
        return Fingerprint(later.n_filled, earlier + later.checksums)


class Fingerprinter:
    """Takes blocks in order, and keeps what lies from `first_s` up to `stop_sample`.

    Audio that is left out between blocks counts as zeros. Keep `first_lost` equal to the file's.
    """

    def __init__(self, rate_hz: int, *, first_s: int = 0, stop_sample: int = 1 << 62) -> None:
        self._rate_hz = rate_hz
        self._first_s = first_s
        self._stop_sample = stop_sample
        self._checksums = bytearray()
        self.first_lost: int | None = None
        self._second = first_s
        self._pieces: list[tuple[int, Floats]] = []  # of that second, each with its offset in it
        self._n_filled = 0

    def push(self, first_sample: int, block: Floats) -> None:
        rate_hz = self._rate_hz
        position = max(first_sample, self._first_s * rate_hz)
        while position < min(first_sample + len(block), self._stop_sample):
            second, offset = divmod(position, rate_hz)
            if second != self._second:
                self._end_second()
                self._second = second
            piece = block[position - first_sample :][: rate_hz - offset]
            self._pieces.append((offset, piece))
            position += len(piece)
            if offset + len(piece) == rate_hz:  # at once, so that its samples can be freed
                self._end_second()

    def finish(self) -> Fingerprint:
        self._end_second()
        if not self._n_filled:
            return Fingerprint()
        if self.first_lost is not None and self.first_lost < self._stop_sample:
            offset = max(0, self.first_lost // self._rate_hz - self._first_s) * _CHECKSUM_BYTES
            self._checksums = self._checksums.ljust(offset, b"\0")
            self._checksums[offset : offset + _CHECKSUM_BYTES] = _DAMAGED_SECOND
        return Fingerprint(self._n_filled, bytes(self._checksums))

    def _end_second(self) -> None:
        pieces, self._pieces = self._pieces, []
        if not pieces:
            return
        samples = pieces[0][1]
        if len(samples) < self._rate_hz:
            samples = np.zeros((self._rate_hz, samples.shape[1]), np.float32)
            for offset, piece in pieces:
                samples[offset : offset + len(piece)] = piece
        if samples[0, 0] or samples.any():
            n_silent = self._second - self._first_s - len(self._checksums) // _CHECKSUM_BYTES
            self._checksums += n_silent * _SILENT_SECOND + _digest(samples)[:_CHECKSUM_BYTES]
            last = samples.size - 1 if samples[-1, -1] else int(np.flatnonzero(samples)[-1])
            self._n_filled = self._second * self._rate_hz + last // samples.shape[1] + 1


def read_fingerprint(path: Path, *, rate_hz: int) -> Fingerprint:
    """Decode a whole file. Of a damaged one, take what can be read."""
    with AudioFile(path, rate_hz=rate_hz) as audio:
        fingerprinter = Fingerprinter(audio.rate_hz)
        with suppress(AudioError):
            for first_sample, block in audio.timed_blocks():
                fingerprinter.push(first_sample, block)
                fingerprinter.first_lost = audio.first_lost
    return fingerprinter.finish()


def read_head(path: Path) -> bytes:
    """A file's head: a digest of its first sound. Files with different heads never match."""
    start = 0
    pieces: list[Floats] = []
    with AudioFile(path) as audio, suppress(AudioError):
        for first_sample, block in audio.timed_blocks(2 * _HEAD_SAMPLES):
            if not pieces:
                if not block.any():
                    continue
                skipped = int(np.argmax(block != 0)) // audio.channels
                start, block = first_sample + skipped, block[skipped:]
            pieces.append(block)
            if sum(map(len, pieces)) >= _HEAD_SAMPLES:
                break
    sound = _digest(np.concatenate(pieces)[:_HEAD_SAMPLES]) if pieces else b""
    return _head(audio.header_rate_hz, start, sound)


def silent_head(rate_hz: int) -> bytes:
    """The head of any file of zeros."""
    return _head(rate_hz, 0, b"")


def read_probe(path: Path, size: int) -> bytes:
    """A digest of a file's size and of a few pieces, from its first bytes to its last."""
    digest, last = xxhash.xxh3_64(b"%d" % size), max(0, size - _PROBE_PIECE_BYTES)
    with path.open("rb", buffering=0) as file:
        for piece in range(_PROBE_PIECES):
            file.seek(last * piece // (_PROBE_PIECES - 1))
            digest.update(file.read(_PROBE_PIECE_BYTES))
    return digest.digest()


def _head(rate_hz: int, first_sample: int, sound: bytes) -> bytes:
    return xxhash.xxh3_64_digest(b"%d %d %b" % (rate_hz, first_sample, sound))


def _digest(samples: Floats) -> bytes:
    if has_equal_sides(samples):
        samples = samples[:, 0]
    return xxhash.xxh3_64_digest(np.ascontiguousarray(samples, "<f4").data)
