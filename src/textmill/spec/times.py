"""Schedules, time zones and lengths of time, as a pipeline file writes them."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, BeforeValidator

_UNITS = ("seconds", "minutes", "hours", "days", "weeks")


def ticks(cron: str, zone: str | None, start: datetime, back: bool = False) -> Iterator[datetime]:
    """The schedule's times after `start`, or before it."""
    local = start.astimezone(ZoneInfo(zone or "UTC"))
    return (tick.astimezone(UTC) for tick in CronSim(cron, local, reverse=back))


def _cron(value: str) -> str:
    try:
        # Libraries differ on where a sixth field goes.
        if len(value.split()) == 5:
            next(ticks(value, None, datetime.now(UTC)))
            return value
    except (CronSimError, StopIteration):
        pass
    raise ValueError(f"{value!r} is not a cron schedule such as '0 2 * * *'")


def _zone(value: str) -> str:
    try:
        ZoneInfo(value)
    except (ZoneInfoNotFoundError, ValueError, OSError) as error:
        raise ValueError(f"{value!r} is not a time zone such as Europe/Istanbul") from error
    return value


def _duration(value: Any) -> timedelta:
    written = re.fullmatch(r"(\d{1,5}(?:\.\d+)?) *([a-z]+)", "0s" if value == "0" else str(value))
    for unit in _UNITS:
        if written and unit.startswith(written[2]):
            return timedelta(**{unit: float(written[1])})
    raise ValueError(f"{value!r} is not a length of time such as 90m, 36h or 2 days")


Cron = Annotated[str, AfterValidator(_cron)]
Zone = Annotated[str, AfterValidator(_zone)]
Duration = Annotated[timedelta, BeforeValidator(_duration)]
