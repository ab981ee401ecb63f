"""Kinds, times and stored values as a person reads them."""

import json
from collections.abc import Sized
from datetime import date, timedelta
from decimal import Decimal
from uuid import UUID

from django.utils.formats import number_format
from django.utils.translation import gettext as _

from porch_django.queue import names, payloads

_CALL_CHARS = 100


def name_of(kind: str) -> str:
    """A `django.tasks` task goes by its own name."""
    return names.task_path(kind) or kind


def number(count: int) -> str:
    return number_format(count, force_grouping=True)


def span(ms: float) -> str:
    """Rounded down, in the largest unit of which there are at least two."""
    for size, text in (
        (86_400_000, _("%s days")),
        (3_600_000, _("%s h")),
        (60_000, _("%s min")),
        (1000, _("%s s")),
    ):
        if ms >= 2 * size:
            return text % number(int(ms // size))
    return _("%s ms") % number(int(ms)) if ms >= 1 else _("under 1 ms")


def run_time(ms: float) -> str:
    """A span, with a decimal where whole seconds would hide too much."""
    return _("%s s") % number_format(round(ms / 1000, 1), 1) if 1000 <= ms < 10_000 else span(ms)


def age(ms: int) -> str:
    """A span that is still growing, for which milliseconds would be noise."""
    return span(ms) if ms >= 2000 else _("a moment")


def relative(stamp: object, now: int) -> str:
    if not isinstance(stamp, int | float):  # SQLite lets plain SQL put text in an unchecked column.
        return _("never, as %r is not a time in milliseconds") % stamp
    if stamp > now:
        return _("in %s") % age(int(stamp - now))
    return _("%s ago") % age(int(now - stamp))


def shortened(text: str, limit: int) -> str:
    text = text if len(text) <= limit else f"{text[: limit - 1]}…"
    # JSON can hold lone surrogates, which can't be written to a page or a terminal.
    return text.encode(errors="backslashreplace").decode()


def value(decoded: object, indent: int | None = None) -> str:
    if isinstance(decoded, UUID | Decimal | date | timedelta):
        return str(decoded)
    if isinstance(decoded, list) and not any(isinstance(item, Sized) for item in decoded):
        indent = None
    return json.dumps(decoded, ensure_ascii=False, indent=indent, default=str)


def arguments(kind: str, payload: str) -> list[tuple[str | int, object]]:
    """As the caller wrote them: by name or, in a task, by position too."""
    stored = payloads.decode(payload)
    args, kwargs = stored.get("args"), stored.get("kwargs")
    if names.task_path(kind) and isinstance(args, list) and isinstance(kwargs, dict):
        return [*enumerate(args), *kwargs.items()]
    return list(stored.items())


def call(kind: str, payload: str) -> str:
    """A payload on one line. What can't be read is shown as it is stored."""
    try:
        text = ", ".join(
            value(its) if isinstance(name, int) else f"{name}={value(its)}"
            for name, its in arguments(kind, payload)
        )
    except (payloads.BadPayload, RecursionError):
        text = payload
    return shortened(text, _CALL_CHARS)
