"""Schedules as `porch_django.schedules` shows them."""

from contextlib import suppress
from datetime import timedelta
from typing import Any

from porch_django.db import dialects
from porch_django.models import Schedule
from porch_django.queue.definitions import registry
from porch_django.queue.definitions.parameters import arguments_in
from porch_django.queue.schedules import actions, rows
from porch_django.queue.schedules.declarations import declared
from porch_django.queue.schedules.state import ScheduleState
from porch_django.support import clock


def one(scope: str, name: str) -> ScheduleState | None:
    in_code = actions.is_declared(scope, name)
    row = rows.current(dialects.current()).filter(scope=scope, name=name).first()
    if row is None and in_code:
        row = rows.unstored(name, declared()[name])
    return None if row is None else _state(row)


def starting_with(scope: str, prefix: str) -> list[ScheduleState]:
    if not isinstance(prefix, str):
        raise TypeError(f"prefix must be text, not {type(prefix).__name__}.")
    if not prefix.isprintable():
        return []
    found = {} if scope else {name: rows.unstored(name, its) for name, its in declared().items()}
    stored = rows.current(dialects.current()).filter(scope=scope, name__startswith=prefix)
    found.update((row.name, row) for row in stored)
    # SQLite's LIKE ignores case.
    return [_state(found[name]) for name in sorted(found) if name.startswith(prefix)]


def _state(row: Schedule) -> ScheduleState:
    return ScheduleState(
        name=row.name,
        kind=row.kind,
        arguments=_arguments(row),
        cron=row.cron or None,
        every=timedelta(milliseconds=row.every_ms) if row.every_ms else None,
        tz=row.tz or None,
        paused=row.paused,
        next_at=clock.to_datetime(row.next_at) if row.next_at and not row.paused else None,
        last_at=clock.to_datetime(row.last_at) if row.last_at else None,
    )


def _arguments(row: Schedule) -> dict[str, Any]:
    arguments = arguments_in(row.payload or declared_payload(row.name))
    if definition := registry.get(row.kind):
        # A deploy may have removed an enum's member. Code must still be able to find and mend it.
        with suppress(TypeError, ValueError):
            arguments = definition.restore(arguments)
    return arguments


def declared_payload(name: str) -> str:
    declaration = declared().get(name)
    return declaration.prepare().row.payload if declaration and declaration.find_kind() else "{}"
