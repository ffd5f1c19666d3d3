import numpy as np
import torch

from harken_offline.recipes.field.calibration import Calibration, Evidence, choose_thresholds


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


def thresholds_for(right, wrong, *, empty=(), noise=0.01):
    """Class 0 has these scores; class 1 is perfectly told apart."""
    scores = np.array([*right, *wrong, *empty])
    rows = np.arange(len(scores))
    is_empty = rows >= len(right) + len(wrong)
    targets = np.column_stack([rows < len(right), (rows >= len(right)) & ~is_empty])
    scores = np.column_stack([scores, 0.95 * targets[:, 1]])
    noise_scores = np.array([[noise, 0.01]])
    return choose_thresholds(scores, targets, is_empty=is_empty, noise_scores=noise_scores)


def test_a_threshold_parts_the_right_clips_from_the_wrong_ones():
    assert thresholds_for([0.9] * 20, [0.1] * 20).tolist() == [0.5, 0.5]
    assert 0.7 < thresholds_for([0.9] * 20, [0.7] * 20)[0] <= 0.9
    assert 0.3 <= thresholds_for([0.35] * 20, [0.1] * 20)[0] <= 0.35


def test_noise_and_empty_clips_raise_a_threshold():
    assert thresholds_for([0.6] * 200, [0.1] * 20, noise=0.6)[0] > 0.7
    assert thresholds_for([0.6] * 200, [0.1] * 20, empty=[0.65] * 5)[0] > 0.65


def test_mislabelled_empty_clips_do_not_deafen_the_model():
    assert thresholds_for([0.6] * 20, [0.1] * 20, empty=[0.99]).max() <= 0.6
    assert thresholds_for([0.85] * 20, [0.1] * 20, empty=[0.99] * 5).max() <= 0.85
