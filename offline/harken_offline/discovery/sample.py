"""A bounded, even sample of a stream of rows, so that memory does not grow with the audio."""

import math

import numpy as np

from harken.arrays import Booleans, Floats


class RowSample:
    """Keeps every row until there are `limit`, and from then on a random `limit` of them.

    Up to `run_rows` consecutive rows are kept or dropped together.
    """

    def __init__(self, limit: int, *, seed: int = 0, run_rows: int = 1) -> None:
        self.n_seen = 0
        self.limit = limit
        self._run_rows = run_rows
        self._rng = np.random.default_rng(seed)
        self._pieces: list[Floats] = []
        self._keys: list[np.ndarray] = []
        self._positions: list[np.ndarray] = []  # in the stream, with a gap between sequences
        self._n_held = self._n_sequences = 0

    def start_sequence(self) -> None:
        """The next row does not follow the last."""
        self._n_sequences += 1

    def add(self, rows: Floats) -> None:
        self._pieces.append(rows)
        keys = self._rng.random(math.ceil(len(rows) / self._run_rows))
        self._keys.append(keys.repeat(self._run_rows)[: len(rows)])
        self._positions.append(self.n_seen + self._n_sequences + np.arange(len(rows)))
        self.n_seen += len(rows)
        self._n_held += len(rows)
        if self._n_held > 1.5 * self.limit:
            self.rows()

    def rows(self) -> Floats:
        """The sample, in the order of the stream."""
        rows, keys, positions = map(np.concatenate, (self._pieces, self._keys, self._positions))
        if len(rows) > self.limit:
            kept = np.sort(keys.argpartition(self.limit)[: self.limit])
            rows, keys, positions = rows[kept], keys[kept], positions[kept]
        self._pieces, self._keys, self._positions, self._n_held = (
            [rows],
            [keys],
            [positions],
            len(rows),
        )
        return rows

    def follows(self) -> Booleans:
        """Whether each row of the sample came straight after the one before it."""
        self.rows()
        return np.diff(self._positions[0], prepend=-2) == 1
