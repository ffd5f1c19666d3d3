"""What `analyze` and `embed` take as audio: paths, or an array of samples."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from harken.api.arguments import AnyPath
from harken.arrays import Floats
from harken.audio.files import has_equal_sides
from harken.audio.recording import MAX_CHANNELS, Recording
from harken.audio.start_time import StartTime
from harken.config import Config
from harken.errors import AudioError, HarkenError
from harken.pipeline.stream import float_samples

Audio = AnyPath | Iterable[AnyPath] | ArrayLike


def is_array(audio: Any, rate_hz: int | None, start_time: datetime | str | None) -> bool:
    holds_numbers = isinstance(audio, np.ndarray) and audio.dtype.kind not in "OU"
    if holds_numbers and rate_hz is None:
        raise HarkenError("an array needs its rate_hz")
    if start_time is not None and rate_hz is None:
        raise HarkenError("start_time is for an array; a file's time comes from the file")
    return rate_hz is not None


def array_recording(
    audio: Any, rate_hz: Any, start_time: datetime | str | None, config: Config
) -> tuple[Floats, Recording]:
    """The samples, shaped (samples, channels), as they would be read from a file."""
    try:
        samples = np.asarray(audio)
    except ValueError:
        raise AudioError("expected one array of samples, not several of unequal lengths") from None
    if samples.dtype.kind in "OU":
        raise HarkenError("rate_hz is for an array of samples; a file has its own")
    if config.time_expansion:
        raise HarkenError("time_expansion is for files; give an array its true rate_hz")
    if samples.ndim == 1:
        samples = samples[:, None]
    if samples.ndim != 2 or not samples.size or samples.shape[1] > MAX_CHANNELS:
        raise AudioError(f"expected shape (samples,) or (samples, channels), got {np.shape(audio)}")
    if not isinstance(rate_hz, int | float | np.number) or not float(rate_hz).is_integer():
        raise AudioError(f"rate_hz must be a whole number, not {rate_hz!r}")
    samples = float_samples(samples[:, :1] if has_equal_sides(samples) else samples)
    time, time_source = _start_time(start_time, config) if start_time else (None, None)
    return samples, Recording(
        source="array",
        rate_hz=int(rate_hz),
        channels=samples.shape[1],
        start_time=time,
        time_source=time_source,
        zone=config.zone or Recording.zone,
    )


def _start_time(given: datetime | str, config: Config) -> tuple[datetime, str]:
    try:
        clock = datetime.fromisoformat(str(given))
    except ValueError:
        raise HarkenError(f"start_time: {given!r} is not like 2027-05-01T04:30+02:00") from None
    time, source = StartTime(clock, "given").in_utc(config.zone)
    if time is None:
        raise HarkenError(f"start_time: {given} needs a zone of its own, or a fixed timezone")
    return time, source
