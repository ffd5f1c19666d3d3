"""Held-out evidence into probabilities, and probabilities into a threshold for each class."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import expit, logit
from torch import Tensor
from torch.nn import functional

from harken.arrays import Booleans, Doubles

# A recorder left outside hears nothing most of the time, whatever share the training data has.
_EMPTY_PER_OTHER_CLIP, _MAX_EMPTY_WEIGHT = 4, 30

# The prior. It stands as it is where nothing can be held out.
_USUAL_SLOPES = torch.tensor([1.0, 8.0, 2.0])  # of each kind of evidence
_USUAL_BIAS, _USUAL_GATE_BIAS = -3.0, 1.0
_SLOPE_SD, _BIAS_SD = 1.0, 3.0
_CLASS_GAIN_SD, _CLASS_BIAS_SD = 0.04, 0.1

_THRESHOLDS = np.arange(30, 100) / 100
_PRECISION_BETA = 0.5
_BORROWED_CLASSES = 3.0
_FALSE_ALARM_SHARE = 0.015
# Empty clips that score higher than this are more likely mislabelled than empty.
_HIGHEST_ALARM_THRESHOLD = 0.8
_NOISE_MARGIN = 1.0  # in log odds


class Evidence(NamedTuple):
    """What the heads say of some windows, shaped (windows, classes) or (windows, 1)."""

    sound: Tensor
    memory: Tensor
    any_sound: Tensor

    def at_peaks(self) -> "Evidence":
        """One row: each class's evidence in the window where it is strongest."""
        strength = sum(slope * kind for slope, kind in zip(_USUAL_SLOPES, self, strict=True))
        peaks = torch.as_tensor(strength).argmax(0, keepdim=True)
        return Evidence(*(kind.expand_as(self.sound).gather(0, peaks) for kind in self))


@dataclass(frozen=True)
class Calibration:
    """P(class) = P(an animal sounds) x P(class, if one does), each of them logistic."""

    sound_slopes: Tensor
    memory_slopes: Tensor
    biases: Tensor
    gate_slope: Tensor
    gate_bias: Tensor

    def __call__(self, evidence: Evidence) -> Tensor:
        odds = self.sound_slopes * evidence.sound + self.memory_slopes * evidence.memory
        gate = torch.sigmoid(self.gate_slope * evidence.any_sound + self.gate_bias)
        return gate * torch.sigmoid(odds + self.biases)

    @classmethod
    def fit(
        cls, evidence: Evidence, targets: Booleans, *, known: Booleans, is_empty: Booleans
    ) -> "Calibration":
        """Maximise the posterior over the `known` pairs of clip and class.

        Slopes stay positive, and a class departs from the rest only as far as its data insist.
        """
        sizes = [len(_USUAL_SLOPES), 1, 1, targets.shape[1], targets.shape[1]]
        empty_weight = _EMPTY_PER_OTHER_CLIP * targets.any(axis=1).sum() / max(is_empty.sum(), 1)
        empty_weight = np.clip(empty_weight, 1, _MAX_EMPTY_WEIGHT)
        weights = known * np.where(is_empty, empty_weight, 1.0)[:, None]
        wanted, weighted = torch.tensor(targets).double(), torch.tensor(weights)

        def build(deviations: Tensor) -> "Calibration":
            slopes, bias, gate_bias, gains, biases = deviations.split(sizes)
            sound, memory, gate = _USUAL_SLOPES * (_SLOPE_SD * slopes).clamp(-5, 5).exp()
            gains = (_CLASS_GAIN_SD * gains).exp()
            biases = _USUAL_BIAS + _BIAS_SD * bias + _CLASS_BIAS_SD * biases
            gate_bias = _USUAL_GATE_BIAS + _BIAS_SD * gate_bias
            return cls(gains * sound, gains * memory, biases, gate, gate_bias)

        deviations = torch.zeros(sum(sizes), dtype=torch.float64, requires_grad=True)
        optimiser = torch.optim.LBFGS([deviations], max_iter=100, line_search_fn="strong_wolfe")

        def cost() -> Tensor:
            optimiser.zero_grad()
            scores = build(deviations)(evidence) * (1 - 2e-9) + 1e-9
            loss = functional.binary_cross_entropy(scores, wanted, weighted, reduction="sum")
            loss = loss + deviations.square().sum() / 2
            loss.backward()
            return loss

        optimiser.step(cost)
        return build(deviations.detach().float())


def choose_thresholds(
    scores: Doubles, targets: Booleans, *, is_empty: Booleans, noise_scores: Doubles
) -> Doubles:
    """From the held-out peak scores of clips, shaped (clips, classes), and of synthetic noise.

    Each class gets the threshold of best F0.5, with some counts borrowed from the average class.
    None is so low that the noise, or more than a few empty clips, would give a detection.
    """
    hits = (scores >= threshold for threshold in _THRESHOLDS)
    counts = np.array([[(hit & targets).sum(0), hit.sum(0), targets.sum(0)] for hit in hits])
    borrowed = _BORROWED_CLASSES * counts.mean(axis=2, keepdims=True)
    n_right, n_detected, n_present = (counts + borrowed).transpose(1, 2, 0)
    merit = n_right / (_PRECISION_BETA**2 * n_present + n_detected + 1e-9)

    n_alarms = (scores[is_empty].max(axis=1)[:, None] >= _THRESHOLDS).sum(axis=0)
    is_quiet = n_alarms <= max(3, _FALSE_ALARM_SHARE * is_empty.sum())
    merit = np.where(is_quiet | (_THRESHOLDS >= _HIGHEST_ALARM_THRESHOLD), merit, -1)
    is_best = merit >= merit.max(axis=1, keepdims=True) - 1e-9
    # Of equally good thresholds, that nearest to even odds.
    best = _THRESHOLDS[np.where(is_best, np.abs(_THRESHOLDS - 0.5), 1).argmin(axis=1)]
    over_noise = expit(logit(noise_scores.max(axis=0)) + _NOISE_MARGIN)
    return np.maximum(best, np.minimum(over_noise, 0.999)).round(3)
