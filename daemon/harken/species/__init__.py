"""Frames into scores for each window, and scores into detections."""

from harken.species.detections import Detector, Stretch
from harken.species.embedder import SoundClass
from harken.species.part import SpeciesPart
from harken.species.pooling import WindowPool

__all__ = ["Detector", "SoundClass", "SpeciesPart", "Stretch", "WindowPool"]
