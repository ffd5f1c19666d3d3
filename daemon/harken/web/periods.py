"""The days that a view of History shows."""

import time
from datetime import date, datetime, tzinfo
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from harken.store.calendar import Calendar
from harken.store.database import Database
from harken.store.sites import has_live_source
from harken.store.tallies import ALL_SITES

_USUAL_DAYS = (1, 7, 30, 90, 365)


class Period(msgspec.Struct, kw_only=True):
    """`days` end with `until`. `running` says that a daemon is at work, perhaps on a folder."""

    zone: Annotated[str, Meta(max_length=64)] = "UTC"
    days: Annotated[int, Meta(ge=1, le=366)] | None = None
    until: date | None = None
    running: bool = False
    source: str = ALL_SITES
    label: str | None = None

    def __post_init__(self) -> None:
        check_day(self.until)


def check_day(day: date | None) -> None:
    if day and not 1900 < day.year < 9000:
        raise ValueError(f"{day} is not a date that a station could have listened on")


def choose_calendar(
    database: Database,
    period: Period,
    zone: tzinfo,
    listened: tuple[float, float],
    *,
    site: str,
    shows_all: bool,
) -> tuple[Calendar, dict[str, Any]]:
    """The calendar, and what a page needs to know of it.

    By default an archive's days end with its last listening, and a station's with today, so that
    an outage shows. They reach back a week or to the last listening; with `shows_all`, the first.
    """
    first_day, last_day, today = (
        datetime.fromtimestamp(each, zone).date() for each in (*listened, time.time())
    )
    is_station = period.running or has_live_source(database, site)
    is_current = is_station and (today - last_day).days < _USUAL_DAYS[-1]
    latest_day = max(today, last_day) if is_current else last_day
    until = period.until or latest_day
    n_needed = (until - first_day).days + 1 if shows_all else max(7, (until - last_day).days + 1)
    n_days = period.days or next((n for n in _USUAL_DAYS if n >= n_needed), _USUAL_DAYS[-1])
    calendar = Calendar(zone, last_day=until, n_days=n_days)
    return calendar, {
        "days": calendar.days,
        "midnights": calendar.midnights,
        "first_day": first_day,
        "last_day": last_day,
        "latest_day": latest_day,
        "is_current": is_current,  # whether there should be listening up to now
    }
