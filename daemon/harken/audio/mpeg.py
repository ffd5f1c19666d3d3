"""Find the joins and holes in audio of bare frames: MP3, MP2, AAC (ADTS) and AC-3.

Their frames do not state their time. What a hole has lost is known from the count of frames in the
file's Xing frame, or else estimated from the hole's size.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from harken.audio.file_bytes import FileBytes, id3_tag_bytes
from harken.audio.flaws import CUT_SHORT, JOINED
from harken.audio.frame_headers import LAYER_3, MIN_RUN_FRAMES, SYNC_WORD, Header, read_header
from harken.audio.pieces import Piece, Pieces, open_piece

_FRAME_OR_TAG = re.compile(SYNC_WORD.pattern + rb"|ID3[\2-\4]\0")
_XING_TAG = re.compile(rb"\0{7}(?:Xing|Info)\0\0\0(.)(....)", re.DOTALL)  # flags, and the count
_XING_REACH_BYTES = 48
# LAME's delay and the decoder's, which are left out of a file that has a Xing frame.
_DELAY_SAMPLES = 576 + 529
_MAX_COMPRESSION = 20  # the ratio of the highest bit rate to the lowest: 160 to 8 kbit/s in MPEG-2


@dataclass
class _Run:
    """Frames of one format, with nothing between them."""

    first_byte: int
    header: Header
    opens_file: bool
    stated_frames: int  # by a Xing frame that it starts with, or else 0
    last_frame_byte: int = 0
    stop_byte: int = 0
    n_frames: int = 0


def mpeg_pieces(path: Path) -> Pieces:
    """One for each file that was joined, and one more after each hole."""
    files: list[list[_Run]] = []
    with FileBytes(path) as content:
        for run in _runs(content):
            if not files or _starts_another_file(content, run, files[-1]):
                files.append([])
            files[-1].append(run)
    pieces: list[Piece] = []
    for runs in files:
        pieces += _pieces(path, runs, start_s=pieces[-1].end_s if pieces else 0.0)
    # Some encoders count the Xing frame too.
    is_cut = any(run.n_frames + 1 < run.stated_frames for run, *others in files if not others)
    return Pieces(pieces, [JOINED] * (len(files) > 1) + [CUT_SHORT] * is_cut)


def states_its_length(path: Path) -> bool:
    """Without a Xing frame, a decoder estimates the length from the first frame's bit rate."""
    with FileBytes(path) as content:
        start = id3_tag_bytes(content.at(0, 10))
        return bool(_XING_TAG.search(content.at(start, _XING_REACH_BYTES)))


def _runs(content: FileBytes) -> Iterator[_Run]:
    position, follows_tag = 0, False
    while (start := content.find(_FRAME_OR_TAG, position)) is not None:
        if tag_bytes := id3_tag_bytes(content.at(start, 10)):
            position, follows_tag = start + tag_bytes, True
        elif (run := _run_at(content, start, follows_tag)) and run.n_frames >= MIN_RUN_FRAMES:
            yield run
            # Where bytes are missing, what follows starts inside what the last frame claims.
            position, follows_tag = run.last_frame_byte + 1, False
        else:
            position = start + 1


def _run_at(content: FileBytes, position: int, follows_tag: bool) -> _Run | None:
    opening = content.at(position, _XING_REACH_BYTES)
    if not (first := read_header(opening)):
        return None
    xing = _XING_TAG.search(opening)
    stated_frames = int.from_bytes(xing[2]) if xing and xing[1][0] & 1 else 0
    run = _Run(position, first, follows_tag or bool(xing), stated_frames, n_frames=not xing)
    position += first.n_bytes
    while not stated_frames or run.n_frames < stated_frames:
        opening = content.at(position, _XING_REACH_BYTES)
        header = read_header(opening)
        if (
            not header
            or not header.has_format_of(first)
            or position + header.n_bytes > len(content)
        ):
            break
        if (b"Xing" in opening or b"Info" in opening) and _XING_TAG.search(opening):
            break
        run.last_frame_byte, run.n_frames = position, run.n_frames + 1
        position += header.n_bytes
    run.stop_byte = position
    return run


def _starts_another_file(content: FileBytes, run: _Run, earlier: list[_Run]) -> bool:
    if run.opens_file or not run.header.has_format_of(earlier[0].header):
        return True
    if stated_frames := earlier[0].stated_frames:
        return sum(each.n_frames for each in earlier) >= stated_frames
    if run.header.codec != LAYER_3:
        return False
    # Most frames borrow bytes from those before them, and say so first. A file's first cannot.
    opening = content.at(run.first_byte, 7)
    has_crc = not opening[1] & 1
    return not opening[4 + 2 * has_crc]


def _pieces(path: Path, runs: list[_Run], *, start_s: float) -> Iterator[Piece]:
    """Of one of the files that were joined."""
    header, stated_frames = runs[0].header, runs[0].stated_frames
    position = -_DELAY_SAMPLES if stated_frames else 0
    for run, n_lost in zip(runs, [0, *_lost_frames(runs)], strict=True):
        position += n_lost * header.n_samples
        first, position = max(0, position), position + run.n_frames * header.n_samples
        n_samples = position - first
        if run is not runs[-1]:
            n_samples -= header.n_samples  # the frame before a hole is likely to be damaged too
        piece = Piece(
            start_s + first / header.rate_hz,
            n_samples,
            header.rate_hz,
            run.first_byte,
            run.stop_byte,
            follows_loss=run is not runs[0],
        )
        if run.stated_frames and run.n_frames == run.stated_frames:
            with open_piece(path, piece) as sound:  # which knows the exact delay and padding
                yield piece._replace(n_samples=sound.frames)
        elif run.stated_frames:
            yield piece
        else:  # libsndfile stops at a length that it estimates from the size, so that is overstated
            yield piece._replace(padding_bytes=_MAX_COMPRESSION * (run.stop_byte - run.first_byte))


def _lost_frames(runs: list[_Run]) -> list[int]:
    """How many frames each hole between these runs has lost."""
    holes = [max(1, after.first_byte - before.stop_byte) for before, after in pairwise(runs)]
    n_found = sum(run.n_frames for run in runs)
    frame_bytes = sum(run.stop_byte - run.first_byte for run in runs) / n_found
    if runs[0].stated_frames and holes:
        frame_bytes = sum(holes) / max(0.1, runs[0].stated_frames - n_found)
    return [round(n_bytes / frame_bytes) for n_bytes in holes]
