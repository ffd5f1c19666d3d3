"""The online CRP's saved state, from which it goes on in the next run."""

import time
from dataclasses import dataclass, field
from sqlite3 import Connection
from typing import Self

from harken.clusters.state import StateError
from harken.model.file import Model
from harken.pipeline.clusterer import Clusterer, mixture_id
from harken.store.entries import Batch


@dataclass
class SavedClusters:
    """The saved states by mixture id, so that no other model inherits or replaces one."""

    states: dict[str, bytes] = field(default_factory=dict)
    highest_numbers: dict[str, int] = field(default_factory=dict)

    @classmethod
    def read(cls, database: Connection) -> Self:
        numbers = """SELECT mixture, max(cluster) FROM (SELECT mixture, cluster FROM clusters
            UNION ALL SELECT mixture, cluster FROM cluster_notes) GROUP BY mixture"""
        states = database.execute("SELECT mixture, state FROM mixtures")
        return cls(dict(states), dict(database.execute(numbers)))

    def resume(self, model: Model, batch: Batch) -> tuple[Clusterer, str | None]:
        """The model's clusterer, from its saved state if it has one, and any notice for the user.

        A state that cannot be used is saved under another name through `batch`, so it is not lost.
        """
        mixture, notice = mixture_id(model), None
        try:
            clusterer = Clusterer(model, state=self.states.get(mixture))
        except StateError as error:
            batch.checkpoints[f"{mixture} set aside at {time.time():.0f}"] = self.states[mixture]
            clusterer, notice = (
                Clusterer(model),
                f"clusters start again from the model's own: {error}",
            )
        if clusterer.crp:
            clusterer.crp.skip_numbers(self.highest_numbers.get(mixture, 0))
        return clusterer, notice
