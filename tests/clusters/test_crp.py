from collections import Counter

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harken.clusters import Change, OnlineCRP
from harken.clusters.components import NormalInverseWishart, Statistics
from harken.clusters.part import Mixture
from harken.clusters.separation import separation
from harken.clusters.state import StateError
from harken.clusters.upkeep import MAX_LEARNED_CLUSTERS
from harken_offline.discovery.export import export_mixture
from tests.clusters.sounds import singer_part

pytestmark = pytest.mark.filterwarnings("error")

SIZE = 12
SPREAD = 0.06
AXES = np.eye(SIZE)
CENTRES = AXES[:3]


def part_with(centres=CENTRES, spread=SPREAD):
    counts = np.full(len(centres), 200.0)
    mixture = Mixture(
        clusters=Statistics(counts, np.array(centres), counts[:, None, None] * spread**2 * AXES),
        prior=NormalInverseWishart(np.zeros(SIZE), 0.04, SIZE + 11.0, 10 * SPREAD**2 * AXES),
        concentration=10.0,
        resolution=0.007,
    )
    return msgspec.structs.replace(singer_part(), mixture=mixture)


def draw(centres, n_vectors, *, seed=0, spread=SPREAD):
    """Vectors from each centre in turn."""
    noise = np.random.default_rng(seed).normal(0, spread, (n_vectors, SIZE))
    return (np.resize(centres, noise.shape) + noise).astype(np.float32)


def eventful(n_vectors):
    """Known sounds, a new one, a cluster that divides, and strays."""
    vectors = draw([AXES[0], AXES[1] + AXES[5] / 4, AXES[1] - AXES[5] / 4, AXES[6]], n_vectors)
    vectors[::37] = draw([0 * AXES[0]], len(vectors[::37]), spread=0.3)
    return vectors


def changes_of(assignments):
    return [change for each in assignments for change in each.changes]


def decisions(assignments):
    return [(each.cluster, each.new, each.changes) for each in assignments]


def test_known_sounds_keep_their_numbers_and_change_nothing():
    assignments = OnlineCRP(part_with()).assign_all(draw(CENTRES, 3000))
    assert decisions(assignments) == [(1, False, ()), (2, False, ()), (3, False, ())] * 1000


def test_the_exported_graph_gives_the_probabilities_that_the_daemon_starts_with():
    part = part_with()
    vectors = np.linspace(AXES[0], AXES[1], 40, dtype=np.float32)
    expected = export_mixture(part.mixture, vectors)(vectors)
    assignments = [OnlineCRP(part).assign(vector) for vector in vectors]
    assert [each.cluster for each in assignments] == (expected.argmax(axis=1) + 1).tolist()
    assert {each.cluster for each in assignments} == {1, 2, 4}
    np.testing.assert_allclose([a.probability for a in assignments], expected.max(1), atol=1e-4)


def test_a_new_sound_opens_one_cluster_and_stays_in_it():
    assignments = OnlineCRP(part_with()).assign_all(draw([AXES[0], AXES[7]], 600))[1::2]
    assert [each.new for each in assignments] == [True] + [False] * 299
    assert {each.cluster for each in assignments} == {4}


def test_a_repeated_sound_leaves_a_wide_cluster():
    vectors = draw([0 * AXES[0]], 300, spread=0.3)
    vectors[::10] = draw([AXES[3] / 2], 30, spread=0.02)
    assignments = OnlineCRP(part_with([0 * AXES[0]], spread=0.3)).assign_all(vectors)
    assert [each.cluster for each in assignments[::10]] == [1] * 5 + [2] * 25
    assert assignments[50].new
    assert changes_of(assignments) == [Change("split", 1, 2)]
    assert sum(each.cluster == 2 for each in assignments) == 25


def test_a_cluster_that_drifts_apart_is_split_and_its_number_stays_with_the_old_sound():
    vectors = draw([AXES[0]], 12_000)
    vectors[1::2] += np.linspace(0, 0.8, 6000)[:, None] * AXES[4]
    assignments = OnlineCRP(part_with()).assign_all(vectors)
    assert changes_of(assignments) == [Change("split", 1, 4)]
    assert [each.cluster for each in assignments[-100:]] == [1, 4] * 50


def test_a_learned_cluster_that_drifts_into_a_known_one_is_merged():
    vectors = draw([AXES[0]], 16_000)
    vectors[1::2] += np.linspace(1, -1, 8000).clip(min=0)[:, None] * AXES[4]
    crp = OnlineCRP(part_with())
    assert changes_of(crp.assign_all(vectors)) == [Change("merge", 1, 4)]
    assert crp.numbers == [1, 2, 3]
    assert crp.assign(AXES[8].astype(np.float32)).cluster == 5  # 4 is never used again


def test_strays_fill_a_bounded_memory_and_a_late_sound_still_gets_a_cluster():
    crp, sizes, retired = OnlineCRP(part_with()), [], []
    for seed in range(3):
        vectors = draw([AXES[0], AXES[9]], 2000, seed=seed)
        vectors[::10] = draw([0 * AXES[0]], 200, seed=seed, spread=1)
        retired += [c.cluster for c in changes_of(crp.assign_all(vectors)) if c.kind == "retire"]
        sizes.append(len(crp.dump()))
    assert len(crp.numbers) == 3 + MAX_LEARNED_CLUSTERS
    assert max(sizes) - min(sizes) < 16
    assert len(retired) > 300
    assert min(retired) > 3
    assert not set(retired) & set(crp.numbers)
    late = crp.assign_all(draw([-AXES[0]], 50))
    assert late[0].new
    assert Counter(each.cluster for each in late) == {late[0].cluster: 50}


@given(st.integers(1, 200), st.integers(0, 600))
def test_neither_block_size_nor_a_restart_changes_anything(size, restart):
    part, vectors = part_with(), eventful(600)
    whole = OnlineCRP(part)
    expected = whole.assign_all(vectors)
    first = OnlineCRP(part)
    assignments = first.assign_all(vectors[:restart])
    second = OnlineCRP(part, state=first.dump())
    for start in range(restart, len(vectors), size):
        assignments += second.assign_all(vectors[start : start + size])
    assert changes_of(expected)
    assert decisions(assignments) == decisions(expected)
    assert second.dump() == whole.dump()


def test_learning_leaves_the_model_as_it_was():
    part = part_with()
    before = OnlineCRP(part).dump()
    OnlineCRP(part).assign_all(eventful(300))
    assert OnlineCRP(part).dump() == before


def test_a_vector_that_is_not_finite_changes_nothing():
    crp = OnlineCRP(part_with())
    before = crp.dump()
    with pytest.raises(ValueError, match="not finite"):
        crp.assign_all([AXES[0], np.full(SIZE, np.nan)])
    assert crp.dump() == before


def test_state_of_another_model_or_a_later_harken_is_refused():
    state = OnlineCRP(part_with()).dump()
    with pytest.raises(StateError, match="another model"):
        OnlineCRP(part_with(CENTRES * 1.001), state=state)
    with pytest.raises(StateError, match="newer harken"):
        OnlineCRP(part_with(), state=msgspec.msgpack.encode({"version": 2}))


@given(st.floats(0, 0.999), st.booleans())
def test_damaged_state_is_refused(share, truncate):
    state = bytearray(OnlineCRP(part_with()).dump())
    place = int(share * len(state))
    state[place] ^= 0x10
    with pytest.raises(StateError):
        OnlineCRP(part_with(), state=bytes(state[:place] if truncate else state))


@pytest.mark.parametrize("n_points", [1000, 100_000])
def test_separation_of_halves_does_not_grow_with_their_size(n_points):
    points = np.random.default_rng(0).normal(size=(n_points, 1))
    halves = Statistics.of(points, [points[:, 0] > 0, points[:, 0] <= 0])
    assert separation(halves[0], halves[1], resolution=0) == pytest.approx(0.73, abs=0.05)
