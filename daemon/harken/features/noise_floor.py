"""A running noise floor with a finite memory."""

import numpy as np

from harken.arrays import Floats
from harken.features.settings import FrontEndSettings

CELLS_PER_HOP = 10


class NoiseFloor:
    """For each hop and band, a low quantile of the recent level.

    Frames are first averaged in cells of a tenth of a hop, which steadies the estimate. The
    memory is `floor_hops` hops and includes the present one, so the first hop has a floor too.
    """

    def __init__(self, settings: FrontEndSettings) -> None:
        self._settings = settings
        self._cell_frames = max(1, settings.hop_frames // CELLS_PER_HOP)
        self._memory_cells = settings.floor_hops * (settings.hop_frames // self._cell_frames)
        self._cell_weights = np.full(self._cell_frames, 1 / self._cell_frames, np.float32)
        self._cells = np.empty((settings.n_bands, 0), np.float32)

    def push(self, log_bands: Floats) -> Floats:
        """Return the floor under each frame. Only the last push may end inside a hop."""
        floor = np.empty_like(log_bands)
        for first in range(0, len(log_bands), self._settings.hop_frames):
            hop = slice(first, first + self._settings.hop_frames)
            floor[hop] = self._hop_floor(log_bands[hop])
        return floor

    def _hop_floor(self, hop: Floats) -> Floats:
        n_cells = len(hop) // self._cell_frames
        if n_cells:
            whole = hop[: n_cells * self._cell_frames].reshape(n_cells, self._cell_frames, -1)
            cells = np.concatenate([self._cells, (self._cell_weights @ whole).T], axis=1)
            self._cells = cells[:, -self._memory_cells :]
        elif not self._cells.size:
            return hop.mean(axis=0)
        rank = round(self._settings.floor_quantile * (self._cells.shape[1] - 1))
        return np.sort(self._cells)[:, rank]
