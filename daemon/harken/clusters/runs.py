"""For a model of frames: assign each frame, and join equal neighbours into runs."""

from dataclasses import dataclass, field

from harken.arrays import Floats
from harken.clusters.crp import Assignment, OnlineCRP
from harken.clusters.upkeep import Change

# Steady sound is still reported this often.
MAX_RUN_S = 60.0


@dataclass(slots=True)
class FrameRun:
    """Consecutive frames of one cluster."""

    start_s: float
    end_s: float
    cluster: int
    new: bool
    n_frames: int = 0
    probability_sum: float = 0.0
    changes: list[Change] = field(default_factory=list)

    @property
    def assignment(self) -> Assignment:
        """That of the whole run, with the mean probability of its frames."""
        probability = self.probability_sum / self.n_frames
        return Assignment(self.cluster, probability, self.new, tuple(self.changes))


class RunJoiner:
    """One for each channel; they may share a CRP."""

    def __init__(self, crp: OnlineCRP, *, step_s: float) -> None:
        self._crp = crp
        self._step_s = step_s
        self._open: FrameRun | None = None

    def push(self, start_s: float, frames: Floats) -> list[FrameRun]:
        """Take consecutive frames and return the runs that they end. No frames end the open run."""
        ended, run = [], self._open
        if run and (not len(frames) or abs(start_s - run.end_s) > self._step_s / 2):
            ended, run = [run], None
        for index, frame in enumerate(self._crp.assign_all(frames)):
            if run is None or run.cluster != frame.cluster or run.end_s - run.start_s >= MAX_RUN_S:
                if run:
                    ended.append(run)
                run = FrameRun(start_s + index * self._step_s, 0.0, frame.cluster, frame.new)
            run.end_s = start_s + (index + 1) * self._step_s
            run.n_frames += 1
            run.probability_sum += frame.probability
            run.changes += frame.changes
        self._open = run
        return ended
