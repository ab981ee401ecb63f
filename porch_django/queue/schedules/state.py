from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any


@dataclass(frozen=True, slots=True)
class ScheduleState:
    """A schedule as it was when it was read."""

    name: str
    kind: str
    arguments: dict[str, Any] = field(repr=False)  # Logs show a repr, and these may be secret.
    cron: str | None
    every: timedelta | None
    tz: str | None
    paused: bool
    next_at: datetime | None  # None while it is paused, or declared and seen by no runner yet.
    last_at: datetime | None
