"""Schedules that code sets, pauses and deletes at run time. See docs/reference/schedules.md."""

# Each function imports what needs the models, so that this can be imported before `django.setup()`.
# ruff: noqa: PLC0415

from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from asgiref.sync import sync_to_async

from porch_django.queue.schedules import timing
from porch_django.queue.schedules.state import ScheduleState
from porch_django.support.clock import Duration

if TYPE_CHECKING:
    from porch_django.queue.lifecycle.enqueue import PreparedJob

__all__ = [
    "ScheduleState",
    "aall",
    "adelete",
    "aget",
    "all",
    "apause",
    "aresume",
    "aset",
    "delete",
    "get",
    "pause",
    "resume",
    "set",
]


def set(
    name: str,
    job: "PreparedJob",
    *,
    cron: str | None = None,
    every: Duration | None = None,
    tz: str | ZoneInfo | None = None,
) -> None:
    """Create or replace a schedule. It keeps a pause, and its next tick if timed as before."""
    from porch_django.queue.schedules import actions

    if (when := timing.parse(cron, every, tz)) is None:
        raise ValueError("A schedule needs cron or every. Give one of them.")
    actions.put(name, job, when)


def get(name: str) -> ScheduleState | None:
    from porch_django.queue.schedules import actions, reading

    return reading.one(actions.callers_scope(), name)


def all(prefix: str = "") -> list[ScheduleState]:
    """The schedules whose names start with `prefix`, in order of name."""
    from porch_django.queue.schedules import actions, reading

    return reading.starting_with(actions.callers_scope(), prefix)


def pause(name: str) -> bool:
    """Stop its ticks until it is resumed, and say whether it exists."""
    from porch_django.queue.schedules import actions

    return actions.pause(actions.callers_scope(), name)


def resume(name: str) -> bool:
    """Go on from its next tick, catching nothing up, and say whether it exists."""
    from porch_django.queue.schedules import actions

    return actions.resume(actions.callers_scope(), name)


def delete(name: str) -> bool:
    """Say whether it existed. A job that it has already enqueued still runs."""
    from porch_django.queue.schedules import actions

    return actions.delete(actions.callers_scope(), name)


aset = sync_to_async(set)
aget = sync_to_async(get)
aall = sync_to_async(all)
apause = sync_to_async(pause)
aresume = sync_to_async(resume)
adelete = sync_to_async(delete)
