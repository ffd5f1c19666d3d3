"""The scores of one window, as a store keeps them."""

import zlib
from collections.abc import Iterable, Sequence
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple, Self

import msgspec
import numpy as np

from harken.arrays import Doubles, Floats, Integers

# Lower scores are not kept, unless a threshold is lower still.
SCORE_FLOOR = 0.05
_CLASS_TYPE, _SCORE_TYPE = np.dtype("<u4"), np.dtype("<f4")
_CHANNEL_TYPE, _TIME_TYPE = np.dtype("<u2"), np.dtype("<f8")


class WindowScores(msgspec.Struct, tag="scores", tag_field="type", gc=False):
    """The scores that reach the floor, with their classes as indices into the reported classes.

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


class _Packed(msgspec.Struct):
    """A row of the store's `scores`: an array's bytes for each field of its windows."""

    channels: bytes = msgspec.field(name="h")
    starts_s: bytes = msgspec.field(name="b")
    ends_s: bytes = msgspec.field(name="e")
    n_scores: bytes = msgspec.field(name="n")
    classes: bytes = msgspec.field(name="c")
    scores: bytes = msgspec.field(name="s")

    @classmethod
    def of(cls, windows: Sequence[WindowScores]) -> Self:
        n_scores = [len(each.scores) // _SCORE_TYPE.itemsize for each in windows]
        return cls(
            np.array([each.channel for each in windows], _CHANNEL_TYPE).tobytes(),
            np.array([each.start_s for each in windows], _TIME_TYPE).tobytes(),
            np.array([each.end_s for each in windows], _TIME_TYPE).tobytes(),
            np.array(n_scores, _CLASS_TYPE).tobytes(),
            b"".join(each.classes for each in windows),
            b"".join(each.scores for each in windows),
        )


# Store format 2 packed a list of windows, and the upgrade leaves those rows as they are.
_decode = msgspec.msgpack.Decoder(_Packed | list[tuple[int, float, float, bytes, bytes]]).decode


def _unpack(content: bytes) -> _Packed:
    found = _decode(zlib.decompress(content))
    return _Packed.of([WindowScores(*each) for each in found]) if isinstance(found, list) else found


class WindowColumns(NamedTuple):
    """The windows of many packed rows, and all their scores in one array."""

    channels: Integers
    starts_s: Doubles
    ends_s: Doubles
    classes: Integers
    scores: Floats
    score_ends: Integers  # for each window, where its scores stop
    window_ends: Integers  # for each row, where its windows stop

    @classmethod
    def unpack(cls, contents: Iterable[bytes]) -> Self:
        rows = list(map(_unpack, contents))

        def column(name: str, kind: np.dtype) -> np.ndarray:
            return np.frombuffer(b"".join(map(attrgetter(name), rows)), kind)

        return cls(
            column("channels", _CHANNEL_TYPE),
            column("starts_s", _TIME_TYPE),
            column("ends_s", _TIME_TYPE),
            column("classes", _CLASS_TYPE),
            column("scores", _SCORE_TYPE),
            column("n_scores", _CLASS_TYPE).cumsum(dtype=np.int64),
            np.cumsum([len(each.channels) // _CHANNEL_TYPE.itemsize for each in rows]),
        )


def pack_windows(windows: Sequence[WindowScores]) -> bytes:
    return zlib.compress(msgspec.msgpack.encode(_Packed.of(windows)), 1)


def unpack_windows(content: bytes) -> list[WindowScores]:
    found = WindowColumns.unpack([content])
    spans = zip(
        found.channels.tolist(), found.starts_s.tolist(), found.ends_s.tolist(), strict=True
    )
    own = (slice(*each) for each in pairwise([0, *found.score_ends.tolist()]))
    return [
        WindowScores(*span, found.classes[at].tobytes(), found.scores[at].tobytes())
        for span, at in zip(spans, own, strict=True)
    ]
