"""What the flags' own pages show."""

import sys
from typing import Any

from django.core.paginator import Paginator
from django.http import Http404, QueryDict

from porch_django.admin.flags import actors, timeline, users
from porch_django.admin.flags.stale import Seen
from porch_django.flags import catalog, history
from porch_django.values.flag_actor import clean_entry

PER_PAGE = 100
LINES_PER_PAGE = 25
MISSED_LINES = 10


def listing(query: QueryDict) -> dict[str, Any]:
    search = query.get("q", "").strip()

    def matches(entry: catalog.Entry) -> bool:
        text = f"{entry.name} {entry.description}".lower()
        return all(word in text for word in search.lower().split())

    current = catalog.entries()
    gone = sorted(history.names() - {entry.name for entry in current})
    deleted = list(filter(matches, (catalog.Entry(name, None) for name in gone)))
    found = deleted if "deleted" in query else list(filter(matches, current))
    page = Paginator(found, PER_PAGE).get_page(query.get("page"))
    latest = history.latest([entry.name for entry in page])
    rows = []
    for entry in page:
        last = latest.get(entry.name)
        seen = Seen.of(entry, last.pk if last else 0)
        rows.append({"entry": entry, "seen": seen, **timeline.credit(last)})
    return {
        "search": search,
        "page": page,
        "rows": rows,
        "deleted": len(deleted),
        "showing_deleted": "deleted" in query,
    }


def detail(entry: catalog.Entry, query: QueryDict) -> dict[str, Any]:
    ids = history.ids(entry.name)
    if not (entry.row or entry.declared or ids.exists() or Seen.sent(query)):
        raise Http404(f"There is no flag {entry.name!r}.")
    line = history.line_number(query.get("line", ""))
    page = Paginator(ids.filter(pk=line) if line else ids, LINES_PER_PAGE).get_page(
        query.get("page")
    )
    now = entry.row.revision if entry.row else None
    stale = Seen.sent(query)
    return {
        "entry": entry,
        "seen": Seen.of(entry),
        "listed": list(actors.labels(entry.state.actors).values()),
        "page": page,
        "one_line": bool(line),
        "rows": timeline.rows(page, now, sys.maxsize if line else timeline.SHOWN),
        "check": _check(entry, query.get("actor", "")) if "actor" in query else None,
        "conflict": stale and conflict(entry, stale),
    }


def form(shown: Any, entry: catalog.Entry | None) -> dict[str, Any]:
    """`entry` is None until a new flag has a name."""
    if entry is None:
        return {"form": shown}
    listed = list(actors.labels(entry.state.actors).values())
    return {"form": shown, "entry": entry, "seen": Seen.of(entry), "listed": listed}


def conflict(entry: catalog.Entry, seen: Seen) -> dict[str, Any]:
    """What has happened to a flag since a page showed it."""
    missed = history.ids(entry.name).filter(pk__gt=seen.line)
    return {
        "rows": timeline.rows(missed[:MISSED_LINES], None),
        "earlier": max(0, missed.count() - MISSED_LINES),
    }


def _check(entry: catalog.Entry, typed: str) -> dict[str, Any]:
    typed = typed.strip()
    try:
        user = actors.only(typed, users.meant_by([typed]).get(typed, []))
        if typed and not user:
            clean_entry(typed)
        other = None if user else actors.find_object(typed)
    except ValueError as error:
        return {"typed": typed, "error": str(error)}
    on, why = entry.explain(user or other or typed.removeprefix(actors.BARE))
    return {"typed": typed, "user_id": user and str(user.pk), "other": other, "on": on, "why": why}
