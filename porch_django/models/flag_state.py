"""What a flag's columns mean, and which values they take."""

import functools
import re
import reprlib
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Self

from porch_django import lists

MAX_NAME = 100
MAX_ACTORS = 10_000
MAX_ACTOR_ID = 190

_NAME = re.compile(rf"[A-Za-z0-9_.:-]{{1,{MAX_NAME}}}")
_PERCENT = re.compile(r"([0-9]{0,3}(?:[.,][0-9]{1,2}0*)?)\s*%?")


@dataclass(frozen=True, slots=True)
class FlagState:
    """Everything about a flag that decides who it is on for."""

    on: bool
    percent: Decimal | None = None
    actors: tuple[str, ...] = ()
    segments: tuple[str, ...] = ()

    @classmethod
    def of(cls, on: int, percent: Any, actors: Any, segments: Any) -> Self:
        """From stored values, which plain SQL may have written in any shape."""
        share = None if percent is None else Decimal(f"{Decimal(percent).normalize():f}")
        return cls(bool(on), share, _texts(actors), tuple(s.lower() for s in _texts(segments)))

    def columns(self) -> dict[str, Any]:
        """The reverse of `of`, fit for JSON."""
        return {
            "on": int(self.on),
            "percent": None if self.percent is None else str(self.percent),
            "actors": list(self.actors) or None,
            "segments": list(self.segments) or None,
        }

    @property
    def narrowed(self) -> bool:
        """Whether, when on, it is on for less than everyone."""
        if self.percent is None:
            return bool(self.actors or self.segments)
        return self.percent < 100


def _texts(stored: Any) -> tuple[str, ...]:
    if stored is None:
        return ()
    return tuple(map(str, stored if isinstance(stored, list) else lists.split(str(stored))))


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
    # Rounding drops the noise of float arithmetic, as in 0.07 * 100.
    text = str(round(percent, 9) if isinstance(percent, float) else percent)
    match = _PERCENT.fullmatch(f"{percent:f}" if isinstance(percent, Decimal) else text.strip())
    if match and match[1] and (share := Decimal(match[1].replace(",", "."))) <= 100:
        return share
    raise ValueError(
        f"{reprlib.repr(percent)} is not a percentage. "
        "Use a number from 0 to 100 with at most two decimals, such as 12.5."
    )


def actor_id(actor: Any) -> str:
    """Empty where there is no actor: `None`, `AnonymousUser` or an unsaved model."""
    key = getattr(actor, "pk", actor)
    return "" if key is None else str(key)


def clean_actors(actors: Iterable[object] | None) -> list[str]:
    ids: dict[str, None] = {}
    for actor in _items(actors, "actors"):
        key = actor_id(actor).strip()
        if not (len(key) <= MAX_ACTOR_ID and lists.split(key) == [key] and key.isprintable()):
            raise ValueError(
                f"{reprlib.repr(actor)} can't be listed as an actor. Use a saved object, or an id "
                f"of 1 to {MAX_ACTOR_ID} printable characters with no space, comma or semicolon."
            )
        ids[key] = None
        if len(ids) > MAX_ACTORS:
            raise ValueError(f"A flag lists at most {MAX_ACTORS:,} actors. Use a segment for more.")
    return list(ids)


def clean_segments(segments: Iterable[str] | None) -> list[str]:
    return list(dict.fromkeys(clean_name(name, "segment") for name in _items(segments, "segments")))


def _items(given: Iterable[Any] | None, what: str) -> Iterable[Any]:
    if given is None:
        return ()
    if not isinstance(given, Iterable):
        raise TypeError(f"{what} must be a list, not {reprlib.repr(given)}.")
    return lists.split(given) if isinstance(given, str) else given
