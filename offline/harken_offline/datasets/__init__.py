"""Labelled audio, read from the layouts that people keep it in."""

from harken_offline.datasets.audio import clip_frames, clip_samples
from harken_offline.datasets.events import read_events
from harken_offline.datasets.loading import load_dataset
from harken_offline.datasets.records import Clip, ClipKey, Dataset, Event

__all__ = [
    "Clip",
    "ClipKey",
    "Dataset",
    "Event",
    "clip_frames",
    "clip_samples",
    "load_dataset",
    "read_events",
]
