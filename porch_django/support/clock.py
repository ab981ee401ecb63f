"""Durations and instants. Stored times are epoch milliseconds, on the database's clock."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from django.utils import timezone

Duration = float | timedelta

LONGEST = timedelta(days=365 * 100).total_seconds()
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)

# Added to every reading of the database's clock, so that tests can move time.
shift_ms = 0


@contextmanager
def shifted(ms: int) -> Iterator[None]:
    """Move this process's view of the database's clock forward for a while."""
    global shift_ms
    before, shift_ms = shift_ms, shift_ms + ms
    try:
        yield
    finally:
        shift_ms = before


def seconds(duration: object, name: str) -> float:
    """Read a duration. `name` is what the caller knows it by, for the error."""
    if isinstance(duration, timedelta):
        duration = duration.total_seconds()
    if isinstance(duration, bool) or not isinstance(duration, int | float):
        raise TypeError(f"{name} must be a number of seconds or a timedelta, not {duration!r}.")
    if not 0 <= duration <= LONGEST:
        raise ValueError(f"{name} must be between 0 seconds and 100 years, not {duration!r}.")
    return float(duration)


def seconds_left(duration: object, name: str) -> float:
    """As `seconds`, for a wait that was worked out from a moment. One that is past is 0."""
    if isinstance(duration, timedelta):
        duration = duration.total_seconds()
    return 0.0 if isinstance(duration, int | float) and duration < 0 else seconds(duration, name)


def to_ms(secs: float) -> int:
    """Rounds up, so that nothing runs early."""
    return math.ceil(round(secs * 1000, 3))


def to_stamp(moment: datetime) -> int:
    """A naive datetime is read in the default time zone, as Django's models read it."""
    if timezone.is_naive(moment):
        moment = timezone.make_aware(moment, timezone.get_default_timezone())
    return -((_EPOCH - moment) // _MILLISECOND)


def to_datetime(stamp: int) -> datetime:
    return _EPOCH + stamp * _MILLISECOND
