"""Choose the decoder that reads a file whole.

libsndfile and ffmpeg decode lossy audio with different last bits, and so give it different
fingerprints. A file must therefore keep its decoder when ffmpeg is installed later, or when another
file is joined to its end.
"""

import functools
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import soundfile

from harken.audio.decoder import Decoder
from harken.audio.ffmpeg import FFMPEG_ADVICE, FfmpegDecoder, has_ffmpeg
from harken.audio.file_bytes import cache_key
from harken.audio.flac import flac_pieces, is_numbered_in_order
from harken.audio.flaws import NEVER_COMPLETED
from harken.audio.joined_wav import wav_pieces
from harken.audio.mpeg import mpeg_pieces
from harken.audio.ogg import ogg_pieces
from harken.audio.pieces import Format, PieceDecoder, Pieces, open_piece
from harken.audio.sndfile import SndfileDecoder
from harken.audio.wav import WavLayout
from harken.errors import AudioError

_MP3_ROUNDING_SAMPLES = 2 * 1152  # two frames


def open_decoder(path: Path, layout: WavLayout | None) -> Decoder:
    """ffmpeg takes only what libsndfile cannot read whole."""
    may_be_joined = layout and (layout.next_file or not layout.has_true_size)
    if may_be_joined and (found := _pieces(wav_pieces, path)).pieces:
        with open_piece(path, found.pieces[0]) as first:
            beginning = Format(first.samplerate, first.channels, first.comment, first.date)
        return PieceDecoder(path, found, beginning=beginning)
    is_undercounted = bool(layout and layout.present_bytes > layout.declared_bytes)
    with suppress(soundfile.LibsndfileError, TypeError), ExitStack() as unused:
        plain = unused.enter_context(closing(SndfileDecoder(path, layout)))
        # libsndfile can read on past the size in the header only if the samples are not compressed.
        is_for_ffmpeg = is_undercounted and NEVER_COMPLETED not in plain.notes and has_ffmpeg()
        if (decoder := None if is_for_ffmpeg else _with_libsndfile(path, plain)) is plain:
            unused.pop_all()
        if decoder:
            return decoder
    if not has_ffmpeg():
        raise AudioError(
            f"{path}: not audio, or damaged or in a format for which you must {FFMPEG_ADVICE}"
        )
    return FfmpegDecoder(
        path, find_frames=lambda: _pieces(mpeg_pieces, path).pieces, is_undercounted=is_undercounted
    )


def open_damaged_flac(path: Path, failed: Decoder) -> Decoder:
    return PieceDecoder(path, _pieces(flac_pieces, path), beginning=_format_of(failed))


def _with_libsndfile(path: Path, plain: SndfileDecoder) -> Decoder | None:
    """`plain` if it can read the whole file; else a decoder of pieces, or None for ffmpeg."""
    if plain.format == "FLAC" and not is_numbered_in_order(path):
        found = _pieces(flac_pieces, path)
    elif plain.format == "OGG":
        found = _pieces(ogg_pieces, path)
        if len(found.pieces) == 1 and not found.notes:
            return plain
    elif plain.format == "MP3":
        found = _pieces(mpeg_pieces, path)
        if len(found.pieces) <= 1 and plain.reaches_the_end():
            return plain
        if has_ffmpeg() and _needs_ffmpeg(path, found):
            return None
    else:
        return plain
    return PieceDecoder(path, found, beginning=_format_of(plain)) if found.pieces else None


def _format_of(decoder: Decoder) -> Format:
    return Format(decoder.rate_hz, decoder.channels, decoder.comment, decoder.date)


def _needs_ffmpeg(path: Path, mp3: Pieces) -> bool:
    """Whether the first of these joined files would go to ffmpeg if it were alone.

    A file with a hole never does, since only the decoder of pieces can tell where the hole lies.
    """
    if len(mp3.pieces) <= 1:
        return True
    with open_piece(path, mp3.pieces[0]._replace(padding_bytes=0)) as sound:
        is_misjudged = sound.frames < mp3.pieces[0].n_samples - _MP3_ROUNDING_SAMPLES
    return is_misjudged and not any(piece.follows_loss for piece in mp3.pieces)


def _pieces(find: Callable[[Path], Pieces], path: Path) -> Pieces:
    return _cached_pieces(find, *cache_key(path))


@functools.lru_cache(maxsize=64)
def _cached_pieces(find: Callable[[Path], Pieces], path: Path, *stamp: int) -> Pieces:
    return find(path)
