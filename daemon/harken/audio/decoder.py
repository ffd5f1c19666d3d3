"""What `AudioFile` asks of libsndfile, ffmpeg and the decoder of pieces alike."""

from typing import Protocol

from harken.arrays import Floats


class Decoder(Protocol):
    """Reads one file. `comment` and `date` are its tags, and `notes` are from `flaws`."""

    rate_hz: int
    channels: int
    n_samples: int
    comment: str
    date: str
    notes: list[str]
    first_lost: int | None  # the first sample that reading has found to be lost to damage

    def seek(self, sample: int) -> None:
        """Comes before the first `read`."""

    def read(self, n_samples: int) -> Floats:
        """Up to this many samples, and none at a gap or at the end."""

    def resume(self) -> int | None:
        """Once `read` has given nothing: pass the gap and return the next sample's number."""

    def problem_at_end(self, position: int) -> str | None:
        """Once no audio follows: why that is too early, or None. `{time}` stands for the time."""

    def close(self) -> None: ...
