"""The CRP stage: sound units into cluster messages."""

from collections import deque
from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import Any

from harken.clusters import Assignment, OnlineCRP, RunJoiner
from harken.messages import Cluster, ClusterChange, Sound
from harken.model.file import Model
from harken.pipeline.analysis import Finding, UnclusteredUnit


class Clusterer:
    """The last stage, and the only one whose memory has no end. All recordings share one."""

    def __init__(self, model: Model, *, state: bytes | None = None) -> None:
        self.mixture = mixture_id(model)
        self.crp = OnlineCRP(model.clusters, state=state) if model.clusters else None
        self._part = model.clusters
        self._has_units = bool(model.clusters and model.clusters.units)  # or else, frames
        self._joiners: dict[tuple[str, int], RunJoiner] = {}
        self._assigned: deque[Assignment] = deque()  # of units that `resolve` has yet to report

    def assign_ahead(self, findings: Iterable[Finding]) -> None:
        """Assign the units of the next calls to `resolve` at once, which is several times faster.

        Those calls must then bring exactly these findings, in this order.
        """
        vectors = [each.vector for each in findings if isinstance(each, UnclusteredUnit)]
        if self.crp and self._has_units and vectors:
            self._assigned.extend(self.crp.assign_all(vectors))

    def resolve(self, findings: Sequence[Finding]) -> list[Sound]:
        """Turn each unit into its cluster messages; rankings and detections pass through."""
        if not self._assigned:
            self.assign_ahead(findings)
        messages: list[Sound] = []
        for finding in findings:
            if isinstance(finding, Sound):
                messages.append(finding)
            elif not isinstance(finding, UnclusteredUnit):
                continue
            elif self._has_units:
                messages += self._messages(finding, finding.where, self._assigned.popleft())
            else:
                messages += self._runs(finding)
        return messages

    def _runs(self, frames: UnclusteredUnit) -> list[Sound]:
        """For a mixture of frames: one message for each run of frames in the same cluster."""
        assert self.crp and self._part
        where, step_s = frames.where, self._part.front_end.frames_to_seconds(1)
        key = (where["source"], where["channel"])
        joiner = self._joiners.pop(key, None) or RunJoiner(self.crp, step_s=step_s)
        if len(frames.vector):
            self._joiners[key] = joiner
        messages = []
        for run in joiner.push(where["start_s"], frames.vector):
            start_s, end_s = round(run.start_s, 4), round(run.end_s, 4)
            time = where["time"] and where["time"] + timedelta(seconds=start_s - where["start_s"])
            span = {"start_s": start_s, "end_s": end_s, "time": time}
            messages += self._messages(frames, where | span, run.assignment)
        return messages

    def _messages(
        self, unit: UnclusteredUnit, where: dict[str, Any], assignment: Assignment
    ) -> list[Sound]:
        cluster = Cluster(
            **where,
            mixture=self.mixture,
            cluster=assignment.cluster,
            probability=round(assignment.probability, 4),
            new=assignment.new,
            low_hz=round(unit.low_hz, 1),
            high_hz=round(unit.high_hz, 1),
            peak_hz=unit.peak_hz and round(unit.peak_hz, 1),
        )
        return [cluster] + [
            ClusterChange(**where, mixture=self.mixture, change=kind, cluster=number, other=other)
            for kind, number, other in assignment.changes
        ]


def mixture_id(model: Model) -> str:
    """Cluster numbers mean the same wherever this is the same. Empty without a cluster part."""
    return model.clusters.id if model.clusters else ""
