"""What the store knows of the files and recordings that it has met."""

import os
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from sqlite3 import Connection, Row
from typing import NamedTuple

from harken.audio.fingerprint import Fingerprint
from harken.audio.recording import Recording
from harken.audio.start_time import StartTime
from harken.store.events import utc_time

_COLUMNS = """recordings.id, key, source, file, rate_hz, channels, start_time, time_source,
    clock_time, head, recordings.n_filled, sites.name AS site"""
_SITES = "JOIN sites ON sites.id = site"
_SELECT_FILES = f"""SELECT {_COLUMNS}, path, bytes, modified_ns, files.n_filled AS file_filled,
    files.id AS file_id
    FROM files JOIN recordings ON recordings.id = recording {_SITES}"""
# Of a row of `settings`: a range model chose the species by each recording's own date.
DEPENDS_ON_WEEK = """expected IS NOT NULL AND NOT instr(options, '"week":')"""
_LARGEST_OFFSET_S = 15 * 3600  # no time zone is further than this from UTC


@dataclass(eq=False, kw_only=True)
class KnownRecording:
    """A recording as the ledger knows it.

    `id` is None until it is stored. `clock` is the start time as the recorder wrote it. `n_filled`
    is its length in samples without any zeros at the end, and None until it has been read to its
    end.
    """

    id: int | None
    key: str
    recording: Recording
    clock: StartTime | None
    head: bytes | None  # None for a recording of format 1 whose file has not been met again
    n_filled: int | None
    stored_start_time: datetime | None = None  # as it was before any correction


class KnownFile(NamedTuple):
    known: KnownRecording
    path: Path
    stamp: tuple[int, int]  # size and time of last change
    n_filled: int | None
    id: int

    def is_at(self, path: Path) -> bool:
        """Whether a file with its size and time of last change lies there."""
        with suppress(OSError):
            status = path.stat()
            return (status.st_size, status.st_mtime_ns) == self.stamp
        return False

    def is_there(self) -> bool:
        return self.is_at(self.path)

    def is_gone(self) -> bool:
        """If its folder is missing too, it may only be on a drive that is unplugged."""
        return not os.path.lexists(self.path) and os.access(self.path.parent, os.R_OK)


class KnownAnalysis(NamedTuple):
    id: int
    settings_key: str
    model_id: str
    counted: bool
    finished: bool
    problem: str | None
    depends_on_week: bool


class EarlierEvent(NamedTuple):
    channel: int
    label: str | None
    start_s: float
    end_s: float
    score: float | None
    peak_start_s: float | None
    common_name: str | None
    id: int


class KnownRecordings:
    def __init__(self, database: Connection) -> None:
        self._execute = database.execute

    def file_at(self, path: bytes) -> KnownFile | None:
        row = self._execute(f"{_SELECT_FILES} WHERE path = ?", (path,)).fetchone()
        return row and _file(row)

    def files_like(
        self, probe: bytes, modified_ns: int, clock: StartTime | None
    ) -> list[KnownFile]:
        """Files with this probe and time of last change. Those that start at `clock` come first."""
        query = f"""{_SELECT_FILES} WHERE probe = ? AND modified_ns = ?
            AND files.n_filled IS NOT NULL LIMIT 64"""
        files = list(map(_file, self._execute(query, (probe, modified_ns))))
        return sorted(files, key=lambda each: each.known.clock != clock)

    def files_of(self, known: KnownRecording) -> list[KnownFile]:
        query = f"{_SELECT_FILES} WHERE recording = ?"
        return list(map(_file, self._execute(query, (known.id,))))

    def files_in(self, folder: Path) -> Iterator[KnownFile]:
        """At any depth below an absolute folder."""
        first = os.fsencode(folder / "_")[:-1]
        after = first[:-1] + bytes([first[-1] + 1])
        query = f"{_SELECT_FILES} WHERE path >= ? AND path < ?"
        return map(_file, self._execute(query, (first, after)))

    def latest_files(self, n_per_site: int) -> list[KnownFile]:
        query = f"""{_SELECT_FILES} WHERE files.id IN (SELECT id FROM (
            SELECT files.id, row_number() OVER (PARTITION BY site ORDER BY files.id DESC) AS place
            FROM files JOIN recordings ON recordings.id = recording) WHERE place <= ?)"""
        return list(map(_file, self._execute(query, (n_per_site,))))

    def with_head(self, head: bytes, clock: StartTime | None) -> Iterator[KnownRecording]:
        """The recordings with this first sound, whose time is unknown or may be `clock`'s."""
        query = f"SELECT {_COLUMNS} FROM recordings {_SITES} WHERE head = :head"
        parameters: dict[str, object] = {"head": head}
        if clock:
            readings_s = sorted(clock.readings_s())
            parameters |= {"a": readings_s[0], "b": readings_s[-1], "near": _LARGEST_OFFSET_S}
            query = f"""{query} AND clock_s BETWEEN :a - :near AND :b + :near
                    AND (clock_s IN (:a, :b) OR CAST(start_time AS INTEGER) IN (:a, :b))
                UNION ALL {query} AND clock_s IS NULL"""
        return map(_recording, self._execute(query, parameters).fetchall())

    def with_clock(self, site: str, *, only_undated: bool) -> list[KnownRecording]:
        """Those whose recorder has given a time. An undated one has never had a zone for it."""
        condition = "clock_time IS NOT NULL AND sites.name = ?"
        condition += " AND start_time IS NULL" * only_undated
        query = f"SELECT {_COLUMNS} FROM recordings {_SITES} WHERE {condition}"
        return list(map(_recording, self._execute(query, (site,))))

    def without_head(self) -> Iterator[tuple[KnownRecording, str | None]]:
        """The files of format 1, each with its revision if it was watched."""
        query = f"""SELECT {_COLUMNS}, format_1_revision FROM recordings {_SITES}
            WHERE head IS NULL AND file IS NOT NULL"""
        return ((_recording(row), row["format_1_revision"]) for row in self._execute(query))

    def fingerprint(self, known: KnownRecording) -> Fingerprint | None:
        query = "SELECT n_filled, checksums FROM recordings WHERE id = ? AND checksums IS NOT NULL"
        row = self._execute(query, (known.id,)).fetchone()
        return row and Fingerprint(row[0], zlib.decompress(row[1]))

    def analyses(self, known: KnownRecording) -> list[KnownAnalysis]:
        query = f"""SELECT analyses.id, key, model_id, counted, finished, problem, {DEPENDS_ON_WEEK}
            FROM analyses JOIN settings ON settings.id = analyses.settings
            WHERE recording = ? ORDER BY analyses.id"""
        return [KnownAnalysis(*row) for row in self._execute(query, (known.id,))]

    def has_levels(self, known: KnownRecording) -> bool:
        """Whether they have been measured to its present end."""
        query = "SELECT 1 FROM levels_measured WHERE recording = ? AND n_filled >= ?"
        return bool(self._execute(query, (known.id, known.n_filled or 0)).fetchone())

    def events(self, known: KnownRecording, analysis: KnownAnalysis) -> list[EarlierEvent]:
        """Detections and units, earliest first."""
        query = f"""SELECT {", ".join(EarlierEvent._fields)} FROM events
            WHERE recording = ? AND analysis = ? AND change IS NULL ORDER BY start_s, end_s"""
        return [EarlierEvent(*row) for row in self._execute(query, (known.id, analysis.id))]

    def a_clip(self, known: KnownRecording) -> tuple[str, int, float] | None:
        """The path, channel and start of the clip that is likeliest to be there."""
        query = """SELECT path, channel, start_s FROM clips WHERE recording = ?
            AND path IS NOT NULL ORDER BY keep DESC, event LIMIT 1"""
        row = self._execute(query, (known.id,)).fetchone()
        return row and tuple(row)


def _recording(row: Row) -> KnownRecording:
    row_id, key, source, file, rate_hz, channels, start, time_source = row[:8]
    clock, head, n_filled = row[8:11]
    recording = Recording(
        source=source,
        site=row["site"],
        file=file,
        rate_hz=rate_hz,
        channels=channels,
        start_time=utc_time(start),
        time_source=time_source,
    )
    clock = clock and StartTime(datetime.fromisoformat(clock), time_source.partition("+")[0])
    return KnownRecording(
        id=row_id,
        key=key,
        recording=recording,
        clock=clock,
        head=head,
        n_filled=n_filled,
        stored_start_time=recording.start_time,
    )


def _file(row: Row) -> KnownFile:
    stamp = (row["bytes"], row["modified_ns"])
    return KnownFile(
        _recording(row), Path(os.fsdecode(row["path"])), stamp, row["file_filled"], row["file_id"]
    )
