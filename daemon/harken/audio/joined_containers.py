"""Notice files that were joined byte for byte, where a decoder reads only the first."""

import re
from collections.abc import Iterator
from pathlib import Path

from harken.audio.file_bytes import FileBytes, id3_tag_bytes
from harken.audio.signatures import MATROSKA_SIGNATURE

# The bytes with which a file begins, and that it has nowhere else, by ffprobe's format name.
_SIGNATURES = {
    "ape": rb"MAC .\x0f..\x34\0\0\0",
    "asf": re.escape(bytes.fromhex("3026b2758e66cf11a6d900aa0062ce6c")),  # WMA and WMV
    "caf": rb"caff\0\x01\0\0desc",
    "dsf": rb"DSD \x1c\0{7}",
    "flv": rb"FLV\x01.\0\0\0\x09",
    "nistsphere": rb"NIST_1A\n",
    "tak": rb"tBaK\x01.\0\0",
    "tta": rb"TTA1[\x01\x02]\0.\0",
    # Every WavPack block begins alike. This one has sample 0 of the first channel.
    "wv": rb"wvpk.{5}\x04.{6}\0{4}(?!\0{4}).{5}[%b]"
    % re.escape(bytes(byte for byte in range(256) if byte & 8)),
}
_APE_TAG_OPENING, _APE_HEADER_BYTES = b"APETAGEX", 32


def is_joined(path: Path, container: str) -> bool:
    """Whether another file of the same format follows the first. `container` is ffprobe's name."""
    with FileBytes(path) as content:
        if container == "aiff":
            return content.at(_aiff_end(content), 4) == b"FORM"
        if "mp4" in container:
            boxes = [kind for kind, _ in _mp4_boxes(content)]
            return boxes.count(b"ftyp") > 1 and b"moof" not in boxes  # fragments are all read
        if container not in _SIGNATURES:
            return False
        signature = re.compile(_SIGNATURES[container], re.DOTALL)
        first = content.find(signature, 0)
        return first is not None and content.find(signature, first + 1) is not None


def container_end(path: Path) -> int | None:
    """Where an AIFF, MP4 or Matroska file says that it ends. None if it does not say."""
    with FileBytes(path) as content:
        opening = content.at(0, 8)
        if opening.startswith(b"FORM"):
            return _aiff_end(content)
        if opening.endswith(b"ftyp"):
            return max((stop for _, stop in _mp4_boxes(content)), default=None)
        if opening.startswith(MATROSKA_SIGNATURE):
            position = 0
            while content.at(position, 4) == MATROSKA_SIGNATURE:  # ffmpeg reads on through these
                position = _ebml_element_end(content, _ebml_element_end(content, position))
            return position
        return None


def has_more_after(path: Path, position: int, *, spare_bytes: int = 0) -> bool:
    """Whether more than tags and padding follow, as when a file of another format is joined on.

    `spare_bytes` allows for chunks of the file's own, where `position` is only its audio's end.
    """
    with FileBytes(path) as content:
        return content.has_more_than_a_tag(_tag_end(content, position) + spare_bytes)


def _tag_end(content: FileBytes, position: int) -> int:
    """The end of the APE or ID3 tag that begins here, or else `position`."""
    for start in (position, position + 1):  # after an odd size, there may be a byte of padding
        if content.at(start, 8) == _APE_TAG_OPENING:
            return start + _APE_HEADER_BYTES + int.from_bytes(content.at(start + 12, 4), "little")
        tag_start = start + 8 * (content.at(start, 4).upper() == b"ID3 ")  # inside a chunk
        if n_bytes := id3_tag_bytes(content.at(tag_start, 10)):
            return tag_start + n_bytes
    return position


def _aiff_end(content: FileBytes) -> int:
    size = int.from_bytes(content.at(4, 4))  # 0 if it was written to a pipe
    return 8 + size if size else len(content)


def _mp4_boxes(content: FileBytes) -> Iterator[tuple[bytes, int]]:
    """The type and the end of each box at the top level."""
    position = 0
    while len(box := content.at(position, 16)) >= 8:
        # A size of 1 means that a 64-bit size follows, and 0 that the box runs to the end.
        size, kind = int.from_bytes(box[:4]) or len(content) - position, box[4:8]
        position += max(8, int.from_bytes(box[8:]) if size == 1 else size)
        is_cut_audio = kind in (b"mdat", b"moof")
        if not kind.strip().isalnum() or (position > len(content) and not is_cut_audio):
            return
        yield kind, position


def _ebml_element_end(content: FileBytes, position: int) -> int:
    """For an element with an id of four bytes. The first byte of its size tells the size's length.

    An unknown size, which a live recording has, runs to the end of the file.
    """
    coded = content.at(position + 4, 8).ljust(8, b"\xff")
    n_bytes = min(8, 9 - coded[0].bit_length())
    unknown = (1 << 7 * n_bytes) - 1
    size = int.from_bytes(coded[:n_bytes]) & unknown
    return len(content) if size == unknown else position + 4 + n_bytes + size
