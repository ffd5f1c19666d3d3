"""Hear a URL that serves a finite file once, though it is opened again like any stream.

Nothing tells a slow download from a live stream, except that live sound never comes twice. So the
seconds of a connection are remembered by their digests, and when the address delivers the same
seconds again they are passed over. A file that has grown, or whose download was cut, goes on from
where it was left, and a new file is heard whole.
"""

import hashlib
from contextlib import suppress
from pathlib import Path

_DIGEST_BYTES = 8
_SAMPLE_BYTES = 4
_FASTER_THAN_LIVE = 1.5
_SAVE_EVERY_S = 10.0  # while audio comes no faster than it plays, to spare a station's card
_MAX_REMEMBERED_S = 86_400  # of audio that comes no faster than it plays


class ServedFile:
    """The digests of the last file that an address served, kept in `path` across restarts."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._digests = bytearray()
        if path:
            with suppress(OSError):
                self._digests += path.read_bytes()

    @property
    def duration_s(self) -> int:
        return len(self._digests) // _DIGEST_BYTES

    def has(self, second: int, digest: bytes) -> bool:
        return self._digests.startswith(digest, second * _DIGEST_BYTES)

    def replace_from(self, second: int, digests: list[bytes]) -> None:
        offset = second * _DIGEST_BYTES
        self._digests[offset:] = content = b"".join(digests)
        if self._path:
            # On a full disk listening goes on, and the store reports the problem.
            with suppress(OSError), self._path.open("ab") as file:
                file.truncate(offset)
                file.write(content)


class ReplayFilter:
    """Takes the samples of one connection as bytes, and returns those not heard before."""

    def __init__(self, served: ServedFile, *, bytes_per_s: int) -> None:
        self.has_new_audio = False
        self._served = served
        self._bytes_per_s = bytes_per_s
        self._partial_second = bytearray()
        self._n_seconds = 0
        self._unsaved: list[bytes] = []
        self._has_signal = False
        self._saved_at_s = 0.0
        self._is_live = False

    def push(self, data: bytes, *, elapsed_s: float, is_last: bool = False) -> bytes:
        """`elapsed_s` is the time that has been spent waiting for this connection's audio."""
        if self._is_live:
            return data
        new = data if self.has_new_audio else b""
        self._partial_second += data
        while len(self._partial_second) >= (1 if is_last else self._bytes_per_s):
            second = self._partial_second[: self._bytes_per_s]
            digest = hashlib.blake2b(second, digest_size=_DIGEST_BYTES).digest()
            if not (self.has_new_audio or self._served.has(self._n_seconds, digest)):
                self.has_new_audio, new = True, bytes(self._partial_second)
            self._has_signal = self._has_signal or second[_SAMPLE_BYTES:] != second[:-_SAMPLE_BYTES]
            if self.has_new_audio:
                self._unsaved.append(digest)
            del self._partial_second[: self._bytes_per_s]
            self._n_seconds += 1
        if not self.has_new_audio and self._n_seconds >= self._served.duration_s:
            # Nothing is left to compare with, so there is no reason to wait for a whole second.
            new = bytes(self._partial_second)
            self.has_new_audio = bool(new)
        self._remember(elapsed_s)
        return new

    def save(self) -> None:
        """A dead input gives the same constant samples each time, so those alone are not kept."""
        if self._unsaved and self._has_signal:
            self._served.replace_from(self._n_seconds - len(self._unsaved), self._unsaved)
            self._unsaved = []

    def _remember(self, elapsed_s: float) -> None:
        is_fast = self._n_seconds > _FASTER_THAN_LIVE * elapsed_s + 1
        if is_fast or elapsed_s >= self._saved_at_s + _SAVE_EVERY_S:
            self.save()
            self._saved_at_s = elapsed_s
        self._is_live = self.has_new_audio and not is_fast and elapsed_s > _MAX_REMEMBERED_S
