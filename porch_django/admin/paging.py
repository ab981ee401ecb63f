"""One page of a long list, found and counted without reading all of it."""

from typing import Any

from django.core.paginator import Paginator
from django.db.models import F, Q, QuerySet
from django.http import HttpRequest

from porch_django.admin import filters
from porch_django.monitoring import wording

COUNTED_ROWS = 10_000
WALKED_ROWS = 10_000
_LINKS_AHEAD = 3


class Count(int):
    """Django's templates and messages show a list's length as this prints it."""

    partial = False

    def __str__(self) -> str:
        return wording.number(int(self))


class MoreThan(Count):
    partial = True

    def __str__(self) -> str:
        return f"{super().__str__()}+"


class Pages(Paginator):  # type: ignore[type-arg]
    def __init__(self, count: Count, size: int) -> None:
        super().__init__(range(count), size)
        self.count = self._count = count

    def get_elided_page_range(self, number: Any = 1, **options: Any) -> Any:
        """Where the count stops short, no link may pass for the last page."""
        links = [*super().get_elided_page_range(number, **options)]
        if not self._count.partial:
            return links
        return [*links[: links.index(number) + _LINKS_AHEAD + 1], self.ELLIPSIS]


def page_of(
    request: HttpRequest, matching: QuerySet[Any], every: QuerySet[Any], part: slice, narrowed: bool
) -> tuple[Pages, QuerySet[Any]]:
    """The pages of all that match, and this one's rows. Only those are read and annotated."""
    most = (part.stop // COUNTED_ROWS + 1) * COUNTED_ROWS
    ids = matching.order_by("-pk").values_list("pk", flat=True)
    page = list((_among_newest(ids, every) if narrowed else ids)[part])
    if narrowed and len(page) < part.stop - part.start:
        # Ordering by a sum makes planners read an index, and not walk the table.
        newest = list(ids.order_by((F("pk") + 0).desc())[: most + 1])
        page, found = newest[part], len(newest)
    elif page and not narrowed:
        found = part.start + len(page) + ids.filter(pk__lt=page[-1])[: most + 1 - part.stop].count()
    else:
        found = ids.order_by()[: most + 1].count()
    if found <= most:
        count = Count(found)
    else:
        count = Count(ids.count()) if filters.wants_full_count(request) else MoreThan(most)
    return Pages(count, part.stop - part.start), every.filter(pk__in=page).order_by("-pk")


def _among_newest(ids: QuerySet[Any], every: QuerySet[Any]) -> QuerySet[Any]:
    """Planners walk the table backwards in the hope of matching early. This bounds the walk."""
    floor = every.order_by("-pk").values_list("pk", flat=True)[WALKED_ROWS:].first()
    newest = Q(pk__gt=floor or 0)
    # Said twice, since SQLite prefers any other index to a mere range of ids.
    return ids.filter(newest, pk__in=every.filter(newest).values("pk"))
