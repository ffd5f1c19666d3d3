"""Fuzz the header or the name parser (pip install atheris).

python -m benchmarks.fuzz header|name -max_total_time=600 -timeout=2 -rss_limit_mb=8192

atheris leaks as it traces the marker scan, so each call's own allocation is what is limited.
"""

import io
import sys
import tempfile
import tracemalloc
from datetime import UTC
from pathlib import Path

import atheris

from benchmarks.workloads import DATA

with atheris.instrument_imports(include=["harken.audio"]):
    from harken.audio.start_time import find_start_time
    from harken.audio.triggered import find_recorded_spans, is_triggered
    from harken.audio.wav import read_layout

MAX_ALLOCATED_BYTES = 4 << 20
NAMES = [
    "5B07FAC0.WAV",
    "S_0+1_20190522$060000.wav",
    "671629352.181204100002.wav",
    "MARS-20180101T000000.25Z-16kHz.wav",
    "SwiftOne_20220719_240060_-0400.wav",
    "Recorded at 9:05:00.5 02/01/2024 (UTC-0:30) by AudioMoth threshold",
    "2018-01-01T01:24:06-08",
]


def header(data: bytes) -> None:
    file = io.BytesIO(data)
    if layout := read_layout(file):
        assert 0 <= layout.present_bytes <= len(data) - layout.data_offset
        assert all(each.n_samples >= 0 for each in find_recorded_spans(file, layout))
        if start := find_start_time(Path("a.wav"), chunks=layout.chunks):
            start.in_utc(UTC)


def name(data: bytes) -> None:
    text = data.decode(errors="surrogateescape")
    is_triggered(text, text)
    file_name = text.replace("/", "").replace("\0", "") + ".wav"  # as a file system would have it
    if start := find_start_time(Path(file_name), chunks={}, comment=text, date=text):
        start.in_utc(UTC)


def seed_headers() -> list[bytes]:
    """Real headers and trailers around a little audio with one marker in it."""
    audio, seeds = b"\1\0" * 32 + bytes(448) + b"\7" * 64, []
    for path in DATA.glob("recorders/*.[wW][aA][vV]"):
        content = path.read_bytes()
        if layout := read_layout(io.BytesIO(content)):
            trailer = content[layout.data_offset + layout.present_bytes :]
            head = content[: layout.data_offset - 4] + len(audio).to_bytes(4, "little")
            seeds.append(head + audio + trailer)
    wamd = b"wamd\x1f\0\0\0\5\0\x19\0\0\x002024-01-02 07:00:00-05:00"
    return [*seeds, b"RF64\0\0\0\0WAVEds64\x10\0\0\0" + bytes(16) + b"data\xff\xff\xff\xff" + wamd]


def within_memory(data: bytes) -> None:
    tracemalloc.start()
    target(data)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < MAX_ALLOCATED_BYTES


if __name__ == "__main__":
    target = {"header": header, "name": name}[sys.argv.pop(1)]
    with tempfile.TemporaryDirectory() as corpus:
        seeds = seed_headers() if target is header else [each.encode() for each in NAMES]
        for index, seed in enumerate(seeds):
            Path(corpus, str(index)).write_bytes(seed)
        atheris.Setup(
            [*sys.argv, f"-artifact_prefix={tempfile.gettempdir()}/", corpus], within_memory
        )
        atheris.Fuzz()
