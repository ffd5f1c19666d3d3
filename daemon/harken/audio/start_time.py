"""When a recording started, from what its recorder wrote. docs/archive.md lists the forms."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from pathlib import Path
from typing import NamedTuple

from harken.audio.recorder import SOUNDTRAP_NAME, wamd_records
from harken.audio.written_time import assemble_time, seems_dated, written_days, written_time

_YEARS = range(1971, 2100)  # a clock that was never set, or lost its power, starts in 1970
_RESET_YEARS = (1980, 2000)  # where other clocks start; 1980 is the epoch of FAT and of GPS
# MBARI's MARS hydrophone and Google's Pixel phones name their files in UTC.
_UTC_PREFIXES = ("MARS_", "PXL_")
_MAX_LOG_BYTES = 1 << 20
_WAMD_START_TIME = 5  # the record's number in a `wamd` chunk
_BEXT_DATE_AND_TIME = slice(320, 338)  # OriginationDate and OriginationTime, in EBU Tech 3285
# Early AudioMoths named each file by its Unix time in hexadecimal.
_AUDIOMOTH_HEX_YEARS = range(2016, 2036)

_OFFSET = r"(?P<sign>[+-])(?P<zone_h>\d\d?)(?::?(?P<zone_m>[0-5]\d))?"
_AUDIOMOTH_COMMENT = re.compile(
    r"Recorded at (?P<H>\d\d?):(?P<M>\d\d):(?P<S>\d\d)(?P<fraction>\.\d{1,6})? "
    rf"(?P<d>\d\d?)/(?P<m>\d\d?)/(?P<Y>\d{{4}})(?: \(UTC(?:{_OFFSET})?\))?"
)
_GUANO_TIMESTAMP = re.compile(rb"(?m)^ *Timestamp *:([ -~]{1,60})")
_SHORT_OFFSET = re.compile(r"(?<=\d[+-])(?=\d(:\d\d)?$)")  # as in -4:00
_FRONTIER_LABS_START = re.compile(rb"RecordingStart=([ -~]{1,40})")
_SOUNDTRAP_LOG = re.compile(rb'SamplingStartTimeUTC="([^"]{1,40})"')


class StartTime(NamedTuple):
    """`time` has no zone if the recorder gave none. `source` says where it was written."""

    time: datetime
    source: str

    @property
    def clock_s(self) -> int:
        """What the recorder's clock showed, in whole seconds since it showed 1970."""
        return int(self.time.replace(tzinfo=UTC).timestamp())

    def readings_s(self) -> set[int]:
        """What a clock without a zone might show at this time: local time, or UTC."""
        return {self.clock_s, int(self.time.timestamp()) if self.time.tzinfo else self.clock_s}

    def agrees_with(self, other: "StartTime") -> bool:
        """Whether two files may give the same time, though one has lost its zone in a copy."""
        if self.time.tzinfo and other.time.tzinfo:
            return int(self.time.timestamp()) == int(other.time.timestamp())
        return bool(self.readings_s() & other.readings_s())

    def in_utc(self, zone: tzinfo | None) -> tuple[datetime | None, str]:
        """The UTC time, if it can be known, and the `time_source` for messages."""
        if self.time.tzinfo:
            return self.time.astimezone(UTC), self.source
        if zone is None:
            return None, f"{self.source}+no_zone"
        first, second = (self.time.replace(tzinfo=zone, fold=fold) for fold in (0, 1))
        if first.utcoffset() != second.utcoffset():  # in the hour of a change of the clocks
            return None, f"{self.source}+ambiguous"
        return first.astimezone(UTC), f"{self.source}+timezone"


def may_be_same_time(one: StartTime | None, other: StartTime | None) -> bool:
    """An unknown time may be any."""
    return one is None or other is None or one.agrees_with(other)


def time_warning(time_source: str | None) -> str | None:
    """Why a file that says when it started still has no UTC time."""
    return {
        "no_zone": "the start time has no zone, so `time` is null; give --timezone",
        "ambiguous": "the clocks changed at this local time, so `time` is null; "
        "give the recorder's fixed offset, such as UTC+1, in the site's row if a table of sites "
        "names its zone, and otherwise with --timezone",
    }.get((time_source or "").partition("+")[2])


def find_start_time(
    path: Path, *, chunks: Mapping[bytes, bytes], comment: str = "", date: str = ""
) -> StartTime | None:
    """A time with a zone wins over one without; after that, metadata wins over the name."""
    return _best(dict(_candidates(path, chunks, comment, date)))


def _best(times: Mapping[str, datetime | None]) -> StartTime | None:
    found = [
        StartTime(time, source) for source, time in times.items() if time and time.year in _YEARS
    ]
    return min(found, key=lambda each: each.time.tzinfo is None, default=None)


def time_note(
    path: Path, *, chunks: Mapping[bytes, bytes], comment: str = "", date: str = ""
) -> str | None:
    """What is wrong with the start time of a file that seems to give one."""
    times = dict(_candidates(path, chunks, comment, date))
    if start := _best(times):
        if (year := start.time.year) in _RESET_YEARS and start.time.month == 1:
            return f"it is dated January {year}, where a recorder's clock starts if it is not set"
        return None
    if any(time and time.year == 1970 for time in times.values()):
        return "the recorder's clock was not set (it showed 1970), so `time` is null"
    if seems_dated(path.name) or times.keys() & {"guano", "audiomoth", "wamd", "frontier_labs"}:
        return (
            "its start time cannot be read for certain, so `time` is null; "
            "give it a name like 20270501_043000"
        )
    return None


def _candidates(
    path: Path, chunks: Mapping[bytes, bytes], comment: str, date: str
) -> Iterator[tuple[str, datetime | None]]:
    if b"guan" in chunks:
        yield "guano", _guano(chunks[b"guan"])
    if match := _AUDIOMOTH_COMMENT.match(comment):
        yield "audiomoth", assemble_time(match.groupdict(), default_zone=UTC)
    if b"wamd" in chunks:
        yield "wamd", _wamd(chunks[b"wamd"])
    if SOUNDTRAP_NAME.search(path.name):
        yield "soundtrap_log", _soundtrap_log(path.with_suffix(".log.xml"))
    yield "name", time_in_name(path.name)
    if start := _FRONTIER_LABS_START.search(chunks.get(b"fLaC", b"")):
        yield "frontier_labs", written_time(start[1].decode())
    # Editors write these two as well, with the time of saving, so they must agree with the name.
    bext = written_time(chunks.get(b"bext", b"")[_BEXT_DATE_AND_TIME].decode("latin-1"))
    for source, time in (("date_tag", _stated_time(date)), ("bext", bext)):
        if time and _fits_name(time, path.name):
            yield source, time


def _fits_name(time: datetime, name: str) -> bool:
    if not (days := written_days(name)) or time.year not in _YEARS:
        return True
    near = [time + timedelta(days=shift) for shift in (-1, 0, 1)]  # the name may be in another zone
    return any((each.year, each.month, each.day) in days for each in near)


def time_in_name(name: str) -> datetime | None:
    if (match := SOUNDTRAP_NAME.search(name)) and (time := written_time(f"20{match['time']}")):
        return time
    if match := re.fullmatch(r"([0-9A-F]{8})\.(?:WAV|wav|flac)", name):
        time = datetime.fromtimestamp(int(match[1], 16), UTC)
        # Digits alone are likelier a serial number, unless the name is as AudioMoth wrote it.
        if time.year in _AUDIOMOTH_HEX_YEARS and (name.endswith("WAV") or not match[1].isdigit()):
            return time
    return written_time(name, default_zone=UTC if name.startswith(_UTC_PREFIXES) else None)


def _stated_time(text: str) -> datetime | None:
    """From a field of metadata. None for a date alone, which would pass for midnight."""
    if ":" in text:
        with suppress(ValueError):
            return datetime.fromisoformat(_SHORT_OFFSET.sub("0", text.strip()))
    return written_time(text)


def _guano(chunk: bytes) -> datetime | None:
    line = _GUANO_TIMESTAMP.search(chunk)
    return _stated_time(line[1].decode()) if line else None


def _wamd(chunk: bytes) -> datetime | None:
    texts = (text for kind, text in wamd_records(chunk) if kind == _WAMD_START_TIME)
    return _stated_time(next(texts, ""))


def _soundtrap_log(path: Path) -> datetime | None:
    with suppress(OSError, ValueError), path.open("rb") as log:
        if match := _SOUNDTRAP_LOG.search(log.read(_MAX_LOG_BYTES)):
            time = _stated_time(match[1].decode())
            return time and time.replace(tzinfo=UTC)
    return None
