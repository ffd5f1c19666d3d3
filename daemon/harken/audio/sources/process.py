"""Microphones and network streams, each captured by a child process.

A frozen device hangs PortAudio for good, and finding a replugged one means restarting PortAudio,
which closes its other streams. A child can be killed and started again without either harm.
"""

import os
import select
import shutil
import struct
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import urlsplit

from harken.audio import microphone
from harken.audio.sources.feed import Feed
from harken.audio.sources.pcm import POLL_MS, READ_BYTES, PcmCapture
from harken.errors import AudioError, HarkenError

FIRST_RETRY_S = 0.5
LONGEST_RETRY_S = 5.0
STALLED_AFTER_S = 5.0
OPENING_PATIENCE_S = 20.0
REOPEN_CONSTANT_AFTER_S = 60.0
_PIPE_BYTES = 1 << 19
# Waking costs more than analysing does, so a steady source may fill this much of its pipe unread.
_UNREAD_BYTES = _PIPE_BYTES // 3 if sys.platform == "linux" else 0
_LONGEST_REST_S = 0.5
_AWAKE_BEFORE_HOP_S = 0.06
_STREAM_PROTOCOLS = "http,https,rtsp,rtsps,rtp,srtp,tcp,udp,tls,crypto"


class ProcessSource:
    """Runs `command`, which writes float Sun AU to its output, again whenever it fails.

    `is_steady` says that audio comes at its own pace and never in bursts.
    """

    live = True

    def __init__(
        self,
        command: list[str],
        *,
        reopen_after_s: float,
        is_awake: Callable[[], bool],
        fold_twins: bool,
        is_steady: bool = False,
        secrets: tuple[str, ...] = (),
    ) -> None:
        self._command = command
        self._reopen_after_s = reopen_after_s
        self._is_awake = is_awake
        self._fold_twins = fold_twins
        self._is_steady = is_steady
        self._secrets = secrets

    def run(self, feed: Feed) -> None:
        retry_s = FIRST_RETRY_S
        while not feed.stop.is_set():
            if not self._is_awake():
                feed.report("asleep")
                feed.stop.wait(1)
                continue
            started = time.monotonic()
            try:
                self._capture_once(feed)
            except (AudioError, OSError) as error:
                feed.report("absent", str(error))
            healthy = time.monotonic() - started > 2 * OPENING_PATIENCE_S
            retry_s = FIRST_RETRY_S if healthy else min(2 * retry_s, LONGEST_RETRY_S)
            feed.stop.wait(retry_s)

    def _capture_once(self, feed: Feed) -> None:
        with subprocess.Popen(
            self._command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pipesize=_PIPE_BYTES if self._is_steady else -1,
            start_new_session=True,  # Ctrl-C is for the daemon, which then ends its children
        ) as child:
            reader = _ChildReader(child, feed, fold_twins=self._fold_twins)
            try:
                if not self._follow(reader, feed):
                    return
                with suppress(subprocess.TimeoutExpired):
                    child.wait(1)
            finally:
                child.kill()
                reader.end()
            complaint = reader.last_complaint() or "the audio ended"
        for secret in self._secrets:
            complaint = complaint.replace(secret, "...")
        if child.returncode == microphone.EXIT_NO_PORTAUDIO:
            raise HarkenError(complaint)
        raise AudioError(complaint)

    def _follow(self, reader: "_ChildReader", feed: Feed) -> bool:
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
            if self._is_steady:
                reader.rest()
        return False


class _ChildReader:
    """Reads a child's audio and its complaints without ever blocking on either."""

    def __init__(self, child: "subprocess.Popen[bytes]", feed: Feed, *, fold_twins: bool) -> None:
        assert child.stdout and child.stderr
        self.last_audio = time.monotonic()
        self.flowing = False
        self._feed = feed
        self._fold_twins = fold_twins
        self._audio_fd, self._errors_fd = child.stdout.fileno(), child.stderr.fileno()
        self._poller = select.poll()
        self._poller.register(self._audio_fd, select.POLLIN)
        self._poller.register(self._errors_fd, select.POLLIN)
        self._header = self._errors = b""
        self._capture: PcmCapture | None = None

    def read(self) -> bool:
        """Take what has arrived; False once the audio has ended."""
        for fd, _ in self._poller.poll(POLL_MS):
            data = os.read(fd, _PIPE_BYTES)
            if fd == self._errors_fd:
                self._complain(data)
            elif data:
                self._hear(data)
            else:
                return False
        return True

    def rest(self) -> None:
        """Sleep through audio that cannot bring a result yet."""
        if capture := self._capture:
            until_hop_s = capture.missing_s() - _AWAKE_BEFORE_HOP_S
            rest_s = min(until_hop_s, capture.duration_s(_UNREAD_BYTES), _LONGEST_REST_S)
            if rest_s > 0:
                time.sleep(rest_s)

    def end(self) -> None:
        if self._capture:
            self._capture.end()

    def last_complaint(self) -> str:
        text = (self._errors + os.read(self._errors_fd, READ_BYTES)).decode(errors="replace")
        return text.strip().rpartition("\n")[2]

    def _complain(self, data: bytes) -> None:
        if not data:
            self._poller.unregister(self._errors_fd)
        if microphone.OVERFLOW in data:
            self._feed.notice(f"{self._feed.name}: the device overflowed and lost some audio")
        self._errors = (self._errors + data.replace(microphone.OVERFLOW, b""))[-4096:]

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
                sample_format="f32be",
                fold_twins=self._fold_twins,
            )
        self.last_audio, self.flowing = time.monotonic(), True
        self._feed.report("listening")
        self._capture.push(data)


def microphone_source(
    name: str,
    *,
    rate_hz: int | None,
    model_rate_hz: int,
    channels: int | None,
    is_awake: Callable[[], bool],
) -> ProcessSource:
    """The microphone whose name holds the words of `name`; the default one if it is empty."""
    settings = [name, rate_hz or 0, model_rate_hz, channels or 0]
    command = [sys.executable, "-P", "-m", microphone.__name__, *map(str, settings)]
    return ProcessSource(
        command, reopen_after_s=3, is_awake=is_awake, fold_twins=not channels, is_steady=True
    )


def stream_source(url: str, *, is_awake: Callable[[], bool]) -> ProcessSource:
    if not shutil.which("ffmpeg"):
        raise HarkenError("network streams need ffmpeg: sudo apt-get install ffmpeg")
    parts = urlsplit(url)
    command = ["ffmpeg", "-nostdin", "-loglevel", "error", "-protocol_whitelist", _STREAM_PROTOCOLS]
    if parts.scheme.startswith("rtsp"):
        command += ["-rtsp_transport", "tcp"]  # UDP would lose audio without a sign
    command += ["-i", url, "-map", "0:a:0", "-codec:a", "pcm_f32be", "-f", "au", "pipe:1"]
    return ProcessSource(
        command,
        reopen_after_s=OPENING_PATIENCE_S,  # some streams come in segments of 10 s
        is_awake=is_awake,
        fold_twins=True,
        secrets=tuple(filter(None, (url, parts.password, parts.query))),
    )
