"""AudioMoth's triggered recordings, in which one marker stands for each quiet stretch."""

import re
from typing import BinaryIO, NamedTuple

import numpy as np

from harken.audio.wav import WavLayout

MAX_TRIGGERED_DAYS = 31
# A marker is a block of 512 bytes. Its first 32 samples, each +1 or -1, are the bits of the number
# of such blocks that were left out, and its other samples are 0.
_MARKER_BYTES = 512
_MARKER_SAMPLES = 256
_COUNT_BITS = 32
_SCAN_BYTES = 1 << 20


class RecordedSpan(NamedTuple):
    """Unbroken audio: where it starts in the recording and in the file, in samples."""

    true_start: int
    stored_start: int
    n_samples: int


def is_triggered(name: str, comment: str) -> bool:
    """The comment shows it even after a file has been renamed."""
    by_comment = re.search("(?is)(AudioMoth|Recorded at).*(threshold|trigger)", comment)
    return bool(by_comment or re.search(r"(?i)\d_?T(?![a-z\d])", name))


def find_recorded_spans(
    file: BinaryIO, layout: WavLayout, *, first_byte: int = 0
) -> list[RecordedSpan]:
    """The audio between the markers of a mono 16-bit file. The last stretch may be empty."""
    # Markers lie on 512-byte boundaries of the file or, once a header is rewritten, of the audio.
    alignments = {0, (first_byte - layout.data_offset) % _MARKER_BYTES}
    markers = max((_find_markers(file, layout, skip) for skip in alignments), key=len)
    spans, true_start, stored_start = [], 0, 0
    for marker_start, n_quiet in [*markers, (layout.present_bytes // 2, 0)]:
        spans.append(RecordedSpan(true_start, stored_start, marker_start - stored_start))
        true_start += marker_start - stored_start + n_quiet
        stored_start = marker_start + _MARKER_SAMPLES
    return spans


def _find_markers(file: BinaryIO, layout: WavLayout, skip_bytes: int) -> list[tuple[int, int]]:
    """Each marker's first sample, and the number of samples that it stands for."""
    markers = []
    for position in range(skip_bytes, layout.present_bytes, _SCAN_BYTES):
        file.seek(layout.data_offset + position)
        data = file.read(min(_SCAN_BYTES, layout.present_bytes - position))
        n_samples = len(data) // _MARKER_BYTES * _MARKER_SAMPLES
        blocks = np.frombuffer(data, "<i2", n_samples).reshape(-1, _MARKER_SAMPLES)
        bits, rest = blocks[:, :_COUNT_BITS], blocks[:, _COUNT_BITS:]
        for row in np.flatnonzero((np.abs(bits) == 1).all(axis=1) & ~rest.any(axis=1)).tolist():
            if n_blocks := sum(1 << bit for bit in np.flatnonzero(bits[row] == 1).tolist()):
                markers.append((position // 2 + row * _MARKER_SAMPLES, n_blocks * _MARKER_SAMPLES))
    return markers
