"""Recognise the start of an audio file by its bytes, whatever its name and wherever it lies.

Each test is strict enough that samples, or a file of another kind, will not pass it by chance.
"""

import re
from typing import BinaryIO

from harken.audio.frame_headers import HEADER_BYTES, MIN_RUN_FRAMES, read_header

MATROSKA_SIGNATURE = b"\x1a\x45\xdf\xa3"
_SIGNATURES = (
    rb"(RIFF|RF64|BW64|RIFX)....(WAVE|AVI )",
    rb"riff\x2e\x91",  # W64
    rb"fLaC.\0\0\x22",
    rb"OggS\0",
    rb"ID3[\2-\4]\0",  # the tag that opens most MP3s
    rb"FORM....AIF",
    rb"caff\0\x01",
    rb"\.snd\0",  # AU
    rb"#!AMR",
    rb"wvpk",
    MATROSKA_SIGNATURE,
    rb"\0\0..ftyp(?!hei|hev|mif|msf|avi|crx)",  # MP4, but not the photographs that share its boxes
    rb"\x30\x26\xb2\x75\x8e\x66",  # WMA and WMV
    rb"\0\0\x01\xba[\x20-\x7f]",  # an MPEG program stream
    rb"(G..[\x10-\x3f].{184}){3}",  # three packets of an MPEG transport stream
)
_ANY_SIGNATURE = re.compile(b"|".join(_SIGNATURES), re.DOTALL)
_SIGNATURE_BYTES = 3 * 188


def starts_container(file: BinaryIO, position: int) -> bool:
    """Whether a file that announces its format begins here."""
    file.seek(position)
    return bool(_ANY_SIGNATURE.match(file.read(_SIGNATURE_BYTES)))


def starts_bare_frames(file: BinaryIO, position: int) -> bool:
    """Whether several frames of one format follow each other from here."""
    first = None
    for _ in range(MIN_RUN_FRAMES):
        file.seek(position)
        header = read_header(file.read(HEADER_BYTES))
        if not header or not header.has_format_of(first := first or header):
            return False
        position += header.n_bytes
    return True
