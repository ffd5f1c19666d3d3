"""What is known about an unbroken run of samples: a file, or one capture from a device."""

import os
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from pathlib import Path

from harken.errors import AudioError
from harken.paths import absolute

MAX_RATE_HZ = 1_000_000
MAX_CHANNELS = 64


@dataclass(frozen=True, kw_only=True)
class Recording:
    """`start_time` is the UTC time of second 0, and `time_source` says how it is known.

    `site` is where it was made, by default its source, and `zone` gives that site's local time.
    `sensitivity_db` is its calibration: what turns dB of full scale into dB of sound pressure.
    """

    source: str
    rate_hz: int
    channels: int = 1
    file: str | None = None
    start_time: datetime | None = None
    time_source: str | None = None
    site: str = ""
    zone: tzinfo = UTC
    sensitivity_db: float | None = None

    def __post_init__(self) -> None:
        if not self.site:
            object.__setattr__(self, "site", self.source)
        if not 0 < self.rate_hz <= MAX_RATE_HZ:
            raise AudioError(f"{self.name}: {self.rate_hz} Hz is not within 1 to {MAX_RATE_HZ} Hz")
        if not 0 < self.channels <= MAX_CHANNELS:
            raise AudioError(f"{self.name}: {self.channels} channels; the limit is {MAX_CHANNELS}")
        if self.start_time and self.start_time.utcoffset() is None:
            raise AudioError(f"{self.name}: the start time needs a time zone")

    @property
    def name(self) -> str:
        return self.file or self.source


def path_text(path: Path | str) -> str:
    """A path as valid Unicode, whatever bytes its name has."""
    return os.fsencode(path).decode(errors="replace")


def source_name(path: Path) -> str:
    """What messages call a file or folder that the user gave."""
    return path_text(absolute(path).name) or "root"
