"""When a schedule ticks: by a cron line, or at a fixed interval."""

from dataclasses import dataclass
from zoneinfo import ZoneInfo

from porch_django.queue.schedules.cron import Cron
from porch_django.support import clock
from porch_django.support.clock import Duration


@dataclass(frozen=True, slots=True)
class Every:
    ms: int

    @classmethod
    def of(cls, interval: Duration) -> "Every":
        if (seconds := clock.seconds(interval, "every")) < 1:
            raise ValueError(f"every must be a second or more, not {interval!r}.")
        return cls(clock.to_ms(seconds))

    def tick_after(self, stamp: int) -> int:
        return stamp + self.ms

    def tick_following(self, tick: int, now: int) -> int:
        """Whole intervals on from an earlier tick, so that a late one shifts no other."""
        return self.tick_after(now) - (now - tick) % self.ms


Timing = Cron | Every


def parse(cron: str | None, every: Duration | None, tz: str | ZoneInfo | None) -> Timing | None:
    if cron is not None and every is not None:
        raise ValueError("cron and every don't go together. Give one of them.")
    if cron is not None:
        return Cron.parse(cron, tz)
    if tz:
        raise ValueError("tz has no effect without cron. Add cron, or remove tz.")
    return None if every is None else Every.of(every)
