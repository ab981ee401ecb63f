"""Cron expressions: reading one, and finding its next tick."""

import re
from dataclasses import dataclass
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from cronsim import CronSim, CronSimError
from django.conf import settings

from porch_django.queue.schedules import cron_fields
from porch_django.support import clock

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_RUN_UP_MS = 3 * 3600 * 1000
# Cron numbers Sunday both 0 and 7, and a range that ends on it needs the 7.
_TO_SUNDAY = re.compile(r"\b([1-6]|mon|tue|wed|thu|fri|sat)-(?:0|sun)\b", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Cron:
    expression: str
    tz: str

    @classmethod
    def parse(cls, text: str, tz: str | ZoneInfo | None) -> "Cron":
        typed = re.sub(r"\s*,\s*", ",", str(text).strip())
        fields = _NICKNAMES.get(typed.lower(), typed).split()
        if len(fields) != 5:
            raise ValueError(
                f"cron={text!r} needs five fields (minute, hour, day, month, weekday), "
                f"or one of {', '.join(_NICKNAMES)}."
            )
        fields[4] = _TO_SUNDAY.sub(r"\1-7", fields[4])
        cron = cls(" ".join(fields), _zone_name(str(tz or settings.TIME_ZONE).strip()))
        try:
            cron_fields.check(fields)
            cron.tick_after(0)
        except (CronSimError, ValueError) as error:
            raise ValueError(f"cron={text!r} is not valid: {error}.") from None
        except StopIteration:
            raise ValueError(f"cron={text!r} never comes due.") from None
        return cron

    def tick_after(self, stamp: int) -> int:
        # Started inside an hour that the clocks repeat, cronsim can skip a tick or go back to
        # one. A run-up from before any such hour always gives the same series.
        start = clock.to_datetime(stamp - _RUN_UP_MS).astimezone(ZoneInfo(self.tz))
        ticks = map(clock.to_stamp, CronSim(self.expression, start))
        return next(tick for tick in ticks if tick > stamp)


def _zone_name(typed: str) -> str:
    try:
        return ZoneInfo(typed).key
    except (ZoneInfoNotFoundError, ValueError, OSError):
        for name in available_timezones():
            if name.lower() == typed.lower():
                return name
    raise ValueError(f"tz={typed!r} is not a time zone such as 'Europe/Paris'.")
