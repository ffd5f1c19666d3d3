"""All that the online CRP has learned, and the bytes that keep it across restarts."""

import zlib
from typing import Self

import msgspec
import numpy as np

from harken.clusters.components import Statistics
from harken.clusters.part import Mixture
from harken.errors import HarkenError
from harken.identity import array_bytes, array_from_bytes, digest_of, stable_form

STATE_VERSION = 1
RECENT_VECTORS = 2048


class StateError(HarkenError):
    """Saved clusters are damaged, or are not those of this model."""


class CRPState(msgspec.Struct, kw_only=True, eq=False):
    """Row `k` of the first four fields is one cluster."""

    clusters: Statistics
    numbers: np.ndarray  # ascending; a number is never used twice
    last_heard: np.ndarray  # as a value of n_heard
    unreviewed: np.ndarray  # vectors learned since the cluster was last tried for a split
    next_number: int
    n_heard: int
    n_learned: int  # the vectors heard after these are not yet in `clusters`
    # A ring: vector number n lies in row n % RECENT_VECTORS.
    recent: np.ndarray
    recent_numbers: np.ndarray

    @classmethod
    def initial(cls, mixture: Mixture) -> Self:
        n_clusters = len(mixture.clusters.count)
        return cls(
            clusters=mixture.clusters[np.arange(n_clusters)],
            numbers=np.arange(1, n_clusters + 1),
            last_heard=np.zeros(n_clusters, np.int64),
            unreviewed=np.zeros(n_clusters, np.int64),
            next_number=n_clusters + 1,
            n_heard=0,
            n_learned=0,
            recent=np.zeros((RECENT_VECTORS, mixture.n_dimensions), np.float32),
            recent_numbers=np.zeros(RECENT_VECTORS, np.int64),
        )

    def add(self, statistics: Statistics) -> int:
        """Append a cluster and return its number."""
        self.clusters = Statistics.concatenate([self.clusters, statistics[None]])
        self.numbers = np.append(self.numbers, self.next_number)
        self.last_heard = np.append(self.last_heard, self.n_heard)
        self.unreviewed = np.append(self.unreviewed, 0)
        self.next_number += 1
        return self.next_number - 1

    def remove(self, row: int) -> None:
        kept = np.arange(len(self.numbers)) != row
        self.clusters, self.numbers = self.clusters[kept], self.numbers[kept]
        self.last_heard, self.unreviewed = self.last_heard[kept], self.unreviewed[kept]


class _Envelope(msgspec.Struct):
    version: int
    mixture: str = ""
    checksum: int = 0
    memory: bytes = b""


def mixture_digest(mixture: Mixture) -> str:
    """Differs between any two mixtures, and so between the spaces that they were fitted in."""
    return digest_of(msgspec.msgpack.encode(stable_form(mixture), enc_hook=array_bytes))


def dump_state(memory: CRPState, mixture: Mixture) -> bytes:
    content = msgspec.msgpack.encode(memory, enc_hook=array_bytes)
    envelope = _Envelope(STATE_VERSION, mixture_digest(mixture), zlib.crc32(content), content)
    return msgspec.msgpack.encode(envelope)


def parse_state(state: bytes, mixture: Mixture) -> CRPState:
    """Raises `StateError` unless `state` is whole and grew from `mixture`."""
    try:
        envelope = msgspec.msgpack.decode(state, type=_Envelope)
        if envelope.version > STATE_VERSION:
            raise StateError(
                f"the saved clusters have format {envelope.version}, which needs a newer harken"
            )
        if envelope.checksum != zlib.crc32(envelope.memory):
            raise ValueError("wrong checksum")
        if envelope.mixture != mixture_digest(mixture):
            raise StateError("the saved clusters belong to another model")
        return msgspec.msgpack.decode(
            envelope.memory, type=CRPState, dec_hook=lambda _, content: array_from_bytes(content)
        )
    except (ValueError, msgspec.MsgspecError) as error:
        raise StateError(f"the saved clusters are damaged: {error}") from error
