"""Changing a flag, and what follows from any change, however it was made."""

import enum
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from asgiref.sync import sync_to_async
from django.db import transaction
from django.dispatch import receiver

from porch_django.flags import history
from porch_django.flags.snapshot import drafts, store
from porch_django.models.flag import (
    Changes,
    Flag,
    flag_alias,
    flag_transaction,
    flags_written,
    upsert,
)
from porch_django.models.flag_state import (
    clean_actors,
    clean_name,
    clean_percent,
    clean_segments,
    clean_switch,
)
from porch_django.signals import flag_changed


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


def write(name: str, columns: dict[str, Any], by: object) -> Flag:
    """Change only these columns, making the row if need be."""
    alias = flag_alias()
    with history.credited_to(by), flag_transaction(alias):
        flag = upsert(alias, name, columns)
        transaction.on_commit(store.warm, using=alias)
    return flag


@receiver(flags_written)
def _follow(*, changes: Changes, raw: bool, **kwargs: object) -> None:
    alias = flag_alias()
    # Even a write that changes nothing: the map may be behind a change made by plain SQL.
    drafts.add(alias, changes, store.publish)
    changed = {name: states for name, states in changes.items() if states[0] != states[1]}
    if raw:
        # A fixture may bring its own history, but not the state that it overwrote. That line
        # waits for the commit, so that it comes last and takes no id that the fixture has.
        overwritten = {name: states for name, states in changed.items() if states[0]}
        transaction.on_commit(lambda: history.record(overwritten), using=alias)
    else:
        history.record(changed)

    def announce() -> None:
        for name, (before, after) in changed.items():
            flag_changed.send_robust(Flag, name=name, before=before, after=after)

    transaction.on_commit(announce, using=alias)
