"""The bounded queue between one source's thread and the pipeline."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from harken.arrays import Floats
from harken.audio.fingerprint import Fingerprint
from harken.audio.recording import Recording
from harken.messages import SourceState

# A live source may run this far ahead of the pipeline before its oldest audio is dropped.
MAX_LIVE_BACKLOG_S = 30.0
MAX_LIVE_BACKLOG_BYTES = 32 << 20
_FILE_BACKLOG_BYTES = 1 << 20

log = logging.getLogger(__name__)


@dataclass(slots=True)
class Block:
    recording: Recording
    first_sample: int
    samples: Floats  # (samples, channels); never changed once queued
    arrived: float = field(default_factory=time.monotonic)

    @property
    def duration_s(self) -> float:
        return len(self.samples) / self.recording.rate_hz

    @property
    def end_sample(self) -> int:
        return self.first_sample + len(self.samples)

    def age_s(self) -> float:
        return time.monotonic() - self.arrived


@dataclass(slots=True)
class Begin:
    """A file follows. `task` is for whoever takes it from the feed."""

    task: Any


@dataclass(slots=True)
class End:
    """A recording is over. It is not `complete` if the daemon stopped before its end.

    A file has the `fingerprint` of what could be read, which is not `whole` if it is damaged.
    """

    recording: Recording
    complete: bool = True
    fingerprint: Fingerprint | None = None
    whole: bool = True


Item = Begin | Block | End


class Source(Protocol):
    """`run` fills the feed until the audio ends or `feed.stop` is set."""

    live: bool  # whether audio is lost unless it is taken at once

    def run(self, feed: "Feed") -> None: ...


class Feed:
    """With live audio a full feed drops its oldest blocks; otherwise it makes the source wait.

    `on_due` is called once whenever there is enough to be worth waking the pipeline for.
    """

    def __init__(
        self,
        name: str,
        *,
        live: bool,
        stop: threading.Event,
        on_due: Callable[[], None],
        congested: Callable[[], bool] = lambda: False,
    ) -> None:
        self.name = name
        self.stop = stop
        self.state: SourceState = "starting"
        self.problem: str | None = None
        self.notices: deque[str] = deque(maxlen=8)
        self.dropped_s = 0.0
        self.n_failures = 0
        self.wanted_s = 0.0  # set by the pipeline: less audio than this brings no result
        self.constant_s = 0.0  # set by the pipeline: how long the samples have not changed
        self.next_report_due = time.monotonic()  # when the source should report or deliver again
        self.folder_problem: str | None = None  # it lasts while the folder's other files are read
        self.newest_file_problem: str | None = None
        self._newest_file_ns = 0
        self._noticed_once: set[str] = set()
        self._live = live
        self._on_due = on_due
        self._congested = congested
        self._items: deque[Item] = deque()
        self.queued_s = 0.0
        self._queued_bytes = 0
        self._due = False
        self._room = threading.Condition(threading.Lock())

    def report(self, state: SourceState, problem: str | None = None, *, for_s: float = 0) -> None:
        """Set the source's state. The next report is due in `for_s`, or the source counts as stuck.

        Only changes are logged, so retries cannot flood the log.
        """
        self.next_report_due = time.monotonic() + for_s
        problem = problem or self.folder_problem
        if problem and problem != self.problem:
            log.warning("%s: %s", self.name, problem)
        elif state == "listening" and self.problem and not problem:
            log.info("%s: audio is arriving again", self.name)
        self.state, self.problem = state, problem

    def notice(self, text: str, *, once: bool = False) -> None:
        """Tell the log and the next status of something that happened; with `once`, never again."""
        if text in self._noticed_once:
            return
        if once:
            self._noticed_once.add(text)
        log.warning("%s", text)
        self.notices.append(text)

    def fail(self, text: str) -> None:
        """Report audio that will not be analysed; the daemon's exit status will say so."""
        self.n_failures += 1
        self.notice(text)

    def note_file(self, arrived_ns: int, problem: str | None) -> None:
        """Say why a file gave no signal, or None if it gave one. The newest file counts.

        `arrived_ns` is 0 outside a watched folder, where one bad file says nothing of a recorder.
        """
        with self._room:
            if arrived_ns and arrived_ns >= self._newest_file_ns:
                self._newest_file_ns = arrived_ns
                self.newest_file_problem = problem and f"the newest file gave no signal: {problem}"

    def missing_s(self) -> float:
        """How much more audio the pipeline needs for its next result."""
        return self.wanted_s - self.queued_s

    def lag_s(self) -> float:
        """How long the pipeline has left a due block waiting."""
        with self._room:
            oldest = self._oldest_block() if self._due else None
        return max(0.0, oldest.age_s() - self.wanted_s) if oldest else 0.0

    def is_empty(self) -> bool:
        return not self._items

    def put(self, item: Item) -> None:
        with self._room:
            while not self._live and self._must_wait() and not self.stop.is_set():
                self._room.wait(0.05)
            self._items.append(item)
            if isinstance(item, Block):
                self._count(item, 1)
            while self._live and self._overfull() and (oldest := self._oldest_block()):
                del self._items[next(i for i, each in enumerate(self._items) if each is oldest)]
                self._count(oldest, -1)
                self.dropped_s += oldest.duration_s
            if not self._due and (isinstance(item, End) or self.missing_s() <= 0):
                self._due = True
                self._on_due()

    def take(self) -> list[Item]:
        """Empty the feed. Live blocks that follow on from each other come back as one."""
        with self._room:
            items, self._items = self._items, deque()
            self.queued_s, self._queued_bytes, self._due = 0.0, 0, False
            self._room.notify()
        runs: list[list[Block] | Begin | End] = []
        for item in items:
            if not isinstance(item, Block):
                runs.append(item)
            elif runs and isinstance(run := runs[-1], list) and self._joins(run[-1], item):
                run.append(item)
            else:
                runs.append([item])
        return [_joined(run) if isinstance(run, list) else run for run in runs]

    def _joins(self, before: Block, after: Block) -> bool:
        # Large blocks of files stay as they were read, so that reruns agree to the bit.
        small = self._live or before.duration_s < 1
        same = before.recording is after.recording and before.end_sample == after.first_sample
        return small and same

    def _must_wait(self) -> bool:
        full = self._due and self._queued_bytes >= _FILE_BACKLOG_BYTES
        return full or self._congested()

    def _overfull(self) -> bool:
        return self.queued_s > MAX_LIVE_BACKLOG_S or self._queued_bytes > MAX_LIVE_BACKLOG_BYTES

    def _oldest_block(self) -> Block | None:
        return next((item for item in self._items if isinstance(item, Block)), None)

    def _count(self, block: Block, sign: int) -> None:
        self.queued_s += sign * block.duration_s
        self._queued_bytes += sign * block.samples.nbytes


def _joined(blocks: list[Block]) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    samples = np.concatenate([block.samples for block in blocks])
    return Block(blocks[0].recording, blocks[0].first_sample, samples, blocks[-1].arrived)
