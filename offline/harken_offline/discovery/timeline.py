"""What a discovery shows in time: when each cluster sounds, and what follows what."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import entr, rel_entr

from harken.arrays import Booleans, Doubles, Integers
from harken_offline.discovery.discover import Labelled

_MIN_BIN_S = 1.0
_MAX_BINS = 5000
_MIN_BINS = 8
_EVEN = 0.7  # the evenness from which a cluster may be background
# With fewer units or runs than this, anything looks even.
_MIN_BACKGROUND_COUNT = 20
# A cluster is part of a song if its predecessors diverge this far, in nats, from those of all.
_MAX_BACKGROUND_ORDER = 0.2
# A pause this many times the usual spacing of onsets ends a sequence.
_PAUSE_SPACINGS = 10


@dataclass(frozen=True, slots=True)
class Spread:
    """How each cluster is spread in time. `entropy` is 0 for one moment and 1 for all alike.

    `evenness` compares the time that the cluster reaches with what as many random moments would.
    """

    entropy: Doubles
    evenness: Doubles
    is_background: Booleans


class Timeline:
    """All tracks laid end to end. Cluster number `k + 1` is row `k` of every result."""

    def __init__(self, labelled: Sequence[Labelled], *, n_clusters: int) -> None:
        self.labelled = labelled
        self.n_clusters = n_clusters
        lengths_s = [each.boxes[:, 1].max(initial=each.track.duration_s) for each in labelled]
        self.offsets_s: Doubles = np.cumsum([0, *lengths_s])
        self.tracks = np.repeat(np.arange(len(labelled)), [len(each.boxes) for each in labelled])
        self.rows: Integers = np.concatenate([each.clusters for each in labelled]) - 1
        self.boxes: Doubles = np.concatenate([each.boxes for each in labelled])
        self.distances: Doubles = np.concatenate([each.distances for each in labelled])
        self.starts_s = self.offsets_s[self.tracks] + self.boxes[:, 0]
        self.lengths_s = self.boxes[:, 1] - self.boxes[:, 0]
        self.counts = np.bincount(self.rows, minlength=n_clusters)

    @property
    def duration_s(self) -> float:
        return float(self.offsets_s[-1])

    def follows(self) -> Booleans:
        """Whether each unit but the first goes on from the one before, without a long pause."""
        same_track, spacings_s = np.diff(self.tracks) == 0, np.diff(self.starts_s)
        if not same_track.any():
            return same_track
        pauses_s = spacings_s - self.lengths_s[:-1]
        return same_track & (pauses_s <= _PAUSE_SPACINGS * np.median(spacings_s[same_track]))

    def transitions(self) -> Integers:
        """How often the row's cluster is followed by the column's."""
        pairs = (self.rows[:-1] * self.n_clusters + self.rows[1:])[self.follows()]
        return np.bincount(pairs, minlength=self.n_clusters**2).reshape(self.n_clusters, -1)

    def activity_s(self, n_bins: int) -> Doubles:
        """The seconds for which each cluster sounds in each of `n_bins` equal stretches."""
        edges_s = np.linspace(0, self.duration_s, n_bins + 1)
        activity_s = np.empty((self.n_clusters, n_bins))
        for row in range(self.n_clusters):
            starts_s = self.starts_s[self.rows == row]
            ends_s = np.sort(starts_s + self.lengths_s[self.rows == row])
            activity_s[row] = np.diff(_time_since(starts_s, edges_s) - _time_since(ends_s, edges_s))
        return activity_s.clip(min=0)

    def spread(self, *, frame_s: float | None) -> Spread:
        """`frame_s` is the step of a model of frames, and None for one of units.

        Each recording has noise of its own, so frames need only be even within their recordings.
        The syllables of a song can be even too, so units must also keep to no order.
        """
        bin_s = max(_MIN_BIN_S, self.duration_s / _MAX_BINS)
        n_bins = max(2, round(self.duration_s / bin_s))
        edges_s = np.linspace(0, self.duration_s, n_bins + 1)
        rng = np.random.default_rng(0)
        if frame_s:
            counts = np.round(self.activity_s(n_bins) / frame_s).astype(np.int64)
            by_track = np.zeros((self.n_clusters, len(self.offsets_s)))
            np.add.at(by_track, (self.rows, self.tracks + 1), self.lengths_s)
            chances = np.diff([np.interp(edges_s, self.offsets_s, r) for r in by_track.cumsum(1)])
            chances, unordered = chances.clip(min=1e-12), np.ones(self.n_clusters, np.bool_)
        else:
            counts = np.array(
                [
                    np.histogram(self.starts_s[self.rows == row], edges_s)[0]
                    for row in range(self.n_clusters)
                ]
            )
            chances, unordered = np.ones(counts.shape), self._order() < _MAX_BACKGROUND_ORDER
        entropy = _entropy(counts)
        at_random = _entropy(rng.multinomial(counts.sum(axis=1), _shares(chances)))
        evenness = np.exp(entropy - at_random).clip(max=1)
        judged = (self.counts >= _MIN_BACKGROUND_COUNT) & (np.exp(at_random) >= _MIN_BINS)
        return Spread(entropy / np.log(n_bins), evenness, judged & unordered & (evenness >= _EVEN))

    def _order(self) -> Doubles:
        """How far each cluster's predecessors are from everyone's, less what chance gives."""
        before = self.transitions().T
        divergence = rel_entr(_shares(before), _shares(before.sum(axis=0))).sum(axis=1)
        n_kinds = np.count_nonzero(before, axis=1)
        return divergence - (n_kinds - 1) / (2 * np.maximum(before.sum(axis=1), 1))


def _time_since(moments_s: Doubles, times_s: Doubles) -> Doubles:
    """For each time, the sum of how long ago each of the earlier `moments_s` (sorted) was."""
    n_earlier = moments_s.searchsorted(times_s)
    return n_earlier * times_s - np.r_[0, moments_s.cumsum()][n_earlier]


def _shares(counts: np.ndarray) -> Doubles:
    return counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1e-300)


def _entropy(counts: Integers) -> Doubles:
    return entr(_shares(counts)).sum(axis=1)
