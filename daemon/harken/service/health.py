"""A source's state for the status. It is `listening` only if its recent audio held a signal."""

import logging
import math
import time

from harken.audio.signal_meter import NO_SIGNAL_AFTER_S, SignalMeter
from harken.audio.sources.feed import Feed
from harken.messages import SourceState

# How long a source still counts as listening after the audio for its next result was due.
_EVIDENCE_LASTS_S = 5.0
# Recognising a long file can take a while, and a source that knows it is stalled says so sooner.
STALLED_AFTER_S = 30.0
_CONSTANT = "the samples do not change; is the input muted?"

log = logging.getLogger(__name__)


class SourceHealth:
    """It lasts across captures and files, so reopening a dead input does not hide the fault."""

    def __init__(self, feed: Feed) -> None:
        self.refusal: str | None = None  # why the model cannot use the present recording
        self._feed = feed
        self._last_audio = self._last_signal = -math.inf
        self._constant_s = 0.0
        self._dead_channels: list[int] = []
        self._logged: SourceState | None = None

    def hear(self, meter: SignalMeter, *, duration_s: float, has_signal: bool) -> None:
        """Note a block that `meter` has just measured."""
        self._last_audio = time.monotonic()
        if has_signal:
            self._last_signal, self._constant_s = self._last_audio, min(meter.constant_s)
        else:
            self._constant_s += duration_s
        self._dead_channels = meter.dead_channels()

    def end_file(self) -> None:
        """A quiet end of one file says nothing of the next."""
        self._constant_s = 0.0

    def state(self) -> tuple[SourceState, str | None]:
        """The state and problem for a status. A problem found here is logged when it begins."""
        feed = self._feed
        if feed.state not in ("starting", "listening", "waiting"):
            return feed.state, feed.problem
        state, problem = self._by_evidence()
        if problem and state != self._logged:
            self._logged = state
            log.warning("%s: %s", feed.name, problem)
        elif self._logged and not problem and state != "starting":
            self._logged = None
            log.info("%s: the signal is back", feed.name)
        # A watched folder's own problem, such as a file to convert, must not hide a dead recorder.
        return state, "; ".join(filter(None, [problem, feed.problem])) or None

    def _by_evidence(self) -> tuple[SourceState, str | None]:
        feed, now = self._feed, time.monotonic()
        is_open = feed.state == "listening"
        if is_open and self.refusal:
            return "no_signal", self.refusal
        if is_open and self._constant_s >= NO_SIGNAL_AFTER_S:
            return "no_signal", feed.newest_file_problem or _CONSTANT
        if is_open and now - self._last_signal < feed.wanted_s + _EVIDENCE_LASTS_S:
            channels = ", ".join(map(str, self._dead_channels))
            return "listening", f"no signal on channel {channels}" if channels else None
        if now - max(self._last_audio, feed.next_report_due) >= STALLED_AFTER_S + feed.wanted_s:
            return "stalled", f"nothing has been read for {STALLED_AFTER_S:g} s"
        if feed.newest_file_problem:
            return "no_signal", feed.newest_file_problem
        return "starting" if is_open else feed.state, None
