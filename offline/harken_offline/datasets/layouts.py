"""The ways people lay out labelled audio: a table, class folders, or annotation files."""

import os
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from harken.audio.scanning import scan_folder
from harken.errors import HarkenError
from harken.formats.delimited import read_table
from harken.species import SoundClass
from harken.text import read_text
from harken_offline.datasets.events import (
    END_COLUMNS,
    FILE_COLUMNS,
    START_COLUMNS,
    find_headed_table,
    find_label_column,
    find_timed_table,
    is_annotation_text,
    read_annotations,
    recording_name,
)
from harken_offline.datasets.kaleidoscope import is_kaleidoscope
from harken_offline.datasets.label_table import table_labels
from harken_offline.datasets.locate import AudioLocator, AudioNotFoundError, locate_in_any
from harken_offline.datasets.praat import is_text_grid
from harken_offline.datasets.records import LabelledFile

# In a folder with one of these, the table says more than the folder names do.
_TABLE_NAMES = ("labels.csv", "events.csv")
_ANNOTATION_SUFFIXES = (".txt", ".csv", ".tsv", ".textgrid")


def has_label_table(path: Path) -> bool:
    """Whether this is a file of labels, or a folder that holds a table under a usual name."""
    if path.is_dir():
        return bool(_label_tables(path))
    return path.suffix.lower() in _ANNOTATION_SUFFIXES


def label_files(folder: Path) -> list[Path]:
    """Every file at any depth that holds labels: annotations, and tables with a usual name."""
    tables = (path for path in _text_files(folder) if path.name.lower() in _TABLE_NAMES)
    return sorted({*tables, *Layout().annotation_files(folder)})


def _text_files(folder: Path) -> list[Path]:
    return [
        path
        for path in sorted(folder.rglob("*"))
        if path.suffix.lower() in _ANNOTATION_SUFFIXES
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    ]


def _label_tables(folder: Path) -> list[Path]:
    """The folder's tables that have a usual name, in any letter case. The preferred is first."""
    patterns = ("".join(f"[{c}{c.upper()}]" for c in name) for name in _TABLE_NAMES)
    found = (path for each in patterns for path in sorted(folder.glob(each), reverse=True))
    return list(filter(Path.is_file, found))


@dataclass
class Layout:
    """Collects recordings by path, and the problems met on the way."""

    label_column: str | None = None
    audio_folder: Path | None = None
    recordings: dict[Path, LabelledFile] = field(default_factory=dict)
    unlisted: list[LabelledFile] = field(default_factory=list)
    names: dict[str, SoundClass] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    _locators: dict[Path, AudioLocator] = field(default_factory=dict)

    def read(self, data: Path) -> None:
        if not data.exists():
            raise HarkenError(f"{data}: no such file or folder")
        folder = data if data.is_dir() else data.parent
        tables = _label_tables(folder)
        if data.is_dir() and not tables:
            self._read_folder(data)
            return
        table = tables[0] if data.is_dir() else data
        self._read_file(table)
        # A folder's own table of events covers all its audio, so a file with no row has no event.
        if [table] == tables[:1] and any(each.is_timed for each in self.recordings.values()):
            self.unlisted = [
                LabelledFile(path.resolve(), path.relative_to(folder).as_posix(), is_timed=True)
                for path in scan_folder(folder, lambda _: None)
                if path.resolve() not in self.recordings
            ]

    def add_events(self, path: Path) -> None:
        """Add the events of an annotation file to the recordings that are already listed."""
        annotations = read_annotations(path, locate=partial(self._find, source=path))
        n_unlisted = 0
        for name, events in annotations.events.items():
            audio = self._locate(name, path)
            if audio in self.recordings:
                self.recordings[audio].events += events
            elif audio is not None:
                n_unlisted += len(events)
        if n_unlisted:
            self.problems.append(f"{path}: {n_unlisted} events are in files that DATA lacks")

    def annotation_files(self, folder: Path) -> list[Path]:
        """Those at any depth that mark the times of sounds."""
        return [path for path in _text_files(folder) if self._is_annotation(path, folder)]

    def _read_file(self, path: Path) -> None:
        text = read_text(path)
        timed = None if is_text_grid(text) else find_timed_table(path, text)
        is_other_format = is_text_grid(text) or (timed is not None and is_kaleidoscope(timed))
        table = None if is_other_format else find_headed_table(path, text, known_by=FILE_COLUMNS)
        if table is None and not is_annotation_text(path, text):
            table = read_table(path, known_by=FILE_COLUMNS)
        is_timed = table is None or None not in map(table.column, (START_COLUMNS, END_COLUMNS))
        if table is None or is_timed:
            if table is not None and find_label_column(table, self.label_column) is None:
                raise HarkenError(f"{path}: found no 'label' column; name it with --label-column")
            self._add_annotations(path)
            return
        for name, labels, cells in table_labels(table, label_column=self.label_column):
            if audio := self._locate(name, path):
                recording = self.recordings.setdefault(
                    audio, LabelledFile(audio, name, columns=cells)
                )
                recording.labels += labels

    def _read_folder(self, folder: Path) -> None:
        for path in self.annotation_files(folder):
            self._add_annotations(path, data_folder=folder)
        is_timed = any(recording.events for recording in self.recordings.values())
        for audio in scan_folder(folder):
            relative = audio.relative_to(folder)
            if recording := self.recordings.get(audio.resolve()):
                recording.name = relative.as_posix()
            elif is_timed:
                self.problems.append(f"{relative}: has no annotation file; left out")
            elif len(relative.parts) == 1:
                self.problems.append(f"{relative}: lies in no class folder; left out")
            else:
                self._add_from_class_folder(audio.resolve(), relative)

    def _is_annotation(self, path: Path, folder: Path) -> bool:
        try:
            text = read_text(path)
            if path.suffix.lower() in (".csv", ".tsv"):
                return self._is_table_of_events(path, text, folder)
            return path.suffix.lower() == ".textgrid" or is_annotation_text(path, text)
        except HarkenError as error:
            self.problems.append(f"{error}; left out")
            return False

    def _is_table_of_events(self, path: Path, text: str, folder: Path) -> bool:
        """Tell annotations from other tables beside the audio, such as a detector's results."""
        table = find_timed_table(path, text)
        if table is not None and is_kaleidoscope(table):
            return True
        if table is not None and table.column(END_COLUMNS) is None:
            if self._is_of_a_recording(path, folder):
                raise HarkenError(f"{path}: found no 'end_s' column")
            return False
        is_labelled = table and (self.label_column or find_label_column(table, None) is not None)
        if table and is_labelled and table.column(["score", "confidence"]) is None:
            return True
        return self._is_of_a_recording(path, folder) and is_annotation_text(path, text)

    def _is_of_a_recording(self, path: Path, folder: Path) -> bool:
        try:
            self._find(recording_name(path), path, folder)
        except AudioNotFoundError:
            return False
        return True

    def _add_from_class_folder(self, audio: Path, relative: Path) -> None:
        """BirdNET's layout: commas part several labels, and `-label` says that it is absent."""
        recording = self.recordings.setdefault(audio, LabelledFile(audio, relative.as_posix()))
        # Bytes that are not UTF-8 are spelt out, so that two such folders stay two classes.
        folder_name = os.fsencode(relative.parts[0]).decode(errors="backslashreplace")
        for label in (part.strip() for part in folder_name.split(",")):
            if label and not label.startswith("-"):
                recording.labels.append(label)
                scientific_name, _, common_name = label.partition("_")
                if " " in scientific_name and common_name:
                    self.names[label] = SoundClass(
                        label=label, scientific_name=scientific_name, common_name=common_name
                    )

    def _add_annotations(self, source: Path, *, data_folder: Path | None = None) -> None:
        locate = partial(self._find, source=source, data_folder=data_folder)
        annotations = read_annotations(source, label_column=self.label_column, locate=locate)
        for name, events in annotations.events.items():
            if audio := self._locate(name, source, data_folder):
                cells = annotations.columns.get(name, {})
                recording = LabelledFile(audio, name, is_timed=True, columns=cells)
                self.recordings.setdefault(audio, recording).events += events

    def _locate(self, name: str, source: Path, data_folder: Path | None = None) -> Path | None:
        try:
            return self._find(name, source, data_folder)
        except AudioNotFoundError as error:
            self.problems.append(f"{source.name}: {error}; left out")
            return None

    def _find(self, name: str, source: Path, data_folder: Path | None = None) -> Path:
        folders = [self.audio_folder] if self.audio_folder else [source.parent, data_folder]
        locators = [self._locators.setdefault(each, AudioLocator(each)) for each in folders if each]
        return locate_in_any(locators, name)
