"""One page of a long list, found and counted without reading all of it."""

from typing import Any

from django.db.models import F, Q, QuerySet
from django.http import HttpRequest

from porch_django.admin import filters
from porch_django.queue import wording

COUNTED_ROWS = 10_000
WALKED_ROWS = 10_000


class Count(int):
    """Django's templates and messages show a list's length as this prints it."""

    def __str__(self) -> str:
        return wording.number(int(self))


class MoreThan(Count):
    partial = True

    def __str__(self) -> str:
        return f"{super().__str__()}+"


def page_of(
    request: HttpRequest, matching: QuerySet[Any], every: QuerySet[Any], part: slice, narrowed: bool
) -> tuple[Count, QuerySet[Any]]:
    """How many rows match, and the page's. Only those are read and annotated."""
    most = (part.stop // COUNTED_ROWS + 1) * COUNTED_ROWS
    ids = matching.order_by("-pk").values_list("pk", flat=True)
    page = list((_among_newest(ids, every) if narrowed else ids)[part])
    if narrowed and len(page) < part.stop - part.start:
        # Ordering by a sum makes planners read an index, and not walk the table.
        newest = list(ids.order_by((F("pk") + 0).desc())[: most + 1])
        page, found = newest[part], len(newest)
    else:
        found = ids.order_by()[: most + 1].count()
    if found <= most:
        count = Count(found)
    else:
        count = Count(ids.count()) if filters.wants_every_row(request) else MoreThan(most)
    return count, every.filter(pk__in=page).order_by("-pk")


def _among_newest(ids: QuerySet[Any], every: QuerySet[Any]) -> QuerySet[Any]:
    """Planners walk the table backwards in the hope of matching early. This bounds the walk."""
    floor = every.order_by("-pk").values_list("pk", flat=True)[WALKED_ROWS:].first()
    newest = Q(pk__gt=floor or 0)
    # Said twice, since SQLite prefers any other index to a mere range of ids.
    return ids.filter(newest, pk__in=every.filter(newest).values("pk"))
