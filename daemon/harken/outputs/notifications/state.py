"""What has been sent and what is still to be sent, kept across restarts in the state folder."""

from pathlib import Path
from typing import Literal

import msgspec

from harken.atomic import replacing


class Notification(msgspec.Struct, frozen=True):
    """Several may be sent as one message under one title, so `text` repeats what `title` says."""

    title: str
    text: str


class Outbox(msgspec.Struct):
    """The notifications for one address. Those that are being sent are `unanswered`."""

    waiting: list[Notification] = []
    unanswered: list[Notification] = []


class LastNotified(msgspec.Struct):
    """The Unix times at which a species' last notification was heard, and at which it was made."""

    heard_time: float
    time: float


class NotificationState(msgspec.Struct):
    version: Literal[1] = 1
    outboxes: dict[str, Outbox] = {}  # by the key of the address
    told: dict[str, dict[str, LastNotified]] = {}  # by site and species
    deaf_sources: set[str] = set()  # those that have been notified
    # By source: for how long it has had no signal, and no new file.
    deaf_s: dict[str, float] = {}
    waited_s: dict[str, float] = {}


def read_state(path: Path) -> NotificationState:
    return (
        msgspec.json.decode(path.read_bytes(), type=NotificationState)
        if path.exists()
        else NotificationState()
    )


def write_state(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)
