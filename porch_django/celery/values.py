"""Values as Celery's JSON would deliver them, in a form that porch's payloads can hold."""

import base64
import json
import math
from datetime import datetime
from typing import Any

from porch_django.queue.codec import payloads

# Stored rows depend on these keys.
_READERS: dict[str, Any] = {"$bytes": base64.b64decode, "$float": float}


def pack(value: Any) -> Any:
    """Tuples become lists, keys text, and subclasses their base. The codec judges the rest."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else {"$float": str(float(value))}
    if isinstance(value, list | tuple):
        return [pack(item) for item in value]
    if isinstance(value, dict):
        return {_key(key): pack(item) for key, item in value.items()}
    if isinstance(value, bytes):
        return {"$bytes": base64.b64encode(value).decode()}
    if isinstance(value, datetime):
        return datetime.fromisoformat(value.isoformat())
    return pack(value.__json__()) if hasattr(type(value), "__json__") else value


def _key(key: object) -> object:
    if key in _READERS:
        raise ValueError(f"The key {key!r} is reserved. Rename it.")
    if isinstance(key, int | float | None):
        return json.dumps(key)
    return pack(key) if isinstance(key, str) else key


def unpack(value: Any) -> Any:
    if isinstance(value, list):
        return [unpack(item) for item in value]
    if not isinstance(value, dict):
        return value
    if len(value) == 1 and (key := next(iter(value))) in _READERS:
        return _READERS[key](value[key])
    return {key: unpack(item) for key, item in value.items()}


def delivered(value: Any) -> Any:
    """What a runner would receive, or the error that the enqueue would raise."""
    return unpack(payloads.decode_value(payloads.encode_value(pack(value), subject="The payload")))
