"""Lines of a flag's history, each with what it changed."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Any

from django.utils.translation import gettext as _

from porch_django.admin.flags import actors
from porch_django.flags import catalog, history
from porch_django.models.flag_change import FlagChange
from porch_django.support import clock
from porch_django.values.flag_revision import Revision, difference
from porch_django.values.flag_state import FlagState

SHOWN = 30  # Of the actors that a line adds or removes.

_MINUTE = timedelta(minutes=1)
_BLANK = Revision(FlagState(False))


@dataclass(slots=True)
class Difference:
    label: str
    removed: list[Any] = field(default_factory=list)
    added: list[Any] = field(default_factory=list)
    more: int = 0  # How many are left out.


def rows(ids: Iterable[int], now: Revision | None, shown: int = SHOWN) -> list[dict[str, Any]]:
    """`ids` and the rows are newest first."""
    found, previous = [], None
    for change in reversed(history.in_full(ids)):
        row = {"id": change.pk, **credit(change)}
        found.append(row)
        try:
            before, previous = change.revisions(previous)
        except LookupError:
            continue
        row["sides"] = [_side("before", before, now), _side("after", previous, now)]
        row["differences"] = list(_differences(before, previous))
        row["actors"] = _actors(before or _BLANK, previous or _BLANK, shown)
    lists = [row["actors"] for row in found if row.get("actors")]
    labels = actors.labels(entry for one in lists for entry in one.added + one.removed)
    for one in lists:
        one.added = [labels[entry] for entry in one.added]
        one.removed = [labels[entry] for entry in one.removed]
    return found[::-1]


def credit(change: FlagChange | None) -> dict[str, Any]:
    if change is None:
        return {}
    at = clock.to_datetime(change.changed_at)
    return {"at": at, "by": change.changed_by, "recent": datetime.now(UTC) - at < _MINUTE}


def _side(name: str, then: Revision | None, now: Revision | None) -> dict[str, Any]:
    return {
        "name": name,
        "summary": catalog.summarize(then.state if then else None),
        "restorable": then is not None and (now is None or _differs(then, now)),
    }


def _differs(then: Revision, now: Revision) -> bool:
    a, b = then.state, now.state
    return (
        then.description not in (None, now.description)
        or replace(a, actors=()) != replace(b, actors=())
        or len(a.actors) != len(b.actors)
        or set(a.actors) != set(b.actors)
    )


def _differences(before: Revision | None, after: Revision | None) -> Iterator[Difference]:
    if before and after and before.state.on != after.state.on:
        yield Difference(_("Switched on") if after.state.on else _("Switched off"))
    elif not (before and after):
        yield Difference(_("Added") if after else _("Deleted"))
    old, new = _parts(before or _BLANK), _parts(after or _BLANK)
    for label in old:
        added, removed = difference(old[label], new[label])
        if added or removed:
            yield Difference(label, removed, added)


def _parts(revision: Revision) -> dict[str, list[str]]:
    percent = revision.state.percent
    return {
        _("Percentage"): [] if percent is None else [f"{percent}%"],
        _("Segments"): list(revision.state.segments),
        _("Description"): [revision.description] if revision.description else [],
    }


def _actors(before: Revision, after: Revision, shown: int) -> Difference | None:
    added, removed = difference(before.state.actors, after.state.actors)
    more = len(added[shown:]) + len(removed[shown:])
    return Difference(_("Users"), removed[:shown], added[:shown], more) if added + removed else None
