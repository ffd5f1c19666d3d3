"""The daemon's online CRPs: one for each mixture in use, saved in the store."""

import time

from harken.messages import Cluster, ClusterChange, Sound
from harken.model.file import Model
from harken.outputs.store.writer import StoreWriter
from harken.pipeline.analysis import Finding
from harken.pipeline.clusterer import Clusterer, mixture_id
from harken.store.crp_state import SavedClusters
from harken.store.entries import Batch

_CHECKPOINT_EVERY_S = 60.0


class Clusterers:
    def __init__(self, store: StoreWriter | None) -> None:
        self._store = store
        self._clusterers: dict[str, Clusterer] = {}
        self._unsaved_since: dict[str, float] = {}

    def resolve(
        self, model: Model, findings: list[Finding], batch: Batch, *, is_file: bool
    ) -> list[Sound]:
        """The messages of some findings. The CRP's state goes into `batch` when it is due.

        It is due at once for a file, since a restart resumes the file from there. It is also due
        whenever a cluster gets a number, so that the number cannot be reused after a crash.
        """
        if not (clusterer := self._clusterer(model, batch)):
            return [each for each in findings if isinstance(each, Sound)]
        messages = clusterer.resolve(findings)
        learnt = [each for each in messages if isinstance(each, Cluster | ClusterChange)]
        if learnt and self._store:
            self._store.naming.apply(learnt)
            since = self._unsaved_since.setdefault(clusterer.mixture, time.monotonic())
            renumbered = any(isinstance(each, ClusterChange) or each.new for each in learnt)
            if is_file or renumbered or time.monotonic() - since >= _CHECKPOINT_EVERY_S:
                self._checkpoint(clusterer.mixture, batch)
        return messages

    def save_all(self) -> None:
        batch = Batch()
        for mixture in list(self._unsaved_since):
            self._checkpoint(mixture, batch)
        if self._store:
            self._store.add(batch)

    def _clusterer(self, model: Model, batch: Batch) -> Clusterer | None:
        """None while the saved state cannot be read: starting afresh would reuse its numbers."""
        if (mixture := mixture_id(model)) not in self._clusterers:
            if not (saved := self._store.saved_clusters if self._store else SavedClusters()):
                return None
            self._clusterers[mixture], notice = saved.resume(model, batch)
            if notice and self._store:
                self._store.notice(notice)
        return self._clusterers[mixture]

    def _checkpoint(self, mixture: str, batch: Batch) -> None:
        del self._unsaved_since[mixture]
        if crp := self._clusterers[mixture].crp:
            batch.checkpoints[mixture] = crp.dump()
