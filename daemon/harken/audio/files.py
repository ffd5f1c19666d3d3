"""Read an audio file in blocks, whatever its format."""

import functools
import itertools
import logging
import stat
import sys
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from datetime import tzinfo
from pathlib import Path
from typing import Self

import numpy as np

from harken.arrays import Floats
from harken.audio.decoder_choice import open_damaged_flac, open_decoder
from harken.audio.flac import flac_tags
from harken.audio.flaws import ALWAYS_NAMED
from harken.audio.recorder import Recorder, find_recorder, stated_expansion
from harken.audio.recording import Recording, path_text
from harken.audio.sndfile import DamagedFlacError, SndfileDecoder
from harken.audio.start_time import StartTime, find_start_time, time_note
from harken.audio.triggered import (
    MAX_TRIGGERED_DAYS,
    RecordedSpan,
    find_recorded_spans,
    is_triggered,
)
from harken.audio.wav import read_layout
from harken.errors import AudioError

# Counted over all channels, so that memory depends on neither rate nor channel count.
BLOCK_SAMPLES = 1 << 19
_MAX_BATCH_SAMPLES = 24 * 48_000  # eight of BirdNET's windows
# The analysis starts afresh after a gap, and short fragments between gaps give false detections.
_MAX_FILLED_GAP_S = 1.0
_FIRST_COMPARED_SAMPLES = 1 << 14  # the sides of true stereo nearly always differ in these

log = logging.getLogger(__name__)


@functools.cache
def _warn_once(text: str) -> None:
    log.warning("%s", text)


def has_equal_sides(samples: Floats) -> bool:
    """Whether this is mono sound in two channels, as many recorders and sound servers give it."""
    return samples.shape[1] == 2 and all(
        np.array_equal(part[:, 0], part[:, 1]) for part in (samples[:16], samples)
    )


class AudioFile:
    """An open audio file. Samples are float32, full scale 1, shaped (samples, channels).

    `n_samples` is what the header claims, which may be wrong. `rate_hz` is the true rate, which
    for a time-expanded file is a multiple of `header_rate_hz`.
    """

    def __init__(
        self, path: Path, *, time_expansion: int | None = None, rate_hz: int | None = None
    ) -> None:
        """`time_expansion` is for a file that states none, but 1 overrules any that is stated.

        To open a file again at the speed that was settled before, give that `rate_hz`.
        """
        self.path = path
        self._position = 0
        self._spans = [RecordedSpan(0, 0, sys.maxsize)]
        with ExitStack() as resources:
            try:
                self._open(resources)
            except OSError as error:
                raise AudioError(f"{path}: {error.strerror}") from error
            self._resources = resources.pop_all()
        stated = stated_expansion(self._chunks, header_rate_hz=self.header_rate_hz)
        self.time_expansion = 1 if time_expansion == 1 else stated or time_expansion
        if rate_hz and rate_hz % self.header_rate_hz == 0:
            self.time_expansion = rate_hz // self.header_rate_hz
        self.rate_hz = self.header_rate_hz * (self.time_expansion or 1)

    def _open(self, resources: ExitStack) -> None:
        if not stat.S_ISREG(self.path.stat().st_mode):
            raise AudioError(f"{self.path}: not a regular file")
        with self.path.open("rb") as file:
            if not file.read(1):
                raise AudioError(f"{self.path}: the file is empty")
            layout = read_layout(file)
            self._decoder = decoder = open_decoder(self.path, layout)
            resources.callback(lambda: self._decoder.close())
            self.header_rate_hz, self.channels = decoder.rate_hz, decoder.channels
            self.n_samples = decoder.n_samples
            self._comment, self._date = decoder.comment, decoder.date
            self._chunks = layout.chunks if layout else flac_tags(self.path)
            is_16_bit = isinstance(decoder, SndfileDecoder) and decoder.subtype == "PCM_16"
            is_audiomoth_format = is_16_bit and self.channels == 1
            if layout and is_audiomoth_format and is_triggered(self.path.name, self._comment):
                self._spans = find_recorded_spans(file, layout)
                self.n_samples = self._spans[-1].true_start + self._spans[-1].n_samples
        if self.has_gaps and self.n_samples > MAX_TRIGGERED_DAYS * 86_400 * self.header_rate_hz:
            raise AudioError(f"{self.path}: claims over {MAX_TRIGGERED_DAYS} days of quiet")

    @property
    def notes(self) -> list[str]:
        """Flaws that did not stop the reading. Some show only once the end has been read."""
        of_time = time_note(self.path, chunks=self._chunks, comment=self._comment, date=self._date)
        return list(dict.fromkeys(filter(None, [*self._decoder.notes, of_time])))

    def log_flaws(self) -> None:
        """Warn if the file may lack audio. It is for jobs with no summary, after their reading."""
        for note in ALWAYS_NAMED.intersection(self._decoder.notes):
            _warn_once(f"{path_text(self.path)}: {note}")

    @property
    def first_lost(self) -> int | None:
        """The first sample that reading has so far found to be lost to damage."""
        return self._decoder.first_lost

    @property
    def has_gaps(self) -> bool:
        """Whether this is a triggered recording that left out some quiet."""
        return len(self._spans) > 1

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
            beginning = audio.timed_blocks(stop_sample=_FIRST_COMPARED_SAMPLES)
            for _, block in itertools.chain(beginning, audio.timed_blocks()):
                if not has_equal_sides(block):
                    return False
        return True

    def seek(self, sample: int) -> None:
        """Make reading start at this sample."""
        self._position = sample

    def blocks(
        self, block_samples: int = BLOCK_SAMPLES, *, stop_sample: int = sys.maxsize
    ) -> Iterator[Floats]:
        """Yield unbroken audio, with silence for what was left out or lost."""
        position = self._position
        for first_sample, block in self.timed_blocks(block_samples, stop_sample=stop_sample):
            yield from self._silence(first_sample - position, block_samples)
            position = first_sample + len(block)
            yield block
        yield from self._silence(min(self._position, stop_sample) - position, block_samples)

    def _silence(self, n_samples: int, block_samples: int) -> Iterator[Floats]:
        for start in range(0, n_samples, block_samples):
            yield np.zeros((min(block_samples, n_samples - start), self.channels), np.float32)

    def timed_blocks(
        self,
        block_samples: int = BLOCK_SAMPLES,
        *,
        stop_sample: int = sys.maxsize,
        batch_s: float = 0,
    ) -> Iterator[tuple[int, Floats]]:
        """Yield blocks, each with its first sample's number, until the audio really ends.

        Lost audio leaves a gap between two blocks or, if it is short, silence. Damage that no audio
        follows raises `AudioError`. Blocks grow towards `batch_s`, for a model that is faster with
        more audio at a time.
        """
        batch_samples = min(round(batch_s * self.rate_hz), _MAX_BATCH_SAMPLES // self.channels)
        block_samples = max(1, min(block_samples, BLOCK_SAMPLES // self.channels), batch_samples)
        for true_start, stored_start, n_samples in self._spans:
            start, stop = max(self._position, true_start), min(stop_sample, true_start + n_samples)
            if start < stop:
                self._position = start
                yield from self._read(stored_start + start - true_start, stop, block_samples)
        if not (self._position or self.has_gaps):
            raise AudioError(f"{self.path}: the file holds no audio")

    def _read(
        self, stored_start: int, stop: int, block_samples: int
    ) -> Iterator[tuple[int, Floats]]:
        try:
            self._decoder.seek(stored_start)
            while self._position < stop:
                if len(block := self._read_block(min(block_samples, stop - self._position))):
                    self._position += len(block)
                    yield self._position - len(block), block
                elif (resumed := self._decoder.resume()) is not None:
                    start, self._position = self._position, resumed
                    if resumed - start <= _MAX_FILLED_GAP_S * self.rate_hz:
                        n_samples = min(resumed, stop) - start
                        yield start, np.zeros((n_samples, self.channels), np.float32)
                elif problem := self._decoder.problem_at_end(self._position):
                    time = f"{self._position / self.rate_hz:.1f} s"
                    raise AudioError(f"{self.path}: {problem.format(time=time)}")
                else:
                    return
        except OSError as error:
            raise AudioError(f"{self.path}: {error.strerror}") from error

    def _read_block(self, n_samples: int) -> Floats:
        try:
            return self._decoder.read(n_samples)
        except DamagedFlacError:
            self._decoder.close()
            self._decoder = open_damaged_flac(self.path, self._decoder)
            self._decoder.seek(self._position)
            return self._decoder.read(n_samples)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._resources.close()


def read_audio(path: Path) -> tuple[Floats, int]:
    """Return a whole file, shaped (samples, channels), and its rate. For short files."""
    with AudioFile(path) as audio:
        return np.concatenate(list(audio.blocks())), audio.rate_hz


def read_span(
    path: Path, start_s: float, end_s: float, *, channel: int, rate_hz: int | None = None
) -> Floats:
    """What a file really holds of a span of one channel (from 0), which may be nothing.

    `rate_hz` is as for `AudioFile`.
    """
    with suppress(AudioError), AudioFile(path, rate_hz=rate_hz) as audio:
        return span_of(audio, start_s, end_s, channel=channel)
    return np.empty(0, np.float32)


def span_of(audio: AudioFile, start_s: float, end_s: float, *, channel: int) -> Floats:
    """As `read_span`, from a file that has just been opened."""
    pieces = [np.empty(0, np.float32)]
    with suppress(AudioError):
        first, stop = (max(0, round(time_s * audio.rate_hz)) for time_s in (start_s, end_s))
        audio.seek(first)
        for block in audio.blocks(stop_sample=stop):
            pieces.append(block[:, channel])
    return np.concatenate(pieces)
