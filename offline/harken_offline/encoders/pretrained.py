"""Read a supervised network back from a model file, and make it ready to be trained further."""

import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from harken.species import SpeciesPart
from harken_offline.encoders.field import N_FILTERS, PATCH, PitchBias
from harken_offline.encoders.supervised import SupervisedNetwork

# The first two convolutions, with their biases and activations, find edges and slopes, which
# suit any sound. Freezing them saves an eighth of the time, and the student is no worse.
_N_FROZEN_LAYERS = 5
# The optimiser's steps have a fixed size, so filters of one length all learn at one rate.
_FILTER_LENGTH = 2.0


def read_network(part: SpeciesPart) -> SupervisedNetwork:
    """The network inside `part.encoder`, which the supervised recipe must have made."""
    graph = onnx.load_from_string(part.encoder.content).graph
    stored = {each.name: torch.tensor(numpy_helper.to_array(each)) for each in graph.initializer}
    with torch.random.fork_rng(devices=[]):
        network = SupervisedNetwork(torch.ones(N_FILTERS, 2 * PATCH * PATCH))
    nodes = [node for node in graph.node if node.op_type == "Conv"]
    with torch.no_grad():
        for (convolution, norm), node in zip(_convolutions(network), nodes, strict=True):
            # The export folded each batch normalisation into its convolution.
            convolution.weight.copy_(stored[node.input[1]])
            norm.bias.copy_(stored[node.input[2]])
            norm.weight.fill_((1 + norm.eps) ** 0.5)
        for name, layer in network.named_modules():
            if isinstance(layer, PitchBias):
                layer.weight.copy_(stored[f"network.{name}.weight"])
    return network.eval()


@torch.no_grad()
def prepare_to_fine_tune(network: SupervisedNetwork, maps: Tensor) -> None:
    """Put a network from `read_network` in training mode, with the same output for `maps`.

    In that mode each layer is normalised by its batch's mean and deviation. These are measured
    here, on typical `maps`, and become the scale and the shift that undo the normalisation.
    """

    def measure(norm: nn.BatchNorm2d, inputs: tuple[Tensor]) -> None:
        moments[norm] = torch.var_mean(inputs[0], (0, 2, 3), correction=0)

    moments: dict[nn.Module, tuple[Tensor, Tensor]] = {}
    pairs = _convolutions(network)
    hooks = [norm.register_forward_pre_hook(measure) for _, norm in pairs]
    network(maps)
    for hook in hooks:
        hook.remove()
    for convolution, norm in pairs:
        variance, mean = moments[norm]
        gains = _FILTER_LENGTH / convolution.weight.flatten(1).norm(dim=1).clamp(min=1e-6)
        convolution.weight.mul_(gains[:, None, None, None])
        norm.running_mean, norm.running_var = gains * mean, gains**2 * variance
        norm.weight.copy_((norm.running_var + norm.eps).sqrt() / gains)
        norm.bias.add_(mean)
    network.train()
    network.notes[:_N_FROZEN_LAYERS].eval().requires_grad_(False)


def _convolutions(network: SupervisedNetwork) -> list[tuple[nn.Conv2d, nn.BatchNorm2d]]:
    """Each convolution with the batch normalisation after it, in the order in which they run."""
    convolutions = [each for each in network.modules() if isinstance(each, nn.Conv2d)]
    norms = [each for each in network.modules() if isinstance(each, nn.BatchNorm2d)]
    return list(zip(convolutions, norms, strict=True))
