"""Microphones and network streams, each captured by a child process.

A frozen device hangs PortAudio for good, and finding a replugged one means restarting PortAudio,
which closes its other streams. A child can be killed and started again without either harm.
"""

import logging
import struct
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import closing, suppress

from harken.audio import microphone
from harken.audio.sources.feed import Feed
from harken.audio.sources.pcm import PcmCapture
from harken.audio.sources.pipes import PIPE_BYTES, Pipes
from harken.errors import AudioError, HarkenError

FIRST_RETRY_S = 0.5
LONGEST_RETRY_S = 5.0
STALLED_AFTER_S = 5.0
OPENING_PATIENCE_S = 20.0
REOPEN_CONSTANT_AFTER_S = 60.0
# Waking costs more than analysing does, so a steady source may fill this much of its pipe unread.
_UNREAD_BYTES = PIPE_BYTES // 3 if sys.platform == "linux" else 0
_LONGEST_PAUSE_S = 0.5
_AWAKE_BEFORE_HOP_S = 0.06
_KEPT_ERROR_BYTES = 4096

log = logging.getLogger(__name__)


class ProcessSource(ABC):
    """Runs `command`, which writes float Sun AU to its output, again whenever it fails."""

    live = True

    def __init__(
        self, command: list[str], *, reopen_after_s: float, is_awake: Callable[[], bool]
    ) -> None:
        self._command = command
        self._reopen_after_s = reopen_after_s
        self._is_awake = is_awake

    def run(self, feed: Feed) -> None:
        retry_s = FIRST_RETRY_S
        while not feed.stop.is_set():
            if not self._is_awake():
                feed.report("asleep")
                feed.stop.wait(1)
                continue
            started = time.monotonic()
            try:
                self._listen(feed)
            except (AudioError, OSError) as error:
                feed.report("absent", str(error))
            healthy = time.monotonic() - started > 2 * OPENING_PATIENCE_S
            retry_s = FIRST_RETRY_S if healthy else min(2 * retry_s, LONGEST_RETRY_S)
            feed.stop.wait(retry_s)

    @abstractmethod
    def _listen(self, feed: Feed) -> None:
        """Capture until the audio ends. Raises `AudioError` to say why it did."""

    def _run_child(
        self, reader: "ChildReader", feed: Feed, *, standard_input: bytes = b""
    ) -> str | None:
        """Returns what the child wrote to standard error, or None if it was ended from here."""
        child = subprocess.Popen(
            self._command,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pipesize=reader.pipe_bytes,
            # Ctrl-C is for the daemon, which then ends its children. Windows takes the flag.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        with child, closing(reader.attach(child)):
            assert child.stdin
            has_ended = False
            try:
                with suppress(BrokenPipeError), child.stdin:
                    child.stdin.write(standard_input)
                if not (has_ended := self._follow(reader, feed)):
                    return None
                with suppress(subprocess.TimeoutExpired):
                    child.wait(1)
            finally:
                child.kill()
                reader.end(is_complete=has_ended)
            complaint = reader.complaints() or reader.default_complaint
        if child.returncode == microphone.EXIT_NO_PORTAUDIO:
            raise HarkenError(complaint.rpartition("\n")[2])
        return complaint

    def _follow(self, reader: "ChildReader", feed: Feed) -> bool:
        """Read until the child ends (True) or until it should be ended (False)."""
        feed.constant_s = 0.0
        while not feed.stop.is_set() and self._is_awake():
            if not reader.read():
                return True
            quiet_s = time.monotonic() - reader.last_audio
            patience_s = self._reopen_after_s if reader.flowing else OPENING_PATIENCE_S
            if quiet_s >= min(STALLED_AFTER_S, patience_s):
                feed.report("stalled", "open, but delivering no audio")
            if quiet_s >= patience_s or feed.constant_s >= REOPEN_CONSTANT_AFTER_S:
                break
            reader.pause()
        return False


class ChildReader:
    """Reads a child's audio and its complaints without ever blocking on either."""

    pipe_bytes = -1  # the system's own size
    sample_format = "f32be"
    default_complaint = "the audio ended"  # for a child that ends without saying why

    def __init__(self, feed: Feed, *, merge_equal_sides: bool) -> None:
        self.last_audio = time.monotonic()
        self.flowing = False
        self._feed = feed
        self._merge_equal_sides = merge_equal_sides
        self._header = self._errors = b""
        self._capture: PcmCapture | None = None

    def attach(self, child: "subprocess.Popen[bytes]") -> Pipes:
        assert child.stdout and child.stderr
        self._errors_fd = child.stderr.fileno()
        self._pipes = Pipes(child.stdout.fileno(), self._errors_fd)
        return self._pipes

    def read(self) -> bool:
        """Take what has arrived; False once the audio has ended."""
        has_ended = False
        for fd, data in self._pipes.read():
            if fd == self._errors_fd:
                self._complain(data)
            elif data:
                self._hear(data)
            else:
                has_ended = True
        return not has_ended

    def pause(self) -> None:
        """Called between reads, to wait while reading on would do no good."""

    def end(self, *, is_complete: bool) -> None:
        if self._capture:
            self._capture.end()

    def complaints(self) -> str:
        """Once the child has ended."""
        while self._errors_fd in self._pipes.unfinished and (chunks := self._pipes.read()):
            self._complain(b"".join(data for fd, data in chunks if fd == self._errors_fd))
        return self._errors.decode(errors="replace").strip()

    def _complain(self, data: bytes) -> None:
        if microphone.OVERFLOW in data:
            self._feed.notice(f"{self._feed.name}: the device overflowed and lost some audio")
        self._errors = (self._errors + data.replace(microphone.OVERFLOW, b""))[-_KEPT_ERROR_BYTES:]

    def _hear(self, data: bytes) -> None:
        if self._capture is None:
            self._header += data
            if len(self._header) < struct.calcsize(microphone.AU_HEADER):
                return
            _, offset, _, _, rate_hz, channels = struct.unpack_from(
                microphone.AU_HEADER, self._header
            )
            if not (data := self._header[offset:]):
                return
            self._capture = PcmCapture(
                self._feed,
                rate_hz=rate_hz,
                channels=channels,
                sample_format=self.sample_format,
                merge_equal_sides=self._merge_equal_sides,
            )
        self.last_audio, self.flowing = time.monotonic(), True
        self._take_samples(data)

    def _take_samples(self, data: bytes) -> None:
        assert self._capture
        self._feed.report("listening")
        self._capture.push(data)


class _MicrophoneReader(ChildReader):
    """A microphone's audio comes at its own pace, never in bursts, so it can wait in the pipe."""

    pipe_bytes = PIPE_BYTES
    sample_format = microphone.SAMPLE_FORMAT
    default_complaint = microphone.CRASHED

    def pause(self) -> None:
        """Sleep through audio that cannot bring a result yet."""
        if capture := self._capture:
            until_hop_s = capture.missing_s() - _AWAKE_BEFORE_HOP_S
            pause_s = min(until_hop_s, capture.duration_s(_UNREAD_BYTES), _LONGEST_PAUSE_S)
            if pause_s > 0:
                time.sleep(pause_s)


class MicrophoneSource(ProcessSource):
    """The microphone whose name holds the words of `name`; the default one if it is empty."""

    def __init__(
        self,
        name: str,
        *,
        rate_hz: int | None,
        model_rate_hz: int,
        channels: int | None,
        is_awake: Callable[[], bool],
    ) -> None:
        settings = [name, rate_hz or 0, model_rate_hz, channels or 0]
        command = [*microphone.COMMAND, *map(str, settings)]
        super().__init__(command, reopen_after_s=3, is_awake=is_awake)
        self._merge_equal_sides = not channels
        self._last_fault = ""

    def _listen(self, feed: Feed) -> None:
        if complaint := self._run_child(
            _MicrophoneReader(feed, merge_equal_sides=self._merge_equal_sides), feed
        ):
            # A traceback is logged once, and not at each retry.
            if "Traceback" in complaint and complaint != self._last_fault:
                self._last_fault = complaint
                log.error("%s: unexpected error in its capture process\n%s", feed.name, complaint)
            raise AudioError(complaint.rpartition("\n")[2])
