"""The matrix on which the mixtures are measured: MFCCs of humpback song, every 10 ms."""

from pathlib import Path

import numpy as np

from benchmarks.workloads import DATA
from harken.audio.scanning import find_audio
from harken.features import file_frames, speech_features

HUMPBACK_UNITS = DATA / "humpback-units"
RATE_HZ = 16_000


def shuffled_frames(folder: Path = HUMPBACK_UNITS) -> np.ndarray:
    """All frames [N, 13] in a fixed random order, so that any prefix is a fair sample."""
    settings = speech_features(RATE_HZ)
    frames = np.concatenate([file_frames(path, settings).mfcc for path in find_audio([folder])])
    return np.random.default_rng(0).permutation(frames).astype(np.float64)


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*titles: str) -> None:
    """Start a Markdown table."""
    print()
    print_row(*titles)
    print_row(*["---"] * len(titles))
