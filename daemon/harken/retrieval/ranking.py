"""Rank candidates by kernel ridge regression on the examples and on a person's answers."""

from collections.abc import Iterator, Mapping

import numpy as np

from harken.arrays import Floats, Integers
from harken.retrieval.query import Candidates, Query

MAX_ANSWERS = 500
_PATCH_DECAY, _EMBEDDING_DECAY = 2.0, 2.0
_MAX_EMBEDDING_WEIGHT = 0.9
# A sound that has near copies is stereotyped, and its patch tells more than any embedding.
# The embedding's weight falls to a tenth as the best copies' correlation rises between these.
_STEREOTYPED = (0.85, 0.97)
_N_COPIES = 10
_RIDGE = 0.5
# Query expansion: the best unanswered hits count as weak examples, which averages noise away.
_N_EXPANDING, _EXPANSION_RIDGE = 12, 2.0
# Animals repeat themselves, so a hit gains from the best other hit this near it.
_BOUT_S, _BOUT_WEIGHT = 30.0, 0.4


class Ranker:
    """Its first rows are the examples, and the candidates follow."""

    def __init__(self, query: Query, candidates: Candidates) -> None:
        self.query, self.candidates = query, candidates
        self._n_examples = len(query.patches)
        self._patches = np.concatenate([query.patches, candidates.patch])
        self._claims = np.concatenate([np.ones(self._n_examples, np.float32), candidates.claim])
        embeddings = np.concatenate([query.embeddings, candidates.embedding])
        if query.embedder and not query.embedder.space.is_prepared and len(candidates.claim):
            embeddings -= embeddings.mean(axis=0)
        lengths = np.linalg.norm(embeddings, axis=1, keepdims=True)
        self._embeddings = embeddings / lengths.clip(min=1e-9)
        self._weight = _MAX_EMBEDDING_WEIGHT * query.trust * self._variability()

    def likeness(self) -> Floats:
        """To the nearest example. It decides which candidates a long search keeps."""
        return self._kernel(np.arange(self._n_examples), 0.5 * self.query.trust).max(axis=1)[
            self._n_examples :
        ]

    def scores(self, answers: Mapping[int, bool]) -> Floats:
        """From 0 to 1 for each candidate. `answers` says which of them are the sound, or not."""
        known = dict.fromkeys(range(self._n_examples), True)
        known |= {self._n_examples + row: answer for row, answer in answers.items()}
        rows, targets = np.array(list(known)), np.array(list(known.values()), np.float32)
        ridges = np.full(len(rows), _RIDGE)
        scores = self._regress(rows, targets, ridges)
        # The final scale: how the best candidate compares with the examples, before expansion.
        level = scores[self._n_examples :].max(initial=0) / max(scores.max(), 1e-9)
        # With few candidates, the best are too often wrong; an embedding's, too often one place's.
        if (n_best := min(_N_EXPANDING, len(scores) // 50)) and self.query.trust < 0.5:
            best = np.setdiff1d(np.argsort(-scores)[: n_best + len(rows)], rows, True)[:n_best]
            ridges = np.append(ridges, np.full(len(best), _EXPANSION_RIDGE))
            targets = np.append(targets, np.ones(len(best), np.float32))
            scores = self._regress(np.append(rows, best), targets, ridges)
        scores = (scores / max(scores.max(), 1e-9))[self._n_examples :]
        scores *= 1 - _BOUT_WEIGHT + _BOUT_WEIGHT * self._best_nearby(scores.clip(min=0))
        scores *= max(level, 1e-3)
        for row, answer in answers.items():
            scores[row] = 1 if answer else -np.inf
        return scores

    def best(self, answers: Mapping[int, bool]) -> Iterator[tuple[int, float]]:
        """Rows and scores, best first, without those refused. One sound gives one row."""
        scores, candidates = self.scores(answers), self.candidates
        duration_s = self.query.pattern.duration_s
        taken: dict[tuple[int, int], float] = {}
        refused = [row for row, answer in answers.items() if not answer]
        for row in refused + np.argsort(-scores, stable=True).tolist():
            source, place = int(candidates.source[row]), candidates.centre_s[row] / duration_s
            near = (taken.get((source, int(place) + step), np.inf) for step in (-1, 0, 1))
            if all(abs(other - place) >= 0.999 for other in near):
                taken[source, int(place)] = place
                if answers.get(row, True):
                    yield row, round(max(0.0, float(scores[row])), 4)

    def _variability(self) -> float:
        own = np.square(self.query.patches).sum(axis=1).clip(min=1e-9)
        correlations = (self.candidates.patch @ self.query.patches.T / own).max(axis=1)
        copies = np.sort(correlations)[-_N_COPIES - self._n_examples : -self._n_examples]
        return float(np.interp(copies.mean(), _STEREOTYPED, (1, 0.1))) if len(copies) else 1.0

    def _regress(self, rows: Integers, targets: Floats, ridges: np.ndarray) -> Floats:
        kernel = self._kernel(rows, self._weight)
        among = kernel[rows]
        weights = np.linalg.solve(among + np.diag(ridges * among.diagonal().mean()), targets)
        return kernel @ weights.astype(np.float32)

    def _kernel(self, rows: Integers, weight: float) -> Floats:
        kernel = np.exp(_PATCH_DECAY * (self._patches @ self._patches[rows].T - 1))
        if weight:
            alike = np.exp(_EMBEDDING_DECAY * (self._embeddings @ self._embeddings[rows].T - 1))
            alike *= self._claims[:, None] * self._claims[rows]
            kernel += np.float32(weight) * (alike - kernel)
        return kernel

    def _best_nearby(self, scores: Floats) -> Floats:
        """The best score of another sound in the same bout."""
        candidates = self.candidates
        order = np.lexsort((candidates.centre_s, candidates.channel, candidates.source))
        is_new = np.diff(candidates.source[order]) | np.diff(candidates.channel[order])
        steps_s = np.where(is_new, 2 * _BOUT_S, np.diff(candidates.centre_s[order]))
        times_s, ordered = np.append(0, steps_s.cumsum())[: len(order)], scores[order]
        firsts = np.searchsorted(times_s, times_s - _BOUT_S)
        stops = np.searchsorted(times_s, times_s + _BOUT_S)
        places, padded = np.arange(len(order)), np.append(ordered, np.float32(0))
        nearby = np.zeros_like(scores)
        for first, stop in ((firsts, places), (places + 1, stops)) if len(order) else ():
            most = np.maximum.reduceat(padded, np.column_stack([first, stop]).ravel())[::2]
            nearby[order] = np.maximum(nearby[order], most * (first < stop))
        return nearby


class Pool:
    """Keeps the candidates that are most like the examples, so that memory is bounded."""

    def __init__(self, query: Query, size: int) -> None:
        self._query, self._size = query, size
        self._parts = [query.nothing()]
        self._n_rows = 0

    def add(self, candidates: Candidates) -> None:
        self._parts.append(candidates)
        self._n_rows += len(candidates.source)
        if self._n_rows > 2 * self._size:
            self.kept()

    def kept(self) -> Candidates:
        kept = Candidates.joined(self._parts)
        if self._n_rows > self._size:
            likeness = Ranker(self._query, kept).likeness()
            kept = kept.take(np.sort(np.argsort(-likeness, stable=True)[: self._size]))
        self._parts, self._n_rows = [kept], len(kept.source)
        return kept
