"""The options of `@job`, checked as they are given."""

import random
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, TypedDict
from zoneinfo import ZoneInfo

from porch_django.queue.definitions import names
from porch_django.support import clock
from porch_django.support.clock import Duration

if TYPE_CHECKING:
    from porch_django.queue.definitions.handlers import Handler

Errors = type[BaseException] | tuple[type[BaseException], ...]

_LONGEST_BACKOFF = 3600


def whole_number(value: object, name: str, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, int):
        raise TypeError(f"{name} must be a whole number, not {value!r}.")
    if not least <= value < 2**31:
        raise ValueError(f"{name} must be between {least:,} and {2**31 - 1:,}, not {value}.")
    return int(value)


def check_priority(value: object) -> int:
    return whole_number(value, "priority", least=-(2**31))


def period(value: Duration, name: str) -> float:
    if not (seconds := clock.seconds(value, name)):
        raise ValueError(f"{name} must be more than 0 seconds.")
    return seconds


def default_backoff(attempts: int) -> float:
    """Jitter spreads the retries of jobs that failed together."""
    return min(2.0 ** min(attempts, 12), _LONGEST_BACKOFF) * random.uniform(0.85, 1)


@dataclass(frozen=True, slots=True)
class Concurrency:
    """At most `limit` jobs of a kind at once for each value of `key`, across all runners."""

    limit: int
    key: str | None = None

    def __post_init__(self) -> None:
        whole_number(self.limit, "Concurrency's limit")


@dataclass(frozen=True, slots=True)
class Rate:
    """At most `count` starts in any window of `per` for each value of `key`, across all runners."""

    count: int
    per: Duration
    key: str | None = None

    def __post_init__(self) -> None:
        whole_number(self.count, "Rate's count")
        period(self.per, "Rate's per")


class OptionValues(TypedDict, total=False):
    queue: str
    priority: int
    max_attempts: int
    backoff: Duration | Callable[[int], Duration]
    atomic: bool
    timeout: Duration | None
    expires: Duration | None
    retry_on: Errors | None
    on_failure: "Handler[..., Any] | None"
    keep: bool
    sensitive: bool
    aliases: str | Sequence[str]
    unique: bool | str | None
    concurrency: Concurrency | None
    rate: Rate | None
    cron: str | None
    every: Duration | None
    tz: str | ZoneInfo | None


@dataclass(frozen=True, slots=True)
class Options:
    _: KW_ONLY
    queue: str = "default"
    priority: int = 0
    max_attempts: int = 20
    backoff: Duration | Callable[[int], Duration] = default_backoff
    atomic: bool = False
    timeout: Duration | None = None
    expires: Duration | None = None
    retry_on: Errors | None = None
    on_failure: "Handler[..., Any] | None" = None
    keep: bool = False
    sensitive: bool = False
    aliases: str | Sequence[str] = ()
    unique: bool | str | None = None
    concurrency: Concurrency | None = None
    rate: Rate | None = None
    cron: str | None = None
    every: Duration | None = None
    tz: str | ZoneInfo | None = None

    def __post_init__(self) -> None:
        names.check(self.queue, "queue name")
        check_priority(self.priority)
        whole_number(self.max_attempts, "max_attempts")
        if not callable(self.backoff):
            clock.seconds(self.backoff, "backoff")
        if self.timeout is not None:
            period(self.timeout, "timeout")
        if self.expires is not None:
            period(self.expires, "expires")
        errors = self.retry_on if isinstance(self.retry_on, tuple) else (self.retry_on,)
        if self.retry_on is not None and not all(
            isinstance(e, type) and issubclass(e, BaseException) for e in errors
        ):
            raise TypeError(
                f"retry_on must be an exception class or a tuple of them, not {self.retry_on!r}."
            )
        for name, value, expected, example in (
            ("atomic", self.atomic, bool, "True or False"),
            ("keep", self.keep, bool, "True or False"),
            ("sensitive", self.sensitive, bool, "True or False"),
            ("unique", self.unique, bool | str | None, "True or a template such as '{order_id}'"),
            ("concurrency", self.concurrency, Concurrency | None, "a Concurrency(limit)"),
            ("rate", self.rate, Rate | None, "a Rate(count, per=seconds)"),
        ):
            if not isinstance(value, expected):
                raise TypeError(f"{name} must be {example}, not {value!r}.")
        if self.unique and self.keep:
            raise ValueError("unique and keep don't go together: a merged duplicate has no result.")
