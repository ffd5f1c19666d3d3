"""Find the WAV files that were joined byte for byte into one."""

from collections.abc import Iterator
from pathlib import Path

import soundfile

from harken.audio.flaws import CUT_SHORT, JOINED, PARTS_SKIPPED
from harken.audio.pieces import Piece, Pieces, open_piece
from harken.audio.start_time import find_start_time
from harken.audio.triggered import MAX_TRIGGERED_DAYS, Stretch, find_stretches, is_triggered
from harken.audio.wav import WavLayout, read_layout

_MIN_PAUSE_S = 1.0  # headers give their times in whole seconds


def wav_pieces(path: Path) -> Pieces:
    """Each file follows the one before, unless its header and the first say that it began later."""
    pieces: list[Piece] = []
    notes, first_time, end_s = [JOINED], None, 0.0
    for first_byte, layout in _layouts(path):
        stop_byte = layout.data_offset + layout.present_bytes
        whole = Piece(end_s, 0, 0, first_byte, stop_byte)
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
        stretches = [Stretch(0, 0, whole.n_samples)]
        if is_audiomoth_format and is_triggered(path.name, comment):
            with path.open("rb") as file:
                stretches = find_stretches(file, layout, first_byte=first_byte)
        for true_start, stored_start, n_samples in stretches:
            start_s = whole.start_s + true_start / whole.rate_hz
            pieces.append(whole._replace(start_s=start_s, n_samples=n_samples, skip=stored_start))
        end_s = pieces[-1].end_s
    return Pieces(pieces, notes)


def _layouts(path: Path) -> Iterator[tuple[int, WavLayout]]:
    with path.open("rb") as file:
        first_byte: int | None = 0
        while first_byte is not None and (layout := read_layout(file, first_byte)):
            yield first_byte, layout
            first_byte = layout.next_file
