"""Argument types that several commands share."""

import argparse
from datetime import UTC, datetime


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
