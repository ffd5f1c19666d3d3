"""Events from Praat's TextGrids, long or short."""

import re
from pathlib import Path
from typing import Any

from harken.errors import HarkenError
from harken_offline.datasets.records import Event, check_times

# All that Praat itself reads of either form: texts in quotes, numbers that stand alone, and a flag.
_VALUE = re.compile(r'"(?:[^"]|"")*+"|(?<![^\s=])[-+]?[\d.]++(?:[eE][-+]?\d+)?(?!\S)|<exists>')
_SHORT_OPENING = 'File type = "ooTextFile short"\n"TextGrid"\n\n'
# The file's header ends with its number of tiers, and a tier's with its number of entries.
_HEADER_VALUES, _TIER_HEADER_VALUES = 6, 5


def is_text_grid(text: str) -> bool:
    return text.lstrip().startswith('File type = "ooTextFile')


def text_grid_events(path: Path, text: str, *, tier: str | None) -> list[Event]:
    """The labelled intervals and points of the named tier, or of all tiers."""
    from praatio.utilities.errors import PraatioException

    try:
        tiers = _whole_tiers(text)
        chosen = [each for each in tiers if not tier or each["name"].casefold() == tier.casefold()]
        events = [
            Event(float(times[0]), float(times[-1]), label)
            for each in chosen
            for *times, label in each["entries"]
            if label
        ]
    except (PraatioException, ValueError, LookupError) as error:
        raise HarkenError(f"{path}: not a whole TextGrid; save it again from Praat") from error
    if tier and not chosen:
        names = ", ".join(each["name"] for each in tiers)
        raise HarkenError(f"{path}: no tier {tier!r}; it has {names}")
    for event in events:
        check_times(str(path), event.start_s, event.end_s)
    return events


def _whole_tiers(text: str) -> list[dict[str, Any]]:
    """Raises `ValueError` if the file has fewer tiers or entries than it says.

    praatio is given the short form, since in the long one it misreads -0.5 and 5e-05.
    """
    from praatio.utilities.textgrid_io import parseTextgridStr

    values = _VALUE.findall(text)
    short = _SHORT_OPENING + "\n".join(values[2:]) + "\n"
    tiers: list[dict[str, Any]] = parseTextgridStr(short, includeEmptyIntervals=True)["tiers"]
    position = _HEADER_VALUES
    for tier in tiers:
        position += _TIER_HEADER_VALUES
        if len(tier["entries"]) < int(values[position - 1]):
            raise ValueError("entries are missing")
        position += sum(map(len, tier["entries"]))
    if len(tiers) < int(values[_HEADER_VALUES - 1]):
        raise ValueError("tiers are missing")
    return tiers
