"""Reads one entry of the `CACHES` setting. Django itself would swap a bad value for a default."""

import difflib
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

from porch_django.support import numbers

_LIMITS = ("MAX_ENTRIES", "MAX_BYTES")


def limits(
    params: Mapping[str, Any], defaults: tuple[int, int], others: Sequence[str] = ()
) -> tuple[int, int]:
    """The most entries and the most bytes. `others` are the backend's further options."""
    options, known = params.get("OPTIONS", {}), (*_LIMITS, *others)
    if not isinstance(options, dict):
        raise _refusal(f"OPTIONS is {options!r}", 'Use a dict, such as {"MAX_ENTRIES": 1000}.')
    for name in known:
        if name in params:
            raise _refusal(f"{name} stands beside OPTIONS", "Move it into OPTIONS.")
    for name in options:
        if name not in known:
            raise _refusal(f"OPTIONS has no key {name!r}", _hint(name, known))
    entries, size = (
        _count(name, options[name]) if name in options else default
        for name, default in zip(_LIMITS, defaults, strict=True)
    )
    return entries, size


def database(params: Mapping[str, Any]) -> str | None:
    alias: str | None = params.get("OPTIONS", {}).get("DATABASE")
    if alias is not None and alias not in (aliases := list(settings.DATABASES)):
        fix = f"Use an alias from DATABASES: {', '.join(map(repr, aliases))}."
        raise _refusal(f"OPTIONS['DATABASE'] is {alias!r}", fix)
    return alias


def default_timeout(params: Mapping[str, Any]) -> float | None:
    value = params.get("timeout", params.get("TIMEOUT", 300))  # Django takes either spelling.
    if value is None or type(value) is int:
        return value
    if numbers.is_none(value):
        return None
    try:
        seconds = value.total_seconds() if isinstance(value, timedelta) else numbers.number(value)
    except ValueError:
        fix = "Use seconds, a timedelta, or None for never."
        raise _refusal(f"TIMEOUT is {value!r}", fix) from None
    # `cache_page` writes this into the max-age header, which takes no decimal point.
    return int(seconds) if seconds.is_integer() else seconds


def _count(name: str, value: object) -> int:
    try:
        return numbers.count(value)
    except ValueError:
        raise _refusal(
            f"OPTIONS[{name!r}] is {value!r}", "Use a whole number, 1 or more."
        ) from None


def _hint(name: object, known: Sequence[str]) -> str:
    name = str(name).strip().upper()
    if name == "CULL_FREQUENCY":
        return "Remove it: this cache evicts its oldest entries, a few at a time."
    close = difflib.get_close_matches(name, known, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Use {' or '.join(known)}."


def _refusal(problem: str, fix: str) -> ImproperlyConfigured:
    return ImproperlyConfigured(f"In CACHES, {problem}. {fix}")
