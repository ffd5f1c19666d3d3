"""A network with one hidden layer, trained with AdaGrad and dropout."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from harken.arrays import Booleans, Doubles, Floats
from harken_offline.encoders.autoencoder import training_device
from harken_offline.export import GraphBuilder
from harken_offline.progress import progress

BATCH_SIZE = 100


@dataclass(frozen=True)
class Network:
    """Takes standardised features."""

    hidden: nn.Linear
    output: nn.Linear

    @classmethod
    def fit(
        cls,
        features: Floats,
        targets: Booleans,
        *,
        n_hidden: int,
        n_epochs: int,
        learning_rate: float,
        dropout: float,
        seed: int,
    ) -> "Network":
        torch.manual_seed(seed)
        device = training_device()
        inputs = torch.tensor(features, dtype=torch.float32, device=device)
        wanted = torch.tensor(targets, dtype=torch.float32, device=device)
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
        layers.cpu().requires_grad_(False).zero_grad()
        return cls(hidden, output)

    def scores(self, features: Floats) -> Doubles:
        """Logits, which rank as the sigmoid outputs do and never round to a tie."""
        inputs = torch.tensor(features, dtype=torch.float32)
        return self.output(torch.relu(self.hidden(inputs))).double().numpy()

    def add_to(self, builder: GraphBuilder, features: str) -> str:
        def linear(inputs: str, layer: nn.Linear) -> str:
            return builder.op("Gemm", inputs, layer.weight.numpy(), layer.bias.numpy(), transB=1)

        hidden = builder.op("Relu", linear(builder.cast(features, np.float32), self.hidden))
        return builder.cast(linear(hidden, self.output), np.float64)
