"""Which recorder made a file, and where it stood, from what it wrote there."""

import re
import struct
from collections.abc import Iterator, Mapping
from typing import NamedTuple

# The numbers of two records in `wamd`, the chunk that Wildlife Acoustics' recorders write.
_WAMD_SERIAL, _WAMD_POSITION = 2, 20
_NUMBER = r"([+-]?\d{1,3}(?:\.\d+)?)"
_GUANO_POSITION = re.compile(rf"(?m)^Loc Position:\s*{_NUMBER}[ ,]+{_NUMBER}")
_GUANO_SERIAL = re.compile(r"(?m)^Serial: *([!-~][ -~]{0,39})")
_GUANO_WHOLE = r"(?m)^ *%s *: *([1-9]\d{0,8})(?:\.0*)?(?![\d.])"
_MAX_EXPANDED_RATE_HZ = 96_000
_WAMD_PLACE = re.compile(rf"{_NUMBER}, *([NS]), *{_NUMBER}, *([EW])")
_AUDIOMOTH_SERIAL = re.compile(r"by AudioMoth ([0-9A-F]{16})")
SOUNDTRAP_NAME = re.compile(r"(?:^|\D)(?P<serial>\d{3,10})\.(?P<time>\d{12})(?!\d)", re.ASCII)


class Recorder(NamedTuple):
    serial: str | None = None
    place: tuple[float, float] | None = None  # latitude and longitude


def find_recorder(name: str, *, chunks: Mapping[bytes, bytes], comment: str) -> Recorder:
    guano = chunks.get(b"guan", b"").decode("latin-1")
    wamd = dict(wamd_records(chunks.get(b"wamd", b"")))
    named = _GUANO_SERIAL.search(guano) or _AUDIOMOTH_SERIAL.search(comment)
    named = named or SOUNDTRAP_NAME.search(name)
    serial = (named[1] if named else wamd.get(_WAMD_SERIAL, "")[:40]).strip()
    place = None
    if found := _GUANO_POSITION.search(guano):
        place = float(found[1]), float(found[2])
    elif found := _WAMD_PLACE.search(wamd.get(_WAMD_POSITION, "")):
        latitude, longitude = abs(float(found[1])), abs(float(found[3]))
        place = (-1) ** (found[2] == "S") * latitude, (-1) ** (found[4] == "W") * longitude
    # A recorder that has not been told where it is writes zeros.
    is_real = place and any(place) and abs(place[0]) <= 90 and abs(place[1]) <= 180
    return Recorder(serial if serial.isprintable() and serial else None, place if is_real else None)


def stated_expansion(chunks: Mapping[bytes, bytes], *, header_rate_hz: int) -> int | None:
    """How many times slower than life the file plays, if its GUANO says."""
    if not (guano := chunks.get(b"guan", b"").decode("latin-1")):
        return None
    factor, true_rate = (re.search(_GUANO_WHOLE % key, guano) for key in ("TE", "Samplerate"))
    if not factor:
        return None
    # A program that puts the true rate in the header may leave the factor in place.
    is_restored = true_rate and int(true_rate[1]) == header_rate_hz > _MAX_EXPANDED_RATE_HZ
    return 1 if is_restored else int(factor[1])


def wamd_records(chunk: bytes) -> Iterator[tuple[int, str]]:
    """Each kind of record in a Song Meter's own chunk, with its text."""
    position = 0
    while position + 6 <= len(chunk):
        kind, size = struct.unpack_from("<HI", chunk, position)
        position += 6 + size
        yield kind, chunk[position - size : position].decode("latin-1").strip("\0")
