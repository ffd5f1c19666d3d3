"""Notice files that were joined byte for byte, in formats of which ffmpeg reads only the first."""

import re
from pathlib import Path

from harken.audio.file_bytes import FileBytes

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


def is_joined(path: Path, container: str) -> bool:
    """Whether another file of the same format follows the first. `container` is ffprobe's name."""
    with FileBytes(path) as content:
        if container == "aiff":
            return content.at(8 + int.from_bytes(content.at(4, 4)), 4) == b"FORM"
        if "mp4" in container:
            boxes = _mp4_boxes(content)
            return boxes.count(b"ftyp") > 1 and b"moof" not in boxes  # fragments are all read
        if container not in _SIGNATURES:
            return False
        signature = re.compile(_SIGNATURES[container], re.DOTALL)
        first = content.find(signature, 0)
        return first is not None and content.find(signature, first + 1) is not None


def _mp4_boxes(content: FileBytes) -> list[bytes]:
    """The type of each box at the top level. A size of 1 means that a 64-bit size follows."""
    position, types = 0, []
    while len(box := content.at(position, 16)) == 16 and (size := int.from_bytes(box[:4])):
        types.append(box[4:8])
        position += max(8, int.from_bytes(box[8:]) if size == 1 else size)
    return types
