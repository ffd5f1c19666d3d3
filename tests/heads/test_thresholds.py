import numpy as np

from harken_offline.heads.thresholds import choose_thresholds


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
