"""The types that JSON lacks, as tagged objects. Stored rows depend on these tags and texts."""

from collections.abc import Callable
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from django.utils.dateparse import parse_duration
from django.utils.duration import duration_iso_string
from django.utils.safestring import SafeString

TAG = "$porch"
SENSITIVE = "sensitive"  # Under a payload's own tag: see `marks`.

WRITERS: dict[type, tuple[str, Callable[[Any], str]]] = {
    UUID: ("uuid", str),
    Decimal: ("decimal", str),
    datetime: ("datetime", datetime.isoformat),
    date: ("date", date.isoformat),
    time: ("time", time.isoformat),
    timedelta: ("timedelta", duration_iso_string),
    SafeString: ("safe", str.__str__),
}
_READERS: dict[str, Callable[[Any], Any]] = {
    "uuid": UUID,
    "decimal": Decimal,
    "datetime": datetime.fromisoformat,
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "timedelta": parse_duration,
    "safe": SafeString,
    "tuple": tuple,
}


def zone_of(moment: datetime | time) -> dict[str, Any] | None:
    """What the ISO text leaves out, or None for a zone that can't be rebuilt."""
    details: dict[str, Any] = {"fold": 1} if moment.fold else {}
    zone = moment.tzinfo
    if type(zone) is ZoneInfo and zone.key:
        details["zone"] = zone.key
    elif zone is not None:
        if (offset := zone.utcoffset(None)) is None:
            return None
        if (name := zone.tzname(None)) and name != timezone(offset).tzname(None):
            details["tzname"] = name
    return details


def _with_zone(moment: datetime | time, item: dict[str, Any]) -> datetime | time:
    zone = moment.tzinfo
    if "zone" in item:
        zone = ZoneInfo(item["zone"])
    elif "tzname" in item:
        zone = timezone(moment.utcoffset() or timedelta(), item["tzname"])
    return moment.replace(tzinfo=zone, fold=item.get("fold", 0))


def _drop_mark(item: dict[str, Any]) -> bool:
    if is_mark := type(item[TAG]) is dict and SENSITIVE in item[TAG]:
        del item[TAG]
    return is_mark


def read(item: dict[str, Any]) -> Any:
    """The value of a JSON object, which is itself unless it has a tag."""
    if TAG not in item:
        return item
    if _drop_mark(item):
        return item
    try:
        tag, stored = item[TAG], item["value"]
        value = _READERS[tag](stored) if type(stored) is (list if tag == "tuple" else str) else None
        if len(item) > 2 and isinstance(value, datetime | time):
            value = _with_zone(value, item)
    except (ArithmeticError, KeyError, OSError, TypeError, ValueError):
        value = None
    if value is None:
        raise ValueError(f"{str(item)[:100]} is not a valid {', '.join(_READERS)}")
    return value


def simplify(item: dict[str, Any]) -> Any:
    """A JSON object without what tells a tuple from a list, or one zone from its offset."""
    if TAG not in item:
        return item
    if _drop_mark(item):
        return item
    if item[TAG] in ("tuple", "safe"):
        return item.get("value")
    return {TAG: item[TAG], "value": item.get("value")}


def read_simple(item: dict[str, Any]) -> Any:
    simple = simplify(item)
    return read(simple) if type(simple) is dict else simple
