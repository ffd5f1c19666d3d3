"""Arguments that several commands share."""

import argparse
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from harken.config import Config
from harken.errors import HarkenError


def positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


def whole_number(low: int, high: int) -> Callable[[str], int]:
    """An argument type for whole numbers from `low` to `high`."""

    def parse(text: str) -> int:
        if not (text.isdecimal() and low <= int(text) <= high):
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {low} to {high}")
        return int(text)

    return parse


def utc_time(text: str) -> datetime:
    """An ISO 8601 date or time. One without a zone is UTC, like every time harken prints."""
    try:
        time = datetime.fromisoformat(text.upper())
    except ValueError:
        example = "2027-05-01 or 2027-05-01T04:30+02:00"
        raise argparse.ArgumentTypeError(f"{text!r} is not a time like {example}") from None
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def number(low: float, high: float, meaning: str) -> Callable[[str], float]:
    """An argument type for numbers from `low` to `high`. A refusal says it is not `meaning`."""

    def parse(text: str) -> float:
        with suppress(ValueError):
            if low <= (value := float(text)) <= high:
                return value
        raise argparse.ArgumentTypeError(f"{text!r} is not {meaning}")

    return parse


score = number(1e-9, 1, "a score above 0 and up to 1, such as 0.8")
seconds = number(1e-3, 600, "a time from 0.001 to 600 seconds")


def add_filter_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--species",
        action="append",
        metavar="NAME|FILE",
        help="only this label or name, or those listed in this file; may be repeated",
    )
    add("--threshold", type=score, metavar="SCORE", help="the least score of a detection")
    add(
        "--exclude",
        action="append",
        metavar="NAME|FILE",
        help="never this label or name, or those listed in this file; may be repeated",
    )
    add("--thresholds", type=Path, metavar="FILE", help="a table with label and threshold")


def add_speech_argument(parser: argparse.ArgumentParser) -> None:
    meaning = "keep clips in which someone may be speaking, as for a hydrophone"
    parser.add_argument("--keep-speech", action="store_true", help=meaning)


def add_expansion_argument(parser: argparse.ArgumentParser) -> None:
    meaning = "files that state no factor play N times slower than life, as from a bat detector"
    parser.add_argument("--time-expansion", type=positive_int, metavar="N", help=meaning)


def add_place_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--latitude", type=number(-90, 90, "from -90 to 90"), help="for a model's range model")
    add("--longitude", type=number(-180, 180, "from -180 to 180"))


def add_analysis_arguments(parser: argparse.ArgumentParser) -> None:
    """What `listen` and `analyze` have in common. Each is a field of `Config`."""
    add = parser.add_argument
    add("--model", help="a model file, or a name from `harken models` (default: birds)")
    add("--top", type=positive_int, metavar="N", help="species in each ranking (default: 5)")
    add_filter_arguments(parser)
    add("--language", metavar="CODE", help="of common names, such as fr or de")
    add("--names", type=Path, metavar="FILE", help="common names, from a BirdNET label file")
    add_place_arguments(parser)
    add("--ignore-range", action="store_true", help="let no position limit the species")
    add("--week", type=int, choices=range(1, 49), metavar="1..48", help="default: the audio's own")
    add("--sites", type=Path, metavar="FILE", help="a table of folders, names, places and zones")
    add("--timezone", metavar="ZONE", help="of file times that lack one: Europe/Paris, UTC+2")
    add_expansion_argument(parser)
    add("--levels", action="store_true", help="measure sound levels each minute too")
    add(
        "--sensitivity",
        type=number(-400, 400, "a number of dB, such as 172.5"),
        metavar="DB",
        help="with --levels: the dB to add for dB re 1 µPa or 20 µPa",
    )
    add_speech_argument(parser)


def given(**settings: Any) -> dict[str, Any]:
    """The settings that the user gave. argparse has None or False for the others."""
    return {
        name: value for name, value in settings.items() if value is not None and value is not False
    }


def with_arguments(config: Config, arguments: argparse.Namespace) -> Config:
    """`config`, overridden by the arguments that share a name with one of its settings."""
    names = set(Config.__struct_fields__) - {"sources"}
    try:
        return replace(config, **given(**{name: getattr(arguments, name, None) for name in names}))
    except ValueError as error:
        raise HarkenError(str(error)) from error
