"""The folder in which a long run keeps its finished steps, so that it can resume."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harken.atomic import replacing
from harken.errors import HarkenError

Arrays = dict[str, NDArray[Any]]
_JOB_FILE = "harken-job"


class Workspace:
    """`job` is a digest of all that the steps depend on. Another job's steps are discarded."""

    def __init__(self, folder: Path, job: str) -> None:
        self.folder, marker = folder, folder / _JOB_FILE
        if folder.is_symlink() or (
            folder.exists() and not marker.is_file() and not _is_bare(folder)
        ):
            raise HarkenError(f"{folder}: is in the way of this run's working files; move it")
        self.is_resumed = marker.is_file() and marker.read_bytes() == job.encode()
        if not self.is_resumed:
            if folder.exists():
                self.remove()
            folder.mkdir(mode=0o700)  # it holds copies of the audio
            marker.write_bytes(job.encode())

    def step(self, name: str, compute: Callable[[], Arrays]) -> Arrays:
        path = self.folder / f"{name}.npz"
        if path.is_file():
            with np.load(path) as saved:
                return dict(saved)
        arrays = compute()
        with replacing(path) as file:
            np.savez(file, allow_pickle=False, **arrays)
        return arrays

    def remove(self) -> None:
        shutil.rmtree(self.folder)


def _is_bare(folder: Path) -> bool:
    return folder.is_dir() and not any(folder.iterdir())
