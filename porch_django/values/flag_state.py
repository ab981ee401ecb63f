"""What a flag's columns mean, and which values they take."""

import functools
import re
import reprlib
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Self

from porch_django.support import lists
from porch_django.values.flag_actor import Listed, clean_entry, from_json, to_json

MAX_NAME = 100
MAX_ACTORS = 10_000

_NAME = re.compile(rf"[A-Za-z0-9_.:-]{{1,{MAX_NAME}}}")
_PERCENT = re.compile(r"([0-9]{0,3}(?:[.,][0-9]{1,2}0*)?)\s*%?")


@dataclass(frozen=True, slots=True)
class FlagState:
    """Everything about a flag that decides who it is on for."""

    on: bool
    percent: Decimal | None = None
    actors: tuple[Listed, ...] = ()
    segments: tuple[str, ...] = ()
    emptied: bool = False  # There is a rollout, with nothing in it.

    @classmethod
    def of(cls, on: int, percent: Any, actors: Any, segments: Any) -> Self:
        """From stored values, which plain SQL may have written in any shape."""
        share = None if percent is None else Decimal(f"{Decimal(percent).normalize():f}")
        listed = tuple(map(from_json, _stored_items(actors)))
        names = tuple(str(name).lower() for name in _stored_items(segments))
        has_list = actors is not None or segments is not None
        emptied = has_list and share is None and not (listed or names)
        return cls(bool(on), share, listed, names, emptied)

    def columns(self) -> dict[str, Any]:
        """The reverse of `of`, fit for JSON."""
        return {
            "on": int(self.on),
            "percent": None if self.percent is None else str(self.percent),
            "actors": list(map(to_json, self.actors)) if self.actors or self.emptied else None,
            "segments": list(self.segments) or None,
        }

    @property
    def narrowed(self) -> bool:
        """Whether, when on, it is on for less than everyone."""
        if self.percent is None:
            return bool(self.actors or self.segments or self.emptied)
        return self.percent < 100


def _stored_items(stored: Any) -> list[Any]:
    if stored is None:
        return []
    return stored if isinstance(stored, list) else lists.split(str(stored))


def clean_switch(value: object, what: str) -> bool:
    # Not bool(), which would take "off" for on.
    if value not in (True, False):
        raise TypeError(f"{what} must be True or False, not {reprlib.repr(value)}.")
    return bool(value)


@functools.lru_cache(maxsize=4096)
def clean_name(name: str, what: str = "flag") -> str:
    if not isinstance(name, str):
        raise TypeError(f"A {what}'s name must be text, not {reprlib.repr(name)}.")
    if not _NAME.fullmatch(name.strip()):
        raise ValueError(
            f"{reprlib.repr(name)} can't name a {what}. "
            f"Use 1 to {MAX_NAME} characters from a-z, 0-9 and _ . : -"
        )
    return name.strip().lower()


def is_clean_name(stored: str) -> bool:
    """Plain SQL can store a name that no code can ask for."""
    return bool(_NAME.fullmatch(stored)) and stored == stored.lower()


def clean_percent(percent: float | Decimal | str | None) -> Decimal | None:
    if percent is None:
        return None
    text = _written_out(percent)
    match = _PERCENT.fullmatch(text.strip())
    if match and match[1] and (share := Decimal(match[1].replace(",", "."))) <= 100:
        return share
    raise ValueError(
        f"{reprlib.repr(text)} is not a percentage. "
        "Use a number from 0 to 100 with at most two decimals, such as 12.5."
    )


def _written_out(number: object) -> str:
    if isinstance(number, float):
        return str(round(number, 9))  # Drops the noise of float arithmetic, as in 0.07 * 100.
    if isinstance(number, int) and number.bit_length() > 64:
        return "a number that large"
    # Any other exponent is out of range, and might take gigabytes to write out.
    if isinstance(number, Decimal) and abs(number.adjusted()) <= 30:
        return f"{number:f}"
    return str(number)


def clean_actors(actors: Iterable[object] | None) -> list[Any] | None:
    """The column's value. An empty list stays one, since only None means no rollout."""
    if actors is None:
        return None
    entries: dict[Listed, None] = {}
    for actor in _items(actors, "actors"):
        entries[clean_entry(actor)] = None
        check_actor_count(len(entries))
    return list(map(to_json, entries))


def check_actor_count(count: int) -> None:
    if count > MAX_ACTORS:
        raise ValueError(f"A flag lists at most {MAX_ACTORS:,} actors. Use a segment for more.")


def clean_segments(segments: Iterable[str] | None) -> list[str] | None:
    if segments is None:
        return None
    return list(dict.fromkeys(clean_name(name, "segment") for name in _items(segments, "segments")))


def _items(given: Iterable[Any], what: str) -> Iterable[Any]:
    # Bytes would be read as a list of small ids.
    if not isinstance(given, Iterable) or isinstance(given, bytes | bytearray):
        raise TypeError(f"{what} must be a list, not {reprlib.repr(given)}.")
    return lists.split(given) if isinstance(given, str) else given
