"""The daemon's online CRPs: one for each mixture in use, saved in the store."""

import time

from harken.clusters.memory import StateError
from harken.messages import Cluster, ClusterChange, Sound
from harken.model.file import Model
from harken.outputs.store.entries import Checkpoint
from harken.outputs.store.writer import Store
from harken.pipeline.clusterer import Clusterer

_CHECKPOINT_EVERY_S = 60.0


class Clusterers:
    """State is kept under the mixture's fingerprint, so no other model inherits or replaces it."""

    def __init__(self, store: Store | None) -> None:
        self._store = store
        self._clusterers: dict[str, Clusterer] = {}
        self._unsaved_since: dict[str, float] = {}

    def get(self, model: Model, mixture: str) -> Clusterer | None:
        """None while the saved state cannot be read: starting afresh would reuse its numbers."""
        if mixture not in self._clusterers:
            state = None
            if self._store and mixture:
                if self._store.remembered is None:
                    return None
                state = self._store.remembered.mixtures.get(mixture)
            try:
                self._clusterers[mixture] = Clusterer(model, state=state)
            except StateError as error:
                assert self._store and state
                self._store.add(Checkpoint(f"{mixture} set aside at {time.time():.0f}", state))
                self._store.notice(f"clusters start again from the model's own: {error}")
                self._clusterers[mixture] = Clusterer(model)
        return self._clusterers[mixture]

    def checkpoint(self, mixture: str) -> Checkpoint | None:
        self._unsaved_since.pop(mixture, None)
        clusterer = self._clusterers.get(mixture)
        return Checkpoint(mixture, clusterer.crp.dump()) if clusterer and clusterer.crp else None

    def save_if_due(self, mixture: str, messages: list[Sound]) -> None:
        """Save at once when a number is given out, so that a crash cannot give it out again."""
        learnt = [each for each in messages if isinstance(each, Cluster | ClusterChange)]
        if learnt:
            since = self._unsaved_since.setdefault(mixture, time.monotonic())
            renumbered = any(isinstance(each, ClusterChange) or each.new for each in learnt)
            if renumbered or time.monotonic() - since >= _CHECKPOINT_EVERY_S:
                self._save(mixture)

    def save_all(self) -> None:
        for mixture in list(self._unsaved_since):
            self._save(mixture)

    def _save(self, mixture: str) -> None:
        if self._store and (checkpoint := self.checkpoint(mixture)):
            self._store.add(checkpoint)
