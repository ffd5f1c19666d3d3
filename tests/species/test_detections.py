import numpy as np
import pytest

from harken.species import Detector


def detect(score_at, *, duration_s, hop_s=1.0, window_s=3.0):
    detector, found = Detector([0.5]), []
    for end_s in np.arange(hop_s, duration_s + hop_s / 2, hop_s):
        start_s = max(0.0, end_s - window_s)
        found += detector.push(start_s, end_s, np.float32([score_at(start_s, end_s)]))
    return found + detector.finish()


@pytest.mark.parametrize("hop_s", [0.25, 1, 3])
def test_one_call_is_one_detection_at_any_hop(hop_s):
    def score_at(start_s, end_s):
        return 0.75 if start_s < 10.1 < end_s else 0.625 if start_s < 25.1 < end_s else 0.1

    first, second = detect(score_at, duration_s=39, hop_s=hop_s)
    assert first.start_s < 10.1 < first.end_s < second.start_s < 25.1 < second.end_s
    assert (first.score, second.score) == (0.75, 0.625)


def test_endless_song_is_reported_each_minute_without_overlap():
    found = detect(lambda start_s, end_s: 0.9, duration_s=150)
    assert [(each.start_s, each.end_s) for each in found] == [(0, 60), (60, 120), (120, 150)]
