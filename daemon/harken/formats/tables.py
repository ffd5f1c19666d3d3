"""Results in the formats of other tools: JSON Lines, CSV, Raven, Audacity and BirdNET's CSV."""

import csv
import functools
import io
import os
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, tzinfo
from typing import BinaryIO, ClassVar

import msgspec

from harken.audio.recording import Recording
from harken.errors import HarkenError
from harken.formats.annotations import (
    AUDACITY_SUFFIX,
    RAVEN_HEADER,
    RAVEN_SUFFIX,
    LabelledBox,
    audacity_line,
    raven_line,
)
from harken.formats.spreadsheet import text_cell
from harken.levels.bands import MAX_BANDS, NOMINAL_HZ
from harken.messages import Cluster, Detection, Level, Sound, encode, encode_lines

EFFORT_COLUMNS = ("source", "file", "channels", "start_s", "end_s", "time", "model", "site")
_MAX_CACHED_CELLS = 4096
# Only the events of a store that a person has answered for have these.
_REVIEW_COLUMNS = ("verdict", "original_label")
_EVENT_COLUMNS = (
    *("type", "source", "file", "channel", "start_s", "end_s", "time", "time_source", "model"),
    *("label", "scientific_name", "common_name", "score", "site", "local_time"),
    *("cluster", "name", "noise", "probability", "new", "low_hz", "high_hz"),
    *("change", "other", "mixture"),
    *_REVIEW_COLUMNS,
    "peak_hz",
)


def cell(value: object) -> str:
    """A value as a spreadsheet should see it: text that starts like a formula stays text."""
    if value is None:
        return ""
    if isinstance(value, str):
        return text_cell(value)
    if isinstance(value, datetime):
        return _time_cell(value)
    return str(value).lower()


def _time_cell(time: datetime | None) -> str:
    """As JSON Lines has it."""
    return msgspec.to_builtins(time) or ""


def csv_lines(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(map(cell, row) for row in rows)
    return text.getvalue().encode()


def tab_cell(value: object) -> str:
    """Tab-separated tables have no quoting, though their readers may look for it."""
    return " ".join(cell(value).replace('"', "'").splitlines()).replace("\t", " ")


@functools.lru_cache(maxsize=_MAX_CACHED_CELLS, typed=True)
def _csv_cells(*values: object) -> str:
    """Two or more neighbouring cells that many rows share, which are therefore quoted only once."""
    return csv_lines([values]).decode().removesuffix("\r\n")


@functools.lru_cache(maxsize=_MAX_CACHED_CELLS, typed=True)
def _tab_cells(*values: object) -> str:
    """Like `_csv_cells`, with tabs."""
    return "\t".join(map(tab_cell, values))


def _number_cells(*values: float) -> str:
    """Neighbouring numbers and booleans. As JSON they are spelt several times as fast."""
    return encode(values)[1:-1].decode()


class TableWriter:
    """Takes recordings one after another: `begin`, any number of `write`, then `end`."""

    suffix: ClassVar[str]
    header: ClassVar[bytes] = b""
    default_types: ClassVar[tuple[str, ...]] = ("detection",)
    each_window: ClassVar[bool] = False  # whether it wants a detection for each window, unmerged

    def __init__(self, out: BinaryIO) -> None:
        self._out = out
        self._zones: dict[str, tzinfo] = {}
        out.write(self.header)

    def begin(self, recording: Recording) -> None:
        self._recording = recording
        self._zones[recording.site] = recording.zone

    def write(self, messages: Sequence[Sound]) -> None:
        raise NotImplementedError

    def end(self, duration_s: float) -> None:
        self._out.flush()

    def _local_time(self, message: Sound) -> str | None:
        """With its offset from UTC."""
        if message.time is None:
            return None
        # As `isoformat(" ", "seconds")`, which would take a fifth of a table's time.
        text = msgspec.to_builtins(message.time.astimezone(self._zones.get(message.site, UTC)))
        return f"{text[:10]} {text[11:19]}{'+00:00' if text[-1] == 'Z' else text[-6:]}"

    def _annotation(self, message: Detection | Cluster, *, shift_s: float = 0.0) -> LabelledBox:
        """A detection has no band of its own, so its box spans the whole spectrogram."""
        if isinstance(message, Cluster):
            low_hz, high_hz = message.low_hz, message.high_hz
            label = _tab_cells(message.name or f"cluster {message.cluster}")
        else:
            low_hz, high_hz, label = 0.0, self._recording.rate_hz / 2, _tab_cells(message.label)
        start_s, end_s = message.start_s + shift_s, message.end_s + shift_s
        return LabelledBox(start_s, end_s, low_hz, high_hz, label, message.channel)


class JsonLines(TableWriter):
    suffix = ".jsonl"
    default_types = ("ranking", "detection", "cluster", "level")

    def write(self, messages: Sequence[Sound]) -> None:
        self._out.write(encode_lines(messages))


class Csv(TableWriter):
    suffix = ".csv"
    header = csv_lines([_EVENT_COLUMNS])
    _LOCAL_TIME = _EVENT_COLUMNS.index("local_time")

    def write(self, messages: Sequence[Sound]) -> None:
        self._out.write("".join(map(self._line, messages)).encode())

    def _line(self, each: Sound) -> str:
        """The two kinds of row that come in millions are spelt out, which is far faster."""
        local_time = self._local_time(each) or ""
        if type(each) is Detection:
            names = (each.label, each.scientific_name, each.common_name)
            what = f"{_csv_cells(each.time_source, each.model, *names)},{each.score}"
            unit = ",,,,,,,,,,,,"
        elif type(each) is Cluster:
            what = _csv_cells(each.time_source, each.model, None, None, None, None)
            unit = (
                f"{_csv_cells(each.cluster, each.name, each.noise)},"
                f"{_number_cells(each.probability, each.new, each.low_hz, each.high_hz)},"
                f"{_csv_cells(None, None, each.mixture, None, None)},"
                f"{'' if each.peak_hz is None else each.peak_hz}"
            )
        else:
            return csv_lines([self._row(each)]).decode()
        where = _csv_cells(each.type, each.source, each.file, each.channel)
        when = f"{_number_cells(each.start_s, each.end_s)},{_time_cell(each.time)}"
        return f"{where},{when},{what}{_csv_cells(None, each.site, None)}{local_time},{unit}\r\n"

    def _row(self, message: Sound) -> list[object]:
        row: list[object] = [getattr(message, column, None) for column in _EVENT_COLUMNS]
        row[self._LOCAL_TIME] = self._local_time(message)
        return row


class LevelCsv(TableWriter):
    """A column for every band that any rate has, so that all such tables can be joined."""

    suffix = ".levels.csv"
    _FIELDS = (
        *("source", "site", "file", "channel", "start_s", "end_s", "time", "time_source"),
        *("reference", "sensitivity_db", "broadband_db"),
    )
    header = csv_lines([(*_FIELDS, *(f"db_{hz:g}_hz" for hz in NOMINAL_HZ), "local_time")])

    def write(self, messages: Sequence[Sound]) -> None:
        self._out.write(csv_lines(self._row(each) for each in messages if isinstance(each, Level)))

    def _row(self, level: Level) -> list[object]:
        bands = [*level.levels_db, *[None] * (MAX_BANDS - len(level.levels_db))]
        return [*(getattr(level, name) for name in self._FIELDS), *bands, self._local_time(level)]


class BirdnetCsv(TableWriter):
    """As BirdNET-Analyzer's: a row for each window and species, the best score first.

    Where channels were analysed apart, as in a store, a row has the best of their scores.
    """

    each_window = True
    _MIN_LAST_WINDOW_S = 1.0
    suffix = ".birdnet.csv"
    header = b"Start (s),End (s),Scientific name,Common name,Confidence,File\r\n"

    def __init__(self, out: BinaryIO) -> None:
        super().__init__(out)
        self._window: list[Detection] = []

    def write(self, messages: Sequence[Sound]) -> None:
        for each in messages:
            if not isinstance(each, Detection):
                continue
            if self._window and self._window[0].end_s != each.end_s:
                self._write_window()
            if not each.start_s or each.end_s - each.start_s >= self._MIN_LAST_WINDOW_S:
                self._window.append(each)

    def end(self, duration_s: float) -> None:
        self._write_window()
        super().end(duration_s)

    def _write_window(self) -> None:
        best: dict[tuple[float, str], Detection] = {}
        for each in sorted(self._window, key=lambda each: (each.start_s, -each.score)):
            best.setdefault((each.start_s, each.label), each)
        self._out.write(csv_lines(map(self._row, best.values())))
        self._window.clear()

    @staticmethod
    def _row(each: Detection) -> tuple[object, ...]:
        names = (each.scientific_name or each.label, each.common_name or each.label)
        return each.start_s, each.end_s, *names, each.score, each.file or each.source


class Raven(TableWriter):
    """Times run on across files, and each row also has its file and its offset into it.

    Raven trusts the one or the other, depending on how the table is opened.
    """

    suffix = RAVEN_SUFFIX
    _EXTRA = "Common Name\tScientific Name\tScore\tUTC Time\tBegin Path\tFile Offset (s)"
    # Confidence repeats Score, under the name that BirdNET-Analyzer's segment tool wants.
    _EXTRA += "\tSite\tLocal Time\tConfidence\tVerdict\tOriginal Label"
    header = f"{RAVEN_HEADER.rstrip()}\t{_EXTRA}\n".encode()
    _n_rows = 0
    _elapsed_s = 0.0

    def __init__(self, out: BinaryIO) -> None:
        super().__init__(out)
        self._absolute = functools.lru_cache(maxsize=1)(os.path.abspath)

    def write(self, messages: Sequence[Sound]) -> None:
        lines = [self._line(each) for each in messages if isinstance(each, (Detection, Cluster))]
        self._out.write("".join(lines).encode())

    def _line(self, each: Detection | Cluster) -> str:
        if isinstance(each, Detection):
            names, score = _tab_cells(each.common_name, each.scientific_name), each.score
        else:
            names, score = "\t", each.probability
        self._n_rows += 1
        box = raven_line(self._n_rows, self._annotation(each, shift_s=self._elapsed_s))[:-1]
        path = _tab_cells(self._absolute(each.file) if each.file else each.source)
        place = f"{path}\t{each.start_s}\t{_tab_cells(each.site)}\t{self._local_time(each) or ''}"
        review = _tab_cells(*[getattr(each, column, None) for column in _REVIEW_COLUMNS])
        text = str(score)
        return f"{box}\t{names}\t{text}\t{_time_cell(each.time)}\t{place}\t{text}\t{review}\n"

    def end(self, duration_s: float) -> None:
        self._elapsed_s += duration_s
        super().end(duration_s)


class Audacity(TableWriter):
    """A label track belongs to one recording."""

    suffix = AUDACITY_SUFFIX

    def write(self, messages: Sequence[Sound]) -> None:
        for each in messages:
            if isinstance(each, Detection | Cluster):
                span = self._annotation(each)
                if self._recording.channels > 1:
                    span = span._replace(label=f"{span.label} (channel {span.channel})")
                self._out.write(audacity_line(span).encode())


def chosen_types(
    kind: type[TableWriter], wanted: str | None, *, has_species: bool
) -> tuple[str, ...]:
    """The types of message to write, for a `--type` that may be "all" or not given."""
    if wanted == "all":
        return JsonLines.default_types if kind is JsonLines else ("detection", "cluster")
    if wanted or has_species:
        return (wanted,) if wanted else kind.default_types
    return ("cluster", "level") if kind is JsonLines else ("cluster",)


def level_table(form: str) -> type[TableWriter]:
    """The table for `--type level`."""
    if form not in ("jsonl", "csv"):
        raise HarkenError("sound levels come as jsonl or csv")
    return LevelCsv if form == "csv" else JsonLines


FORMATS: dict[str, type[TableWriter]] = {
    "jsonl": JsonLines,
    "csv": Csv,
    "raven": Raven,
    "audacity": Audacity,
    "birdnet": BirdnetCsv,
}
