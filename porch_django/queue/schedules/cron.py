"""Cron expressions: reading one, and finding its next tick."""

import functools
import re
from collections.abc import Iterable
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
_RANGES = (range(60), range(24), range(1, 32), range(1, 13), range(7))
# Before the weekday of a stored line that restricts the day too: both must match.
_BOTH = "+"
_LONGEST_LINE = 1000  # One that lists every value of each field has under 400.
_VALUES = (
    "Minutes are 0-59, hours 0-23, days 1-31 if the month has them, months 1-12 or jan-dec, "
    "and weekdays 0-7 or sun-sat."
)
_RUN_UP_MS = 3 * 3600 * 1000
# Cron numbers Sunday both 0 and 7, and a range that ends on it needs the 7.
_TO_SUNDAY = re.compile(r"\b([1-6]|mon|tue|wed|thu|fri|sat)-(?:0|sun)\b", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Cron:
    expression: str
    tz: str

    @classmethod
    def parse(cls, text: str, tz: str | ZoneInfo | None) -> "Cron":
        if len(str(text)) > _LONGEST_LINE:
            raise ValueError(
                f"cron is over {_LONGEST_LINE:,} characters long. Use ranges or steps."
            )
        typed = re.sub(r"\s*,\s*", ",", str(text).strip())
        fields = _NICKNAMES.get(typed.lower(), typed).split()
        if len(fields) != 5:
            raise ValueError(
                f"cron={text!r} needs five fields (minute, hour, day, month, weekday), "
                f"or one of {', '.join(_NICKNAMES)}."
            )
        fields[4] = _TO_SUNDAY.sub(r"\1-7", fields[4])
        try:
            cron_fields.check(fields)
        except ValueError as error:
            raise ValueError(f"cron={text!r} is not valid: {error}.") from None
        return cls._tried(" ".join(fields), tz, text)

    @classmethod
    def of(
        cls,
        minutes: Iterable[int],
        hours: Iterable[int],
        days: Iterable[int],
        months: Iterable[int],
        weekdays: Iterable[int],
        tz: str | ZoneInfo | None = None,
    ) -> "Cron":
        """Ticks when all five match, the day and the weekday too. Sunday is 0."""
        given = map(set, (minutes, hours, days, months, weekdays))
        fields = [
            "*" if values == set(whole) else ",".join(map(str, sorted(values)))
            for values, whole in zip(given, _RANGES, strict=True)
        ]
        if "*" not in (fields[2], fields[4]):
            fields[4] = _BOTH + fields[4]
        return cls._tried(" ".join(fields), tz, " ".join(fields))

    @staticmethod
    @functools.lru_cache(1024)
    def read(expression: str, tz: str) -> "Cron":
        """A stored line, whether `parse` or `of` made it."""
        if _BOTH in expression:
            return Cron._tried(expression, tz, expression)
        return Cron.parse(expression, tz)

    @classmethod
    def _tried(cls, expression: str, tz: str | ZoneInfo | None, text: str) -> "Cron":
        cron = cls(expression, _zone_name(str(tz or settings.TIME_ZONE).strip()))
        try:
            cron.tick_after(0)
        except (CronSimError, ValueError) as error:
            raise ValueError(f"cron={text!r} is not valid: {error}. {_VALUES}") from None
        except StopIteration:
            raise ValueError(f"cron={text!r} never comes due.") from None
        return cron

    def tick_after(self, stamp: int) -> int:
        # Started inside an hour that the clocks repeat, cronsim can skip a tick or go back to
        # one. A run-up from before any such hour always gives the same series.
        start = clock.to_datetime(stamp - _RUN_UP_MS).astimezone(ZoneInfo(self.tz))
        head, both, weekdays = self.expression.partition(f" {_BOTH}")
        series = CronSim(f"{head} {weekdays}", start)
        series.day_and |= bool(both)
        return next(tick for tick in map(clock.to_stamp, series) if tick > stamp)

    def tick_following(self, tick: int, now: int) -> int:
        return self.tick_after(now)


def _zone_name(typed: str) -> str:
    try:
        return ZoneInfo(typed).key
    except (ZoneInfoNotFoundError, ValueError, OSError):
        for name in available_timezones():
            if name.lower() == typed.lower():
                return name
    raise ValueError(f"tz={typed!r} is not a time zone such as 'Europe/Paris'.")
