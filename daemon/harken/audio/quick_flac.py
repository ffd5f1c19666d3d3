"""Decode long FLAC files with miniaudio, which is twice as fast as libsndfile.

It passes over a damaged frame without a word, and what follows then comes too early. So libsndfile
decodes the end of each block too, and the block is used only if the two agree.
"""

from collections.abc import Generator
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from harken.arrays import Floats

# With less left in the file, or in a block, loading miniaudio or checking would cost more.
_MIN_FILE_SAMPLES = 1 << 21
_MIN_BLOCK_SAMPLES = 1 << 16
_COMPARED_SAMPLES = 1024


def is_worthwhile(*, block_samples: int, left_samples: int) -> bool:
    return block_samples >= _MIN_BLOCK_SAMPLES and left_samples >= _MIN_FILE_SAMPLES


class QuickFlac:
    """Reads on from where `sound`, the same file in libsndfile, stands, and keeps that in step."""

    def __init__(self, path: Path, sound: soundfile.SoundFile, *, position: int) -> None:
        self._path = path
        self._sound = sound
        self._position = position
        self._blocks: Generator[Any, int] | None = None

    def read(self, n_samples: int) -> Floats | None:
        """None if libsndfile must read this block and the rest. Raises its errors."""
        if n_samples < _COMPARED_SAMPLES:
            return None
        if len(block := self._decode(n_samples)) < n_samples:
            return None
        self._sound.seek(self._position + n_samples - _COMPARED_SAMPLES)
        end = self._sound.read(_COMPARED_SAMPLES, "float32", always_2d=True)
        # Silence would agree however early it came.
        if not np.array_equal(end, block[-_COMPARED_SAMPLES:]) or (end == end[0]).all():
            self._sound.seek(self._position)
            return None
        self._position += n_samples
        return block

    def close(self) -> None:
        if self._blocks:
            self._blocks.close()

    def _decode(self, n_samples: int) -> Floats:
        import miniaudio

        channels = self._sound.channels
        try:
            self._blocks = self._blocks or miniaudio.stream_file(
                str(self._path.absolute()),
                miniaudio.SampleFormat.FLOAT32,
                channels,
                self._sound.samplerate,
                frames_to_read=n_samples,
                seek_frame=self._position,
            )
            samples = self._blocks.send(n_samples)
        except (miniaudio.MiniaudioError, OSError, UnicodeError, StopIteration):
            samples = b""
        return np.frombuffer(samples, np.float32).reshape(-1, channels)
