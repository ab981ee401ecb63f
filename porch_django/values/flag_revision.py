"""A flag's row at one moment, and how a line of history stores it.

A long list of actors is not stored twice in every line. Where it has more than `SHORT` entries:

- `before` has `{"digest": ..., "depth": n}` if the flag's previous line ended with the same list.
  `depth` counts the lines since one held the list whole.
- `after` has `{"digest": ..., "added": [...], "removed": [...]}`, relative to `before`.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, Self

from porch_django.values.flag_actor import Listed, from_json, to_json
from porch_django.values.flag_state import FlagState

SHORT = 10

Stored = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Revision:
    state: FlagState
    description: str | None = ""  # None where a line of history didn't record it.

    @classmethod
    def of(cls, stored: Stored, actors: Iterable[Listed] | None = None) -> Self:
        """One side of a line. Give its `actors` unless it holds them whole."""
        whole = stored.get("actors") if actors is None else None
        state = FlagState.of(stored["on"], stored.get("percent"), whole, stored.get("segments"))
        if actors is not None:
            state = FlagState(state.on, state.percent, tuple(actors), state.segments)
        return cls(state, stored.get("description"))

    def columns(self) -> Stored:
        recorded = {} if self.description is None else {"description": self.description}
        return {**self.state.columns(), **recorded}


Changes = dict[str, tuple[Revision | None, Revision | None]]  # name: (before, after)


def digest(actors: Iterable[Listed]) -> str:
    """The same for the same entries, in any order."""
    entries = sorted({(a,) if isinstance(a, str) else (a.model, a.id, a.schema) for a in actors})
    return sha256(json.dumps(entries).encode()).hexdigest()[:16]


def difference(old: Iterable[Any], new: Iterable[Any]) -> tuple[list[Any], list[Any]]:
    """What was added, and what was removed."""
    old, new = dict.fromkeys(old), dict.fromkeys(new)
    return [item for item in new if item not in old], [item for item in old if item not in new]


def is_long(revision: Revision | None) -> bool:
    return revision is not None and len(revision.state.actors) > SHORT


def abridged(stored: Stored | None) -> Stored | None:
    """What this side has in place of its list of actors, if it doesn't hold that whole."""
    actors = stored and stored.get("actors")
    return actors if isinstance(actors, dict) else None


def digest_of(stored: Stored) -> str:
    reference = abridged(stored)
    return str(reference["digest"]) if reference else digest(Revision.of(stored).state.actors)


def store_before(before: Revision, previous: tuple[Stored | None, Stored | None]) -> Stored:
    """`previous` is both sides of the flag's last line. Plain SQL may have written since."""
    stored, (start, end) = before.columns(), previous
    if end and is_long(before) and (found := digest_of(end)) == digest(before.state.actors):
        depth = 1 + ((abridged(start) or {}).get("depth", 0) if abridged(end) else 0)
        # Whole again once per as many lines as it has entries: constant space for each line,
        # and never more lines to read than the list is long.
        if depth < len(before.state.actors):
            stored["actors"] = {"digest": found, "depth": depth}
    return stored


def store_after(before: Revision | None, after: Revision) -> Stored:
    stored = after.columns()
    if before and is_long(after):
        added, removed = difference(before.state.actors, after.state.actors)
        if len(added) + len(removed) < len(after.state.actors):
            stored["actors"] = {
                "digest": digest(after.state.actors),
                "added": list(map(to_json, added)),
                "removed": list(map(to_json, removed)),
            }
    return stored


def edited(actors: Iterable[Listed], edits: Iterable[Stored]) -> tuple[Listed, ...]:
    entries = dict.fromkeys(actors)
    for edit in edits:
        for entry in edit["removed"]:
            entries.pop(from_json(entry), None)
        entries.update(dict.fromkeys(map(from_json, edit["added"])))
    return tuple(entries)
