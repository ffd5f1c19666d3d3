"""Find audio files and read them in blocks."""

import os
from collections.abc import Iterable, Iterator
from datetime import tzinfo
from pathlib import Path
from typing import Self

import numpy as np
import soundfile

from harken.arrays import Floats
from harken.audio.recording import Recording, path_text
from harken.errors import AudioError

AUDIO_SUFFIXES = frozenset(
    {".wav", ".wave", ".w64", ".rf64", ".bwf", ".flac", ".mp3", ".ogg", ".oga", ".opus"}
    | {".aif", ".aiff", ".aifc", ".caf", ".au"}
)
# Counted over all channels, so that memory depends on neither rate nor channel count.
BLOCK_SAMPLES = 1 << 19


def is_audio_name(name: str) -> bool:
    """Whether a folder scan takes this name. Dot files, such as macOS side files, are not audio."""
    return not name.startswith(".") and Path(name).suffix.lower() in AUDIO_SUFFIXES


def scan_folder(folder: Path) -> list[Path]:
    """Return the audio files at any depth under `folder`, in name order."""
    found: list[Path] = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [Path(parent, name) for name in names if is_audio_name(name)]
    return sorted(found)


def find_audio(paths: Iterable[Path]) -> list[Path]:
    """Expand folders. A file that is named outright is kept whatever its suffix, and once."""
    found: list[Path] = []
    for path in paths:
        if not path.exists():
            raise AudioError(f"{path}: no such file or folder")
        files = scan_folder(path) if path.is_dir() else [path]
        if not files:
            raise AudioError(f"{path}: no audio files in this folder")
        found += files
    return list(dict.fromkeys(found))


class AudioFile:
    """An open audio file. Samples are float32, full scale 1, shaped (samples, channels)."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with path.open("rb") as file:  # libsndfile would say only "System error"
                if not file.read(1):
                    raise AudioError(f"{path}: the file is empty")
            self._sound = soundfile.SoundFile(os.fsencode(path))
        except OSError as error:
            raise AudioError(f"{path}: {error.strerror}") from error
        except (soundfile.LibsndfileError, TypeError) as error:
            raise AudioError(
                f"{path}: not audio, or in a format that harken cannot read"
            ) from error
        self.rate_hz: int = self._sound.samplerate
        self.channels: int = self._sound.channels

    def recording(self, source: str, *, timezone: tzinfo | None = None) -> Recording:
        return Recording(
            source=source, file=path_text(self.path), rate_hz=self.rate_hz, channels=self.channels
        )

    def seek(self, sample: int) -> None:
        """Make `blocks` start at this sample."""
        try:
            self._sound.seek(sample)
        except soundfile.LibsndfileError as error:
            raise AudioError(f"{self.path}: no audio at {sample / self.rate_hz:.1f} s") from error

    def blocks(self, block_samples: int | None = None) -> Iterator[Floats]:
        """Yield the audio until it really ends: headers often claim another length.

        Damage raises `AudioError` after the blocks that precede it.
        """
        block_samples = block_samples or max(1, BLOCK_SAMPLES // self.channels)
        n_read = 0
        try:
            while len(block := self._sound.read(block_samples, "float32", always_2d=True)):
                n_read += len(block)
                yield block
        except soundfile.LibsndfileError as error:
            raise AudioError(f"{self.path}: damaged after {n_read / self.rate_hz:.1f} s") from error
        if not n_read:
            raise AudioError(f"{self.path}: the file holds no audio")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._sound.close()


def read_audio(path: Path) -> tuple[Floats, int]:
    """Return a whole file, shaped (samples, channels), and its rate. For short files."""
    with AudioFile(path) as audio:
        return np.concatenate(list(audio.blocks())), audio.rate_hz
