"""A network with one hidden layer, trained with AdaGrad and dropout."""

import torch
from torch import Tensor, nn

from harken.arrays import Booleans
from harken_offline.encoders.autoencoder import training_device
from harken_offline.progress import progress

BATCH_SIZE = 100


def fit_network(
    scaled: Tensor,
    targets: Booleans,
    *,
    n_hidden: int,
    n_epochs: int,
    learning_rate: float,
    dropout: float,
    seed: int,
) -> nn.Module:
    """It gives logits, which rank as the sigmoid outputs do and never round to a tie."""
    torch.manual_seed(seed)
    device = training_device()
    inputs, wanted = scaled.to(device), torch.tensor(targets, dtype=torch.float32, device=device)
    hidden, output = nn.Linear(inputs.shape[1], n_hidden), nn.Linear(n_hidden, wanted.shape[1])
    output.bias.data = torch.logit(wanted.mean(dim=0).cpu(), eps=1e-3)
    layers = nn.Sequential(hidden, nn.ReLU(), nn.Dropout(dropout), output).to(device)
    optimiser = torch.optim.Adagrad(
        layers.parameters(), lr=learning_rate, fused=device.type == "cpu"
    )
    n_batches = max(1, round(len(inputs) / BATCH_SIZE))
    for _ in progress(range(n_epochs), "network", unit="epoch"):
        for batch in torch.randperm(len(inputs)).tensor_split(n_batches):
            logits = layers(inputs[batch])
            loss = nn.functional.binary_cross_entropy_with_logits(logits, wanted[batch])
            optimiser.zero_grad()
            (loss * wanted.shape[1]).backward()
            optimiser.step()
    layers.zero_grad()
    return layers.cpu().eval().requires_grad_(False)
