"""How both encoders are trained: Muon for the inner convolutions, and AdamW for the rest."""

from typing import Any

import torch
from torch import Tensor, nn

_ADAM_RATE, _ADAM_DECAY = 6e-3, 0.05
_MUON_RATE, _MUON_DECAY, _MUON_MOMENTUM = 0.02, 0.03, 0.9
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_RISING_SHARE, _FALLING_SHARE = 0.1, 0.7  # of the steps, for the learning rate


class Optimiser:
    """Muon is momentum whose update is made orthogonal (Jordan and others, 2024).

    `torch.optim.Muon` takes no convolutions, and always works in bfloat16, which most CPUs emulate.
    """

    def __init__(self, module: nn.Module, *, n_steps: int, rate_scale: float = 1.0) -> None:
        """`rate_scale` scales both learning rates."""
        self._n_steps, self._rate_scale = n_steps, rate_scale
        parameters = [each for each in module.parameters() if each.requires_grad]
        self._kernels = [each for each in parameters if _is_inner_kernel(each)]
        self._momenta = [torch.zeros_like(kernel) for kernel in self._kernels]
        others = [each for each in parameters if not _is_inner_kernel(each)]
        self._adam = torch.optim.AdamW(others, _ADAM_RATE, weight_decay=_ADAM_DECAY, fused=True)

    @torch.no_grad()
    def step(self, number: int) -> None:
        """Apply the gradients of step `number`, counting from 0."""
        rising = (number + 1) / self._n_steps / _RISING_SHARE
        rate_scale = self._rate_scale * min(
            rising, (1 - number / self._n_steps) / _FALLING_SHARE, 1
        )
        self._adam.param_groups[0]["lr"] = rate_scale * _ADAM_RATE
        self._adam.step()
        for kernel, momentum in zip(self._kernels, self._momenta, strict=True):
            assert kernel.grad is not None
            momentum.lerp_(kernel.grad, 1 - _MUON_MOMENTUM)
            update = _orthogonal(kernel.grad.lerp(momentum, _MUON_MOMENTUM).flatten(1))
            kernel.mul_(1 - rate_scale * _MUON_RATE * _MUON_DECAY)
            kernel.sub_(update.reshape(kernel.shape), alpha=rate_scale * _MUON_RATE)

    def state_dict(self) -> dict[str, Any]:
        return {"adam": self._adam.state_dict(), "momenta": self._momenta}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._adam.load_state_dict(state["adam"])
        for momentum, saved in zip(self._momenta, state["momenta"], strict=True):
            momentum.copy_(saved)


def _is_inner_kernel(parameter: Tensor) -> bool:
    """A first convolution has only one or two channels in."""
    return parameter.ndim == 4 and parameter.shape[1] > 2


def _orthogonal(matrix: Tensor) -> Tensor:
    n_rows, n_columns = matrix.shape
    if n_rows > n_columns:
        return _orthogonal(matrix.T).T * (n_rows / n_columns) ** 0.5
    linear, cubic, quintic = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-9)
    for _ in range(4):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=linear)
    return matrix
