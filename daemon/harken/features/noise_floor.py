"""A running noise floor with a finite memory."""

import numpy as np

from harken.arrays import Floats
from harken.features.settings import FrontEndSettings

# Below the rounding noise of 24-bit audio; keeps the log of digital silence finite.
MIN_POWER = 1e-8
CELLS_PER_HOP = 10
# The quantile of the bands' floors from which `floor_depth` is measured.
LOUD_BANDS_QUANTILE = 0.7
_SILENT_LEVEL = np.log(MIN_POWER) + 1e-3
# Next to digital silence, a band this far (15 dB) over the median band is a tone, not noise.
_TONE_HEIGHT = 3.5


class NoiseFloor:
    """For each hop and band, a low quantile of the recent level.

    Frames are first averaged in cells of a tenth of a hop, which steadies the estimate. The
    memory is `floor_hops` hops and includes the present one, so the first hop has a floor too.

    Digital silence (padding, a muted input) says nothing of the background and is left out:
    otherwise the hiss that follows it would stand far above the floor for seconds.
    """

    def __init__(self, settings: FrontEndSettings) -> None:
        self._settings = settings
        self._cell_frames = max(1, settings.hop_frames // CELLS_PER_HOP)
        self._memory_cells = settings.floor_hops * (settings.hop_frames // self._cell_frames)
        self._cell_weights = np.full(self._cell_frames, 1 / self._cell_frames, np.float32)
        self._loud_rank = round(LOUD_BANDS_QUANTILE * (settings.n_bands - 1))
        self._cells = np.empty((settings.n_bands, 0), np.float32)
        self._is_silent: list[bool] = []

    def push(self, log_bands: Floats) -> Floats:
        """Return the floor under each frame. Only the last push may end inside a hop."""
        floor = np.empty_like(log_bands)
        may_be_silent = log_bands.min(initial=0) < _SILENT_LEVEL
        for first in range(0, len(log_bands), self._settings.hop_frames):
            hop = slice(first, first + self._settings.hop_frames)
            self._remember(log_bands[hop], may_be_silent=may_be_silent)
            levels = self._quantile() if self._is_silent else log_bands[hop].mean(axis=0)
            floor[hop] = self._fill_holes(levels)
        return floor

    def _remember(self, hop: Floats, *, may_be_silent: bool) -> None:
        n_cells = len(hop) // self._cell_frames
        whole = hop[: n_cells * self._cell_frames].reshape(n_cells, self._cell_frames, hop.shape[1])
        cells = np.concatenate([self._cells, (self._cell_weights @ whole).T], axis=1)
        self._cells = cells[:, -self._memory_cells :]
        if may_be_silent:
            self._is_silent += (whole.max(axis=2) < _SILENT_LEVEL).any(axis=1).tolist()
        else:
            self._is_silent += [False] * n_cells
        del self._is_silent[: -self._memory_cells]

    def _quantile(self) -> Floats:
        is_gapped = any(self._is_silent) and not all(self._is_silent)
        cells = self._cells[:, np.logical_not(self._is_silent)] if is_gapped else self._cells
        levels = np.sort(cells)[:, round(self._settings.floor_quantile * (cells.shape[1] - 1))]
        return np.minimum(levels, np.median(levels) + _TONE_HEIGHT) if is_gapped else levels

    def _fill_holes(self, levels: Floats) -> Floats:
        """Raise the floor of bands that a codec or filter has emptied, or a residue seems loud."""
        if self._settings.floor_depth is None:
            return levels
        return np.maximum(levels, np.sort(levels)[self._loud_rank] - self._settings.floor_depth)
