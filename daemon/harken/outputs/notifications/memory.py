"""What has been told and what is still to be sent, kept across restarts in the state folder."""

from pathlib import Path
from typing import Literal

import msgspec

from harken.atomic import replacing


class Note(msgspec.Struct, frozen=True):
    """One piece of news. `text` says all that `title` does."""

    title: str
    text: str


class Outbox(msgspec.Struct):
    """The notes for one address. Those that are being sent are `unanswered`."""

    waiting: list[Note] = []
    unanswered: list[Note] = []


class Told(msgspec.Struct):
    """Unix times of the last note about a species: of its detection, and of the note itself."""

    heard_time: float
    time: float


class Memory(msgspec.Struct):
    version: Literal[1] = 1
    outboxes: dict[str, Outbox] = {}  # by the key of the address
    told: dict[str, dict[str, Told]] = {}  # by site and species
    deaf_sources: set[str] = set()


def read_memory(path: Path) -> Memory:
    return msgspec.json.decode(path.read_bytes(), type=Memory) if path.exists() else Memory()


def write_memory(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)
