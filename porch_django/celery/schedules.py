"""`crontab`, and beat's entries as porch's declared schedules."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, repeat
from typing import TYPE_CHECKING, Any

from django.core.exceptions import ImproperlyConfigured

from porch_django.celery import refusals, sending
from porch_django.celery.definition import TaskDefinition
from porch_django.queue import masking
from porch_django.queue.definitions import registry
from porch_django.queue.lifecycle.enqueue import PreparedJob
from porch_django.queue.schedules import cron, declarations, timing
from porch_django.queue.schedules.cron_fields import MONTHS, WEEKDAYS

if TYPE_CHECKING:
    from porch_django.celery.settings import Settings
    from porch_django.celery.task import Task

__getattr__ = refusals.missing_import

Field = int | str | Iterable[int]

_PART = re.compile(r"(?:\*|(\w+)-(\w+))(?:/(\d+))?|(\w+)")
_NAMED = {name: n for names in (("", *MONTHS), WEEKDAYS) for n, name in enumerate(names)}


class crontab(refusals.Refusing):
    """Unlike a cron line, it is due only when the day and the weekday both match."""

    def __init__(
        self,
        minute: Field = "*",
        hour: Field = "*",
        day_of_week: Field = "*",
        day_of_month: Field = "*",
        month_of_year: Field = "*",
    ) -> None:
        self.minute = _expand("minute", minute, range(60))
        self.hour = _expand("hour", hour, range(24))
        self.day_of_month = _expand("day_of_month", day_of_month, range(1, 32))
        self.month_of_year = _expand("month_of_year", month_of_year, range(1, 13))
        self.day_of_week = _expand("day_of_week", day_of_week, range(7))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, crontab) and vars(self) == vars(other)


def _expand(name: str, field: Field, span: range) -> set[int]:
    try:
        if isinstance(field, str):
            found = {n for part in field.split(",") for n in _numbers(part.strip(), span)}
        else:
            found = {field} if isinstance(field, int) else set(field)
    except (KeyError, TypeError, ValueError):
        found = set()
    if not found or not found <= set(span):
        raise ValueError(
            f"crontab's {name} is {field!r}. Use numbers from {span[0]} to {span[-1]}, "
            "in a form such as '*', '*/2', '1-5' or '1,3'."
        )
    return found


def _numbers(part: str, span: range) -> list[int]:
    if not (match := _PART.fullmatch(part)):
        raise ValueError(part)
    first, last, step, only = match.groups()
    ends = (only, only) if only else (first or str(span[0]), last or str(span[-1]))
    start, end = (span.index(int(e) if e.isdecimal() else _NAMED[e[:3].lower()]) for e in ends)
    # A range may wrap around, as "fri-mon" does.
    return [*span, *span][start : start + (end - start) % len(span) + 1 : int(step or 1)]


def name_of(
    task: "Task", args: Sequence[Any], kwargs: Mapping[str, Any], taken: dict[str, list[str]]
) -> str:
    """Celery's name for an entry that has none: its call. Pages and logs show it, so it is masked.

    `taken` has the calls behind each name so far. Those that then look alike are numbered.
    """
    marked, labels = task.definition.sensitive_names, chain(task.definition.labels, repeat(""))

    def shown(name: str, value: Any) -> str:
        secret = marked & {"*", name} or masking.is_secret(name)
        return masking.STARS if secret else repr(masking.masked(value))

    parts = [*map(shown, labels, args), *(f"{k}={shown(k, v)}" for k, v in kwargs.items())]
    name = f"{task.name}({', '.join(parts)})"[:180]
    if (call := repr((args, kwargs))) not in (alike := taken.setdefault(name, [])):
        alike.append(call)
    return f"{name} #{alike.index(call) + 1}" if call != alike[0] else name


def declare_entry(conf: "Settings", name: str) -> None:
    if (entry := conf.beat_schedule.get(name)) is None:
        return

    def prepare() -> PreparedJob:
        """At each tick, by when the task's module has been imported."""
        found = registry.get(entry["task"])
        defaults = found.task.call_options() if isinstance(found, TaskDefinition) else {}
        call = entry["task"], entry.get("args") or (), entry.get("kwargs") or {}
        return PreparedJob(sending.new_job(conf, *call, {**defaults, **options}))

    try:
        known = ("task", "schedule", "args", "kwargs", "options")
        refusals.check_options("key", [key for key in entry if entry[key]], known)
        if not {"task", "schedule"} <= entry.keys():
            raise TypeError("It needs a task and a schedule.")
        options, when = entry.get("options") or {}, entry["schedule"]
        refusals.check_options("option", options, ("queue", "priority", "expires", "ignore_result"))
        if isinstance(when, crontab):
            days = when.day_of_month, when.month_of_year, when.day_of_week
            ticks = cron.Cron.of(when.minute, when.hour, *days, conf.zone())
            declarations.declare(name, prepare, ticks)
        else:
            declarations.declare(name, prepare, timing.Every.of(when))
    except (TypeError, ValueError) as error:
        raise ImproperlyConfigured(f"The beat entry {name!r}: {error}") from None
