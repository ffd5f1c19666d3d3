"""Frames into scores for each window, and scores into detections."""

from harken.species.detections import Detector, Stretch
from harken.species.part import SoundClass, SpeciesPart
from harken.species.ranker import Ranker, WindowPool, Windows

__all__ = ["Detector", "Ranker", "SoundClass", "SpeciesPart", "Stretch", "WindowPool", "Windows"]
