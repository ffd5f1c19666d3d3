"""The encoder of `birds`, read back from its model file to be trained further."""

import pytest
import torch

import harken
from harken_offline.encoders.field import N_BANDS
from harken_offline.encoders.pretrained import prepare_to_fine_tune, read_network
from harken_offline.encoders.supervised import SupervisedEncoder, crop_frames, crop_maps


@pytest.fixture
def birds():
    return harken.load_model("birds").species


def random_levels(*shape):
    return 6 * torch.rand(*shape, generator=torch.Generator().manual_seed(0)) ** 4


def test_the_network_computes_what_the_models_encoder_does(birds):
    frames = random_levels(600, 2 * N_BANDS)
    expected = torch.tensor(birds.encoder(frames.numpy()))
    assert torch.allclose(SupervisedEncoder(read_network(birds))(frames), expected, atol=1e-4)


def test_training_starts_from_the_same_features(birds):
    network, maps = read_network(birds), crop_maps(random_levels(8, crop_frames(6), N_BANDS))
    expected = network(maps)
    prepare_to_fine_tune(network, maps)
    assert network.top.training and expected.max() > 1
    assert torch.allclose(network(maps), expected, atol=1e-3)
    assert torch.allclose(network.eval()(maps), expected, atol=1e-2)
