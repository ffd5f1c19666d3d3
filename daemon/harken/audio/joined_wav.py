"""Find the WAV files that were joined byte for byte into one."""

import re
from collections.abc import Iterator
from pathlib import Path

import soundfile

from harken.audio.file_bytes import FileBytes
from harken.audio.flaws import CUT_SHORT, JOINED, PARTS_SKIPPED
from harken.audio.pieces import Piece, Pieces, open_piece
from harken.audio.start_time import find_start_time
from harken.audio.triggered import (
    MAX_TRIGGERED_DAYS,
    RecordedSpan,
    find_recorded_spans,
    is_triggered,
)
from harken.audio.wav import WavLayout, read_layout

_OPENING = re.compile(rb"RIFF....WAVE", re.DOTALL)
_MIN_PAUSE_S = 1.0  # headers give their times in whole seconds


def wav_pieces(path: Path) -> Pieces:
    """No pieces for a single file. Each follows the last, unless its header gives a later start."""
    pieces: list[Piece] = []
    notes, first_time, end_s = [JOINED], None, 0.0
    if len(files := list(_files(path))) < 2:
        return Pieces([])
    for first_byte, header, layout in files:
        stop_byte = layout.data_offset + layout.present_bytes
        whole = Piece(end_s, 0, 0, layout.data_offset, stop_byte, header)
        try:
            with open_piece(path, whole) as sound:
                whole = whole._replace(n_samples=sound.frames, rate_hz=sound.samplerate)
                comment = sound.comment
                is_audiomoth_format = sound.subtype == "PCM_16" and sound.channels == 1
        except soundfile.LibsndfileError:
            notes.append(PARTS_SKIPPED)
            continue
        notes += [CUT_SHORT] * (layout.present_bytes < layout.declared_bytes)
        start = find_start_time(Path("unnamed"), chunks=layout.chunks, comment=comment)
        if start and not first_byte:
            first_time = start.time
        elif start and first_time and bool(start.time.tzinfo) == bool(first_time.tzinfo):
            later = start.time - first_time
            if end_s + _MIN_PAUSE_S < later.total_seconds() and later.days < MAX_TRIGGERED_DAYS:
                whole = whole._replace(start_s=later.total_seconds())
        spans = [RecordedSpan(0, 0, whole.n_samples)]
        if is_audiomoth_format and is_triggered(path.name, comment):
            with path.open("rb") as file:
                spans = find_recorded_spans(file, layout, first_byte=first_byte)
        for true_start, stored_start, n_samples in spans:
            start_s = whole.start_s + true_start / whole.rate_hz
            pieces.append(whole._replace(start_s=start_s, n_samples=n_samples, skip=stored_start))
        end_s = pieces[-1].end_s
    return Pieces(pieces, notes)


def _files(path: Path) -> Iterator[tuple[int, bytes, WavLayout]]:
    """Each one's first byte, its header with the size put right, and its layout."""
    with path.open("rb") as file, FileBytes(path) as content:
        first_byte: int | None = 0
        while first_byte is not None and (layout := read_layout(file, first_byte)):
            header = content.at(first_byte, layout.data_offset - first_byte)
            if not layout.has_true_size:
                if next_file := content.find(_OPENING, layout.data_offset):
                    layout = read_layout(file, first_byte, next_file) or layout
                    layout.next_file = next_file
                header = header[:-4] + min(layout.present_bytes, 0xFFFFFFFF).to_bytes(4, "little")
            yield first_byte, header, layout
            first_byte = layout.next_file
