"""Keep the candidates that are most like the examples, so that a long search has bounded memory."""

import numpy as np

from harken.arrays import Floats, Integers
from harken.retrieval.query import Candidates, SearchQuery
from harken.retrieval.regression import distinct_windows


class Pool:
    """The best `size` candidates. A trusted embedding chooses as many as the patch does."""

    def __init__(self, query: SearchQuery, size: int) -> None:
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
            kept = kept.take(np.sort(np.argsort(self._ranks(kept), stable=True)[: self._size]))
        self._parts, self._n_rows = [kept], len(kept.source)
        return kept

    def _ranks(self, candidates: Candidates) -> Integers:
        query = self._query
        ranks = _ranks(query.correlations(candidates))
        if query.embedder and query.trust:
            rows = np.concatenate([query.embeddings, candidates.embedding])
            windows, window_of = distinct_windows(rows, query.embedder.space)
            examples, others = np.split(window_of, [len(query.patches)])
            is_minor = candidates.claim < 1  # the clearest match in a window stands for it
            cosines = (windows @ windows[examples].T).max(axis=1)[others] - 2 * is_minor
            ranks = np.minimum(ranks, _ranks(cosines) + len(ranks) * is_minor)
        return ranks


def _ranks(scores: Floats) -> Integers:
    return np.argsort(np.argsort(-scores, stable=True))
