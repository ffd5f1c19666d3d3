from itertools import pairwise

import numpy as np
import pytest

from harken.model.file import Model
from harken.pipeline.stream import Pipeline
from tests.clusters.sounds import RATE_HZ, sing, singer_part


def runs(samples, block_samples=10**7):
    pipeline = Pipeline(Model(name="frames", clusters=singer_part(frames=True)), rate_hz=RATE_HZ)
    blocks = [samples[at : at + block_samples] for at in range(0, len(samples), block_samples)]
    messages = [each for block in blocks for each in pipeline.push(block)] + pipeline.finish()
    return [(each.start_s, each.end_s, each.cluster, each.new) for each in messages]


def test_runs_tile_the_audio_and_neighbours_differ_in_any_blocks():
    samples = sing("abc" * 5, seed=3)[0]
    found = runs(samples)
    assert len(found) >= 31
    assert found[0][0] < 0.02
    assert found[-1][1] == pytest.approx(len(samples) / RATE_HZ, abs=0.02)
    assert all(one[1] == other[0] and one[2] != other[2] for one, other in pairwise(found))
    assert runs(samples, 777) == found


@pytest.mark.parametrize("value", [0, 0.25, np.nan])
def test_silence_belongs_to_no_run(value):
    samples = sing("abc" * 5)[0]
    samples[2 * RATE_HZ : 5 * RATE_HZ] = value
    found = runs(samples)
    assert not [run for run in found if run[0] < 4.95 and run[1] > 2.05]
    assert found[-1][1] > 5.9
    assert runs(np.full(3 * RATE_HZ, value, np.float32)) == []


def test_unfamiliar_steady_noise_opens_one_cluster_and_is_still_reported():
    noise = np.random.default_rng(0).normal(0, 0.002, 130 * RATE_HZ).astype(np.float32)
    rumble = np.convolve(noise, np.hanning(9), mode="same") * 30
    found = runs(rumble.astype(np.float32))
    assert sum(run[3] for run in found) == 1
    assert max(run[1] - run[0] for run in found) == pytest.approx(60, abs=0.02)
