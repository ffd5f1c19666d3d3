"""Sound units out of frames, and an online Chinese restaurant process that sorts them."""

from harken.clusters.crp import Assignment, OnlineCRP
from harken.clusters.cutter import Unit, UnitCutter
from harken.clusters.runs import FrameRun, RunJoiner
from harken.clusters.upkeep import Change

__all__ = ["Assignment", "Change", "FrameRun", "OnlineCRP", "RunJoiner", "Unit", "UnitCutter"]
