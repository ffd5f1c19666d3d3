"""Extra evidence at places like those of the training clips, which fades to nothing elsewhere.

Steady song raises the floor, so the network sees little of it. The whole spectrum shows it.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from harken.species import SpeciesPart, WindowPool
from harken_offline.datasets import Clip, clip_frames
from harken_offline.heads.kernel import KernelRidge, choose_support
from harken_offline.recipes.field.classifier import KERNEL, KERNEL_RIDGE, MAX_SUPPORT, kernel_rows
from harken_offline.recipes.field.space import (
    N_LEADING,
    Projection,
    fit_spectrum_projection,
    project_sound,
    spectrum_shape,
    split_pooled,
)
from harken_offline.recipes.supervised.sampling import steady_labels
from harken_offline.recipes.supervised.taxa import Taxa

_SLOPE = 8.0  # log odds for a regression of 1, as in the field recipe's prior
_LONGEST_UNTIMED_WINDOWS = 1.5  # in a longer clip, a label may not hold for a given window
_LEAST_STEADY_SHARE = 0.15  # of a class's clips, for the class to count as steady
# The odds of a steady class are (regression / _EVEN_ODDS) ** _ODDS_POWER at the least. With each
# of NIPS4B's insect clips left out in turn, four in five regressions over 0.3 were right.
_EVEN_ODDS, _ODDS_POWER = 0.26, 6.0
_LEAST_REGRESSION = 1e-4  # keeps the log finite


class PlaceEvidence(nn.Module):
    """Adds a kernel head's evidence to the network's log odds.

    For a steady class, which the network hardly hears, the kernel head can also decide alone.
    """

    def __init__(
        self, pooled: Tensor, targets: Tensor, sound: Projection, *, is_steady: Tensor
    ) -> None:
        super().__init__()
        self._sound = Projection(sound.centre, sound.matrix[:, :N_LEADING].contiguous())
        self._spectrum = fit_spectrum_projection(split_pooled(pooled)[1][targets.any(1)])
        self._is_steady = is_steady.float()
        self.head = KernelRidge(self._rows(pooled), KERNEL, KERNEL_RIDGE).fit(targets)

    def forward(self, pooled: Tensor, log_odds: Tensor) -> Tensor:
        regression = self.head(self._rows(pooled)).clamp(0, 1)
        steady = (regression * self._is_steady).clamp(min=_LEAST_REGRESSION)
        alone = _ODDS_POWER * (steady / _EVEN_ODDS).log()
        return torch.maximum(log_odds + _SLOPE * regression, alone)

    def _rows(self, pooled: Tensor) -> Tensor:
        features, spectra = split_pooled(pooled)
        spectra = self._spectrum(spectrum_shape(spectra))
        return kernel_rows(project_sound(self._sound, features), spectra)


def fit_place_evidence(
    part: SpeciesPart, clips: Sequence[Clip], taxa: Taxa, sound: Projection
) -> PlaceEvidence | None:
    """From the last window of each clip whose labels are exact. None if no such clip has one."""
    longest_s = _LONGEST_UNTIMED_WINDOWS * part.window_hops * part.front_end.hop_s
    exact = [each for each in clips if each.is_empty or each.events or each.duration_s <= longest_s]
    known = {each.label for each in taxa.classes}
    exact = [each for each in exact if known.issuperset(each.labels)]
    targets = np.zeros((len(exact), len(taxa.classes)), np.bool_)
    for row, clip in enumerate(exact):
        start_s = clip.duration_s - part.window_hops * part.front_end.hop_s
        labels = clip.labels_between(start_s, clip.duration_s)
        targets[row] = [each.label in labels for each in taxa.classes]
    kinds = np.column_stack([targets, ~targets.any(axis=1)])
    rows = choose_support(kinds, MAX_SUPPORT, np.random.default_rng(0))
    if not targets[rows].any():
        return None
    frames = (clip_frames(exact[row], part.front_end) for row in rows)
    pooled = np.array([WindowPool(part).push(each, last=True).features[-1] for each in frames])
    n_clips = Counter(label for clip in exact for label in clip.labels)
    n_steady = Counter(label for clip in exact for label in steady_labels(clip))
    is_steady = [
        n_steady[each.label] > _LEAST_STEADY_SHARE * n_clips[each.label] for each in taxa.classes
    ]
    return PlaceEvidence(
        torch.from_numpy(pooled),
        torch.from_numpy(targets[rows]).float(),
        sound,
        is_steady=torch.tensor(is_steady),
    )
