"""The space in which added heads compare windows, made from the features of a base model."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from harken_offline.heads.kernel import Factor

_SOUND_DECAY = 1.5
_BACKGROUND_DECAY = 2.0
# The offset of the background's kernel: a window with another background counts this much, and one
# with the same counts 1 more. The base's own background has a high offset and so little weight, or
# it would tie a class to the sites where it was taught.
_ELSEWHERE = {"background": 3.0, "joined background": 0.3}
# The kernel for steady song, which lies in the background whatever else sounds over it.
_STEADY_DECAY, _STEADY_ELSEWHERE, _STEADY_OTHER_SOUND = 1.0, 0.1, 0.5

Kind = Literal["raw", "prepared", "background", "joined background"]


class FeatureBlock(NamedTuple):
    """Columns of the features. A `prepared` sound is already centred on the base's own data."""

    columns: slice
    kind: Kind


class FeatureSpace(nn.Module):
    """The blocks side by side. Each sound is centred and of unit length."""

    def __init__(self, features: Tensor, blocks: Sequence[FeatureBlock]) -> None:
        super().__init__()
        self._blocks = blocks
        # Rectified features are dominated by a few loud ones.
        self._takes_root = [
            each.kind == "raw" and bool(features[:, each.columns].min() >= 0) for each in blocks
        ]
        self._centres = [
            values.mean(0) * (each.kind == "raw")
            for each, values in zip(blocks, self._values(features), strict=True)
        ]

    def forward(self, features: Tensor) -> Tensor:
        parts = zip(self._blocks, self._values(features), self._centres, strict=True)
        return torch.cat(
            [
                values if block.kind in _ELSEWHERE else functional.normalize(values - centre)
                for block, values, centre in parts
            ],
            dim=1,
        )

    def factors(self) -> list[Factor]:
        """A kernel on this space: highest for the same sound, and falling with the angle."""
        n_sounds = sum(each.kind not in _ELSEWHERE for each in self._blocks)
        factors, start = [], 0
        for block, centre in zip(self._blocks, self._centres, strict=True):
            columns = slice(start, start := start + len(centre))
            if block.kind in _ELSEWHERE:
                factors.append(
                    Factor(columns, "euclidean", _BACKGROUND_DECAY, _ELSEWHERE[block.kind])
                )
            else:
                factors.append(Factor(columns, "cosine", _SOUND_DECAY / n_sounds))
        return factors

    def steady_factors(self) -> list[Factor]:
        """For one sound and a background: a kernel in which either can make windows alike."""
        sound, background = self.factors()
        return [
            sound._replace(offset=_STEADY_OTHER_SOUND),
            background._replace(decay=_STEADY_DECAY, offset=_STEADY_ELSEWHERE),
        ]

    def _values(self, features: Tensor) -> list[Tensor]:
        return [
            features[:, each.columns].relu().sqrt() if takes_root else features[:, each.columns]
            for each, takes_root in zip(self._blocks, self._takes_root, strict=True)
        ]
