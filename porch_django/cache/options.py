"""Reads one entry of the `CACHES` setting. Django itself would swap a bad value for a default."""

import difflib
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from django.core.exceptions import ImproperlyConfigured

from porch_django.support import numbers

_LIMITS = {"MAX_ENTRIES": 10_000, "MAX_BYTES": 64 * 2**20}


def limits(params: Mapping[str, Any]) -> tuple[int, int]:
    """The most entries and the most bytes."""
    options = params.get("OPTIONS", {})
    if not isinstance(options, dict):
        raise _refusal(f"OPTIONS is {options!r}", 'Use a dict, such as {"MAX_ENTRIES": 1000}.')
    for name in _LIMITS:
        if name in params:
            raise _refusal(f"{name} stands beside OPTIONS", "Move it into OPTIONS.")
    found = _LIMITS.copy()
    for name, value in options.items():
        if name not in _LIMITS:
            raise _refusal(f"OPTIONS has no key {name!r}", _hint(name))
        found[name] = value if type(value) is int and value > 0 else _count(name, value)
    return found["MAX_ENTRIES"], found["MAX_BYTES"]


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


def _hint(name: object) -> str:
    name = str(name).strip().upper()
    if name == "CULL_FREQUENCY":
        return "Remove it: this cache evicts only as many entries as it must."
    close = difflib.get_close_matches(name, _LIMITS, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Use {' or '.join(_LIMITS)}."


def _refusal(problem: str, fix: str) -> ImproperlyConfigured:
    return ImproperlyConfigured(f"In CACHES, a FifoCache's {problem}. {fix}")
