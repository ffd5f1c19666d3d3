"""`harken subscribe`: print what a daemon publishes."""

import argparse
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import msgspec

from harken.cli.options import utc_time
from harken.errors import HarkenError
from harken.formats.lines import LineFormat
from harken.messages import DEFAULT_ENDPOINT, Message, Position, encode
from harken.subscriber import BEGINNING, subscribe

_BOOKMARK_BYTES = 80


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
    stop = _Stop()
    after, since = (BEGINNING, None) if arguments.since == "all" else (None, arguments.since)
    mark = None
    if arguments.resume:
        marked, mark = _open_bookmark(arguments.resume)
        after, since = (marked, None) if marked else (after, since)
    line_format = LineFormat(json=arguments.json)
    prefixes = tuple(arguments.topic) or ("",)
    for message in subscribe(arguments.endpoint, since=since, after=after, keys=arguments.keys):
        # A stop between printing and marking would print this message again next time.
        with stop.put_off() if mark else nullcontext():
            if message.topic.startswith(prefixes):
                sys.stdout.buffer.write(line_format(message))
                sys.stdout.buffer.flush()
            if mark:
                mark(message)
    return 0


class _Stop:
    """Ends the program at SIGINT or SIGTERM, or as soon after as `put_off` allows."""

    def __init__(self) -> None:
        self._is_put_off = False
        self._reason: BaseException | None = None
        signal.signal(signal.SIGINT, lambda *_: self._request(KeyboardInterrupt()))
        signal.signal(signal.SIGTERM, lambda *_: self._request(SystemExit(0)))

    @contextmanager
    def put_off(self) -> Iterator[None]:
        self._is_put_off = True
        yield
        self._is_put_off = False
        if self._reason:
            raise self._reason

    def _request(self, reason: BaseException) -> None:
        self._reason = reason
        if not self._is_put_off:
            raise reason


def _open_bookmark(path: Path) -> tuple[Position | None, Callable[[Message], None]]:
    """The saved position, and a function that overwrites it in one write of a fixed size."""
    file = path.open("r+b" if path.exists() else "x+b", buffering=0)
    saved = file.read(2 * _BOOKMARK_BYTES)
    try:
        if len(saved) not in (0, _BOOKMARK_BYTES):
            raise msgspec.DecodeError
        position = msgspec.json.decode(saved, type=Position) if saved else None
    except msgspec.DecodeError:
        raise HarkenError(f"{path}: exists, and is not a file that --resume wrote") from None

    def mark(message: Message) -> None:
        file.seek(0)
        file.write(encode(Position(message.run, message.seq)).ljust(_BOOKMARK_BYTES))

    return position, mark
