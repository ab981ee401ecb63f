"""Why a value can't be stored, and what to pass in its place."""

import reprlib
from collections.abc import Iterable, Iterator, Mapping, Set
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from uuid import UUID

from django.db.models import Model, QuerySet

# The first match wins, and a datetime is also a date.
_FIXES: list[tuple[type | tuple[type, ...], str]] = [
    (Model, "Pass its pk."),
    (QuerySet, 'Pass list(queryset.values_list("pk", flat=True)).'),
    ((str, PurePath), "Pass str(value)."),
    (bool, "Pass bool(value)."),
    (int, "Pass int(value)."),
    (float, "Pass float(value)."),
    (Decimal, "Pass Decimal(value)."),
    (UUID, "Pass UUID(str(value))."),
    (datetime, "Pass datetime.combine(value.date(), value.time(), zone), with a ZoneInfo or None."),
    (date, "Pass date.fromordinal(value.toordinal())."),
    (time, "Pass time.fromisoformat(value.isoformat())."),
    (timedelta, "Pass timedelta(seconds=value.total_seconds())."),
    ((bytes, bytearray, memoryview), "Pass it as text, decoded or in base64."),
    (Mapping, "Pass dict(value)."),
    (tuple, "Pass tuple(value), or a dict of its fields."),
    ((list, Set, range, Iterator), "Pass list(value)."),
    (object, "Use JSON values, tuples, UUID, Decimal, datetime, date, time or timedelta."),
]


def _type_of(value: object) -> str:
    """A lazy object such as `request.user` has one type and reports another."""
    real, reported = type(value).__name__, value.__class__.__name__
    return real if real == reported else f"{real} of {reported}"


def _shown(value: object) -> str:
    """By type alone unless it is a member, since an argument may be a secret."""
    if isinstance(value, Enum):
        return f"{type(value).__name__}.{value.name}" if value.name else repr(value)
    return f"a {_type_of(value)}"


def unstorable(subject: str, value: object) -> TypeError:
    fix = next(fix for types, fix in _FIXES if isinstance(value, types))
    return TypeError(f"{subject} holds a {_type_of(value)}, which can't be stored as one. {fix}")


def unstorable_member(subject: str, member: Enum) -> TypeError:
    return TypeError(
        f"{subject} holds {_shown(member)}, whose value, a {_type_of(member.value)}, can't be "
        "stored. Pass its name."
    )


def foreign_zone(subject: str, moment: datetime | time) -> TypeError:
    return TypeError(
        f"{subject} holds a time whose zone, a {_type_of(moment.tzinfo)}, can't be stored. "
        'Give it a named zone, as in value.astimezone(ZoneInfo("Europe/Paris")).'
    )


def bad_key(subject: str, key: object) -> TypeError:
    fix = 'Use str(key) + "".' if isinstance(key, str) else "Use str()."
    return TypeError(
        f"{subject} has the key {reprlib.repr(key)}, a {_type_of(key)}, which would come back as "
        f"plain text. {fix}"
    )


def merged_keys(subject: str) -> ValueError:
    return ValueError(f"{subject} has an enum and its value as keys of one dict. Use only one.")


def several_values(subject: str, values: object, key: object) -> ValueError:
    return ValueError(
        f"{subject} holds a {_type_of(values)} with several values for {reprlib.repr(key)}. "
        "Pass dict(value.lists()) to keep them all, or value.dict() for the last of each."
    )


def changed(subject: str, sent: object, arrival: object) -> TypeError:
    if not isinstance(sent, Enum):
        fix = f"Pass {_shown(arrival)}, or take its class out of the annotation."
    elif isinstance(arrival, Enum):
        fix = f"Annotate it with {type(sent).__name__}, and no other enum that has this value."
    else:
        fix = (
            f"Annotate it in the handler with {type(sent).__name__}, imported at the top of the "
            "module and not under TYPE_CHECKING, or pass its .value."
        )
    return TypeError(
        f"{subject} holds {_shown(sent)}, which would arrive as {_shown(arrival)}. {fix}"
    )


def no_member(subject: str, value: object, enums: Iterable[type[Enum]]) -> ValueError:
    listed = " or ".join(cls.__name__ for cls in enums)
    return ValueError(
        f"{subject} holds {_shown(value)}, which is the value of no {listed}. Pass a member, or "
        "change the annotation."
    )


def too_large(subject: str, limit: int) -> ValueError:
    return ValueError(
        f"{subject} takes the stored JSON over MAX_PAYLOAD_BYTES ({limit:,}). "
        "Store the data elsewhere and pass its id."
    )
