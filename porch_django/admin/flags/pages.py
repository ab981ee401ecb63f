"""What the flags' own pages show."""

from datetime import UTC, datetime, timedelta
from typing import Any

from django.core.paginator import Paginator
from django.http import Http404, QueryDict

from porch_django.admin.flags import actors
from porch_django.flags import catalog, history
from porch_django.models.flag_change import FlagChange
from porch_django.support import clock
from porch_django.values.flag_actor import clean_entry

PER_PAGE = 100
_MINUTE = timedelta(minutes=1)


def listing(query: QueryDict) -> dict[str, Any]:
    search = query.get("q", "").strip()
    found = [
        entry
        for entry in catalog.entries()
        if all(
            word in f"{entry.name} {entry.description}".lower() for word in search.lower().split()
        )
    ]
    page = Paginator(found, PER_PAGE).get_page(query.get("page"))
    latest = history.latest([entry.name for entry in page])
    rows = [{"entry": entry, **_author_and_time(latest.get(entry.name))} for entry in page]
    return {"search": search, "page": page, "rows": rows}


def detail(entry: catalog.Entry, query: QueryDict) -> dict[str, Any]:
    ids = history.entries().filter(name=entry.name).values_list("pk", flat=True)
    page = Paginator(ids, PER_PAGE).get_page(query.get("page"))
    if not (entry.row or entry.declared or page):
        raise Http404(f"There is no flag {entry.name!r}.")
    now = entry.row.state if entry.row else None
    rows = [
        {
            "id": change.pk,
            "sides": [
                {
                    "name": side,
                    "state": state,
                    "summary": catalog.summarize(state),
                    "restorable": state not in (None, now),
                }
                for side, state in [("before", change.state_before), ("after", change.state_after)]
            ],
            **_author_and_time(change),
        }
        for change in history.in_full(page)
    ]
    check = _check(entry, query["actor"]) if "actor" in query else None  # type: ignore[arg-type]
    return {"entry": entry, "page": page, "rows": rows, "check": check}


def _author_and_time(change: FlagChange | None) -> dict[str, Any]:
    if change is None:
        return {}
    at = clock.to_datetime(change.changed_at)
    return {"at": at, "by": change.changed_by, "recent": datetime.now(UTC) - at < _MINUTE}


def _check(entry: catalog.Entry, typed: str) -> dict[str, Any]:
    typed = typed.strip()
    user = actors.find_user(typed)
    try:
        if typed and not user:
            clean_entry(typed)
        other = None if user else actors.find_object(typed)
    except ValueError as error:
        return {"typed": typed, "error": str(error)}
    on, why = entry.explain(user or other or typed)
    return {"typed": typed, "user_id": user and str(user.pk), "other": other, "on": on, "why": why}
