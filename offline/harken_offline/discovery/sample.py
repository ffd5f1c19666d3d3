"""A bounded, even sample of a stream of rows, so that memory does not grow with the audio."""

import numpy as np

from harken.arrays import Floats


class RowSample:
    """Keeps every row until there are `limit`, and from then on a random `limit` of them."""

    def __init__(self, limit: int, *, seed: int = 0) -> None:
        self.n_seen = 0
        self._limit = limit
        self._rng = np.random.default_rng(seed)
        self._pieces: list[Floats] = []
        self._keys: list[np.ndarray] = []
        self._n_held = 0

    def add(self, rows: Floats) -> None:
        self._pieces.append(rows)
        self._keys.append(self._rng.random(len(rows)))
        self.n_seen += len(rows)
        self._n_held += len(rows)
        if self._n_held > 1.5 * self._limit:
            self.rows()

    def rows(self) -> Floats:
        """The sample, in the order of the stream."""
        rows, keys = np.concatenate(self._pieces), np.concatenate(self._keys)
        if len(rows) > self._limit:
            kept = np.sort(keys.argpartition(self._limit)[: self._limit])
            rows, keys = rows[kept], keys[kept]
        self._pieces, self._keys, self._n_held = [rows], [keys], len(rows)
        return rows
