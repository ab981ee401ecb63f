"""What is kept for one key: a value that no caller can change, its size and its expiry."""

import math
import pickle
from datetime import timedelta
from typing import Any

from django.utils.safestring import SafeString

Timeout = float | timedelta | None

# (value or its pickle, whether pickled, size in bytes, first millisecond at which it is gone).
# A plain tuple is the cheapest thing to build, and a reader never sees one half changed.
Entry = tuple[Any, bool, int, float]

# Exact types only: an instance of a subclass may carry attributes that can change.
_SCALARS = frozenset({int, float, bool, type(None)})


def pack(value: Any, gone_at: float) -> Entry:
    kind = type(value)
    if kind is str or kind is SafeString:
        return value, False, len(value) if value.isascii() else value.__sizeof__(), gone_at
    if kind is bytes:
        return value, False, len(value), gone_at
    if kind in _SCALARS:
        return value, False, value.__sizeof__(), gone_at
    pickled = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    return pickled, True, len(pickled), gone_at


def unpack(entry: Entry) -> Any:
    return pickle.loads(entry[0]) if entry[1] else entry[0]


def expiry(now_ms: float, timeout: Timeout) -> float:
    """The first millisecond at which an entry stored now is gone."""
    if type(timeout) is int:
        return now_ms + 1.0 + timeout * 1000.0 if timeout > 0 else now_ms
    if timeout is None or timeout == math.inf:
        return math.inf
    if isinstance(timeout, timedelta):
        timeout = timeout.total_seconds()
    if not isinstance(timeout, int | float) or math.isnan(timeout):
        raise TypeError(f"timeout must be seconds, a timedelta or None, not {timeout!r}.")
    return now_ms + 1.0 + round(timeout * 1000) if timeout > 0 else now_ms
