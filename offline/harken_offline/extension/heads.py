"""Kernel ridge regression on remembered windows: one head for new classes, one for corrections.

Far from every remembered window a head gives nothing, so what it was not taught stays as it was.
"""

from collections.abc import Callable, Sequence

import numpy as np
import scipy.linalg
from scipy.optimize import minimize
from scipy.special import expit

from harken.arrays import Booleans, Doubles, Floats, Integers
from harken.runtime.graph import Graph
from harken_offline.export import GraphBuilder, check_graph
from harken_offline.extension.lessons import Windows
from harken_offline.extension.likeness import Block, Likeness
from harken_offline.recipes.field.calibration import choose_thresholds

MAX_REMEMBERED = 2500
_SHARPNESS = 1.5
_RIDGE = 0.25
_UNCHECKED_RIDGE = 4.0
# A sound that nobody has checked may well be of the new class; past this likeness it is left out.
_SUSPECT_REGRESSION = 0.25
# Evidence is linear in the regression below this and logarithmic above.
_KNEE = 0.1
# The base's own score for the same species counts from about this probability up.
_HINT_FLOOR, _HINT_WEIGHT = 0.0025, 0.25
# Where nothing can be held out, a regression of 0.4 means even odds.
_USUAL_CALIBRATION = np.array([3.3, -7.0])
_FEW_GROUPS, _MANY_OTHERS, _MARGIN = 8, 100, 0.1
_CALIBRATION_SD = np.array([1.0, 3.0])


def remembered_rows(windows: Windows, rng: np.random.Generator) -> Integers:
    """Past the limit, windows of rare classes are the likeliest to stay."""
    if len(windows.lesson) <= MAX_REMEMBERED:
        return np.arange(len(windows.lesson))
    unlabelled = ~windows.present.any(axis=1)
    kinds = np.column_stack(
        [windows.present, windows.is_noise, unlabelled, unlabelled & windows.is_checked]
    )
    rarity = (kinds / np.maximum(kinds.sum(axis=0), 1)).max(axis=1)
    return np.sort(rng.choice(len(rarity), MAX_REMEMBERED, False, rarity / rarity.sum()))


class Memory:
    def __init__(self, windows: Windows, blocks: Sequence[Block]) -> None:
        self._windows = windows
        self._likeness = Likeness(windows.features, blocks, sharpness=_SHARPNESS)
        self._kernel = self._likeness(windows.features).astype(np.float64)
        self._n_features = windows.features.shape[1]

    def new_classes(self, columns: Integers, hints: Integers) -> tuple[Graph, Doubles]:
        """A graph for these columns of the targets, and its thresholds.

        `hints` gives, for each, the base's score for the same species, or -1.
        """
        windows, targets = self._windows, self._windows.present[:, columns]
        rows = np.arange(len(targets))
        # A singer is seldom wholly silent, or wholly marked, in the rest of its clip.
        _, firsts, lesson_of = np.unique(windows.lesson, return_index=True, return_inverse=True)
        wanted = 0.5 * targets + 0.5 * np.maximum.reduceat(targets, firsts)[lesson_of]
        weights, held_out = self._regress(rows, wanted)
        is_suspect = ~windows.is_checked & (held_out.max(axis=1) > _SUSPECT_REGRESSION)
        if is_suspect.any():
            rows = np.flatnonzero(~is_suspect)
            weights, held_out = self._regress(rows, wanted)

        def evidence(regression: Doubles, scores: Floats) -> Doubles:
            hinted = _HINT_WEIGHT * np.log1p(scores[:, hints] / _HINT_FLOOR) * (hints >= 0)
            return np.arcsinh(regression / _KNEE) + hinted

        slope, bias, thresholds = _calibrate(
            evidence(held_out, windows.scores[rows]), targets[rows], windows[rows]
        )
        builder, single = self._builder(), np.float32
        op = builder.op
        regression = op("MatMul", self._likeness.add_to(builder), single(weights / _KNEE))
        hinted = op("Gather", builder.input, self._n_features + hints.clip(min=0), axis=1)
        hinted = op("Log", op("Add", op("Div", hinted, single(_HINT_FLOOR)), single(1)))
        hinted = op("Mul", hinted, single(_HINT_WEIGHT * (hints >= 0)))
        odds = op(
            "Add",
            op("Mul", op("Add", op("Asinh", regression), hinted), single(slope)),
            single(bias),
        )

        def reference(features: Floats, scores: Floats) -> Doubles:
            return expit(slope * evidence(self._likeness(features) @ weights, scores) + bias)

        return self._checked(builder.graph(op("Sigmoid", odds)), reference), thresholds

    def corrections(self, columns: Integers, places: Integers, thresholds: Doubles) -> Graph:
        """A graph that moves the scores at `places` towards what is known of these columns."""
        windows, weights = self._windows, np.zeros((len(self._kernel), len(columns)))
        for index, (column, place) in enumerate(zip(columns, places, strict=True)):
            known, scores = windows.known[:, column], windows.scores[:, place]
            errors = np.where(known, windows.present[:, column] - scores, 0)[:, None]
            # Other windows hold the class in place, unless they may be the very mistake.
            rows = np.flatnonzero(known | (scores < thresholds[index]))
            weights[:, index] = self._regress(rows, errors)[0][:, 0]
        builder = self._builder()
        change = builder.op("MatMul", self._likeness.add_to(builder), np.float32(weights))
        before = builder.op("Gather", builder.input, self._n_features + places, axis=1)
        after = builder.op("Clip", builder.op("Add", before, change), np.float32(0), np.float32(1))

        def reference(features: Floats, scores: Floats) -> Doubles:
            return (scores[:, places] + self._likeness(features) @ weights).clip(0, 1)

        return self._checked(builder.graph(after), reference)

    def _regress(self, rows: Integers, targets: Doubles) -> tuple[Doubles, Doubles]:
        """Weights for all windows, fitted on `rows`; and each row's result without its group."""
        ridge = np.where(self._windows.is_checked[rows], _RIDGE, _UNCHECKED_RIDGE)
        inverse = scipy.linalg.inv(self._kernel[np.ix_(rows, rows)] + np.diag(ridge))
        weights, held_out = np.zeros(targets.shape), targets[rows].astype(np.float64)
        weights[rows] = fitted = inverse @ held_out
        groups = self._windows.group[rows]
        for group in np.unique(groups):
            members = np.flatnonzero(groups == group)
            held_out[members] -= np.linalg.solve(inverse[np.ix_(members, members)], fitted[members])
        return weights, held_out

    def _builder(self) -> GraphBuilder:
        return GraphBuilder(self._n_features + self._windows.scores.shape[1])

    def _checked(self, graph: Graph, reference: Callable[[Floats, Floats], Doubles]) -> Graph:
        inputs = np.hstack([self._windows.features, self._windows.scores])[
            :: len(self._kernel) // 50 + 1
        ]
        return check_graph(
            graph,
            lambda rows: reference(*np.hsplit(rows, [self._n_features])),
            [inputs, np.vstack([inputs[:1], inputs[-1:]])],
            name="head",
            tolerance=0.01,
        )


def _calibrate(
    evidence: Doubles, targets: Booleans, windows: Windows
) -> tuple[float, float, Doubles]:
    """Slope, bias and thresholds from held-out evidence, judging each lesson by its best window."""
    firsts = np.unique(windows.lesson, return_index=True)[1]
    evidence, targets = np.maximum.reduceat(evidence, firsts), np.maximum.reduceat(targets, firsts)
    groups, is_noise = windows.group[firsts], windows.is_noise[firsts]
    # A class heard in one group only was unknown to the fit that left this group out.
    was_taught = np.array([len(set(groups[column])) > 1 for column in targets.T])
    counts = was_taught | ~targets

    def cost(line: Doubles) -> float:
        odds = line[0] * evidence + line[1]
        loss = ((np.logaddexp(0, odds) - targets * odds) * counts).sum() * was_taught.any()
        return loss + np.square((line - _USUAL_CALIBRATION) / _CALIBRATION_SD).sum() / 2

    slope, bias = minimize(cost, _USUAL_CALIBRATION, bounds=[(0.5, None), (None, -2)]).x
    scores = expit(slope * evidence + bias)
    thresholds = choose_thresholds(
        scores[~is_noise],
        (targets & counts)[~is_noise],
        is_empty=(windows.is_checked[firsts] & ~targets.any(axis=1))[~is_noise],
        noise_scores=np.vstack([scores[is_noise], np.full(len(was_taught), expit(bias))]),
    )
    # So few examples say little of where a class ends, but many other sounds say where they do.
    n_groups = np.array([len(set(groups[column])) for column in targets.T])
    is_scarce = (n_groups < _FEW_GROUPS) & ((~targets).sum(axis=0) >= _MANY_OTHERS)
    over_others = expit(slope * (np.where(targets, 0, evidence).max(axis=0) + _MARGIN) + bias)
    return (
        slope,
        bias,
        np.where(is_scarce, np.minimum(thresholds, over_others.round(3)), thresholds),
    )
