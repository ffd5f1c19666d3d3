"""Which other clusters may be the same animal: those that sound right beside a cluster's units."""

from collections import Counter
from collections.abc import Mapping

from harken.store.clusters import best_examples, clusters_beside
from harken.store.database import Database
from harken.store.naming import Group, Groups

_EXAMPLES = 24
_WITHIN_S = 1.0
_LEAST_EXAMPLES, _LEAST_SHARE = 5, 0.4  # of the examples that have the other cluster beside them
_LEAST_LIFT = 3.0  # over its share of all units, since a common background is beside everything
_MOST = 3


def companions(
    database: Database, group: Group, groups: Groups, n_units: Mapping[int, int]
) -> list[Group]:
    """The likeliest first. `n_units` has the count of each cluster after its merges."""
    examples = best_examples(database, group, _EXAMPLES, rejected=False)
    units: Counter[int] = Counter()
    occasions: Counter[int] = Counter()
    for event in examples:
        beside = clusters_beside(database, event, _WITHIN_S)
        units.update(near := [groups.of(group.mixture, each).cluster for each in beside])
        occasions.update(set(near))
    chance = units.total() / max(1, sum(n_units.values()))
    likely = [
        groups.of(group.mixture, other)
        for other, n in occasions.most_common()
        if other != group.cluster
        and n >= max(_LEAST_EXAMPLES, _LEAST_SHARE * len(examples))
        and units[other] >= _LEAST_LIFT * chance * n_units.get(other, 0)
    ]
    return [each for each in likely if not (each.noise or group.noise)][:_MOST]
