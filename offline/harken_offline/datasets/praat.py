"""Events from Praat's TextGrids, long or short."""

from pathlib import Path

from harken.errors import HarkenError
from harken_offline.datasets.records import Event, check_times


def is_text_grid(text: str) -> bool:
    return text.lstrip().startswith('File type = "ooTextFile')


def text_grid_events(path: Path, text: str, *, tier: str | None) -> list[Event]:
    """The labelled intervals and points of the named tier, or of all tiers."""
    from praatio.utilities.errors import PraatioException
    from praatio.utilities.textgrid_io import parseTextgridStr

    try:
        # Without a last line end, the parser drops the last interval of a short TextGrid.
        tiers = parseTextgridStr(text.strip() + "\n")["tiers"]
        chosen = [each for each in tiers if not tier or each["name"].casefold() == tier.casefold()]
        events = [
            Event(float(times[0]), float(times[-1]), label)
            for each in chosen
            for *times, label in each["entries"]
        ]
    except (PraatioException, ValueError, LookupError) as error:
        raise HarkenError(f"{path}: not a whole TextGrid; save it again from Praat") from error
    if tier and not chosen:
        names = ", ".join(each["name"] for each in tiers)
        raise HarkenError(f"{path}: no tier {tier!r}; it has {names}")
    for event in events:
        check_times(str(path), event.start_s, event.end_s)
    return events
