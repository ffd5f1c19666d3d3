"""Turn the bytes of a pipe into timed blocks. Microphones, streams and standard input share it."""

import sys
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np

from harken.arrays import Floats
from harken.audio.files import has_equal_sides
from harken.audio.recording import Recording
from harken.audio.sources.clock import CaptureClock
from harken.audio.sources.feed import Block, End, Feed
from harken.audio.sources.pipes import WAIT_S, Pipes

# Named as ffmpeg names them: the type of one sample and its full scale.
SAMPLE_FORMATS = {
    "s16le": ("<i2", 2.0**15),
    "s32le": ("<i4", 2.0**31),
    "f32le": ("<f4", 1.0),
    "f32be": (">f4", 1.0),
}
_STDIN_STALL_S = 5


class PcmCapture:
    """One unbroken capture of interleaved samples.

    With `merge_equal_sides`, a stereo pair counts as one channel until its sides first differ:
    sound servers and many USB microphones present mono that way.
    """

    def __init__(
        self,
        feed: Feed,
        *,
        rate_hz: int,
        channels: int,
        sample_format: str,
        merge_equal_sides: bool,
    ) -> None:
        self._feed = feed
        self._channels = channels
        self._type, self._full_scale = SAMPLE_FORMATS[sample_format]
        self._frame_bytes = channels * np.dtype(self._type).itemsize
        self.bytes_per_s = rate_hz * self._frame_bytes
        self._is_merged = merge_equal_sides and channels == 2
        self._recording = Recording(
            source=feed.name,
            rate_hz=rate_hz,
            channels=1 if self._is_merged else channels,
            time_source="clock",
        )
        self._clock: CaptureClock | None = None
        self._bytes = bytearray()
        self._n_samples = 0

    def push(self, data: bytes) -> None:
        """Take bytes as they come. They are converted only once they can bring a result."""
        self._bytes += data
        has_samples = len(self._bytes) >= self._frame_bytes
        if has_samples and (self._clock is None or self.missing_s() <= 0):
            self._flush()

    def missing_s(self) -> float:
        """How much more audio the next result needs."""
        return self._feed.missing_s() - self.duration_s(len(self._bytes))

    def duration_s(self, n_bytes: int) -> float:
        return n_bytes // self._frame_bytes / self._recording.rate_hz

    def end(self) -> None:
        if len(self._bytes) >= self._frame_bytes:
            self._flush(on_time=False)
        self._feed.put(End(self._recording))

    def _flush(self, *, on_time: bool = True) -> None:
        samples = self._decode()
        first_sample = self._n_samples
        self._n_samples += len(samples)
        if on_time:
            self._keep_time()
        if self._is_merged and not has_equal_sides(samples):
            self._is_merged = False
            self._recording = replace(self._recording, channels=2)
        samples = np.ascontiguousarray(samples[:, : self._recording.channels])
        self._feed.put(Block(self._recording, first_sample, samples))

    def _decode(self) -> Floats:
        n_bytes = len(self._bytes) - len(self._bytes) % self._frame_bytes
        whole, self._bytes = memoryview(self._bytes)[:n_bytes], self._bytes[n_bytes:]
        samples = np.frombuffer(whole, self._type).astype(np.float32, copy=False)
        if self._full_scale != 1:
            samples /= self._full_scale
        return samples.reshape(-1, self._channels)

    def _keep_time(self) -> None:
        captured_s = self._n_samples / self._recording.rate_hz
        self._clock = self._clock or CaptureClock(captured_s=captured_s)
        if step_s := self._clock.observe(captured_s):
            self._feed.notice(f"{self._feed.name}: the system clock stepped by {step_s:+.1f} s")
        start_time = datetime.fromtimestamp(self._clock.start_time, UTC)
        if start_time != self._recording.start_time:
            self._recording = replace(self._recording, start_time=start_time)


class StandardInputSource:
    """Raw PCM until the pipe closes. The writer is made to wait, so nothing is dropped here."""

    live = False

    def __init__(self, *, rate_hz: int, channels: int, sample_format: str) -> None:
        self._rate_hz = rate_hz
        self._channels = channels
        self._sample_format = sample_format

    def run(self, feed: Feed) -> None:
        capture = PcmCapture(
            feed,
            rate_hz=self._rate_hz,
            channels=self._channels,
            sample_format=self._sample_format,
            merge_equal_sides=False,
        )
        quiet_s = 0.0
        with closing(Pipes(sys.stdin.fileno())) as pipe:
            while pipe.unfinished and not feed.stop.is_set():
                if data := b"".join(chunk for _, chunk in pipe.read()):
                    quiet_s = 0.0
                    feed.report("listening")
                    capture.push(data)
                elif (quiet_s := quiet_s + WAIT_S) >= _STDIN_STALL_S:
                    feed.report("stalled", f"no audio for {_STDIN_STALL_S} s")
        capture.end()
