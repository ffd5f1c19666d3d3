"""Audio that already exists, played as fast as the pipeline takes it or at its own pace."""

import itertools
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import UTC, datetime, tzinfo
from pathlib import Path

from harken.arrays import Floats
from harken.audio import soundscape
from harken.audio.files import AudioFile
from harken.audio.recording import Recording
from harken.audio.sources.feed import Block, End, Feed
from harken.audio.start_time import time_warning
from harken.errors import AudioError

_MIN_PACED_S = 0.005
_MAX_PACED_S = 0.5

TimedBlock = tuple[int, Floats]


class FileSource:
    live = False

    def __init__(self, files: list[Path], *, realtime: bool, timezone: tzinfo | None) -> None:
        self._files = files
        self._realtime = realtime
        self._timezone = timezone

    def run(self, feed: Feed) -> None:
        feed.report("listening")
        for path in self._files:
            if not feed.stop.is_set():
                play_file(path, feed, realtime=self._realtime, timezone=self._timezone)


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


def play_file(
    path: Path,
    feed: Feed,
    *,
    timezone: tzinfo | None,
    realtime: bool = False,
    revision: str | None = None,
) -> None:
    """Feed one file. A bad file is reported, and what could be read of it is analysed."""
    recording = Recording.of_file(path, source=feed.name, revision=revision)
    try:
        with AudioFile(path) as audio:
            recording = replace(audio.recording(feed.name, timezone=timezone), revision=revision)
            if warning := time_warning(recording.time_source):
                feed.notice(f"{feed.name}: {warning}", once=True)
            if audio.note:
                feed.notice(f"{recording.file}: {audio.note}")
            if realtime:
                _play(recording, _paced(audio.timed_blocks(audio.rate_hz), recording, feed), feed)
            else:
                _play(recording, audio.timed_blocks(), feed)
    except AudioError as error:
        feed.fail(str(error))
    feed.put(End(recording, complete=not feed.stop.is_set()))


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
