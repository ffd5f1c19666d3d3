"""Find audio files and read them in blocks."""

import functools
import logging
import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from datetime import tzinfo
from pathlib import Path
from typing import Self

import numpy as np
import soundfile

from harken.arrays import Floats
from harken.audio.recorder import Recorder, find_recorder
from harken.audio.recording import Recording, path_text
from harken.audio.start_time import StartTime, find_start_time
from harken.audio.triggered import Stretch, find_stretches, is_triggered
from harken.audio.wav import DataOnly, WavLayout, read_layout
from harken.errors import AudioError
from harken.state_folder import is_among_clips

AUDIO_SUFFIXES = frozenset(
    {".wav", ".wave", ".w64", ".rf64", ".bwf", ".flac", ".mp3", ".ogg", ".oga", ".opus"}
    | {".aif", ".aiff", ".aifc", ".caf", ".au"}
)
# Counted over all channels, so that memory depends on neither rate nor channel count.
BLOCK_SAMPLES = 1 << 19
_MAX_BATCH_SAMPLES = 24 * 48_000
MAX_TRIGGERED_DAYS = 31
UNKNOWN_LENGTH = 1 << 62  # `n_samples` is at least this when the header does not say
_FOREIGN_SUFFIXES = (".wac", ".w4v", ".sud", ".m4a", ".aac", ".wma", ".wv")
_SYSTEM_FOLDERS = ("lost+found", "System Volume Information")
# More than this after the last of an MP3's audio is no tag, but audio that its header omits.
_MAX_MP3_TAG_SHARE, _MAX_MP3_TAG_BYTES = 0.02, 8192
_RAW_SUBTYPES = ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE")
_LOSSY_FORMATS = ("MP3", "OGG")
_COMPRESSED_FORMATS = ("FLAC", *_LOSSY_FORMATS)
# After a seek, a lossy decoder needs this much audio before it is right.
_RUN_UP_SAMPLES = 1 << 15
_COMPARED_SAMPLES = 1 << 14  # at a time: true stereo shows itself in the first such block

log = logging.getLogger(__name__)


def is_audio_name(name: str) -> bool:
    """Whether a folder scan takes this name. Dot files, such as macOS side files, are not audio."""
    return not name.startswith(".") and Path(name).suffix.lower() in AUDIO_SUFFIXES


def scan_folder(folder: Path, on_problem: Callable[[str], object] = log.warning) -> list[Path]:
    """Return the audio files at any depth under `folder`, in name order.

    `on_problem` hears of each folder that cannot be read and each recording that must be converted.
    The clips in a state folder are passed over, unless `folder` is itself among them.
    """
    found: list[Path] = []
    visited = {os.path.realpath(folder)}
    takes_clips = is_among_clips(*visited)

    def is_new(path: Path) -> bool:
        """Links to folders are followed, but never round in a circle."""
        n_before, real_path = len(visited), os.path.realpath(path)
        visited.add(real_path)
        return len(visited) > n_before and (takes_clips or not is_among_clips(real_path))

    def on_error(error: OSError) -> None:
        if Path(error.filename).name not in _SYSTEM_FOLDERS:
            on_problem(f"{path_text(error.filename)}: {error.strerror}")

    for parent, folders, names in os.walk(folder, onerror=on_error, followlinks=True):
        folders[:] = [n for n in sorted(folders) if n[0] != "." and is_new(Path(parent, n))]
        audio = [Path(parent, name) for name in names if is_audio_name(name)]
        found += audio
        for name in names:
            if name[0] != "." and name.lower().endswith(_FOREIGN_SUFFIXES):
                path = Path(parent, name)
                if not any(path.with_suffix(each).exists() for each in (".wav", ".WAV", ".flac")):
                    on_problem(f"{path_text(path)}: convert this format to WAV or FLAC first")
    return sorted(found)


def find_audio(
    paths: Iterable[Path], on_problem: Callable[[str], object] = log.warning
) -> list[Path]:
    """Expand folders. A file that is named outright is kept whatever its suffix, and once."""
    found: list[Path] = []
    for path in paths:
        if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises where it may not look)
            raise AudioError(f"{path}: no such file or folder")
        files = scan_folder(path, on_problem) if path.is_dir() else [path]
        if not files:
            raise AudioError(f"{path}: no audio files in this folder")
        found += files
    return list(dict.fromkeys(found))


def has_equal_sides(samples: Floats) -> bool:
    """Whether this is mono sound in two channels, as many recorders and sound servers give it."""
    return samples.shape[1] == 2 and all(
        np.array_equal(part[:, 0], part[:, 1]) for part in (samples[:16], samples)
    )


class _SoundFile(soundfile.SoundFile):
    def seekable(self) -> bool:
        """If so, soundfile seeks after each read, and a lossy decoder loses its state."""
        return self.format not in _LOSSY_FORMATS and super().seekable()


class AudioFile:
    """An open audio file. Samples are float32, full scale 1, shaped (samples, channels).

    `n_samples` is what the header claims, which may be wrong. `note` describes a flaw that did
    not stop the reading.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.note: str | None = None
        self._resources = ExitStack()
        self._position = 0
        self._stretches = [Stretch(0, 0, sys.maxsize)]
        try:
            self._open()
        except (OSError, soundfile.LibsndfileError, TypeError) as error:
            self._resources.close()
            unknown = "not audio, or in a format that harken cannot read"
            raise AudioError(f"{path}: {getattr(error, 'strerror', unknown)}") from error

    def _open(self) -> None:
        if not stat.S_ISREG(self.path.stat().st_mode):
            raise AudioError(f"{self.path}: not a regular file")
        with self.path.open("rb") as file:
            if not file.read(1):
                raise AudioError(f"{self.path}: the file is empty")
            layout = read_layout(file)
            # A descriptor of our own shows how far the decoder has read.
            self._raw = self._resources.enter_context(self.path.open("rb", buffering=0))
            sound = _SoundFile(os.dup(self._raw.fileno()))
            self._resources.enter_context(sound)
            self.rate_hz: int = sound.samplerate
            self.channels: int = sound.channels
            self._comment, self._date = sound.comment, sound.date
            self._chunks = layout.chunks if layout else {}
            self._sound = self._whole(sound, layout) if layout else sound
            self.n_samples: int = self._sound.frames
            is_audiomoth_format = (sound.subtype, sound.channels) == ("PCM_16", 1)
            if layout and is_audiomoth_format and is_triggered(self.path.name, self._comment):
                self._stretches = find_stretches(file, layout)
                self.n_samples = self._stretches[-1].true_start + self._stretches[-1].n_samples
        if self.has_gaps and self.n_samples > MAX_TRIGGERED_DAYS * 86_400 * self.rate_hz:
            self._resources.close()
            raise AudioError(f"{self.path}: claims over {MAX_TRIGGERED_DAYS} days of quiet")

    def _whole(self, sound: soundfile.SoundFile, layout: WavLayout) -> soundfile.SoundFile:
        """`sound`, or if its header undercounts, the same file read as raw samples."""
        if layout.present_bytes < layout.declared_bytes:
            self.note = "it ends before its header says it should"
        if layout.present_bytes <= layout.declared_bytes or sound.subtype not in _RAW_SUBTYPES:
            return sound
        self.note = "its header was never completed; all of its audio was read"
        data = self._resources.enter_context(DataOnly(self.path))
        data.data_offset = layout.data_offset
        data.seek(0)
        shape = (sound.samplerate, sound.channels, sound.subtype)
        return self._resources.enter_context(
            soundfile.SoundFile(data, "r", *shape, "LITTLE", "RAW")
        )

    @property
    def has_gaps(self) -> bool:
        return len(self._stretches) > 1

    @functools.cached_property
    def start_time(self) -> StartTime | None:
        return find_start_time(
            self.path, chunks=self._chunks, comment=self._comment, date=self._date
        )

    @property
    def recorder(self) -> Recorder:
        return find_recorder(self.path.name, chunks=self._chunks, comment=self._comment)

    def recording(self, source: str, *, timezone: tzinfo | None = None) -> Recording:
        """`timezone` applies only to a start time that has no zone of its own.

        Stereo with identical sides has one channel: take `block[:, : recording.channels]`.
        """
        start = self.start_time
        start_time, time_source = start.in_utc(timezone) if start else (None, None)
        return Recording(
            source=source,
            file=path_text(self.path),
            rate_hz=self.rate_hz,
            channels=1 if self._is_dual_mono() else self.channels,
            start_time=start_time,
            time_source=time_source,
        )

    def _is_dual_mono(self) -> bool:
        if self.channels != 2:
            return False
        with AudioFile(self.path) as audio, suppress(AudioError):
            for _, block in audio.timed_blocks(_COMPARED_SAMPLES):
                if not has_equal_sides(block):
                    return False
        return True

    def seek(self, sample: int) -> None:
        """Make reading start at this sample."""
        self._position = sample

    def blocks(
        self, block_samples: int = BLOCK_SAMPLES, *, stop_sample: int = sys.maxsize
    ) -> Iterator[Floats]:
        """Yield unbroken audio, with silence for what a triggered recording left out."""
        position = self._position
        for first_sample, block in self.timed_blocks(block_samples, stop_sample=stop_sample):
            for start in range(position, first_sample, block_samples):
                yield np.zeros((min(block_samples, first_sample - start), 1), np.float32)
            position = first_sample + len(block)
            yield block

    def timed_blocks(
        self,
        block_samples: int = BLOCK_SAMPLES,
        *,
        stop_sample: int = sys.maxsize,
        batch_s: float = 0,
    ) -> Iterator[tuple[int, Floats]]:
        """Yield blocks, each with its first sample's number, until the audio really ends.

        Damage raises `AudioError` after all the audio that precedes it. Blocks grow towards
        `batch_s`, for a model that is faster with more audio at a time.
        """
        batch_samples = min(round(batch_s * self.rate_hz), _MAX_BATCH_SAMPLES // self.channels)
        block_samples = max(1, min(block_samples, BLOCK_SAMPLES // self.channels), batch_samples)
        for true_start, stored_start, n_samples in self._stretches:
            start, stop = max(self._position, true_start), min(stop_sample, true_start + n_samples)
            if start < stop:
                self._position = start
                yield from self._read(stored_start + start - true_start, stop, block_samples)
        if not (self._position or self.has_gaps):
            raise AudioError(f"{self.path}: the file holds no audio")

    def _read(
        self, stored_start: int, stop: int, block_samples: int
    ) -> Iterator[tuple[int, Floats]]:
        damage: Exception | None = None
        try:
            if stored_start:
                run_up = min(stored_start, _RUN_UP_SAMPLES * (self._sound.format in _LOSSY_FORMATS))
                self._sound.seek(stored_start - run_up)
                self._sound.read(run_up, "float32")
        except soundfile.LibsndfileError as error:
            damage = error
        while self._position < stop and not damage:
            block, damage = self._decode(min(block_samples, stop - self._position))
            if not len(block):
                self._check_mp3_is_whole()
                break
            self._position += len(block)
            yield self._position - len(block), block
        # libsndfile also fails at the true end of a FLAC whose length was never written.
        if damage and self.n_samples < UNKNOWN_LENGTH:
            heard_s = self._position / self.rate_hz
            raise AudioError(f"{self.path}: damaged or cut at {heard_s:.1f} s") from damage

    def _check_mp3_is_whole(self) -> None:
        """libsndfile stops at the length that it has estimated, however much audio follows."""
        if self._sound.format == "MP3":
            size = os.fstat(self._raw.fileno()).st_size
            if size - self._raw.tell() > max(_MAX_MP3_TAG_BYTES, _MAX_MP3_TAG_SHARE * size):
                raise AudioError(
                    f"{self.path}: only {self._position / self.rate_hz:.1f} s could be read, as "
                    "its header understates its length; convert it to FLAC with ffmpeg"
                )

    def _decode(self, n_samples: int) -> tuple[Floats, Exception | None]:
        """The next samples, and the error that cut them short if there was one."""
        block = np.empty((n_samples, self.channels), np.float32)
        if compressed := self._sound.format in _COMPRESSED_FORMATS:
            block.fill(np.nan)  # a decoder that fails does not say how far it got; these do
        try:
            if self._sound.subtype == "PCM_16" and not compressed:
                # NumPy converts four times as fast as libsndfile does.
                whole = self._sound.read(n_samples, "int16", always_2d=True)
                return np.multiply(whole, np.float32(2**-15), out=block[: len(whole)]), None
            return self._sound.read(out=block), None
        except soundfile.LibsndfileError as error:
            return block[: np.count_nonzero(~np.isnan(block[:, -1])) if compressed else 0], error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._resources.close()


def read_audio(path: Path) -> tuple[Floats, int]:
    """Return a whole file, shaped (samples, channels), and its rate. For short files."""
    with AudioFile(path) as audio:
        return np.concatenate(list(audio.blocks())), audio.rate_hz


def read_span(path: Path, start_s: float, end_s: float, *, channel: int) -> Floats:
    """What a file really holds of a span of one channel (from 0), which may be nothing."""
    pieces = [np.empty(0, np.float32)]
    with suppress(AudioError), AudioFile(path) as audio:
        first, stop = (max(0, round(time_s * audio.rate_hz)) for time_s in (start_s, end_s))
        audio.seek(first)
        for block in audio.blocks(stop_sample=stop):
            pieces.append(block[:, channel])
    return np.concatenate(pieces)
