"""What is searched for, and the places in a piece of audio that may be it."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from harken.arrays import Doubles, Floats, Integers
from harken.errors import HarkenError
from harken.retrieval.example import Example
from harken.retrieval.pattern import Pattern
from harken.species.embedder import Embedder
from harken.species.stage import AnySpecies, score_signal

MAX_EXAMPLES = 32
# An embedding describes a whole window, so it is trusted only as far as the example's band
# dominates that window: not at all at the first of these shares, and fully at the second.
_DOMINANCE = (0.15, 0.4)
# Nor is it trusted for a faint sound. These are the same limits for the length of the example's
# patch, which nears 1 as the sound stands out from the noise.
_CLARITY = (0.87, 0.94)
_WINDOW_MARGIN_S = 2.5
_MAX_UPSAMPLING = 16
_CANDIDATES_PER_S, _LEAST_CANDIDATES = 8, 200


class Candidates(NamedTuple):
    """A row for each place. `source` is the searcher's own number for the recording."""

    source: Integers
    channel: Integers
    centre_s: Doubles
    patch: Floats
    embedding: Floats  # of the window around it; no columns if the embedding does not count
    claim: Floats  # from 0 to 1: its match as a share of the best match in that window

    def take(self, rows: Integers) -> "Candidates":
        return Candidates._make(column[rows] for column in self)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))


class SearchQuery:
    """The examples as patches and embeddings.

    `trust`, from 0 to 1, is how much the embeddings count before any answer. `embedder` is None if
    they will never count: if the sound is outside the model's band, or if `trust` is 0 and the
    search gets no answers that could raise it.
    """

    def __init__(
        self, examples: Sequence[Example], species: AnySpecies | None, *, gets_answers: bool = True
    ) -> None:
        if not 0 < len(examples) <= MAX_EXAMPLES:
            raise HarkenError(f"a search takes 1 to {MAX_EXAMPLES} examples")
        self.examples = examples
        self.pattern = pattern = Pattern.around([each.box for each in examples])
        self.band_hz = (min(e.box.low_hz for e in examples), max(e.box.high_hz for e in examples))
        self.patches = np.array(
            [
                pattern.patch_at(pattern.spectrogram(each.samples, each.rate_hz), each.box.centre_s)
                for each in map(Example.with_background, examples)
            ]
        )
        embedder = species.base if species and self._is_heard_by(species.base) else None
        self.trust = self._trust(embedder.needs.band_hz) if embedder else 0.0
        self.embedder = embedder if self.trust or gets_answers else None
        self.embeddings = np.concatenate(
            [self._embed(e.samples, e.rate_hz, np.array([e.box.centre_s]))[0] for e in examples]
        )

    @property
    def context_s(self) -> float:
        """How much audio a place needs on either side."""
        return max(self.pattern.duration_s, _WINDOW_MARGIN_S if self.embedder else 0)

    def nothing(self) -> Candidates:
        none = np.empty(0, np.int64)
        rows = (self.patches[:0], self.embeddings[:0], np.empty(0, np.float32))
        return Candidates(none, none, np.empty(0), *rows)

    def correlations(self, candidates: Candidates) -> Floats:
        """The correlation of each patch with the nearest example's. An exact copy has 1."""
        own = np.square(self.patches).sum(axis=1).clip(min=1e-9)
        return (candidates.patch @ self.patches.T / own).max(axis=1)

    def scan(
        self,
        samples: Floats,
        rate_hz: int,
        *,
        source: int,
        channel: int,
        offset_s: float = 0.0,
        span_s: tuple[float, float] = (0, np.inf),
    ) -> Candidates:
        """The candidates in mono samples that start at `offset_s`, within `span_s`."""
        length_s = len(samples) / rate_hz
        if not len(samples) or rate_hz / 2 <= self.band_hz[0]:
            return self.nothing()
        centres_s, correlations, patches = self.pattern.matches(
            self.pattern.spectrogram(samples, rate_hz),
            self.patches,
            span_s=(max(0, span_s[0] - offset_s), min(length_s, span_s[1] - offset_s)),
            most=max(_LEAST_CANDIDATES, round(_CANDIDATES_PER_S * length_s)),
        )
        if not len(centres_s):
            return self.nothing()
        embeddings, spans_s = self._embed(samples, rate_hz, centres_s)
        # An embedding describes the clearest match in its window, and not the noise beside it.
        strengths = (correlations * np.einsum("ij,ij->i", patches, patches) ** 2).clip(min=1e-9)
        firsts, stops = np.searchsorted(centres_s, spans_s.T)
        bounds = np.column_stack([firsts, stops]).ravel()
        rivals = np.maximum.reduceat(np.append(strengths, np.float32(0)), bounds)[::2]
        return Candidates(
            np.full(len(centres_s), source),
            np.full(len(centres_s), channel),
            offset_s + centres_s,
            patches,
            embeddings,
            strengths / np.maximum(rivals, strengths),
        )

    def _is_heard_by(self, embedder: Embedder) -> bool:
        (low_hz, high_hz), band_hz = self.band_hz, embedder.needs.band_hz
        heard_hz = min(band_hz[1], high_hz) - max(band_hz[0], low_hz)
        return embedder.space.width > 0 and heard_hz > (high_hz - low_hz) / 2

    def _trust(self, heard_hz: tuple[float, float]) -> float:
        # With no band given, the most prominent sound is meant, and that is what a model hears.
        if not any(each.has_given_band for each in self.examples):
            return 1.0
        shares = [each.around(_WINDOW_MARGIN_S).band_share(heard_hz) for each in self.examples]
        clarity = np.interp(np.linalg.norm(self.patches, axis=1).mean(), _CLARITY, (0, 1))
        return float(np.interp(np.mean(shares), _DOMINANCE, (0, 1)) * clarity)

    def _embed(self, samples: Floats, rate_hz: int, centres_s: Doubles) -> tuple[Floats, Doubles]:
        """The embedding and the span of the window around each time."""
        embedder, width = self.embedder, 0
        if embedder:
            width = embedder.space.width - embedder.space.background_width
        if embedder and rate_hz * _MAX_UPSAMPLING >= embedder.needs.rate_hz:
            windows = score_signal(embedder, samples, rate_hz=rate_hz)
            if len(spans_s := np.array(windows.spans_s)):
                chosen = best_windows(spans_s, centres_s)
                return windows.features[chosen, :width], spans_s[chosen]
        return np.zeros((len(centres_s), width), np.float32), np.column_stack([centres_s] * 2)


def best_windows(spans_s: Doubles, times_s: Doubles) -> Integers:
    """For each time, the window that reaches furthest on both sides of it."""
    reach_s = np.minimum(times_s[:, None] - spans_s[:, 0], spans_s[:, 1] - times_s[:, None])
    # Near the edges several reach equally far, and the longest is the most usual.
    return (reach_s + 1e-3 * (spans_s[:, 1] - spans_s[:, 0])).argmax(axis=1)
