"""The `PORCH` setting: its defaults, and the one place where it is read."""

import difflib
import functools
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.signals import setting_changed
from django.dispatch import receiver

from porch_django.support import clock, lists, numbers

NAME = re.compile(r"[A-Za-z0-9_.:-]{1,190}")  # Of a kind or a queue.


@dataclass(frozen=True, slots=True)
class Settings:
    """Durations are in seconds."""

    threads: int = 4
    async_jobs: int | None = None
    budget: int | None = None  # None leaves it to the runner, which knows how many jobs it runs.
    queue_limits: Mapping[str, int] = field(default_factory=dict)  # By name in lower case.
    lease: float = 30
    poll_interval: float | None = None  # None leaves it to the dialect.
    shutdown_grace: float = 8
    flag_refresh: float | None = 1
    max_payload_bytes: int = 2**20
    result_retention: float = 7 * 24 * 3600
    failed_retention: float | None = None
    job_middleware: tuple[str, ...] = ()
    imports: tuple[str, ...] = ()
    eager: bool = False
    stuck_after: float = 300
    run_dir: Path | None = None


def _count_or_none(value: Any) -> int | None:
    return None if numbers.is_none(value) else numbers.count(value)


def _queue_limits(value: Any) -> dict[str, int]:
    if not isinstance(value, Mapping) or not all(isinstance(queue, str) for queue in value):
        raise TypeError
    limits = {queue.strip().lower(): numbers.count(limit) for queue, limit in value.items()}
    if len(limits) < len(value) or not all(map(NAME.fullmatch, limits)):
        raise ValueError
    return limits


def _duration(value: Any) -> float:
    return clock.seconds(numbers.number(value) if isinstance(value, str) else value, "it")


def _period(value: Any) -> float:
    if not (period := _duration(value)):
        raise ValueError
    return period


def _duration_or_none(value: Any) -> float | None:
    return None if numbers.is_none(value) else _duration(value)


def _paths(value: Any) -> tuple[str, ...]:
    return tuple(lists.split(value if isinstance(value, str) else " ".join(value)))


def _switch(value: Any) -> bool:
    text = str(value).strip().lower()
    if text not in ("true", "1", "yes", "on", "false", "0", "no", "off", ""):
        raise ValueError
    return text in ("true", "1", "yes", "on")


def _folder(value: Any) -> Path | None:
    text = "" if value is None else os.fspath(value).strip()
    return Path(text).expanduser().absolute() if text else None


_COUNT = (numbers.count, "a whole number, 1 or more")
_DURATION = (_duration, "a number of seconds or a timedelta, 0 or more")
_PERIOD = (_period, "a number of seconds or a timedelta, more than 0")
_DURATION_OR_NONE = (_duration_or_none, "a number of seconds, a timedelta, or None for never")
_READERS: dict[str, tuple[Callable[[Any], Any], str]] = {
    "THREADS": _COUNT,
    "ASYNC_JOBS": (_count_or_none, "a whole number, 1 or more, or None"),
    "BUDGET": _COUNT,
    "QUEUE_LIMITS": (
        _queue_limits,
        'a dict that gives each queue once, with a whole number of 1 or more: {"reports": 2}',
    ),
    "LEASE": _PERIOD,
    "POLL_INTERVAL": _PERIOD,
    "SHUTDOWN_GRACE": _DURATION,
    "FLAG_REFRESH": _DURATION_OR_NONE,
    "MAX_PAYLOAD_BYTES": _COUNT,
    "RESULT_RETENTION": _PERIOD,
    "FAILED_RETENTION": _DURATION_OR_NONE,
    "JOB_MIDDLEWARE": (_paths, "a list of dotted paths"),
    "IMPORTS": (_paths, "a list of dotted paths"),
    "EAGER": (_switch, "True or False"),
    "STUCK_AFTER": _PERIOD,
    "RUN_DIR": (_folder, "the path of a folder"),
}


@dataclass(frozen=True, slots=True)
class Problem:
    message: str
    hint: str


def read() -> tuple[Settings, list[Problem]]:
    """The settings that are valid, and what is wrong with the rest."""
    given = getattr(settings, "PORCH", {})
    if not isinstance(given, Mapping):
        return Settings(), [Problem(f"PORCH is {given!r}.", 'Use a dict, such as {"THREADS": 8}.')]
    values, problems = {}, []
    for key, value in given.items():
        if key not in _READERS:
            close = difflib.get_close_matches(str(key).strip().upper(), _READERS, n=1)
            hint = f"Did you mean {close[0]!r}?" if close else f"Use {', '.join(_READERS)}."
            problems.append(Problem(f"PORCH has no key {key!r}.", hint))
            continue
        reader, expected = _READERS[key]
        try:
            values[key.lower()] = reader(value)
        except (RuntimeError, TypeError, ValueError):  # The first is for an unknown ~user.
            problems.append(Problem(f"PORCH[{key!r}] is {value!r}.", f"Use {expected}."))
    return Settings(**values), problems


@functools.cache
def get() -> Settings:
    values, problems = read()
    if problems:
        raise ImproperlyConfigured(" ".join(f"{p.message} {p.hint}" for p in problems))
    return values


@receiver(setting_changed)
def _forget(*, setting: str, **kwargs: object) -> None:
    if setting == "PORCH":
        get.cache_clear()
