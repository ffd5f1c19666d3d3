"""The time zone in which the dashboard shows days and hours."""

from collections.abc import Iterable
from datetime import UTC, datetime, timezone, tzinfo
from functools import cache

from tzlocal import get_localzone_name

from harken.config import time_zone
from harken.errors import HarkenError


def station_zone(given: tzinfo | None, site_zones: Iterable[tzinfo]) -> tzinfo:
    """The one given, or else that which the sites share, or else this machine's."""
    shared = set(site_zones)
    return given or (shared.pop() if len(shared) == 1 else _machine_zone())


def describe_zone(zone: tzinfo) -> dict[str, object]:
    offset = zone.utcoffset(None)
    return {"zone": str(zone), "fixed_offset_s": None if offset is None else offset.total_seconds()}


@cache
def _machine_zone() -> tzinfo:
    try:
        return time_zone((get_localzone_name() or "").replace("Etc/UTC", "UTC"))
    except (HarkenError, LookupError, ValueError):  # it has no name, as with TZ=CET-1CEST
        offset = datetime.now().astimezone().utcoffset()
        return timezone(offset) if offset else UTC
