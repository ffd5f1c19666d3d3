"""The hours of the day in which live sources are on."""

import re
from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from datetime import timezone as fixed_zone

from harken.errors import HarkenError

_CLOCK = re.compile(r"([01]?\d|2[0-4])[:.]([0-5]\d)(?::00)?")
_SUN = re.compile(r"(sunrise|sunset)(?:([+-])(?=\d)(?:(\d{1,2})h)?(?:(\d{1,3})m(?:in)?)?)?")
_DAY = timedelta(days=1)
_MOST_SEASONAL_SHIFT = timedelta(hours=6)  # of sunrise or sunset, at the polar circles


class _Moment:
    """A time of day: `04:30`, `sunrise`, `sunset-45m` or `sunrise+1h30m`."""

    def __init__(self, text: str, *, timezone: tzinfo | None, place: tuple[float, float] | None):
        compact = "".join(text.lower().split())
        self._timezone, self._place, self._sun_event = timezone, place, ""
        if clock := _CLOCK.fullmatch(compact):
            self._offset = timedelta(hours=int(clock[1]), minutes=int(clock[2]))
            if timezone is None:
                raise HarkenError(f"the schedule's {text!r} needs a timezone, such as Europe/Paris")
        elif sun := _SUN.fullmatch(compact):
            self._sun_event = sun[1]
            self._offset = timedelta(hours=int(sun[3] or 0), minutes=int(sun[4] or 0))
            self._offset *= -1 if sun[2] == "-" else 1
            if place is None:
                raise HarkenError(f"the schedule's {text!r} needs latitude and longitude")
        else:
            raise HarkenError(f"the schedule's {text!r} is not like 04:30, sunrise or sunset-1h30m")

    @property
    def follows_sun(self) -> bool:
        return bool(self._sun_event)

    def on(self, day: date) -> datetime | None:
        """None on a polar day or night, when the sun does not cross the horizon."""
        if not (self._sun_event and self._place):
            return datetime.combine(day, time(), self._timezone) + self._offset
        import astral.sun

        observer = astral.Observer(*self._place)
        event = getattr(astral.sun, self._sun_event)
        try:
            # In solar time (4 minutes a degree), each day has one sunrise and one sunset.
            solar = fixed_zone(timedelta(minutes=round(4 * self._place[1])))
            return event(observer, day, solar) + self._offset
        except ValueError:
            return None


class _Period:
    """Whether it ends on the day of its start or on the next is settled once for the whole year.

    Otherwise `sunrise` to `07:00` would last for nearly 24 hours whenever the sun rises later.
    """

    def __init__(self, start: _Moment, end: _Moment) -> None:
        self._start, self._end, self._days_to_end = start, end, 0
        today = datetime.now(UTC).date()
        spans = (self.on(today + timedelta(weeks=week)) for week in range(53))
        lengths = sorted(span[1] - span[0] for span in spans if span) or [_DAY]
        length = lengths[len(lengths) // 2]
        # Between the sun and the clock, a short period may be meant for one season alone.
        if start.follows_sun != end.follows_sun and -_MOST_SEASONAL_SHIFT < length <= timedelta(0):
            length = lengths[-1]
        self._days_to_end = (_DAY - length) // _DAY  # makes it more than nothing, and at most a day

    def on(self, day: date) -> tuple[datetime, datetime] | None:
        """None if its sunrise or sunset does not occur."""
        start, end = self._start.on(day), self._end.on(day + self._days_to_end * _DAY)
        return (start, end) if start and end else None


class Schedule:
    """Daily periods. With none, sources are always on."""

    def __init__(
        self,
        periods: Sequence[tuple[str, str]],
        *,
        timezone: tzinfo | None,
        place: tuple[float, float] | None,
    ) -> None:
        self._periods = [
            _Period(*(_Moment(text, timezone=timezone, place=place) for text in period))
            for period in periods
        ]
        self._checked: tuple[datetime, bool] | None = None

    def is_awake(self) -> bool:
        if not self._periods:
            return True
        now = datetime.now(UTC).replace(microsecond=0)
        if self._checked is None or self._checked[0] != now:
            self._checked = (now, self.is_awake_at(now))
        return self._checked[1]

    def is_awake_at(self, moment: datetime) -> bool:
        """A period whose sunrise or sunset does not occur, as near the poles, counts as on."""
        days = [moment.date() + timedelta(days=offset) for offset in range(-2, 2)]
        spans = (period.on(day) for period in self._periods for day in days)
        return any(span is None or span[0] <= moment < span[1] for span in spans)
