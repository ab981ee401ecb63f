"""Kinds, times and stored values as a person reads them."""

import json
from collections.abc import Set, Sized
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from django.utils.formats import number_format
from django.utils.translation import gettext as _

from porch_django.queue import masking
from porch_django.queue.codec import payloads
from porch_django.queue.definitions import names
from porch_django.queue.masking import Masked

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
    """As JSON where JSON has the type. The text is never marked safe, whatever the value was."""
    if not isinstance(decoded, str | int | float | list | tuple | dict | Set | None):
        return _text(decoded)
    plain = _as_json(decoded)
    if isinstance(plain, list) and not any(isinstance(item, Sized) for item in plain):
        indent = None
    return json.dumps(plain, ensure_ascii=False, indent=indent, default=_text)


def _as_json(decoded: Any) -> Any:
    if isinstance(decoded, dict):
        return {_text(key): _as_json(its) for key, its in decoded.items()}
    if isinstance(decoded, list | tuple | Set):
        return [_as_json(item) for item in decoded]
    return decoded


def _text(decoded: object) -> str:
    if isinstance(decoded, datetime) and isinstance(decoded.tzinfo, ZoneInfo):
        return f"{decoded}[{decoded.tzinfo}]"
    return str(decoded)


def returned(stored: str, indent: int | None = None) -> str:
    """A return value, with its secret names masked."""
    try:
        decoded = payloads.decode_value(stored)
        return "None" if decoded is None else value(masking.masked(decoded), indent)
    except (ValueError, RecursionError):
        return masking.masked_text(stored)


def call(job: Masked) -> str:
    """The start of `whole_call`."""
    return shortened(whole_call(job), _CALL_CHARS)


def whole_call(job: Masked) -> str:
    """A job's arguments on one line."""
    return job.unreadable or ", ".join(
        value(its) if isinstance(name, int) else f"{name}={value(its)}"
        for name, its in job.arguments
    )
