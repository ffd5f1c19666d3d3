"""Kernel heads on a base model: one for new classes, and one for corrections.

Far from every example a head gives nothing, so what it was not trained on stays as it was.
"""

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor, nn

from harken.arrays import Booleans, Doubles, Integers
from harken.runtime.graph import Graph
from harken_offline.export import export_module
from harken_offline.extension.calibration import KNEE, USUAL_CALIBRATION, calibrate, judge_searched
from harken_offline.extension.examples import LabelledWindows
from harken_offline.extension.space import FeatureBlock, FeatureSpace
from harken_offline.heads.kernel import Factor, KernelHead, KernelRidge, choose_support

MAX_SUPPORT = 2500
_RIDGE = 0.25
_UNCHECKED_RIDGE = 4.0
# A sound that nobody has checked may well be of the new class; past this it is left out.
# In the whitened space of our own models, two sounds of one class are less alike.
_SUSPECT_REGRESSION, _WHITENED_SUSPECT_REGRESSION = 0.25, 0.12
# The base's own score for the same species counts from about this probability up.
_HINT_FLOOR, _HINT_WEIGHT = 0.0025, 0.25
# A class is steady if, as shares of the held-out error with the usual kernel, its errors with the
# background alone and with the steady kernel are under these. The first keeps out a class that
# merely had all its examples at one place.
_STEADY_ERRORS = (1.15, 0.95)


class NewClasses(NamedTuple):
    graph: Graph
    thresholds: Doubles
    works: Booleans  # false for a class from a search that cannot tell its yes from its no


def support_windows(windows: LabelledWindows, rng: np.random.Generator) -> LabelledWindows:
    unlabelled = ~windows.present.any(axis=1)
    kinds = np.column_stack(
        [windows.present, windows.is_noise, unlabelled, unlabelled & windows.is_checked]
    )
    return windows[choose_support(kinds, MAX_SUPPORT, rng)]


class _NewClassHead(nn.Module):
    """Features and earlier scores, side by side, to a probability for each new class."""

    def __init__(self, regression: nn.Module, hints: Integers, n_features: int) -> None:
        super().__init__()
        self.regression = regression
        self._hint_columns = torch.tensor(n_features + hints.clip(min=0))
        self._hint_weights = torch.tensor(_HINT_WEIGHT * (hints >= 0)).float()
        self.slope, self.bias = USUAL_CALIBRATION.tolist()

    def evidence(self, regression: Tensor, inputs: Tensor) -> Tensor:
        hinted = (inputs[:, self._hint_columns] / _HINT_FLOOR + 1).log()
        scaled = regression / KNEE
        # The exporter lacks `asinh`.
        return (scaled + (scaled.square() + 1).sqrt()).log() + self._hint_weights * hinted

    def forward(self, inputs: Tensor) -> Tensor:
        evidence = self.evidence(self.regression(inputs), inputs)
        return torch.sigmoid(self.slope * evidence + self.bias)


class _CorrectionHead(nn.Module):
    """The same inputs to the scores in some of their columns, moved by a regression."""

    def __init__(self, regression: nn.Module, columns: Integers) -> None:
        super().__init__()
        self.regression, self._columns = regression, torch.tensor(columns)

    def forward(self, inputs: Tensor) -> Tensor:
        return (inputs[:, self._columns] + self.regression(inputs)).clamp(0, 1)


class _KernelFit(NamedTuple):
    ridge: KernelRidge
    held_out: Tensor
    serves: Tensor  # for each class


class _Sum(nn.Module):
    def __init__(self, heads: Sequence[nn.Module]) -> None:
        super().__init__()
        self.heads = nn.ModuleList(heads)

    def forward(self, inputs: Tensor) -> Tensor:
        return reduce(torch.add, (head(inputs) for head in self.heads))


class HeadFitter:
    def __init__(self, windows: LabelledWindows, blocks: Sequence[FeatureBlock]) -> None:
        self._windows, self._n_features = windows, windows.features.shape[1]
        self._inputs = torch.from_numpy(np.hstack([windows.features, windows.scores]))
        self._space = FeatureSpace(self._inputs, blocks)
        self._has_background = blocks[-1].kind == "background"
        is_whitened = blocks[0].kind == "prepared"
        self._suspect_regression = (
            _WHITENED_SUSPECT_REGRESSION if is_whitened else _SUSPECT_REGRESSION
        )
        self._ridges = torch.tensor(np.where(windows.is_checked, _RIDGE, _UNCHECKED_RIDGE))
        self._ridge = self._ridge_on(self._space.factors())

    def new_classes(
        self, columns: Integers, hints: Integers, is_searched: Booleans, *, may_be_steady: bool
    ) -> NewClasses:
        """Fit a head for the classes in these columns of the targets.

        `hints` gives, for each, the base's score for the same species, or -1.
        """
        regression, held_out, rows = self._regress(self._windows.present[:, columns], may_be_steady)
        module = _NewClassHead(regression, hints, self._n_features)
        evidence, windows = module.evidence(held_out, self._inputs).numpy(), self._windows[rows]
        slope, bias, thresholds = calibrate(evidence[rows], windows.present[:, columns], windows)
        module.slope, module.bias, works = slope, bias, np.ones(len(columns), np.bool_)
        for at in np.flatnonzero(is_searched):
            least, works[at] = judge_searched(evidence[:, at], self._windows, columns[at])
            thresholds[at] = round(min(expit(slope * least + bias), 0.999), 3)
        return NewClasses(self._export(module), thresholds, works)

    def _regress(
        self, targets: Booleans, may_be_steady: bool
    ) -> tuple[nn.Module, Tensor, Integers]:
        """Also each window's regression without its group, and the windows that it learnt from."""
        windows = self._windows
        # Half of each target is the whole clip's, since labels seldom mark all of a song.
        _, firsts, clip_of = np.unique(windows.clip, return_index=True, return_inverse=True)
        wanted = torch.tensor(0.5 * targets + 0.5 * np.maximum.reduceat(targets, firsts)[clip_of])
        fits = self._kernels_for(wanted, may_be_steady)
        first_guess = reduce(torch.add, (each.held_out * each.serves for each in fits))
        is_suspect = ~windows.is_checked & (first_guess.amax(1).numpy() > self._suspect_regression)
        rows, heads, held_out = np.flatnonzero(~is_suspect), [], torch.zeros_like(wanted)
        for ridge, _, serves in fits:
            head, own = ridge.fit_and_hold_out(wanted * serves, windows.group, rows)
            heads.append(head)
            held_out[rows] += own
        regression = nn.Sequential(self._space, _Sum(heads))
        suspects = np.flatnonzero(is_suspect)
        held_out[suspects] = regression(self._inputs[suspects]).double()
        return regression, held_out, rows

    def _kernels_for(self, wanted: Tensor, may_be_steady: bool) -> list[_KernelFit]:
        """The usual kernel and that for steady song, if each serves some class."""

        def hold_out(ridge: KernelRidge) -> tuple[Tensor, Tensor]:
            held_out = ridge.fit_and_hold_out(wanted, self._windows.group)[1]
            return held_out, (held_out - wanted).square().sum(0)

        held_out, errors = hold_out(self._ridge)
        is_steady, steady = torch.zeros(len(errors), dtype=torch.bool), []
        if may_be_steady and self._has_background:
            factors = self._space.steady_factors()
            alone = self._ridge_on([factors[-1]._replace(offset=0)])
            is_steady = hold_out(alone)[1] < _STEADY_ERRORS[0] * errors
            if is_steady.any():
                both = self._ridge_on(factors)
                steady_held_out, steady_errors = hold_out(both)
                is_steady &= steady_errors < _STEADY_ERRORS[1] * errors
                steady = [_KernelFit(both, steady_held_out, is_steady)]
        kernels = [_KernelFit(self._ridge, held_out, ~is_steady), *steady]
        return [each for each in kernels if each.serves.any()]

    def _ridge_on(self, factors: Sequence[Factor]) -> KernelRidge:
        # With the base's own background, the ridges are shares of the kernel's highest value.
        peak = math.prod(1 + each.offset for each in factors) if self._has_background else 1
        return KernelRidge(self._space(self._inputs), factors, peak * self._ridges)

    def corrections(self, columns: Integers, score_columns: Integers, thresholds: Doubles) -> Graph:
        """A graph that moves the scores in `score_columns` towards the targets in `columns`."""
        windows, heads = self._windows, []
        for column, score_column, threshold in zip(columns, score_columns, thresholds, strict=True):
            known, scores = windows.known[:, column], windows.scores[:, score_column]
            errors = np.where(known, windows.present[:, column] - scores, 0)[:, None]
            # Unchecked windows get a correction of 0, except detections, which may be mistakes too.
            rows = np.flatnonzero(known | (scores < threshold))
            heads.append(self._ridge.fit(torch.tensor(errors).float(), rows))
        head = KernelHead(heads[0].kernel, torch.cat([each.weights for each in heads], dim=1))
        regression = nn.Sequential(self._space, head)
        return self._export(_CorrectionHead(regression, self._n_features + score_columns))

    def _export(self, module: nn.Module) -> Graph:
        inputs = self._inputs[:: len(self._inputs) // 50 + 1].numpy()
        return export_module(module, [inputs, inputs[[0, -1]]], name="head", tolerance=0.01)
