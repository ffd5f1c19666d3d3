"""Variants of one sound stay one cluster, offline and online."""

import msgspec
import numpy as np
import pytest

from harken.clusters import OnlineCRP
from harken.clusters.components import Statistics
from harken.clusters.part import Variants
from harken.clusters.variants import group_variants
from harken.model.file import Model, load_model, save_model
from harken_offline.discovery.export import export_mixture
from tests.clusters.test_crp import AXES, changes_of, decisions, draw, eventful, part_with

# The first two are close. The others are far from everything.
CENTRES = np.array([AXES[0], AXES[0] + 0.7 * AXES[8], *AXES[1:7]])


def are_joined(song):
    labels = np.array(song)
    components = Statistics.by_label(draw(CENTRES[labels], len(labels)), labels, len(CENTRES))
    groups = group_variants(components, labels, np.ones(len(labels), bool), resolution=0.007)
    assert len(set(groups[1:])) == len(CENTRES) - 1
    return groups[0] == groups[1]


def test_the_order_decides_whether_close_sounds_are_one_kind():
    assert are_joined([2, 3, 0, 4, 5, 6, 7, 2, 3, 1, 4, 5, 6, 7] * 50)
    assert not are_joined([2, 3, 0, 1, 4, 5, 6, 7] * 50)


def test_sounds_in_no_order_are_not_joined_for_sharing_neighbours():
    assert not are_joined(np.random.default_rng(0).integers(len(CENTRES), size=2000))


def varied_part():
    """Cluster 1 has two variants, and 2 has one."""
    part, components = part_with(AXES[:2]), part_with(AXES[[0, 1, 2]]).mixture.clusters
    variants = Variants(components=components, numbers=np.array([1, 2, 1]))
    mixture = msgspec.structs.replace(part.mixture, variants=variants)
    return msgspec.structs.replace(part, mixture=mixture)


def test_variants_share_a_number_and_new_clusters_follow_the_models(tmp_path):
    save_model(Model(name="m", clusters=varied_part()), tmp_path / "m.harken")
    crp = OnlineCRP(load_model(tmp_path / "m.harken").clusters)
    assignments = crp.assign_all(draw(AXES[[0, 1, 2, 7]], 1000))
    assert [each.cluster for each in assignments] == [1, 2, 1, 3] * 250
    assert crp.numbers == [1, 2, 3] and not changes_of(assignments)
    crp.skip_numbers(9)
    assert crp.assign(draw([AXES[9]], 1)[0]).cluster == 10


def test_the_graph_and_the_daemon_both_sum_a_clusters_variants():
    part, vectors = varied_part(), np.linspace(AXES[0], AXES[2], 40, dtype=np.float32)
    expected = export_mixture(part.mixture, vectors)(vectors)
    assignments = [OnlineCRP(part).assign(vector) for vector in vectors]
    assert expected.shape == (40, 3)
    ours = expected[np.arange(40), [each.cluster - 1 for each in assignments]]
    np.testing.assert_allclose([each.probability for each in assignments], ours, atol=1e-4)


@pytest.mark.parametrize("block", [1, 37, 500])
def test_blocks_and_restarts_change_nothing(block):
    part, vectors = varied_part(), eventful(700)
    whole, pieces, crp = OnlineCRP(part).assign_all(vectors), [], OnlineCRP(part)
    for first in range(0, len(vectors), block):
        pieces += crp.assign_all(vectors[first : first + block])
        crp = OnlineCRP(part, state=crp.dump()) if first % 5 == 0 else crp
    assert decisions(pieces) == decisions(whole) and any(each.new for each in whole)


@pytest.mark.parametrize(("offset", "splits"), [(-0.22, False), (0.0, True)])
def test_a_cluster_splits_for_a_newcomer_but_not_into_variants(offset, splits):
    """Two sounds take turns in one place of a song, around the model's centre or beside it."""
    first, second = (AXES[0] + (offset + step) * AXES[5] for step in (0, 0.44))
    vectors = draw([first, AXES[1], AXES[2], second, AXES[1], AXES[2]], 1200)
    plain = part_with(spread=0.09)
    variants = Variants(components=plain.mixture.clusters, numbers=np.arange(1, 4))
    mixture = msgspec.structs.replace(plain.mixture, variants=variants)
    assert changes_of(OnlineCRP(plain).assign_all(vectors))
    crp = OnlineCRP(msgspec.structs.replace(plain, mixture=mixture))
    crp.assign_all(vectors)
    assert len(crp.numbers) == 3 + splits


def test_variants_must_cover_the_clusters():
    mixture = varied_part().mixture
    wrong = msgspec.structs.replace(mixture.variants, numbers=np.array([1, 1, 3]))
    with pytest.raises(ValueError, match="do not fit"):
        type(mixture)(**msgspec.structs.asdict(mixture) | {"variants": wrong})
