"""Arguments to JSON text and back. What would not come back the same is refused."""

import enum
import json
import math
import re
from collections.abc import Callable, Mapping
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from django.db.models import Model
from django.utils.dateparse import parse_duration
from django.utils.duration import duration_iso_string
from django.utils.functional import Promise

from porch_django import conf
from porch_django.queue.failures import stored_by_name

MAX_DEPTH = 100
_TAG = "$porch"
_MAX_INT_BITS = 14_000  # Python won't read a number of more than 4,300 digits.
_SPLIT_PAIR = re.compile("[\ud800-\udbff][\udc00-\udfff]")  # JSON reads these as one character.

# Stored rows depend on these tags and texts. datetime is a kind of date, so it comes first.
_TYPES: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "uuid": (UUID, str, UUID),
    "decimal": (Decimal, str, Decimal),
    "datetime": (datetime, datetime.isoformat, datetime.fromisoformat),
    "date": (date, date.isoformat, date.fromisoformat),
    "timedelta": (timedelta, duration_iso_string, parse_duration),
}

# ASCII only, so that NUL, lone surrogates and emoji survive any database and character set.
_dump = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


@stored_by_name
class BadPayload(ValueError):
    """Stored text that is not a payload."""


class _Flattener:
    """Turns values into plain JSON ones, and stops as soon as they can't fit the size limit."""

    __slots__ = ("limit", "room", "subject")

    def __init__(self, subject: str) -> None:
        self.limit = self.room = conf.get().max_payload_bytes
        self.subject = subject

    def flatten(self, value: Any, depth: int) -> Any:
        self.room -= len(value) + 2 if isinstance(value, str) else 1
        if self.room < 0:
            raise self.too_large()
        if value is None or (type(value) in (int, bool) and value.bit_length() < 64):
            return value
        if type(value) is str and value.isascii():
            return value
        if isinstance(value, enum.Enum):
            return self.flatten(value.value, depth)
        if isinstance(value, str | int | float):
            return self._scalar(value)
        if isinstance(value, list | tuple | dict):
            if depth >= MAX_DEPTH:
                raise ValueError(f"{self.subject} is nested over {MAX_DEPTH} deep. Flatten it.")
            if isinstance(value, dict):
                return {self.key(k): self.flatten(v, depth + 1) for k, v in value.items()}
            return [self.flatten(item, depth + 1) for item in value]
        for tag, (cls, write, _) in _TYPES.items():
            if isinstance(value, cls):
                return {_TAG: tag, "value": self.flatten(write(value), depth)}
        fix = "Use JSON values, UUID, Decimal, datetime, date or timedelta."
        if isinstance(value, Model):
            fix = "Pass its pk."
        elif isinstance(value, Promise):
            fix = "Use str() on lazy text."
        raise TypeError(
            f"{self.subject} holds a {type(value).__name__}, which can't be stored. {fix}"
        )

    def _scalar(self, value: str | float) -> str | float:
        if isinstance(value, str):
            if not value.isascii() and _SPLIT_PAIR.search(value):
                raise ValueError(f"{self.subject} holds UTF-16 surrogate pairs. Decode them first.")
        elif isinstance(value, int):
            if value.bit_length() > _MAX_INT_BITS:
                raise ValueError(f"{self.subject} holds too long a number. Pass it as a Decimal.")
        elif not math.isfinite(value):
            raise ValueError(f"{self.subject} holds {value}, which JSON lacks. Use None or text.")
        return value

    def key(self, key: object) -> str:
        key = key.value if isinstance(key, enum.Enum) else key
        if not isinstance(key, str):
            raise TypeError(
                f"{self.subject} has the key {key!r}, which would come back as text. Use str()."
            )
        if key == _TAG:
            raise ValueError(f"{self.subject} has the key {_TAG!r}, which is reserved. Rename it.")
        self.room -= len(key)
        self._scalar(key)
        return key

    def dump(self, flat: object) -> str:
        text = _dump(flat)
        if len(text) > self.limit:
            raise self.too_large()
        return text

    def too_large(self) -> ValueError:
        return ValueError(
            f"{self.subject} takes the stored JSON over MAX_PAYLOAD_BYTES ({self.limit:,}). "
            "Store the data elsewhere and pass its id."
        )


def encode(arguments: Mapping[str, Any]) -> str:
    flattener, flat = _Flattener("The payload"), {}
    for name, value in arguments.items():
        flattener.subject = f"Argument {name!r}"
        flat[flattener.key(name)] = flattener.flatten(value, 0)
    flattener.subject = "The payload"
    return flattener.dump(flat)


def encode_value(value: Any) -> str:
    flattener = _Flattener("The return value")
    return flattener.dump(flattener.flatten(value, 0))


def _revive(item: dict[str, Any]) -> Any:
    if _TAG not in item:
        return item
    try:
        text = item["value"]
        value = _TYPES[item[_TAG]][2](text) if isinstance(text, str) else None
    except (ArithmeticError, KeyError, TypeError, ValueError):
        value = None
    if value is None:
        raise ValueError(f"{str(item)[:100]} is not a valid {', '.join(_TYPES)}")
    return value


decode_value: Callable[[str], Any] = json.JSONDecoder(object_hook=_revive).decode


def decode(stored: str | bytes) -> dict[str, Any]:
    try:
        arguments = decode_value(stored if isinstance(stored, str) else stored.decode())
    except (ValueError, RecursionError) as error:
        raise BadPayload(f"The payload can't be read as JSON: {error}.") from None
    if type(arguments) is not dict:
        raise BadPayload(
            f"The payload must be a JSON object of arguments, not {type(arguments).__name__}."
        )
    return arguments
