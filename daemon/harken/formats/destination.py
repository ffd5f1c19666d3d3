"""Where a table goes: standard output, one file, or a folder with a file for each recording."""

import os
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Protocol

from harken.audio.recording import Recording
from harken.audio.scanning import AUDIO_SUFFIXES
from harken.errors import HarkenError
from harken.formats.tables import FORMATS, Audacity, TableWriter
from harken.messages import Sound
from harken.paths import absolute, distinguishing_paths, file_name
from harken.result_files import Coverage, check_replaceable, writing

# File systems allow 255, and a table adds a number and a suffix.
_MAX_STEM_BYTES = 225


class Sink(Protocol):
    """Takes recordings one after another: `begin`, any number of `write`, then `end`."""

    def begin(self, recording: Recording) -> None: ...
    def write(self, messages: Sequence[Sound]) -> None: ...
    def end(self, duration_s: float) -> None: ...


class Contents:
    """The recordings that tables will hold, so that a later run can tell if it would lose one.

    `marks` has a digest of each recording's sound. With `is_selection`, the user has asked for some
    recordings only, so leaving the others out of a table is no loss.
    """

    def __init__(
        self, recordings: Sequence[Recording], marks: Iterable[str], *, is_selection: bool = False
    ) -> None:
        self.recordings = recordings
        self.each: list[Coverage] = []
        self.whole = Coverage(set(), may_lose="any" if is_selection else "all or none")
        self._ids: list[str] = []
        repeats: Counter[str] = Counter()
        for recording, mark in zip(recordings, marks, strict=True):
            # Without the folder and ending, so that a recording can be moved or re-encoded.
            name = f"{mark} {Path(recording.file or '').stem}"
            repeats[name] += 1
            self._ids.append(f"{name} {repeats[name]}")
            # A live source's tables are numbered from the first one chosen.
            is_renumbered = is_selection and not recording.file
            self.each.append(Coverage({name}, may_lose="any" if is_renumbered else "none"))
        self.whole.recordings.update(self._ids)

    def note_damage(self, index: int) -> None:
        """The recording at `index` could not be read to its end."""
        self.whole.damaged.add(self._ids[index])
        self.each[index].damaged |= self.each[index].recordings


def check_not_audio(path: Path) -> None:
    if path.resolve().suffix.lower() in {*AUDIO_SUFFIXES, ".harken", ".sqlite"}:
        raise HarkenError(f"{path}: results are never written over a recording, model or store")


def is_folder(output: str) -> bool:
    return output.endswith(("/", os.sep)) or Path(output).is_dir()


def format_of(output: str | None) -> str:
    """The format that an output's name asks for."""
    by_length = sorted(FORMATS, key=lambda name: -len(FORMATS[name].suffix))
    name = (output or "").lower()
    return next((each for each in by_length if name.endswith(FORMATS[each].suffix)), "jsonl")


def check_destination(
    kind: type[TableWriter],
    output: str | None,
    contents: Contents,
    *,
    inputs: Sequence[Path | str | None] = (),
) -> None:
    """Refuse, before any is written, if one of the tables may not replace what is in its place."""
    if folder := _folder(kind, output, contents):
        paths = _table_paths(folder, contents.recordings, kind.suffix)
        for path, coverage in zip(paths, contents.each, strict=True):
            check_replaceable(path, coverage, inputs=inputs)
    elif output:
        check_not_audio(Path(output))
        check_replaceable(Path(output), contents.whole, inputs=inputs)


@contextmanager
def open_destination(
    kind: type[TableWriter], output: str | None, contents: Contents, *, draft: Path | None = None
) -> Iterator[Sink]:
    """The sink takes the recordings in the order of `contents`. Call `check_destination` first."""
    with ExitStack() as files:
        if folder := _folder(kind, output, contents):
            yield (tables := _TableForEach(kind, folder, contents, files))
            if tables.refusals:
                raise HarkenError("\n".join(tables.refusals))
        elif output:
            yield kind(files.enter_context(writing(Path(output), contents.whole, draft=draft)))
        else:
            yield kind(sys.stdout.buffer)


def _folder(kind: type[TableWriter], output: str | None, contents: Contents) -> Path | None:
    """The output, if it is to hold a table for each recording."""
    needs_folder = kind is Audacity and len(contents.recordings) > 1
    if needs_folder and (output is None or Path(output).is_file()):
        raise HarkenError("Audacity labels belong to one recording each: give -o FOLDER")
    return Path(output) if output and (needs_folder or is_folder(output)) else None


class _TableForEach:
    """Writes a table for each recording. One that is refused does not stop the others."""

    def __init__(
        self, kind: type[TableWriter], folder: Path, contents: Contents, files: ExitStack
    ) -> None:
        self.refusals: list[str] = []
        self._kind = kind
        paths = _table_paths(folder, contents.recordings, kind.suffix)
        self._tables = zip(paths, contents.each, strict=True)
        self._files = files

    def begin(self, recording: Recording) -> None:
        path, coverage = next(self._tables)
        path.parent.mkdir(parents=True, exist_ok=True)
        self._table = self._kind(self._files.enter_context(writing(path, coverage)))
        self._table.begin(recording)

    def write(self, messages: Sequence[Sound]) -> None:
        self._table.write(messages)

    def end(self, duration_s: float) -> None:
        try:
            self._files.close()
        except HarkenError as error:
            self.refusals.append(str(error))


def _table_paths(folder: Path, recordings: Sequence[Recording], suffix: str) -> Iterator[Path]:
    """Name each table after its recording, keeping the folders that tell the recordings apart."""
    files = [absolute(each.file).with_suffix("") for each in recordings if each.file]
    stems = iter(distinguishing_paths(files))
    taken: set[str] = set()
    repeats: Counter[str] = Counter()
    for recording in recordings:
        stem = next(stems) if recording.file else file_name(recording.source)
        folders, slash, base = stem.rpartition("/")
        name = stem = folders + slash + os.fsencode(base)[:_MAX_STEM_BYTES].decode(errors="ignore")
        while name.casefold() in taken:
            repeats[stem.casefold()] += 1
            name = f"{stem} ({repeats[stem.casefold()] + 1})"
        taken.add(name.casefold())
        yield folder / (name + suffix)
