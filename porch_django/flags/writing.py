"""Changing a flag from code."""

import enum
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from asgiref.sync import sync_to_async

from porch_django.values.flag_state import (
    clean_actors,
    clean_name,
    clean_percent,
    clean_segments,
    clean_switch,
)


class Keep(enum.Enum):
    KEEP = enum.auto()


KEEP = Keep.KEEP


def set(
    name: str,
    on: bool,
    *,
    percent: float | Decimal | str | Keep | None = KEEP,
    actors: Iterable[object] | Keep | None = KEEP,
    segments: Iterable[str] | Keep | None = KEEP,
    by: object = None,
) -> None:
    """Write the flag. History names `by`.

    What is left out stays as it was. An empty list matches nobody, and None removes that limit.
    """
    from porch_django.flags.changes import write  # noqa: PLC0415

    name = clean_name(name)
    columns: dict[str, Any] = {"on": int(clean_switch(on, "on"))}
    if percent is not KEEP:
        columns["percent"] = clean_percent(percent)
    if actors is not KEEP:
        columns["actors"] = clean_actors(actors)
    if segments is not KEEP:
        columns["segments"] = clean_segments(segments)
    write(name, columns, by)


async def aset(
    name: str,
    on: bool,
    *,
    percent: float | Decimal | str | Keep | None = KEEP,
    actors: Iterable[object] | Keep | None = KEEP,
    segments: Iterable[str] | Keep | None = KEEP,
    by: object = None,
) -> None:
    await sync_to_async(set)(name, on, percent=percent, actors=actors, segments=segments, by=by)
