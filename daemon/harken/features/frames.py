"""The record that the front end hands to the species and cluster branches."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from harken.arrays import Floats


@dataclass(frozen=True, slots=True)
class Frames:
    """Consecutive frames of one channel: whole hops, except at the end of the audio.

    Levels are natural logs of power, with samples on the 16-bit scale.
    """

    first_frame: int
    log_bands: Floats  # (frames, bands)
    floor: Floats  # (frames, bands), constant within a hop
    mfcc: Floats  # (frames, n_mfcc)

    def __len__(self) -> int:
        return len(self.log_bands)


def join_frames(pieces: Sequence[Frames]) -> Frames:
    return Frames(
        pieces[0].first_frame,
        np.concatenate([piece.log_bands for piece in pieces]),
        np.concatenate([piece.floor for piece in pieces]),
        np.concatenate([piece.mfcc for piece in pieces]),
    )
