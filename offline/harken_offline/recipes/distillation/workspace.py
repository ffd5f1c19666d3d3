"""The folder in which a long run keeps its finished steps, so that it can resume."""

import logging
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from harken.atomic import replacing
from harken.errors import HarkenError
from harken.state_folder import LOCK_NAME
from harken.store.lock import try_lock

Arrays = dict[str, NDArray[Any]]
Value = TypeVar("Value")
_JOB_FILE = "harken-job"

log = logging.getLogger(__name__)


class Workspace:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @contextmanager
    def claimed(self, job: str) -> Iterator[None]:
        """`job` is a digest of all that the steps depend on. Another job's steps are discarded."""
        folder, marker = self.folder, self.folder / _JOB_FILE
        if folder.is_symlink() or (
            folder.exists() and not marker.is_file() and not _is_bare(folder)
        ):
            raise HarkenError(f"{folder}: is in the way of this run's working files; move it")
        folder.mkdir(exist_ok=True)
        if (lock := try_lock(folder)) is None:
            raise HarkenError(f"{folder}: another run is training this model")
        with lock:
            with suppress(OSError):  # a FAT card has no modes
                folder.chmod(0o700)  # it holds copies of the audio
            if not marker.is_file():
                marker.write_bytes(job.encode())
            elif marker.read_bytes() == job.encode():
                log.info("resuming from %s", folder)
            else:
                log.info("starting again, since the run in %s had other inputs or settings", folder)
                for path in set(folder.iterdir()) - {marker, folder / LOCK_NAME}:
                    path.unlink()
                marker.write_bytes(job.encode())
            yield

    def first_value(self, name: str, value: Value, kind: type[Value]) -> Value:
        """The value that this job had when it began, which is `value` unless it has resumed."""
        encoded = np.frombuffer(msgspec.msgpack.encode(value, enc_hook=os.fsencode), np.uint8)
        content = self.step(name, lambda: {name: encoded})[name].tobytes()
        return msgspec.msgpack.decode(
            content, type=kind, dec_hook=lambda _, path: Path(os.fsdecode(path))
        )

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
    return folder.is_dir() and all(each.name == LOCK_NAME for each in folder.iterdir())
