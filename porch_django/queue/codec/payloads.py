"""Values to JSON text and back. What would not come back the same is refused."""

import json
import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime, time
from enum import Enum
from typing import Any

from django.utils.datastructures import MultiValueDict
from django.utils.functional import Promise

from porch_django import conf
from porch_django.queue.codec import refusals, tags
from porch_django.queue.codec.hints import Hint
from porch_django.queue.codec.tags import TAG
from porch_django.queue.failures import stored_by_name

MAX_DEPTH = 100
_MAX_INT_BITS = 14_000  # Python won't read a number of more than 4,300 digits.
_SPLIT_PAIR = re.compile("[\ud800-\udbff][\udc00-\udfff]")  # JSON reads these as one character.

# ASCII only, so that NUL, lone surrogates and emoji survive any database and character set.
_dump = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


@stored_by_name
class BadPayload(ValueError):
    """Stored text that is not a payload."""


class _Flattener:
    """Turns values into plain JSON ones, and stops as soon as they can't fit the size limit."""

    __slots__ = ("limit", "met_enum", "room", "subject")

    def __init__(self, subject: str) -> None:
        self.limit = self.room = conf.get().max_payload_bytes
        self.subject = subject
        self.met_enum = False

    def flatten(self, value: Any, depth: int) -> Any:
        # By exact type: a subclass would come back as its base, and behave as that.
        cls = type(value)
        self.room -= len(value) + 2 if cls is str else 1
        if self.room < 0:
            raise refusals.too_large(self.subject, self.limit)
        if cls is str:
            return value if value.isascii() else self._text(value)
        if cls is int:
            return value if value.bit_length() < 64 else self._long(value)
        if value is None or cls is bool:
            return value
        if cls is float:
            if math.isfinite(value):
                return value
            raise ValueError(f"{self.subject} holds {value}, which JSON lacks. Use None or text.")
        if cls is dict or cls is list or cls is tuple:
            if depth >= MAX_DEPTH:
                raise ValueError(f"{self.subject} is nested over {MAX_DEPTH} deep. Flatten it.")
            if cls is dict:
                return {self.key(k): self.flatten(v, depth + 1) for k, v in value.items()}
            items = [self.flatten(item, depth + 1) for item in value]
            return items if cls is list else {TAG: "tuple", "value": items}
        if cls in tags.WRITERS:
            return self._tagged(value, cls)
        return self._converted(value, depth)

    def _tagged(self, value: Any, cls: type) -> dict[str, Any]:
        tag, write = tags.WRITERS[cls]
        flat = {TAG: tag, "value": self.flatten(write(value), 0)}
        if isinstance(value, (datetime, time)):
            if (zone := tags.zone_of(value)) is None:
                raise refusals.foreign_zone(self.subject, value)
            flat.update(zone)
        return flat

    def _converted(self, value: Any, depth: int) -> Any:
        cls = type(value)
        if issubclass(cls, Enum):
            self.met_enum = True
            try:
                return self.flatten(value.value, depth)
            except TypeError:
                raise refusals.unstorable_member(self.subject, value) from None
        if issubclass(cls, MultiValueDict):
            return self.flatten(single_values(value, self.subject), depth)
        if issubclass(cls, Promise) and value == (text := str(value)):
            return self.flatten(text, depth)
        # In a project's tests, freezegun's classes stand in for every date and datetime.
        if cls.__module__ == "freezegun.api" and cls.__name__ in ("FakeDate", "FakeDatetime"):
            return self._tagged(value, next(b for b in cls.__mro__ if b in tags.WRITERS))
        raise refusals.unstorable(self.subject, value)

    def _text(self, value: str) -> str:
        if _SPLIT_PAIR.search(value):
            raise ValueError(f"{self.subject} holds UTF-16 surrogate pairs. Decode them first.")
        return value

    def _long(self, value: int) -> int:
        if value.bit_length() > _MAX_INT_BITS:
            raise ValueError(f"{self.subject} holds too long a number. Pass it as a Decimal.")
        self.room -= least_digits(value)
        return value

    def key(self, key: Any) -> str:
        if type(key) is not str:
            flat = self._converted(key, 0) if isinstance(key, Enum | Promise) else None
            if type(flat) is not str and not isinstance(key, Enum):
                raise refusals.bad_key(self.subject, key)
            key = flat if type(flat) is str else _dump(flat)
        if key == TAG:
            raise ValueError(f"{self.subject} has the key {TAG!r}, which is reserved. Rename it.")
        self.room -= len(key)
        text: str = key if key.isascii() else self._text(key)
        return text

    def dump(self, flat: object) -> str:
        text = _dump(flat)
        if len(text) > self.limit:
            raise refusals.too_large(self.subject, self.limit)
        return text


def least_digits(number: int) -> int:
    """Without writing it out, which takes quadratic time."""
    return number.bit_length() * 3 // 10


def single_values(values: "MultiValueDict[Any, Any]", subject: str) -> dict[Any, Any]:
    """A QueryDict as a dict, unless that would drop values."""
    for key, found in values.lists():
        if len(found) > 1:
            raise refusals.several_values(subject, values, key)
    return values.dict()


def encode(
    arguments: Mapping[str, Any],
    hint_for: Callable[[str], Hint | None] | None = None,
    *,
    bare_values: bool = False,
) -> str:
    """With `bare_values`, an enum's value may be given for the member that a hint makes of it."""
    flattener, flat = _Flattener("The payload"), {}
    if type(arguments) is not dict and isinstance(arguments, MultiValueDict):
        arguments = single_values(arguments, flattener.subject)
    for name, value in arguments.items():
        flattener.subject = f"Argument {name!r}"
        key = flattener.key(name)
        flat[key] = flattener.flatten(value, 0)
        if (hint := hint_for and hint_for(key)) or flattener.met_enum:
            arrival = restore(decode_value(flattener.dump(flat[key])), hint, flattener.subject)
            _check_members((name, value), (key, arrival), flattener.subject, bare_values)
            flattener.met_enum = False
    flattener.subject = "The payload"
    return flattener.dump(flat)


def encode_value(value: Any, hint: Hint | None = None, subject: str = "The return value") -> str:
    flattener = _Flattener(subject)
    text = flattener.dump(flattener.flatten(value, 0))
    if hint or flattener.met_enum:
        _check_members(value, restore(decode_value(text), hint, subject), subject, False)
    return text


def _check_members(sent: Any, arrival: Any, subject: str, bare_values: bool) -> None:
    """Refuse an enum that would not arrive, and anything else that would arrive as one."""
    if isinstance(sent, Enum) or isinstance(arrival, Enum):
        if sent != arrival and (isinstance(sent, Enum) or not bare_values):
            raise refusals.changed(subject, sent, arrival)
    elif isinstance(sent, dict | list | tuple):
        if len(sent) != len(arrival):
            raise refusals.merged_keys(subject)
        for pair in zip(_contents(sent), _contents(arrival), strict=True):
            _check_members(*pair, subject, bare_values)


def _contents(container: Any) -> Iterator[Any]:
    return iter(container.items() if isinstance(container, dict) else container)


def restore(value: Any, hint: Hint | None, subject: str) -> Any:
    """A decoded value, with members wherever the hint names their enum."""
    if hint is None:
        return value
    if (member := hint.member(value)) is not None:
        return member
    if type(value) in (list, tuple):
        # No generator, whose variables an error report would show.
        return type(value)([restore(v, hint.part("item", i), subject) for i, v in enumerate(value)])
    if type(value) is dict:
        keys = hint.part("key")
        return {
            _restore_key(k, keys, subject): restore(v, hint.part("value", k), subject)
            for k, v in value.items()
        }
    if value is not None and hint.needs_member:
        raise refusals.no_member(subject, value, hint.enums)
    return value


def _restore_key(key: str, hint: Hint | None, subject: str) -> Any:
    """A member whose value is not text has that value's JSON for a key."""
    if hint and hint.member(key) is None:
        with suppress(ValueError, RecursionError):
            value = decode_value(key)
            if not isinstance(value, str) and (member := hint.member(value)) is not None:
                return member
    return restore(key, hint, subject)


decode_value: Callable[[str], Any] = json.JSONDecoder(object_hook=tags.read).decode

# Unique keys and limit keys are made from the simple form, in which a tuple is a list, an enum its
# value and a zone its offset. Stored keys depend on it.
simple_json: Callable[[str], Any] = json.JSONDecoder(object_hook=tags.simplify).decode
_decode_simple = json.JSONDecoder(object_hook=tags.read_simple).decode


def simplified(value: Any) -> Any:
    """A value as `decode(..., simple=True)` would give it back."""
    flattener = _Flattener("The value")
    return _decode_simple(flattener.dump(flattener.flatten(value, 0)))


def decode(stored: str | bytes, *, simple: bool = False) -> dict[str, Any]:
    read = _decode_simple if simple else decode_value
    try:
        arguments = read(stored if isinstance(stored, str) else stored.decode())
    except (ValueError, RecursionError) as error:
        raise BadPayload(f"The payload can't be read as JSON: {error}.") from None
    if type(arguments) is not dict:
        raise BadPayload(
            f"The payload must be a JSON object of arguments, not {type(arguments).__name__}."
        )
    return arguments
