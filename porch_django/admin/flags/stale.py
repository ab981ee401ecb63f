"""Noticing that a flag has changed since a page showed it.

Every form that changes a flag sends back the `Seen` of its page, and every view asks `check`.
"""

import json
import re
from dataclasses import dataclass
from hashlib import sha256
from typing import Self

from django.http import QueryDict

from porch_django.flags import history
from porch_django.flags.catalog import Entry
from porch_django.models.flag import flag_alias, lock
from porch_django.values.flag_state import is_clean_name

FIELD = "seen"

_TOKEN = re.compile(r"([0-9]{1,18})-([0-9a-f]+)-(.+)")


@dataclass(frozen=True, slots=True)
class Seen:
    name: str
    line: int  # The last one in its history, which tells what has happened since.
    digest: str  # Of the row itself, since plain SQL writes no history.

    def __str__(self) -> str:
        return f"{self.line}-{self.digest}-{self.name}"

    @classmethod
    def of(cls, entry: Entry, line: int | None = None) -> Self:
        last = history.last_id(entry.name) if line is None else line
        return cls(entry.name, last or 0, _digest(entry))

    @classmethod
    def sent(cls, data: QueryDict) -> Self | None:
        """None from a script, which has shown nobody a page."""
        match = _TOKEN.fullmatch(data.get(FIELD, ""))
        return cls(match[3], int(match[1]), match[2]) if match and is_clean_name(match[3]) else None


def _digest(entry: Entry) -> str:
    row = entry.row
    columns = row and [row.on, row.percent, row.actors, row.segments, row.description or ""]
    return sha256(json.dumps(columns, default=str).encode()).hexdigest()[:16]


def check(name: str, data: QueryDict) -> tuple[Entry, Seen | None]:
    """The flag, locked until `flag_transaction` ends, and what the page saw if that is stale."""
    entry, seen = Entry(name, lock(flag_alias(), name)), Seen.sent(data)
    return entry, seen if seen and (seen.name, seen.digest) != (name, _digest(entry)) else None
