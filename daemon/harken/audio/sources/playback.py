"""Audio that already exists, played as fast as the pipeline takes it or at its own pace."""

import itertools
import time
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Protocol

from harken.arrays import Floats
from harken.audio import soundscape
from harken.audio.files import BLOCK_SAMPLES, AudioFile
from harken.audio.fingerprint import Fingerprinter
from harken.audio.recording import Recording
from harken.audio.sources.feed import Block, End, Feed
from harken.audio.start_time import time_warning
from harken.errors import AudioError

_MIN_PACED_S = 0.005
_MAX_PACED_S = 0.5

TimedBlock = tuple[int, Floats]


class Player(Protocol):
    """Feeds the files that still need it."""

    def play(self, paths: Iterable[Path], feed: Feed) -> None: ...


class FileSource:
    live = False

    def __init__(self, files: list[Path], player: Player, *, problems: list[str]) -> None:
        """`problems` are about audio among the files that cannot be read at all."""
        self._files = files
        self._problems = problems
        self._player = player

    def run(self, feed: Feed) -> None:
        for problem in self._problems:
            feed.fail(problem)
        self._player.play(self._files, feed)


class DemoSource:
    """An endless synthetic soundscape."""

    live = False

    def run(self, feed: Feed) -> None:
        recording = Recording(
            source=feed.name,
            rate_hz=soundscape.RATE_HZ,
            start_time=datetime.now(UTC),
            time_source="clock",
        )
        feed.report("listening")
        scenes = zip(itertools.count(0, soundscape.SCENE_SAMPLES), soundscape.synthesise())
        _play(recording, _paced(scenes, recording, feed), feed)
        feed.put(End(recording))


def arrived_ns(path: Path) -> int:
    """When a file came to be as it is here. Unlike its modification time, no copy inherits this."""
    try:
        return path.stat().st_ctime_ns
    except OSError:
        return time.time_ns()


def play_file(path: Path, recording: Recording, feed: Feed, *, realtime: bool) -> End:
    """Feed one file, but not its end. A bad one is reported, and what can be read is fed."""
    fingerprinter, whole = Fingerprinter(recording.rate_hz), True

    def read(audio: AudioFile) -> Iterator[TimedBlock]:
        for first_sample, block in audio.timed_blocks(audio.rate_hz if realtime else BLOCK_SAMPLES):
            fingerprinter.push(first_sample, block)
            fingerprinter.first_lost = audio.first_lost
            yield first_sample, block[:, : recording.channels]

    try:
        with AudioFile(path, rate_hz=recording.rate_hz) as audio:
            if warning := time_warning(recording.time_source):
                feed.notice(f"{feed.name}: {warning}", once=True)
            _play(
                recording, _paced(read(audio), recording, feed) if realtime else read(audio), feed
            )
            for note in audio.notes:
                feed.notice(f"{recording.file}: {note}")
    except AudioError as error:
        feed.fail(str(error))
        whole = False
    return End(recording, not feed.stop.is_set(), fingerprinter.finish(), whole)


def _play(recording: Recording, blocks: Iterable[TimedBlock], feed: Feed) -> None:
    for first_sample, samples in blocks:
        if feed.stop.is_set():
            return
        feed.put(Block(recording, first_sample, samples))


def _paced(blocks: Iterable[TimedBlock], recording: Recording, feed: Feed) -> Iterator[TimedBlock]:
    """Release each piece when its last sample is due, cutting pieces where a hop completes."""
    due = time.monotonic()
    for first_sample, block in blocks:
        while len(block):
            missing_s = feed.missing_s()
            piece_s = min(max(missing_s, _MIN_PACED_S), _MAX_PACED_S) if missing_s > 0 else 0.25
            n_samples = int(piece_s * recording.rate_hz) + 1
            piece, block = block[:n_samples], block[n_samples:]
            due += len(piece) / recording.rate_hz
            time.sleep(max(0.0, due - time.monotonic()))
            yield first_sample, piece
            first_sample += len(piece)
