"""Decode with ffmpeg what libsndfile cannot: phone recordings, videos, damaged Ogg."""

import functools
import json
import os
import re
import shutil
import subprocess
import tempfile
import threading
import weakref
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from fractions import Fraction
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from harken.arrays import Floats
from harken.audio.ffmpeg_gaps import MAX_STREAM_GAP_S, Gaps, gap_filter
from harken.audio.file_bytes import cache_key
from harken.audio.flaws import (
    AUDIO_LOST,
    CUT_SHORT,
    DAMAGED_AT,
    NEVER_COMPLETED,
    OTHER_TRACKS,
    PARTS_SKIPPED,
    UNKNOWN_LENGTH,
)
from harken.audio.frame_headers import AAC_FRAME_SAMPLES
from harken.audio.joined_containers import container_end, has_more_after, is_joined
from harken.audio.ogg import ogg_runs
from harken.audio.pieces import Piece
from harken.errors import AudioError

FFMPEG_ADVICE = (
    "install ffmpeg (sudo apt-get install ffmpeg; on macOS, brew install ffmpeg; "
    "on Windows, winget install ffmpeg)"
)
# A file may be a playlist, and must not make ffmpeg open the addresses in it.
_FILE_ONLY = ("-protocol_whitelist", "file")
_INPUT_OPTIONS = ("-v", "repeat+error", "-probesize", "64M")
_PROBED = (
    "stream=sample_rate,channels,start_time,duration,nb_frames,time_base,codec_name"
    ":format=format_name,start_time:format_tags"
)
_PROBE_TIMEOUT_S = 120
_BARE_FRAMES = ("mp3", "aac", "ac3", "eac3")  # as ffprobe names them
_MAX_AAC_PADDING_SAMPLES = 4 * AAC_FRAME_SAMPLES
# Within the first seconds there is no seeking. A seek lands early, so that the decoder can settle.
_MIN_JUMP_S, _PREROLL_S = 20, 1
_MAX_SPAN_S = 90  # longer than a clip with its context
_MAX_COPY_BYTES = 1 << 31
# A decoder finds a frame or two of "audio" in any long run of random bytes.
_MIN_SALVAGED_S = 1.0
_MAX_SHORTFALL_S = 0.5
# These state their exact length, and ffmpeg stops at a hole in them without a word.
_LOSSLESS_CONTAINERS = ("wv", "ape", "tta", "tak")
_MAX_OGG_RUNS = 50  # so that the command stays short
_SKIPPED_SAMPLES = 1 << 16  # at a time
# ffmpeg's complaint about time stamps that go back, which loses no audio.
_HARMLESS = re.compile(rb"monotonic")


class _Track(NamedTuple):
    rate_hz: int
    channels: int
    container: str
    has_others: bool
    indexed_s: float  # its length by the file's index or header; 0 where ffprobe only estimates it
    has_even_frames: bool  # so that a time stamp tells a sample's number
    delay_s: float  # by which a video's sound starts after its picture
    tags: dict[str, str]


def has_ffmpeg() -> bool:
    return bool(shutil.which("ffmpeg") and shutil.which("ffprobe"))


class FfmpegDecoder:
    """The first sound track of a file, at the rate and with the channels that it starts with."""

    n_samples = UNKNOWN_LENGTH

    def __init__(
        self, path: Path, *, find_frames: Callable[[], Sequence[Piece]], is_undercounted: bool
    ) -> None:
        """`find_frames` is called for audio of bare frames, which have no time stamps.

        `is_undercounted` is for a WAV file that holds more audio than its header says.
        """
        self._path = path
        self._identity = cache_key(path)
        track, options = _find_track(path, self._identity)
        self._track = track
        self._sample_bytes = 4 * track.channels
        self._copy: _DecodedCopy | None = None
        self.rate_hz, self.channels = track.rate_hz, track.channels
        self.comment, self.date = track.tags.get("comment", ""), track.tags.get("date", "")
        self.notes = [OTHER_TRACKS] * track.has_others + [NEVER_COMPLETED] * is_undercounted
        runs = ogg_runs(*self._identity) if track.container == "ogg" else ()
        self._has_holes = len(runs) > 1
        self._stops_at_hole = self._has_holes and not _across_holes(path, runs)
        self._input = ("-ignore_length", "1", *options) if is_undercounted else options
        self._child: tuple[subprocess.Popen[bytes], IO[bytes]] | None = None
        self._resources = ExitStack()
        self._position = 0
        self._frames = find_frames() if track.container in _BARE_FRAMES else ()
        self._gaps = Gaps(self.rate_hz, self._frames)
        self._held = np.empty((0, self.channels), np.float32)  # decoded, but past a gap
        self.first_lost: int | None = None

    def seek(self, sample: int) -> None:
        """Time stamps may have gaps or start again, so only evenly framed AAC seeks by them.

        Other audio is decoded from its start, into a copy that later seeks can use too.
        """
        if sample <= _MIN_JUMP_S * self.rate_hz:
            self._decode_up_to(sample)
        elif self._track.has_even_frames:
            self._decode_up_to(sample, from_s=sample // self.rate_hz - _PREROLL_S)
        else:
            self._copy = _decoded_copy(tuple(self._command()), os.getpid(), *self._identity)
            self._copy.extend_to((sample + _MAX_SPAN_S * self.rate_hz) * self._sample_bytes)
            self._gaps.read_log(self._copy.log)
            self._position = sample

    def read(self, n_samples: int) -> Floats:
        if not len(self._held):
            self._held = self._decode(n_samples)
        if gap := self._gaps.next_from(self._position):
            n_samples = max(0, min(n_samples, gap.start - self._position))
        block, self._held = self._held[:n_samples], self._held[n_samples:]
        self._position += len(block)
        return block

    def resume(self) -> int | None:
        if not (len(self._held) and (gap := self._gaps.next_from(self._position))):
            return None
        if self.first_lost is None:
            self.first_lost = gap.start
            self.notes.append(AUDIO_LOST)
        self._position = gap.stop
        return gap.stop

    def problem_at_end(self, position: int) -> str | None:
        assert self._child
        process, log = self._child
        has_failed = process.wait() != 0
        self._gaps.read_log(log.read())
        has_skipped = self._has_holes or not all(map(_HARMLESS.search, self._gaps.complaints))
        heard_s = self._position / self.rate_hz
        is_short = heard_s < self._track.indexed_s - _MAX_SHORTFALL_S
        has_failed |= self._stops_at_hole
        has_failed |= is_short and self._track.container in _LOSSLESS_CONTAINERS
        if has_failed or (has_skipped and heard_s < _MIN_SALVAGED_S):
            return DAMAGED_AT
        if is_joined(self._path, self._track.container):
            return "only {time} could be read, since another file follows inside it; split it there"
        if is_short:
            self.notes.append(CUT_SHORT)
        elif (has_skipped and not self._gaps.spans) or self._has_unread_bytes():
            self.notes.append(PARTS_SKIPPED)
        return None

    def close(self) -> None:
        self._resources.close()

    def _has_unread_bytes(self) -> bool:
        if not self._frames:
            end = container_end(self._path)
            return end is not None and has_more_after(self._path, end)
        # ffmpeg passes over MPEG frames of another kind than the first, without a word.
        last = self._frames[-1]
        is_short = self._position / self.rate_hz < last.end_s - _MAX_SHORTFALL_S
        return is_short or has_more_after(self._path, last.stop_byte)

    def _decode(self, n_samples: int) -> Floats:
        """The next samples, with no regard to gaps. Any gap among them is then known."""
        block = np.empty((n_samples, self.channels), "<f4")
        buffer = block.data.cast("B")
        if self._copy:
            n_stored = self._position - self._gaps.n_lost_before(self._position)
            n_bytes = self._copy.read_into(buffer, n_stored * self._sample_bytes)
            if n_bytes >= self._sample_bytes:
                return block[: n_bytes // self._sample_bytes]
            self._decode_up_to(self._position)
            if len(self._held):
                return self._held
        assert self._child
        process, log = self._child
        n_bytes = process.stdout.readinto(buffer)  # type: ignore[union-attr]
        self._gaps.read_log(log.read())
        return block[: n_bytes // self._sample_bytes]

    def _decode_up_to(self, sample: int, *, from_s: int = 0) -> None:
        self._start(from_s)
        while self._position < sample:
            if not len(self.read(min(_SKIPPED_SAMPLES, sample - self._position))):
                if self.resume() is None:
                    break
                self._position = min(self._position, sample)

    def _command(self, start_s: int = 0) -> list[str]:
        """All but the output."""
        jump = ("-ss", f"{start_s + self._track.delay_s:.6f}") if start_s else ()
        return [
            *("ffmpeg", "-nostdin", *_INPUT_OPTIONS, *jump),
            *("-dts_delta_threshold", str(MAX_STREAM_GAP_S), *self._input),
            *("-map", "0:a:0", "-af", gap_filter(has_jumped=start_s > 0), "-ar", str(self.rate_hz)),
            *("-ac", str(self.channels), "-f", "f32le", "-flush_packets", "0"),
        ]

    def _start(self, start_s: int) -> None:
        self.close()
        self._copy = None
        # A pipe that nobody reads would fill, and stop the decoding, so the log goes to a file.
        folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        log_path = Path(self._resources.enter_context(folder), "log")
        written_log = self._resources.enter_context(log_path.open("wb"))
        log = self._resources.enter_context(log_path.open("rb", buffering=0))
        folder.cleanup()  # at once where open files allow it, so that a kill leaves nothing behind
        process = self._resources.enter_context(
            # In a session of its own it misses Ctrl-C, which would pass for damage to the file.
            subprocess.Popen(
                [*self._command(start_s), "-"],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=written_log,
                start_new_session=True,
            )
        )
        self._resources.callback(process.kill)
        self._child, self._position = (process, log), start_s * self.rate_hz
        self._gaps = Gaps(self.rate_hz, self._frames, first_sample=self._position)


class _DecodedCopy:
    """The start of a file's audio in a nameless temporary file.

    Without it, each of a long file's clips would be decoded from the file's start.
    """

    def __init__(self, command: tuple[str, ...]) -> None:
        self.log = b""
        self._command = command
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._asked_bytes = 0
        self._lock = threading.Lock()

    def extend_to(self, n_bytes: int) -> None:
        """Decode it anew, to at least twice its length, so that the total cost stays linear."""
        with self._lock:
            limit = min(_MAX_COPY_BYTES, shutil.disk_usage(tempfile.gettempdir()).free // 4)
            if self._asked_bytes < n_bytes <= limit:
                n_asked = min(limit, max(n_bytes, 2 * self._asked_bytes))
                self._file.seek(0)
                run = subprocess.run(
                    [*self._command, "-fs", str(n_asked), "-"],
                    stdin=subprocess.DEVNULL,
                    stdout=self._file,
                    stderr=subprocess.PIPE,
                    check=False,  # what the copy lacks is decoded again, and any damage then shows
                )
                self.log, self._asked_bytes = run.stderr, n_asked

    def read_into(self, buffer: memoryview, position: int) -> int:
        with self._lock:
            self._file.seek(position)
            return self._file.readinto(buffer) or 0


@functools.lru_cache(maxsize=2)
def _decoded_copy(command: tuple[str, ...], *identity: object) -> _DecodedCopy:
    """`identity` has the process too, since a forked one would share the file's position."""
    return _DecodedCopy(command)


def _url(path: Path) -> str:
    """The prefix keeps a name with a colon or a leading dash from meaning anything else."""
    return f"file:{os.fspath(path)}"


def _find_track(path: Path, identity: tuple[Path, int, int]) -> tuple[_Track, tuple[str, ...]]:
    """A file's first sound track, and the options that open the file."""
    plain = (*_FILE_ONLY, "-i", _url(path))
    try:
        if (track := _probe(path, plain, *identity)).container != "ogg":
            return track, plain
    except AudioError:
        if not ogg_runs(*identity):  # Ogg fails too if it is padded, or has a hole near its start
            raise
    options = _across_holes(path, ogg_runs(*identity)) or plain
    return _probe(path, options, *identity), options


def _across_holes(path: Path, runs: Sequence[range]) -> tuple[str, ...]:
    """Options that show ffmpeg an Ogg file without its holes, if it has some and they can."""
    has_holes = any(run.start for run in runs)
    if not has_holes or len(runs) > _MAX_OGG_RUNS or "|" in _url(path):
        return ()
    parts = "|".join(f"subfile,,start,{run.start},end,{run.stop},,:{_url(path)}" for run in runs)
    return ("-protocol_whitelist", "file,concat,subfile", "-f", "ogg", "-i", f"concat:{parts}")


def _indexed_s(stream: dict[str, Any], container: str) -> float:
    if container == "avi":
        return float(int(stream.get("nb_frames", 0)) * Fraction(stream["time_base"]))
    is_stated = "mp4" in container or container in _LOSSLESS_CONTAINERS
    return float(stream.get("duration", 0)) if is_stated else 0


@functools.lru_cache(maxsize=1024)
def _probe(path: Path, options: tuple[str, ...], *identity: object) -> _Track:
    """Ask ffprobe for a file's first sound track. `identity` is its `cache_key`."""
    command = ["ffprobe", *_INPUT_OPTIONS, "-select_streams", "a", "-show_entries", _PROBED]
    found = {}
    with suppress(subprocess.SubprocessError):
        output = subprocess.check_output(
            [*command, "-of", "json", *options],
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=_PROBE_TIMEOUT_S,
        )
        found = json.loads(output.decode(errors="replace"))
    if found and not found.get("streams"):
        raise AudioError(f"{path}: it has no sound track")
    stream = found["streams"][0] if found else {}
    rate_hz, channels = int(stream.get("sample_rate", 0)), stream.get("channels", 0)
    if not (rate_hz and channels):
        raise AudioError(f"{path}: not audio, or too damaged to read")
    container = found["format"]["format_name"]
    indexed_s = _indexed_s(stream, container)
    spare_samples = int(stream.get("nb_frames", 0)) * AAC_FRAME_SAMPLES - indexed_s * rate_hz
    is_indexed_aac = "mp4" in container and indexed_s > 0 and stream.get("codec_name") == "aac"
    sound_start_s, file_start_s = (
        float(each.get("start_time", 0)) for each in (stream, found["format"])
    )
    return _Track(
        rate_hz,
        channels,
        container=container,
        has_others=len(found["streams"]) > 1,
        indexed_s=indexed_s,
        has_even_frames=is_indexed_aac and -1 < spare_samples < _MAX_AAC_PADDING_SAMPLES,
        delay_s=sound_start_s - file_start_s,
        tags={name.lower(): text for name, text in found["format"].get("tags", {}).items()},
    )
