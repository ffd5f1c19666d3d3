"""Network streams, decoded by ffmpeg."""

import shutil
import time
from collections.abc import Callable
from pathlib import Path

from harken.audio.ffmpeg import FFMPEG_ADVICE
from harken.audio.sources.feed import Feed
from harken.audio.sources.process import (
    OPENING_PATIENCE_S,
    STALLED_AFTER_S,
    ChildReader,
    ProcessSource,
)
from harken.audio.sources.replay import ReplayFilter, ServedFile
from harken.errors import AudioError, HarkenError
from harken.stream_address import StreamAddress

LONGEST_FILE_RETRY_S = 600.0
_PROTOCOLS = "pipe,http,https,rtsp,rtsps,rtp,srtp,tcp,udp,tls,crypto"
# Any user can read a command line, so the URL goes to ffmpeg as a playlist on its standard input.
_COMMAND = [
    *("ffmpeg", "-nostdin", "-loglevel", "error", "-protocol_whitelist", _PROTOCOLS),
    *("-f", "concat", "-safe", "0", "-i", "pipe:0"),
    *("-map", "0:a:0", "-codec:a", "pcm_f32be", "-f", "au", "pipe:1"),
]
_RTSP_OVER_TCP = "option rtsp_transport tcp\n"  # UDP would lose audio without a sign
_RTSP_AUDIO_ONLY = "option allowed_media_types audio\n"
# Audio that is ahead of the clock waits in the network while the pipeline has this much to do.
_MAX_EARLY_BACKLOG_S = 5.0
_ANALYSED = "the address serves a file, which has been analysed"


class StreamSource(ProcessSource):
    """`memory` is a file in which to note how much of a finite file has been heard."""

    def __init__(self, url: str, *, is_awake: Callable[[], bool], memory: Path | None) -> None:
        self._address = StreamAddress.parse(url)
        if not shutil.which("ffmpeg"):
            raise HarkenError(f"network streams need ffmpeg: {FFMPEG_ADVICE}")
        # Some streams come in segments of 10 s.
        super().__init__(_COMMAND, reopen_after_s=OPENING_PATIENCE_S, is_awake=is_awake)
        self._served = ServedFile(memory) if self._address.scheme.startswith("http") else None

    def _listen(self, feed: Feed) -> None:
        for playlist in self._playlists():
            reader = _StreamReader(feed, self._served)
            complaint = self._run_child(reader, feed, standard_input=playlist.encode())
            # Cameras lock an account after a few wrong passwords.
            if reader.flowing or feed.stop.is_set() or "Unauthorized" in (complaint or ""):
                break
        if complaint is None:
            return
        if self._served and reader.was_only_a_replay:
            feed.report("stalled", _ANALYSED)
            feed.stop.wait(min(self._served.duration_s / 2, LONGEST_FILE_RETRY_S))
        elif "unknown keyword 'option'" in complaint:
            raise HarkenError("RTSP needs ffmpeg 5 or later")
        else:
            last_line = complaint.rpartition("\n")[2].removeprefix("pipe:0: ")
            raise AudioError(self._address.redact(last_line))

    def _playlists(self) -> list[str]:
        """The ways to open the stream, best first. A few cameras send no audio without video."""
        quoted_url = self._address.url.replace("'", r"'\''")
        entry = f"file '{quoted_url}'\n"
        if self._address.scheme.startswith("rtsp"):
            return [entry + _RTSP_OVER_TCP + _RTSP_AUDIO_ONLY, entry + _RTSP_OVER_TCP]
        return [entry]


class _StreamReader(ChildReader):
    """Passes over audio that was heard before, and holds back audio that comes too fast."""

    def __init__(self, feed: Feed, served: ServedFile | None) -> None:
        super().__init__(feed, merge_equal_sides=True)
        self._served = served
        self._filter: ReplayFilter | None = None
        self._started = time.monotonic()
        self._held_back_s = 0.0
        self._received_s = 0.0

    @property
    def was_only_a_replay(self) -> bool:
        return bool(self._filter and not self._filter.has_new_audio)

    def pause(self) -> None:
        while (
            self._received_s > time.monotonic() - self._started
            and self._feed.missing_s() < -_MAX_EARLY_BACKLOG_S
            and not self._feed.stop.is_set()
        ):
            paused_since = time.monotonic()
            self._feed.stop.wait(0.01)
            self.last_audio = time.monotonic()
            self._held_back_s += self.last_audio - paused_since

    def end(self, *, is_complete: bool) -> None:
        if self._filter and is_complete:
            self._pass_on(self._filter, b"", is_last=True)
        if self._filter:
            self._filter.save()
        super().end(is_complete=is_complete)

    def _take_samples(self, data: bytes) -> None:
        assert self._capture
        bytes_per_s = self._capture.bytes_per_s
        self._received_s += len(data) / bytes_per_s
        if self._served is None:
            super()._take_samples(data)
            return
        self._filter = self._filter or ReplayFilter(self._served, bytes_per_s=bytes_per_s)
        self._pass_on(self._filter, data)

    def _pass_on(self, replays: ReplayFilter, data: bytes, *, is_last: bool = False) -> None:
        elapsed_s = time.monotonic() - self._started - self._held_back_s
        if new := replays.push(data, elapsed_s=elapsed_s, is_last=is_last):
            super()._take_samples(new)
        elif elapsed_s > STALLED_AFTER_S and not replays.has_new_audio:
            self._feed.report("stalled", _ANALYSED)
