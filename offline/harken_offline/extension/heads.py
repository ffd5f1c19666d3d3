"""Kernel heads on a base model: one for new classes, and one for corrections.

Far from every example a head gives nothing, so what it was not trained on stays as it was.
"""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import expit
from torch import Tensor, nn

from harken.arrays import Booleans, Doubles, Integers
from harken.runtime.graph import Graph
from harken_offline.export import export_module
from harken_offline.extension.examples import LabelledWindows
from harken_offline.extension.space import Block, FeatureSpace
from harken_offline.heads.kernel import KernelHead, KernelRidge, choose_support
from harken_offline.heads.thresholds import choose_thresholds

MAX_SUPPORT = 2500
_RIDGE = 0.25
_UNCHECKED_RIDGE = 4.0
# A sound that nobody has checked may well be of the new class; past this it is left out.
# In the whitened space of our own models, two sounds of one class are less alike.
_SUSPECT_REGRESSION, _WHITENED_SUSPECT_REGRESSION = 0.25, 0.12
# Evidence is linear in the regression below this and logarithmic above.
_KNEE = 0.1
# The base's own score for the same species counts from about this probability up.
_HINT_FLOOR, _HINT_WEIGHT = 0.0025, 0.25
# The prior slope and bias of the log odds on the evidence: a regression of 0.4 is even odds.
_USUAL_CALIBRATION = np.array([3.3, -7.0])
_CALIBRATION_SD = np.array([1.0, 3.0])
# A search's few dozen answers say little of all else that sounds, so its class needs this much.
_SEARCHED_REGRESSION = 0.4
_FEW_GROUPS, _MANY_OTHERS, _MARGIN = 8, 100, 0.1


def support_windows(windows: LabelledWindows, rng: np.random.Generator) -> LabelledWindows:
    unlabelled = ~windows.present.any(axis=1)
    kinds = np.column_stack(
        [windows.present, windows.is_noise, unlabelled, unlabelled & windows.is_checked]
    )
    return windows[choose_support(kinds, MAX_SUPPORT, rng)]


class _NewClasses(nn.Module):
    """Features and earlier scores, side by side, to a probability for each new class."""

    def __init__(self, regression: nn.Module, hints: Integers, n_features: int) -> None:
        super().__init__()
        self.regression = regression
        self._hint_columns = torch.tensor(n_features + hints.clip(min=0))
        self._hint_weights = torch.tensor(_HINT_WEIGHT * (hints >= 0)).float()
        self.slope, self.bias = _USUAL_CALIBRATION.tolist()

    def evidence(self, regression: Tensor, inputs: Tensor) -> Tensor:
        hinted = (inputs[:, self._hint_columns] / _HINT_FLOOR + 1).log()
        scaled = regression / _KNEE
        # The exporter lacks `asinh`.
        return (scaled + (scaled.square() + 1).sqrt()).log() + self._hint_weights * hinted

    def forward(self, inputs: Tensor) -> Tensor:
        evidence = self.evidence(self.regression(inputs), inputs)
        return torch.sigmoid(self.slope * evidence + self.bias)


class _Corrections(nn.Module):
    """The same inputs to the scores in some of their columns, moved by a regression."""

    def __init__(self, regression: nn.Module, columns: Integers) -> None:
        super().__init__()
        self.regression, self._columns = regression, torch.tensor(columns)

    def forward(self, inputs: Tensor) -> Tensor:
        return (inputs[:, self._columns] + self.regression(inputs)).clamp(0, 1)


class HeadFitter:
    def __init__(self, windows: LabelledWindows, blocks: Sequence[Block]) -> None:
        self._windows, self._n_features = windows, windows.features.shape[1]
        self._inputs = torch.from_numpy(np.hstack([windows.features, windows.scores]))
        self._space = FeatureSpace(self._inputs, blocks)
        is_whitened = blocks[0].kind == "prepared"
        self._suspect_regression = (
            _WHITENED_SUSPECT_REGRESSION if is_whitened else _SUSPECT_REGRESSION
        )
        ridge = torch.tensor(np.where(windows.is_checked, _RIDGE, _UNCHECKED_RIDGE))
        self._ridge = KernelRidge(self._space(self._inputs), self._space.factors(), ridge)

    def new_classes(
        self, columns: Integers, hints: Integers, is_searched: Booleans
    ) -> tuple[Graph, Doubles]:
        """A graph for these columns of the targets, and its thresholds.

        `hints` gives, for each, the base's score for the same species, or -1.
        """
        windows, targets = self._windows, self._windows.present[:, columns]
        rows = np.arange(len(targets))
        # A singer is seldom wholly silent, or wholly marked, in the rest of its clip.
        _, firsts, clip_of = np.unique(windows.clip, return_index=True, return_inverse=True)
        wanted = torch.tensor(0.5 * targets + 0.5 * np.maximum.reduceat(targets, firsts)[clip_of])
        head, held_out = self._ridge.fit_and_hold_out(wanted, windows.group)
        is_suspect = ~windows.is_checked & (held_out.amax(1).numpy() > self._suspect_regression)
        if is_suspect.any():
            rows = np.flatnonzero(~is_suspect)
            head, held_out = self._ridge.fit_and_hold_out(wanted, windows.group, rows)

        module = _NewClasses(nn.Sequential(self._space, head), hints, self._n_features)
        evidence = module.evidence(held_out, self._inputs[rows]).numpy()
        module.slope, module.bias, thresholds = _calibrate(evidence, targets[rows], windows[rows])
        least = expit(module.slope * np.arcsinh(_SEARCHED_REGRESSION / _KNEE) + module.bias)
        return self._export(module), np.maximum(
            thresholds, is_searched * round(min(least, 0.999), 3)
        )

    def corrections(self, columns: Integers, places: Integers, thresholds: Doubles) -> Graph:
        """A graph that moves the scores at `places` towards what is known of these columns."""
        windows, heads = self._windows, []
        for column, place, threshold in zip(columns, places, thresholds, strict=True):
            known, scores = windows.known[:, column], windows.scores[:, place]
            errors = np.where(known, windows.present[:, column] - scores, 0)[:, None]
            # Other windows hold the class in place, unless they may be the very mistake.
            rows = np.flatnonzero(known | (scores < threshold))
            heads.append(self._ridge.fit(torch.tensor(errors).float(), rows))
        head = KernelHead(heads[0].kernel, torch.cat([each.weights for each in heads], dim=1))
        regression = nn.Sequential(self._space, head)
        return self._export(_Corrections(regression, self._n_features + places))

    def _export(self, module: nn.Module) -> Graph:
        inputs = self._inputs[:: len(self._inputs) // 50 + 1].numpy()
        return export_module(module, [inputs, inputs[[0, -1]]], name="head", tolerance=0.01)


def _calibrate(
    evidence: Doubles, targets: Booleans, windows: LabelledWindows
) -> tuple[float, float, Doubles]:
    """Slope, bias and thresholds from held-out evidence, judging each clip by its best window."""
    firsts = np.unique(windows.clip, return_index=True)[1]
    evidence, targets = np.maximum.reduceat(evidence, firsts), np.maximum.reduceat(targets, firsts)
    groups, is_noise = windows.group[firsts], windows.is_noise[firsts]
    # A class heard in one group only was unknown to the fit that left this group out.
    was_learnt = np.array([len(set(groups[column])) > 1 for column in targets.T])
    counts = was_learnt | ~targets

    def cost(line: Doubles) -> float:
        odds = line[0] * evidence + line[1]
        loss = ((np.logaddexp(0, odds) - targets * odds) * counts).sum() * was_learnt.any()
        return loss + np.square((line - _USUAL_CALIBRATION) / _CALIBRATION_SD).sum() / 2

    slope, bias = minimize(cost, _USUAL_CALIBRATION, bounds=[(0.5, None), (None, -2)]).x
    scores = expit(slope * evidence + bias)
    thresholds = choose_thresholds(
        scores[~is_noise],
        (targets & counts)[~is_noise],
        is_empty=(windows.is_checked[firsts] & ~targets.any(axis=1))[~is_noise],
        noise_scores=np.vstack([scores[is_noise], np.full(len(was_learnt), expit(bias))]),
    )
    # So few examples say little of where a class ends, but many other sounds say where they do.
    n_groups = np.array([len(set(groups[column])) for column in targets.T])
    is_scarce = (n_groups < _FEW_GROUPS) & ((~targets).sum(axis=0) >= _MANY_OTHERS)
    over_others = expit(slope * (np.where(targets, 0, evidence).max(axis=0) + _MARGIN) + bias)
    return (
        float(slope),
        float(bias),
        np.where(is_scarce, np.minimum(thresholds, over_others.round(3)), thresholds),
    )
