"""Turn the outputs of the heads into probabilities, by a fit to clips that they did not see."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from harken.arrays import Booleans

# A recorder left outside hears nothing most of the time, whatever share the training data has.
_EMPTY_PER_OTHER_CLIP, _MAX_EMPTY_WEIGHT = 4, 30

# The prior, rounded from fits to NIPS4B. Where no clip can be held out, it is the calibration.
_USUAL_SLOPES = torch.tensor([1.0, 8.0, 2.0])  # of each kind of evidence
_USUAL_BIAS, _USUAL_GATE_BIAS = -3.0, 1.0
_SLOPE_SD, _BIAS_SD = 1.0, 3.0
_CLASS_GAIN_SD, _CLASS_BIAS_SD = 0.04, 0.1


class Evidence(NamedTuple):
    """What the heads say of some windows, shaped (windows, classes) or (windows, 1)."""

    linear: Tensor
    kernel: Tensor
    any_sound: Tensor

    def at_peaks(self) -> "Evidence":
        """One row: each class's evidence in the window where it is strongest."""
        strength = sum(slope * kind for slope, kind in zip(_USUAL_SLOPES, self, strict=True))
        peaks = torch.as_tensor(strength).argmax(0, keepdim=True)
        return Evidence(*(kind.expand_as(self.linear).gather(0, peaks) for kind in self))


@dataclass(frozen=True)
class Calibration:
    """P(class) = P(an animal sounds) x P(class, if one does), each of them logistic."""

    linear_slopes: Tensor
    kernel_slopes: Tensor
    biases: Tensor
    gate_slope: Tensor
    gate_bias: Tensor

    def __call__(self, evidence: Evidence) -> Tensor:
        odds = self.linear_slopes * evidence.linear + self.kernel_slopes * evidence.kernel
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
            linear, kernel, gate = _USUAL_SLOPES * (_SLOPE_SD * slopes).clamp(-5, 5).exp()
            gains = (_CLASS_GAIN_SD * gains).exp()
            biases = _USUAL_BIAS + _BIAS_SD * bias + _CLASS_BIAS_SD * biases
            gate_bias = _USUAL_GATE_BIAS + _BIAS_SD * gate_bias
            return cls(gains * linear, gains * kernel, biases, gate, gate_bias)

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
