"""Arguments that several commands share."""

import argparse
from datetime import UTC, datetime
from typing import Any

from msgspec.structs import replace

from harken.config import Config


def positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


def utc_time(text: str) -> datetime:
    """An ISO 8601 date or time. One without a zone is UTC, like every time harken prints."""
    try:
        time = datetime.fromisoformat(text.upper())
    except ValueError:
        example = "2027-05-01 or 2027-05-01T04:30+02:00"
        raise argparse.ArgumentTypeError(f"{text!r} is not a time like {example}") from None
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def score(text: str) -> float:
    try:
        if 0 < (value := float(text)) <= 1:
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a score above 0 and up to 1, such as 0.8")


def add_filter_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--species",
        action="append",
        metavar="NAME|FILE",
        help="only this label or name, or those listed in this file; may be repeated",
    )
    add("--threshold", type=score, metavar="SCORE", help="the least score of a detection")


def add_analysis_arguments(parser: argparse.ArgumentParser) -> None:
    """What `listen` and `analyze` have in common. Each is a field of `Config`."""
    add = parser.add_argument
    add("--model", help="a model file or a shipped name (default: birds)")
    add("--top", type=positive_int, metavar="N", help="species in each ranking (default: 5)")
    add_filter_arguments(parser)
    add("--timezone", metavar="ZONE", help="of file times that lack one: Europe/Paris, UTC+2")


def given(**settings: Any) -> dict[str, Any]:
    return {
        name: value for name, value in settings.items() if value is not None and value is not False
    }


def with_arguments(config: Config, arguments: argparse.Namespace) -> Config:
    """`config`, overridden by the arguments that share a name with one of its settings."""
    names = set(Config.__struct_fields__) - {"sources"}
    return replace(config, **given(**{name: getattr(arguments, name, None) for name in names}))
