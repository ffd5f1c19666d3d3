"""Where a table goes: standard output, one file, or a folder with a file for each recording."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Protocol

from harken.atomic import replacing
from harken.audio.files import AUDIO_SUFFIXES
from harken.audio.recording import Recording
from harken.errors import HarkenError
from harken.messages import Sound
from harken.outputs.tables import Audacity, Table


class Sink(Protocol):
    """Takes recordings one after another: `begin`, any number of `write`, then `end`."""

    def begin(self, recording: Recording) -> None: ...
    def write(self, messages: Sequence[Sound]) -> None: ...
    def end(self, duration_s: float) -> None: ...


def check_not_audio(path: Path) -> None:
    if path.resolve().suffix.lower() in {*AUDIO_SUFFIXES, ".harken", ".sqlite"}:
        raise HarkenError(f"{path}: results are never written over a recording, model or store")


@contextmanager
def open_destination(
    kind: type[Table], output: str | None, *, n_recordings: int, draft: Path | None = None
) -> Iterator[Sink]:
    """`output` is a folder if it exists as one, ends in a slash, or must be for the format."""
    needs_folder = kind is Audacity and n_recordings > 1
    if needs_folder and (output is None or Path(output).is_file()):
        raise HarkenError("Audacity labels belong to one recording each: give -o FOLDER")
    with ExitStack() as files:
        if output is None:
            yield kind(sys.stdout.buffer)
        elif needs_folder or output.endswith("/") or Path(output).is_dir():
            yield _TableForEach(kind, Path(output), files)
        else:
            check_not_audio(Path(output))
            yield kind(files.enter_context(replacing(Path(output), draft=draft)))


class _TableForEach:
    """Names each table after its recording, keeping the folders below its source."""

    def __init__(self, kind: type[Table], folder: Path, files: ExitStack) -> None:
        self._kind = kind
        self._folder = folder
        self._files = files
        self._taken: set[str] = set()

    def begin(self, recording: Recording) -> None:
        parts = Path(recording.file or recording.source.replace("/", "_") + ".live").parts
        first = parts.index(recording.source) + 1 if recording.source in parts[:-1] else -1
        stem = name = str(Path(*(part for part in parts[first:] if part != "..")).with_suffix(""))
        number = 1
        while name.casefold() in self._taken:
            number += 1
            name = f"{stem} ({number})"
        self._taken.add(name.casefold())
        path = self._folder / (name + self._kind.suffix)
        path.parent.mkdir(parents=True, exist_ok=True)
        self._table = self._kind(self._files.enter_context(replacing(path)))
        self._table.begin(recording)

    def write(self, messages: Sequence[Sound]) -> None:
        self._table.write(messages)

    def end(self, duration_s: float) -> None:
        self._files.close()
