"""Timed events from an events table, or from what Raven, Audacity, Kaleidoscope or Praat saves."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from harken.errors import HarkenError
from harken.formats.delimited import (
    NumberReader,
    Table,
    TableRow,
    find_table,
    is_number,
    required_column,
)
from harken.text import read_text
from harken_offline.datasets.audacity import audacity_events, audacity_separator
from harken_offline.datasets.kaleidoscope import IN_FILE, as_events_table, is_kaleidoscope
from harken_offline.datasets.locate import AudioLocator, AudioNotFoundError, Locate
from harken_offline.datasets.praat import is_text_grid, text_grid_events
from harken_offline.datasets.raven_sequence import ROUNDING_S, Selection, divided_at_files
from harken_offline.datasets.records import Event, check_times

# Each list of column names is in order of preference.
FILE_COLUMNS = (
    *("file", "filename", "file name", "path", "filepath", "file path", "audio", "audio file"),
    *("Begin Path", "Begin File", "recording", "sound.files", "Audiofilename", "wav", "wav file"),
)
LABEL_COLUMNS = (
    *("labels", "label", "Annotation", "Species", "class", "scientific_name", "Common Name"),
    *("Species Code", "Sound type", "Call type", "Unit Type", "Tags", "Manual ID"),
)
START_COLUMNS = (
    *("start_s", "Begin Time (s)", "start_time", "Start Time (s)", "start", "onset_s"),
    *("onset", "starttime", "start_seconds", "begin_time"),
)
END_COLUMNS = (
    *("end_s", "End Time (s)", "end_time", "end", "offset_s"),
    *("offset", "endtime", "end_seconds", "stop_s", "stop", "stop_time", "Stop Time (s)"),
)
LOW_COLUMNS = ("low_hz", "Low Freq (Hz)")
HIGH_COLUMNS = ("high_hz", "High Freq (Hz)")

_RAVEN_SUFFIX = re.compile(r"(\.Table\.\d+|\.Band\..*)?(\.selections?(\.table)?)?$", re.IGNORECASE)
_OTHER_SUFFIX = re.compile(
    r"[._ -](audacity|labels?|annotations?|events|BirdNET(\.results)?)$", re.IGNORECASE
)


@dataclass(frozen=True, slots=True)
class Annotations:
    """What an annotation file says. Both dictionaries are keyed by its names for the audio files.

    `columns` holds the cells, such as a site or a fold, on which all rows of an audio file agree.
    """

    events: dict[str, list[Event]]
    columns: dict[str, dict[str, str]]


def read_events(path: Path, *, audio_folder: Path | None = None) -> dict[Path, list[Event]]:
    """Each recording's events in order of time, by resolved path. Labels are optional.

    Raises `HarkenError` when a recording is missing.
    """
    locator = AudioLocator(audio_folder or path.parent)
    events: dict[Path, list[Event]] = defaultdict(list)
    for name, found in read_annotations(path, locate=locator.locate).events.items():
        try:
            events[locator.locate(name)] += found
        except AudioNotFoundError as error:
            raise HarkenError(f"{path}: {error}") from error
    return {
        audio: sorted(found, key=lambda event: (event.start_s, event.end_s))
        for audio, found in events.items()
    }


def read_annotations(
    path: Path, *, label_column: str | None = None, locate: Locate | None = None
) -> Annotations:
    """Parse any of the formats. One that names no audio is about the file it is named for.

    `locate` finds a file whose length is needed, to divide a selection that runs on into the next.
    """
    text = read_text(path)
    if is_text_grid(text):
        events = text_grid_events(path, text, tier=label_column)
        return Annotations({recording_name(path): events}, {})
    table = find_timed_table(path, text)
    if table is not None and is_kaleidoscope(table):
        return table_annotations(
            as_events_table(table, label_column=label_column), label_column="label"
        )
    if table is not None:
        return table_annotations(table, label_column=label_column, locate=locate)
    if not is_annotation_text(path, text):
        raise HarkenError(
            f"{path}: not an events table (file,start_s,end_s,label), "
            "a table of Raven's or Kaleidoscope's, a Praat TextGrid saved as text, "
            "or Audacity labels (which start with two numbers)"
        )
    return Annotations({recording_name(path): audacity_events(path, text)}, {})


def is_annotation_text(path: Path, text: str) -> bool:
    """Tells annotations from notes and logs. Audacity saves an empty file for no labels."""
    if not text.strip() or is_text_grid(text) or audacity_separator(path, text):
        return True
    return find_timed_table(path, text) is not None


def find_timed_table(path: Path, text: str) -> Table | None:
    return find_headed_table(path, text, known_by=(*START_COLUMNS, IN_FILE))


def find_headed_table(path: Path, text: str, *, known_by: Collection[str]) -> Table | None:
    """A row that begins with two numbers is no header, though its label be "call, start"."""
    if (table := find_table(path, text, known_by=known_by)) is None:
        return None
    cells = [*re.split("[\t;]", table.header[0]), *table.header[1:]]
    return None if sum(map(is_number, cells[:2])) == 2 else table


def recording_name(annotation_path: Path) -> str:
    """`dawn.Table.1.selections.txt` and `dawn.audacity.txt` are about `dawn`."""
    return _OTHER_SUFFIX.sub("", _RAVEN_SUFFIX.sub("", annotation_path.stem, count=1))


def find_label_column(table: Table, chosen: str | None) -> int | None:
    """The chosen column, else the first of the usual ones that holds anything."""
    if chosen is not None:
        return required_column(table, chosen)
    present = [column for name in LABEL_COLUMNS if (column := table.column([name])) is not None]
    filled = (column for column in present if any(row[column] for row in table.rows))
    return next(filled, present[0] if present else None)


def table_annotations(
    table: Table, *, label_column: str | None = None, locate: Locate | None = None
) -> Annotations:
    start, end = table.column(START_COLUMNS), table.column(END_COLUMNS)
    if end is None:
        raise HarkenError(f"{table.path}: found no 'end_s' column")
    file, label = table.column(FILE_COLUMNS), find_label_column(table, label_column)
    low, high = table.column(LOW_COLUMNS), table.column(HIGH_COLUMNS)
    offset, channel = table.column(["File Offset (s)"]), table.column(["channel"])
    selection = table.column(["Selection"])
    end_file = table.column(["End Path", "End File"])
    numeric = (start, end, low, high, offset)
    numbers = NumberReader(table.path, (row[column] for row in table.rows for column in numeric))

    def number(row: TableRow, column: int | None) -> float:
        meaning = table.header[column or 0]
        return numbers.number(row[column], line=row.line, meaning=meaning)

    # Raven and harken count channels from 1; a table with a channel 0 plainly does not.
    first_channel = int(all(number(row, channel) for row in table.rows if row[channel]))
    own_name = recording_name(table.path)
    events: dict[str, list[Event]] = {} if file is not None else {own_name: []}
    columns: dict[str, dict[str, str]] = {}
    rows = _merge_views(table.rows, selection, label, same=(file, channel, start, end))
    selections = []
    several_files = len({row[file] for row in rows}) > 1
    for row in rows:
        name = own_name if file is None else row[file]
        if not name:
            raise HarkenError(f"{table.path}, line {row.line}: names no audio file")
        events.setdefault(name, [])
        if not row[start] and not row[end] and not row[label]:
            continue
        start_s, end_s, file_start_s = number(row, start), number(row, end), None
        if row[offset]:
            # Begin and end times run on across the files of a Raven sequence.
            offset_s = number(row, offset)
            if abs(file_start_s := start_s - offset_s) > ROUNDING_S:
                start_s, end_s = offset_s, offset_s + end_s - start_s
        elif several_files and table.column(["Begin Path", "Begin File"]) == file:
            raise HarkenError(
                f"{table.path}: covers several files, so it needs Raven's 'File Offset (s)' column"
            )
        check_times(f"{table.path}, line {row.line}", start_s, end_s)
        event = Event(
            start_s,
            end_s,
            row[label],
            number(row, low) if row[low] else None,
            number(row, high) if row[high] else None,
            int(number(row, channel)) - first_channel if row[channel] else None,
        )
        selections.append(Selection(name, event, file_start_s, row[end_file]))
        _keep_shared_cells(columns, name, dict(zip(table.header, row.cells, strict=False)))
    for name, event in divided_at_files(selections, locate):
        events.setdefault(name, []).append(event)
    return Annotations(events, columns)


def _keep_shared_cells(
    columns: dict[str, dict[str, str]], name: str, cells: dict[str, str]
) -> None:
    """A cell describes a recording, as a fold or a site does, only if all its rows agree."""
    earlier = columns.get(name, cells)
    columns[name] = {title: cell for title, cell in earlier.items() if cells.get(title) == cell}


def _merge_views(
    rows: list[TableRow], selection: int | None, label: int | None, *, same: Collection[int | None]
) -> list[TableRow]:
    """Raven writes a selection once for each view, with some cells blank in each.

    Tables that were pasted together repeat their numbers, so the `same` columns must agree too.
    """
    if selection is None:
        return rows
    merged: dict[tuple[str, ...], TableRow] = {}
    for row in rows:
        key = (row[selection] or f"line {row.line}", *(row[column] for column in same))
        if row[label] and merged.get(key, row)[label] not in ("", row[label]):
            key += (row[label],)
        earlier = merged.get(key, row)
        width = max(len(row.cells), len(earlier.cells))
        merged[key] = TableRow(
            earlier.line, [row[index] or earlier[index] for index in range(width)]
        )
    return list(merged.values())
