"""Read a year-first date and time out of a file's name, however it is spelt.

What could as well be a counter, a serial number or a day-first date is never taken for a time.
"""

import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta, timezone, tzinfo

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MARK = r"[^\da-z+]"  # any punctuation or space, and such signs as 年 and 時
_YEAR = r"19[7-9]\d|20\d\d"
_MONTH_NAME = rf"(?:{'|'.join(_MONTHS)})[a-z]{{0,6}}"
# Some Frontier Labs recorders write a space for the zero of a day.
_DATE = rf"""(?<!\d)(?P<Y>{_YEAR})
    (?P<dash>{_MARK}{{1,2}})? (?P<m>{_MONTH_NAME}|(?(dash)\d\d?|\d\d))
    (?(dash){_MARK}{{1,2}}) (?P<d>[\d ]\d|(?(dash)\d(?!\d)|(?!)))"""
# Trail and dashboard cameras write 2023_0501_063000.
_CAMERA_DATE = re.compile(r"(?<!\d)(20\d\d)_([01]\d[0-3]\d_\d{6})(?!\d)")
# Where the half of the day comes before the hour, as in Chinese, Japanese and Korean.
_HALF_FIRST = re.compile(
    rf"(?:(?P<am>上午|午前|오전|(?<= )AM)|下午|午後|오후|(?<= )PM) ?"
    rf"(?P<time>\d\d?(?:{_MARK}\d\d){{1,2}})(?!\d)",
    re.ASCII,
)
_GAP = rf"""(?P<gap> (?:{_MARK}|\+){{0,3}} | {_MARK}?(?:(?P<iso>T)|at){_MARK}?
    | (?P<words> .{{0,30}}?\D(?=\d\d:\d\d) | .{{0,30}}?\D ) )"""
_ZONE_AHEAD = r"[_ ]?(?:Z|UTC|GMT|[+-]\d)"
_TIME = rf"""(?!20\d\d{_MARK}[01]\d{_MARK}[0-3]\d(?!\d))  # not a second date
    (?P<H>\d\d?) (?P<colon>{_MARK}|h)? (?P<M>(?(colon)\d\d?|\d\d))
    (?: (?!(?!(?P=colon)){_MARK}\d\d(?P=colon)\d\d)  # not the "-07" of 06.00-07.00
        (?P<second_colon>{_MARK}|m|min)? (?P<S>(?(second_colon)\d\d?|\d\d))
        (?: (?P<fraction>[.,]\d{{1,9}}(?={_ZONE_AHEAD})|[.,]\d{{3}}(?:\d{{3}})?)
          | (?:[-_](?=\d+(?:_?Z(?![a-z\d])|_?UTC|[+-]\d\d:?[034][05](?!\d))))?
            (?P<ms>\d{{3}}(?:\d{{3}}(?={_ZONE_AHEAD}))?) )? s?
    )? (?!\d)
    (?:{_MARK}?(?P<half>[AP])(?:\.{_MARK}?)?M(?![a-z\d]))?"""
_ZONE = rf"""(?: (?P<utc>_?Z(?![a-z\d])|{_MARK}{{0,2}}(?:UTC|GMT)(?![a-z]|[_ ]?[+-]\d))
    | (?P<lead>{_MARK}{{0,2}}(?P<named>UTC|GMT)[_ ]?|[_ ])? (?P<sign>[+-]) (?P<zone_h>0?\d|1[0-4])
      (?P<minutes>:?[0-5]\d|(?:{_MARK}|h)(?:00|30|45)|(?(named)\.(?:0|5|75)|(?!)))?
      (?!\d|\.\d|(?:dB|s|sec|min)(?![a-z])) )?"""
_MINUTES_OF_DECIMAL_HOURS = {".0": "00", ".5": "30", ".75": "45"}
_FLAGS = re.IGNORECASE | re.ASCII | re.VERBOSE
_YEAR_ALONE = re.compile(_YEAR)
_DATE_ALONE = re.compile(_DATE, _FLAGS)
# As a lookahead it is tried at every place, so a false start cannot hide the true one.
_DATED = re.compile(f"(?={_DATE}{_GAP}{_TIME}{_ZONE})", _FLAGS)
_OTHER_DATE = re.compile(
    r"""(?<!\d) ( \d\d?([-_. ])\d\d?\2(19|20)\d\d | \d{6}(\d\d)?[-_T ]\d{4}(\d\d)?
    | [012]\d[01]\d[0-3]\d[0-2]\d[0-5]\d[0-5]\d | 1[4-9]\d{8}(\d{3})?  # or as Unix time
    | (19|20)\d\d[-_. ]\d\d?[-_. ]\d\d?  # with the day before the month
    | (19|20)\d\d[-_.]?[0-3]\d\d[-_T ]\d\d\D?\d\d(\d\d)?  # by the day of the year
    ) (?!\d)""",
    _FLAGS,
)

Fields = Mapping[str, str | None]


def written_time(text: str, *, default_zone: tzinfo | None = None) -> datetime | None:
    """The first time in `text`, with its zone if one is written."""
    if not _YEAR_ALONE.search(text):  # most tags are empty, and the full search is slow
        return None
    found = [match.groupdict() for match in _DATED.finditer(_in_usual_order(text))]
    # In 2019_01_20190522_060000, the date is not 2019_01_20.
    for fields in sorted(found, key=lambda each: bool(each["dash"] and not each["gap"])):
        if not _is_surely_a_time(fields):
            continue
        if fields["half"] and int(fields["H"]) <= 12:
            fields["H"] = str(int(fields["H"]) % 12 + 12 * (fields["half"].upper() == "P"))
        fields["m"] = str(_month(fields["m"]))
        minutes = fields["minutes"] or ""
        fields["zone_m"] = _MINUTES_OF_DECIMAL_HOURS.get(minutes, minutes[-2:])
        fields["fraction"] = f".{fields['ms']}" if fields["ms"] else fields["fraction"]
        if not _is_surely_an_offset(fields):
            fields["sign"] = None
        if time := assemble_time(fields, default_zone=UTC if fields["utc"] else default_zone):
            return time
    return None


def _in_usual_order(text: str) -> str:
    """With the rarer spellings of a date, a dash and the half of the day made into usual ones."""
    text = _CAMERA_DATE.sub(r"\1\2", re.sub("[\N{MINUS SIGN}\N{EN DASH}]", "-", text))
    return _HALF_FIRST.sub(lambda match: f"{match['time']} {'AM' if match['am'] else 'PM'} ", text)


def seems_dated(text: str) -> bool:
    """Whether a person would take part of `text` for a date."""
    return bool(written_days(text) or _OTHER_DATE.search(text))


def written_days(text: str) -> list[tuple[int, int, int]]:
    """Each year-first date, with or without a time, as year, month and day."""
    found = _DATE_ALONE.finditer(_in_usual_order(text))
    days = [(int(match["Y"]), _month(match["m"]), int(match["d"])) for match in found]
    return [day for day in days if 1 <= day[1] <= 12 and 1 <= day[2] <= 31]


def _month(text: str) -> int:
    return int(text) if text.isdecimal() else _MONTHS.index(text[:3].lower()) + 1


def _is_surely_a_time(fields: Fields) -> bool:
    colon, has_seconds = fields["colon"], bool(fields["S"])
    is_as_on_a_clock = bool(colon and (colon.lower() in ":h時时" or fields["half"]))
    has_three_parts = bool(colon and fields["second_colon"])
    is_padded = all(len(fields[name] or "00") == 2 for name in "HMS")
    if words := fields["words"]:  # as in BirdNET-Pi's 2022-05-27-birdnet-19:07:34
        is_plain = has_three_parts and is_padded and not re.search(r"\d$|\d\D$", words)
        return is_plain or (is_as_on_a_clock and (is_padded or not re.search(r"\d", words)))
    if not is_padded:
        return is_as_on_a_clock or (has_three_parts and bool(fields["dash"]))
    # In 20220719_0001, the last part is as likely a counter.
    return bool(has_seconds or colon or fields["iso"] or not (fields["gap"] or fields["dash"]))


def _is_surely_an_offset(fields: Fields) -> bool:
    """A "-02" is as likely a counter, "_+13" a latitude, and the end of 06:00-07:00 a time."""
    if fields["named"] or not fields["sign"]:
        return bool(fields["named"])
    hours, minutes = fields["zone_h"] or "", fields["zone_m"]
    if len(hours) < 2 or fields["lead"]:
        return bool(minutes) and (len(hours) == 2 or ":" in (fields["minutes"] or ""))
    if fields["sign"] == "+" or fields["iso"]:
        return fields["sign"] == "+" or minutes in ("", "00", "30")
    return bool(fields["S"]) and minutes in ("00", "30") and 1 <= int(hours) <= 12


def assemble_time(fields: Fields, *, default_zone: tzinfo | None) -> datetime | None:
    """None if there is no such date or time."""
    year, month, day, hour, minute, second, zone_h, zone_m = (
        int(fields[name] or 0) for name in (*"YmdHMS", "zone_h", "zone_m")
    )
    if hour > 24 or minute > 59 or second > 60:  # recorders do write hour 24 and second 60
        return None
    try:
        offset = timedelta(hours=zone_h, minutes=zone_m) * (-1 if fields["sign"] == "-" else 1)
        zone = timezone(offset) if fields["sign"] else default_zone
        seconds = second + float((fields["fraction"] or "0").replace(",", "."))
        since_midnight = timedelta(hours=hour, minutes=minute, seconds=seconds)
        return datetime(year, month, day, tzinfo=zone) + since_midnight
    except (ValueError, OverflowError):
        return None
