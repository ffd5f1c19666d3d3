"""Samples into frames: mel bands, their noise floor and MFCCs."""

from harken.features.frames import Frames
from harken.features.front_end import FrontEnd, file_frames, signal_frames
from harken.features.mel import band_centres_hz, band_edges_hz
from harken.features.settings import NIPS4B, FrontEndSettings, speech_features

__all__ = [
    "NIPS4B",
    "Frames",
    "FrontEnd",
    "FrontEndSettings",
    "band_centres_hz",
    "band_edges_hz",
    "file_frames",
    "signal_frames",
    "speech_features",
]
