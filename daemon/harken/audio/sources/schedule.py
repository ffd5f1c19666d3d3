"""The hours of the day in which live sources are on."""

import re
from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from datetime import timezone as fixed_zone

from harken.errors import HarkenError

_CLOCK = re.compile(r"([01]?\d|2[0-4])[:.]([0-5]\d)(?::00)?")
_SUN = re.compile(r"(sunrise|sunset)(?:([+-])(?=\d)(?:(\d{1,2})h)?(?:(\d{1,3})m(?:in)?)?)?")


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


class Schedule:
    """Daily periods, each from a start to the next end. With none, sources are always on."""

    def __init__(
        self,
        periods: Sequence[tuple[str, str]],
        *,
        timezone: tzinfo | None,
        place: tuple[float, float] | None,
    ) -> None:
        self._periods = [
            [_Moment(text, timezone=timezone, place=place) for text in period] for period in periods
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
        for start, end in self._periods:
            starts, ends = ([each.on(day) for day in days] for each in (start, end))
            last_start, last_end = (
                max((each for each in times if each and each <= moment), default=None)
                for times in (starts, ends)
            )
            if last_start is None or last_end is None or last_start >= last_end:
                return True
        return False
