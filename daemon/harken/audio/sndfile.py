"""Decode with libsndfile, which is fast and seeks exactly, and find what it would leave unread."""

import functools
import os
import re
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import soundfile

from harken.arrays import Floats
from harken.audio import mpeg, quick_flac
from harken.audio.ffmpeg import FFMPEG_ADVICE, has_ffmpeg
from harken.audio.file_bytes import FileBytes, cache_key
from harken.audio.flaws import CUT_SHORT, DAMAGED_AT, NEVER_COMPLETED, UNKNOWN_LENGTH
from harken.audio.joined_containers import container_end, has_more_after
from harken.audio.pieces import (
    COMPRESSED_FORMATS,
    DECODED_SAMPLES,
    PREROLL_SAMPLES,
    ForwardSoundFile,
)
from harken.audio.wav import DataOnly, WavLayout

_RAW_SUBTYPES = ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "ALAW")
_LOSSY_FORMATS = ("MP3", "OGG")
_MAX_TRAILING_CHUNK_BYTES = 1 << 16
_TRIAL_SEEK_S = 3  # libsndfile makes a seek of up to 2 s by decoding
# libsndfile shortens these files' lengths to what is there, and says so only in its log.
_LOGGED_CUT = re.compile(r"(?im)^ *(SSND|data|Data Size) *: [1-9]\d* \(should be")


class DamagedFlacError(Exception):
    """The file must be read in pieces from here on."""


class SndfileDecoder:
    """Raises `soundfile.LibsndfileError` for a file that libsndfile cannot open."""

    first_lost: int | None = None

    def __init__(self, path: Path, layout: WavLayout | None) -> None:
        self.notes: list[str] = []
        self._path, self._layout = path, layout
        self._is_damaged = False
        self._position = 0
        with ExitStack() as self._resources:
            # A descriptor of our own shows how far the decoder has read.
            self._raw = self._resources.enter_context(path.open("rb", buffering=0))
            sound = self._resources.enter_context(ForwardSoundFile(os.dup(self._raw.fileno())))
            self._sound = self._whole(sound, layout) if layout else sound
            self._resources = self._resources.pop_all()
        self.rate_hz: int = sound.samplerate
        self.channels: int = sound.channels
        self.format: str = sound.format
        self.subtype: str = sound.subtype
        self.comment: str = sound.comment
        self.date: str = sound.date
        self.n_samples: int = self._sound.frames
        self._quick: quick_flac.QuickFlac | None = None
        self._may_be_quick = self.format == "FLAC"

    def _whole(self, sound: soundfile.SoundFile, layout: WavLayout) -> soundfile.SoundFile:
        """`sound`, or if its header undercounts, the same file read as raw samples."""
        if layout.present_bytes < layout.declared_bytes:
            self.notes.append(CUT_SHORT)
        if layout.present_bytes <= layout.declared_bytes or sound.subtype not in _RAW_SUBTYPES:
            return sound
        self.notes.append(NEVER_COMPLETED)
        data = self._resources.enter_context(DataOnly(self._path))
        data.data_offset = layout.data_offset
        data.seek(0)
        shape = (sound.samplerate, sound.channels, sound.subtype)
        return self._resources.enter_context(
            soundfile.SoundFile(data, "r", *shape, "LITTLE", "RAW")
        )

    def reaches_the_end(self) -> bool:
        """False for an MP3 that libsndfile would stop in, having misjudged its length."""
        if self.format != "MP3":
            return True
        status = os.fstat(self._raw.fileno())
        return _is_plain_mp3(self._path.absolute(), status.st_size, status.st_mtime_ns)

    def seek(self, sample: int) -> None:
        self._position, before = sample, self._position
        if sample == before or sample >= self.n_samples:
            return
        self._end_quick_reading()
        preroll = min(sample, PREROLL_SAMPLES * (self.format in _LOSSY_FORMATS))
        try:
            if self._seeks_exactly():
                self._sound.seek(sample - preroll)
                self._sound.read(preroll, "float32")
            else:
                self._decode_up_to(sample)
        except soundfile.LibsndfileError:
            self._is_damaged = True

    def _seeks_exactly(self) -> bool:
        if self.subtype == "VORBIS":
            return _is_numbered_from_zero(*cache_key(self._path))
        return self.format in COMPRESSED_FORMATS or self._sound.seekable()

    def _decode_up_to(self, sample: int) -> None:
        """From the start of the file. It is for codecs with no seeking, such as GSM."""
        self._sound.close()
        self._raw.seek(0)
        self._sound = self._resources.enter_context(ForwardSoundFile(os.dup(self._raw.fileno())))
        for start in range(0, sample, DECODED_SAMPLES):
            self._sound.read(min(DECODED_SAMPLES, sample - start), "float32")

    def read(self, n_samples: int) -> Floats:
        # Asked for more than it has, the decoder of FLAC would skim whatever follows its end.
        n_samples = min(n_samples, self.n_samples - self._position)
        block = self._decode(max(0, n_samples))
        if self.format == "FLAC":
            is_past_end = n_samples < 0 or (n_samples == 0 and self._has_unread_audio())
            if self._is_damaged or len(block) < n_samples or is_past_end:
                raise DamagedFlacError  # the block may go on past the damage, out of time
        self._position += len(block)
        return block

    def resume(self) -> int | None:
        return None

    def _decode(self, n_samples: int) -> Floats:
        block = np.empty((0 if self._is_damaged else n_samples, self.channels), np.float32)
        if not len(block):
            return block
        if is_lossy := self.format in _LOSSY_FORMATS:
            block.fill(np.nan)  # shows how far a decoder got before it failed
        try:
            if (decoded := self._read_quickly(n_samples)) is not None:
                return decoded
            if self.subtype == "PCM_16" and self.format not in COMPRESSED_FORMATS:
                # NumPy converts four times as fast as libsndfile does.
                whole = self._sound.read(n_samples, "int16", always_2d=True)
                return np.multiply(whole, np.float32(2**-15), out=block[: len(whole)])
            return self._sound.read(out=block)
        except soundfile.LibsndfileError:
            self._is_damaged = True
            return block[: np.count_nonzero(~np.isnan(block[:, -1])) if is_lossy else 0]

    def _read_quickly(self, n_samples: int) -> Floats | None:
        """Decode a long FLAC with miniaudio. None for a short one, or once a check has failed."""
        sizes = {"block_samples": n_samples, "left_samples": self.n_samples - self._position}
        if self._may_be_quick and quick_flac.is_worthwhile(**sizes):
            self._quick = quick_flac.QuickFlac(self._path, self._sound, position=self._position)
            self._may_be_quick = False
        if (block := self._quick.read(n_samples) if self._quick else None) is None:
            self._end_quick_reading()
        return block

    def _end_quick_reading(self) -> None:
        if self._quick:
            self._quick.close()
        self._quick = None

    def problem_at_end(self, position: int) -> str | None:
        if self._is_damaged:
            return DAMAGED_AT
        if position <= self.n_samples and self._has_unread_audio():
            advice = "split it, or convert it with ffmpeg" if has_ffmpeg() else FFMPEG_ADVICE
            return "only {time} could be read, though more follows; " + advice
        if not self._layout and self._is_cut_short(position):
            self.notes.append(CUT_SHORT)
        return None

    def close(self) -> None:
        self._end_quick_reading()
        self._resources.close()

    def _has_unread_audio(self) -> bool:
        if layout := self._layout:
            if layout.other_format:
                return has_more_after(self._path, layout.other_format)
            is_undercounted = layout.present_bytes > layout.declared_bytes
            return is_undercounted and NEVER_COMPLETED not in self.notes
        if self.format in _LOSSY_FORMATS:
            return not self.reaches_the_end()
        if self.format == "AIFF" and has_more_after(self._path, container_end(self._path) or 0):
            return True
        spare_bytes = 0 if self.format == "FLAC" else _MAX_TRAILING_CHUNK_BYTES
        return has_more_after(self._path, self._raw.tell(), spare_bytes=spare_bytes)

    def _is_cut_short(self, position: int) -> bool:
        is_short = position < self.n_samples < UNKNOWN_LENGTH
        if self.format == "MP3":
            return is_short and mpeg.states_its_length(self._path)
        return is_short or bool(_LOGGED_CUT.search(self._sound.extra_info))


@functools.lru_cache(maxsize=1024)
def _is_numbered_from_zero(path: Path, *stamp: int) -> bool:
    """False for Vorbis that was cut without being encoded again.

    Its first samples have negative numbers. libsndfile plays them, but a seek does not count them.
    """
    with path.open("rb") as file, ForwardSoundFile(file) as sound:
        start = min(_TRIAL_SEEK_S * sound.samplerate, sound.frames)
        played = sound.read(start + sound.samplerate, "float32")[start:]
    with path.open("rb") as file, ForwardSoundFile(file) as sound:
        if len(played):
            sound.seek(start)
        return np.array_equal(played, sound.read(len(played), "float32"))


@functools.lru_cache(maxsize=1024)
def _is_plain_mp3(path: Path, *stamp: int) -> bool:
    """Whether libsndfile reads it to its end. `stamp` is as in `file_bytes.cache_key`."""
    with path.open("rb", buffering=0) as file, FileBytes(path) as content:
        try:
            # A seek goes from frame to frame without decoding, and stops where decoding would.
            with ForwardSoundFile(os.dup(file.fileno())) as sound:
                sound.seek(max(0, sound.frames - PREROLL_SAMPLES))
                sound.read(2 * PREROLL_SAMPLES, "float32")
        except soundfile.LibsndfileError:
            return False
        return not content.has_more_than_a_tag(file.tell())
