"""The space in which added heads compare windows, made from the features of a base model."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from harken_offline.heads.kernel import Factor

_SOUND_DECAY = 1.5
_BACKGROUND_DECAY = 2.0
# A window at an unknown place still counts this much of one at the same place.
_ELSEWHERE = 0.3


class Block(NamedTuple):
    """Columns of the features. A `prepared` sound is already centred on the base's own data."""

    columns: slice
    kind: Literal["raw", "prepared", "background"]


class FeatureSpace(nn.Module):
    """The blocks side by side. Each sound is centred and of unit length."""

    def __init__(self, features: Tensor, blocks: Sequence[Block]) -> None:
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
                values if block.kind == "background" else functional.normalize(values - centre)
                for block, values, centre in parts
            ],
            dim=1,
        )

    def factors(self) -> list[Factor]:
        """A kernel on this space: 1 for the same sound, falling with the angle."""
        n_sounds = sum(each.kind != "background" for each in self._blocks)
        factors, start = [], 0
        for block, centre in zip(self._blocks, self._centres, strict=True):
            columns = slice(start, start := start + len(centre))
            if block.kind == "background":
                factors.append(Factor(columns, "euclidean", _BACKGROUND_DECAY, _ELSEWHERE))
            else:
                factors.append(Factor(columns, "cosine", _SOUND_DECAY / n_sounds))
        return factors

    def _values(self, features: Tensor) -> list[Tensor]:
        return [
            features[:, each.columns].relu().sqrt() if takes_root else features[:, each.columns]
            for each, takes_root in zip(self._blocks, self._takes_root, strict=True)
        ]
