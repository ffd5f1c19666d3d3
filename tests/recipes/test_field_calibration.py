import numpy as np
import torch

from harken_offline.recipes.field.calibration import Calibration, Evidence


def drawn(n_clips, seed):
    """Evidence, labels that follow a known rule, and their true probabilities."""
    random = np.random.default_rng(seed)
    sound, memory = random.normal(0, 2, (n_clips, 4)), random.random((n_clips, 4)) / 4
    chances = 1 / (1 + np.exp(-(1.7 * sound + 3 * memory - 2)))
    kinds = (sound, memory, np.ones((n_clips, 1)))
    evidence = Evidence(*(torch.tensor(kind).float() for kind in kinds))
    return evidence, random.random(chances.shape) < chances, chances


def test_calibration_recovers_the_true_probabilities_and_ignores_unknown_pairs():
    evidence, targets, _ = drawn(3000, seed=0)
    known = np.ones_like(targets)
    known[:1000], targets[:1000] = False, True
    calibration = Calibration.fit(evidence, targets, known=known, is_empty=np.zeros(3000, bool))
    evidence, _, chances = drawn(500, seed=1)
    assert np.abs(calibration(evidence).numpy() - chances).mean() < 0.02
