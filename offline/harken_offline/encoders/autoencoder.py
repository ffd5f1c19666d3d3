"""A denoising autoencoder with tied weights, whose rows become convolution filters."""

from collections.abc import Callable

import torch
from torch import nn

from harken.arrays import Floats
from harken_offline.progress import progress


def training_device() -> torch.device:
    """A GPU when there is one."""
    if torch.cuda.is_available():
        return torch.device("cuda")
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


class DenoisingAutoencoder(nn.Module):
    """A ReLU encoder, and a decoder that uses the same weights transposed."""

    def __init__(
        self, n_inputs: int, n_units: int, *, sigmoid_decoder: bool, generator: torch.Generator
    ) -> None:
        super().__init__()
        bound = (n_inputs + n_units) ** -0.5
        weight = torch.empty(n_units, n_inputs).uniform_(-bound, bound, generator=generator)
        self.weight = nn.Parameter(weight)
        self.bias = nn.Parameter(torch.zeros(n_units))
        self.decoder_bias = nn.Parameter(torch.zeros(n_inputs))
        self.sigmoid_decoder = sigmoid_decoder

    def forward(self, patches: torch.Tensor) -> torch.Tensor:
        hidden = torch.relu(nn.functional.linear(patches, self.weight, self.bias))
        decoded = torch.addmm(self.decoder_bias, hidden, self.weight)
        return torch.sigmoid(decoded) if self.sigmoid_decoder else decoded


def train_autoencoder(
    draw_patches: Callable[[int], Floats],
    *,
    n_units: int,
    n_patches: int,
    noise_sd: float = 0.2,
    sigmoid_decoder: bool = False,
    learning_rate: float = 1e-3,
    batch_size: int = 256,
    seed: int = 0,
) -> DenoisingAutoencoder:
    """Minimise the squared error of restoring patches from Gaussian noise.

    `draw_patches(n)` gives n fresh flat patches, so they are never all in memory. The result is
    on the CPU; its `weight` is shaped (n_units, n_inputs).
    """
    device = training_device()
    generator = torch.Generator().manual_seed(seed)
    n_inputs = draw_patches(1).shape[1]
    autoencoder = DenoisingAutoencoder(
        n_inputs, n_units, sigmoid_decoder=sigmoid_decoder, generator=generator
    ).to(device)
    n_steps = max(1, n_patches // batch_size)
    optimiser = torch.optim.Adam(autoencoder.parameters(), lr=learning_rate, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, n_steps)
    for _ in progress(range(n_steps), "autoencoder", unit="batch"):
        clean = torch.from_numpy(draw_patches(batch_size))
        noisy = clean + noise_sd * torch.randn(clean.shape, generator=generator)
        loss = nn.functional.mse_loss(autoencoder(noisy.to(device)), clean.to(device))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    return autoencoder.cpu().requires_grad_(False)
