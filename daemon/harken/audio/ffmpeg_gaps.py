"""Learn from ffmpeg where a file's time stamps jump, which shows audio that was lost."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise

from harken.audio.pieces import Piece

_MIN_GAP_S = 0.1  # less is taken for jitter, or for the drift of a clock
_MAX_GAP_S = 86_400
# In formats whose stamps may start again, such as stream segments, a longer jump is a new start.
MAX_STREAM_GAP_S = 600
_NEW_FILTER = -1
_NUMBER = re.compile(rb"-?\d+\.\d+\s*")


def gap_filter(*, has_jumped: bool) -> str:
    """A filter that changes nothing, and logs two numbers for each gap: its place and its length.

    Variable 0 counts samples, 1 is the stamp that their start would have, and 2 is how late this
    frame is. Stamps that run early are remembered for up to a second, since bursts come late next.
    """
    at_error_level = 16
    steps = [
        f"if(not(N),print({_NEW_FILTER},{at_error_level});st(1,{0 if has_jumped else 'T'}))",
        "st(2,T-ld(1)-ld(0)/SR)",
        f"if(between(ld(2),{_MIN_GAP_S},{_MAX_GAP_S}),"
        f"print(ld(0)/SR,{at_error_level});print(ld(2),{at_error_level}))",
        "if(gt(ld(2),0)+lt(ld(2),-1),st(1,ld(1)+ld(2)))",
        "st(0,ld(0)+NB_SAMPLES)",
        "PTS",
    ]
    return f"asetpts='{';'.join(steps)}'"


class Gaps:
    """The gaps that one run of ffmpeg has logged, in samples of the recording."""

    def __init__(self, rate_hz: int, frames: Sequence[Piece], *, first_sample: int = 0) -> None:
        """A file without time stamps gives its runs of `frames`, and then those tell the gaps."""
        self.spans = [
            range(round(before.end_s * rate_hz), round(after.start_s * rate_hz))
            for before, after in pairwise(frames)
            if after.follows_loss
        ]
        self._has_stamps = not self.spans
        self.complaints: set[bytes] = set()  # the rest of its log
        self._rate_hz, self._first_sample = rate_hz, first_sample
        self._n_lost = self._n_filters = 0
        self._unfinished_line = b""
        self._place_s: float | None = None

    def read_log(self, text: bytes) -> None:
        *lines, self._unfinished_line = (self._unfinished_line + text).split(b"\n")
        for line in lines:
            if not _NUMBER.fullmatch(line):
                self.complaints.add(line)
            elif float(line) == _NEW_FILTER:
                self._n_filters += 1
            elif self._place_s is None:
                self._place_s = float(line)
            elif self._has_stamps:
                self._add(self._place_s, length_s=float(line))
                self._place_s = None

    def next_from(self, sample: int) -> range | None:
        """The gap that holds this sample, or else the first after it."""
        index = bisect_right(self.spans, sample, key=lambda span: span.stop)
        return self.spans[index] if index < len(self.spans) else None

    def n_lost_before(self, sample: int) -> int:
        return sum(
            min(span.stop, sample) - span.start for span in self.spans if span.start < sample
        )

    def _add(self, place_s: float, *, length_s: float) -> None:
        if self._n_filters > 1:  # a change of format made the filter count anew, from where unknown
            self.complaints.add(b"a gap at an unknown place")
            return
        start = self._first_sample + round(place_s * self._rate_hz) + self._n_lost
        self.spans.append(range(start, start + round(length_s * self._rate_hz)))
        self._n_lost += len(self.spans[-1])
