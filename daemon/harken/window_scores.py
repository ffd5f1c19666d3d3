"""The scores of one window, as a store keeps them."""

import zlib
from collections.abc import Sequence
from typing import Self

import msgspec
import numpy as np

from harken.arrays import Floats

# Lower scores are not kept, unless a threshold is lower still.
SCORE_FLOOR = 0.05
_CLASS_TYPE, _SCORE_TYPE = np.dtype("<u4"), np.dtype("<f4")


class WindowScores(msgspec.Struct, tag="scores", tag_field="type", gc=False):
    """The classes that reach the floor, as places in the list of reported classes.

    `sketch` is one `harken.pipeline.sketches.RECORD`, which the store keeps apart for searches.
    """

    channel: int
    start_s: float
    end_s: float
    classes: bytes
    scores: bytes
    sketch: bytes = b""

    @classmethod
    def of(cls, channel: int, start_s: float, end_s: float, scores: Floats, floor: float) -> Self:
        kept = (scores >= np.float32(floor)).nonzero()[0]
        arrays = kept.astype(_CLASS_TYPE), scores[kept].astype(_SCORE_TYPE)
        return cls(channel, start_s, end_s, *(each.tobytes() for each in arrays))

    def all_scores(self, n_classes: int) -> Floats:
        """With zeros for the classes under the floor."""
        scores = np.zeros(n_classes, np.float32)
        scores[np.frombuffer(self.classes, _CLASS_TYPE)] = np.frombuffer(self.scores, _SCORE_TYPE)
        return scores


def pack_windows(windows: Sequence[WindowScores]) -> bytes:
    rows = [(each.channel, each.start_s, each.end_s, each.classes, each.scores) for each in windows]
    return zlib.compress(msgspec.msgpack.encode(rows), 1)


def unpack_windows(content: bytes) -> list[WindowScores]:
    return [WindowScores(*each) for each in msgspec.msgpack.decode(zlib.decompress(content))]
