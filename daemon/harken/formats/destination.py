"""Where a table goes: standard output, one file, or a folder with a file for each recording."""

import os
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Protocol

from harken.atomic import replacing
from harken.audio.files import AUDIO_SUFFIXES
from harken.audio.recording import Recording
from harken.errors import HarkenError
from harken.formats.tables import FORMATS, Audacity, Table
from harken.messages import Sound

# File systems allow 255, and a table adds a number and a suffix.
_MAX_STEM_BYTES = 225


class Sink(Protocol):
    """Takes recordings one after another: `begin`, any number of `write`, then `end`."""

    def begin(self, recording: Recording) -> None: ...
    def write(self, messages: Sequence[Sound]) -> None: ...
    def end(self, duration_s: float) -> None: ...


def check_not_audio(path: Path) -> None:
    if path.resolve().suffix.lower() in {*AUDIO_SUFFIXES, ".harken", ".sqlite"}:
        raise HarkenError(f"{path}: results are never written over a recording, model or store")


def is_folder(output: str) -> bool:
    return output.endswith("/") or Path(output).is_dir()


def format_of(output: str | None) -> str:
    """The format that an output's name asks for."""
    by_length = sorted(FORMATS, key=lambda name: -len(FORMATS[name].suffix))
    name = (output or "").lower()
    return next((each for each in by_length if name.endswith(FORMATS[each].suffix)), "jsonl")


@contextmanager
def open_destination(
    kind: type[Table],
    output: str | None,
    recordings: Sequence[Recording],
    *,
    draft: Path | None = None,
) -> Iterator[Sink]:
    needs_folder = kind is Audacity and len(recordings) > 1
    if needs_folder and (output is None or Path(output).is_file()):
        raise HarkenError("Audacity labels belong to one recording each: give -o FOLDER")
    with ExitStack() as files:
        if output is None:
            yield kind(sys.stdout.buffer)
        elif needs_folder or is_folder(output):
            yield _TableForEach(kind, Path(output), recordings, files)
        else:
            check_not_audio(Path(output))
            yield kind(files.enter_context(replacing(Path(output), draft=draft)))


class _TableForEach:
    """Names each table after its recording, keeping the folders that tell the recordings apart."""

    def __init__(
        self, kind: type[Table], folder: Path, recordings: Sequence[Recording], files: ExitStack
    ) -> None:
        parents = [_absolute(each.file).parent for each in recordings if each.file]
        self._root = os.path.commonpath(parents or [Path("/")])
        self._kind = kind
        self._folder = folder
        self._files = files
        self._taken: set[str] = set()
        self._repeats: Counter[str] = Counter()

    def begin(self, recording: Recording) -> None:
        if recording.file:
            stem = str(_absolute(recording.file).relative_to(self._root).with_suffix(""))
        else:
            stem = recording.source.replace("/", "_")
        folders, slash, base = stem.rpartition("/")
        name = stem = folders + slash + os.fsencode(base)[:_MAX_STEM_BYTES].decode(errors="ignore")
        while name.casefold() in self._taken:
            self._repeats[stem.casefold()] += 1
            name = f"{stem} ({self._repeats[stem.casefold()] + 1})"
        self._taken.add(name.casefold())
        path = self._folder / (name + self._kind.suffix)
        path.parent.mkdir(parents=True, exist_ok=True)
        self._table = self._kind(self._files.enter_context(replacing(path)))
        self._table.begin(recording)

    def write(self, messages: Sequence[Sound]) -> None:
        self._table.write(messages)

    def end(self, duration_s: float) -> None:
        self._files.close()


def _absolute(file: str) -> Path:
    return Path(os.path.abspath(file))  # noqa: PTH100 (keeps links, which name the sites)
