"""The speech detector's recordings, divided into training, validation and test splits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

import numpy as np
import soxr

from harken.arrays import Floats
from harken.audio.files import read_audio
from harken.audio.resample import without_offset
from harken.audio.scanning import scan_folder
from harken.errors import HarkenError

Split = Literal["training", "validation", "test"]
Item = TypeVar("Item")

# Twice the detector's rate, so that a sound which is slowed down still fills its band.
RATE_HZ = 16_000
_SPLITS: dict[int, Split] = {2: "test", 4: "validation", 7: "test"}  # of every ten groups
# Debian's asterisk-core-sounds-{es,fr,it,ru}-wav. These prompts are all speech; others are beeps.
_PROMPTS_FOLDER = Path("/usr/share/asterisk/sounds")
_PROMPT_PATTERNS = ("vm-*.wav", "conf-*.wav", "demo-*.wav", "dir-*.wav", "queue-*.wav")


@dataclass(frozen=True, slots=True)
class Collection:
    """Files under one folder. Those of one group, such as a site, stay in one split."""

    folder: str
    group: Callable[[Path], str] = lambda path: path.name

    def files(self, data: Path, split: Split) -> list[Path]:
        files = scan_folder(data / self.folder)
        if not files:
            raise HarkenError(f"{data / self.folder}: holds no audio")
        groups = set(in_split(sorted(set(map(self.group, files))), split))
        return [file for file in files if self.group(file) in groups]


READERS = Collection("speech")
# `xeno-canto`, `forest-day` and `humpback-song` are left for scoring.
NOT_SPEECH = {
    "birds": Collection("european-birds"),
    "faint birds": Collection("nips4b"),
    "finches": Collection("finch-katahira2"),
    "tropics": Collection("tropical-days"),
    "bush": Collection("boobook", lambda path: path.parent.name),
    "noise": Collection("noise"),
    "humpbacks": Collection("humpback-units"),
    "sea mammals": Collection("marine-mammals", lambda path: path.name.partition("_")[0]),
}


def in_split(groups: Sequence[Item], split: Split) -> list[Item]:
    """Seven in ten of the groups are for training, one for validation and two for the test."""
    return [
        group for index, group in enumerate(groups) if _SPLITS.get(index % 10, "training") == split
    ]


def prompt_files() -> list[Path]:
    """Four people's telephone prompts in Spanish, French, Italian and Russian."""
    files = [file for name in _PROMPT_PATTERNS for file in _PROMPTS_FOLDER.glob(f"*/{name}")]
    if not files:
        raise HarkenError("install Debian's asterisk-core-sounds-{es,fr,it,ru}-wav")
    return sorted(files)


def load(path: Path) -> Floats:
    """The first channel of a file at `RATE_HZ`, without any constant offset."""
    samples, rate_hz = read_audio(path)
    channel = without_offset(np.ascontiguousarray(samples[:, 0]))
    return soxr.resample(channel, rate_hz, RATE_HZ)
