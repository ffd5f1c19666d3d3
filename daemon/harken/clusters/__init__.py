"""Sound units out of frames, and an online Chinese restaurant process that sorts them."""

from harken.clusters.crp import Assignment, Change, OnlineCRP
from harken.clusters.cutter import Unit, UnitCutter
from harken.clusters.runs import Run, RunJoiner

__all__ = ["Assignment", "Change", "OnlineCRP", "Run", "RunJoiner", "Unit", "UnitCutter"]
