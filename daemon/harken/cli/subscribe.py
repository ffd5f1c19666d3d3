"""`harken subscribe`: print what a daemon publishes."""

import argparse
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path

import msgspec

from harken.cli.options import utc_time
from harken.errors import HarkenError
from harken.formats.lines import LineFormat
from harken.messages import DEFAULT_ENDPOINT, Message, Position, encode
from harken.subscriber import BEGINNING, subscribe

_BOOKMARK_BYTES = 80
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("endpoint", nargs="?", default=DEFAULT_ENDPOINT, metavar="ENDPOINT")
    add("--topic", action="append", default=[], help="a prefix such as detection/; may be repeated")
    add("--json", action="store_true", help="print JSON Lines")
    add("--keys", type=Path, metavar="DIR", help="this subscriber's folder from `harken keys`")
    add(
        "--since",
        type=lambda text: text if text == "all" else utc_time(text),
        metavar="TIME",
        help="first print the stored events from this time (UTC unless it says), or `all`",
    )
    add("--resume", type=Path, metavar="FILE", help="keep the place here, and go on from it")


def run(arguments: argparse.Namespace) -> int:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    after, since = (BEGINNING, None) if arguments.since == "all" else (None, arguments.since)
    mark = None
    if arguments.resume:
        marked, mark = _open_bookmark(arguments.resume)
        after, since = (marked, None) if marked else (after, since)
    line_format = LineFormat(json=arguments.json)
    prefixes = tuple(arguments.topic) or ("",)
    for message in subscribe(arguments.endpoint, since=since, after=after, keys=arguments.keys):
        # A signal between printing and marking would print this message again next time.
        signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS if mark else ())
        if message.topic.startswith(prefixes):
            sys.stdout.buffer.write(line_format(message))
            sys.stdout.buffer.flush()
        if mark:
            mark(message)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
    return 0


def _open_bookmark(path: Path) -> tuple[Position | None, Callable[[Message], object]]:
    """The saved position, and a function that overwrites it in one write of a fixed size."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o644)
    saved = os.read(descriptor, 2 * _BOOKMARK_BYTES)
    try:
        if len(saved) not in (0, _BOOKMARK_BYTES):
            raise msgspec.DecodeError
        position = msgspec.json.decode(saved, type=Position) if saved else None
    except msgspec.DecodeError:
        raise HarkenError(f"{path}: exists, and is not a file that --resume wrote") from None

    def mark(message: Message) -> int:
        text = encode(Position(message.run, message.seq))
        return os.pwrite(descriptor, text.ljust(_BOOKMARK_BYTES), 0)

    return position, mark
