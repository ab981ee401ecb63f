"""The lists' search box: how many rows it reads, and how a page learns that it stopped short."""

from itertools import islice
from typing import Any

from django.contrib import admin, messages
from django.db.models import F, Q, QuerySet
from django.http import HttpRequest

from porch_django.db.expressions import id_in
from porch_django.monitoring import search, wording

SEARCHED_ROWS = 20_000
MOST_FOUND = 5000  # Each match is checked in Python, and 10,000 take over a second.
MOST_FOUND_IN_ALL = 50_000  # With `?depth=all`. Their ids go into each query about them.


class DepthFilter(admin.SimpleListFilter):
    """Makes the admin accept `?depth=all`, which searches every row. It shows no choices."""

    title = parameter_name = "depth"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return []

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset


def matches(request: HttpRequest, rows: QuerySet[Any], text: str, exact: Q) -> QuerySet[Any]:
    """Rows that hold the text, or match `exact`. No index helps, so the newest come first."""
    try:
        wanted = search.Search(text)
    except ValueError as error:
        messages.error(request, str(error))
        return rows.none()
    within, most = rows, MOST_FOUND_IN_ALL
    if request.GET.get(DepthFilter.parameter_name) != "all":
        most = MOST_FOUND
        # With filters, ordering by a sum keeps the planner in the index.
        key = F("pk") if request.GET.keys() <= {"q", "p"} else F("pk") + 0
        older = rows.order_by(key.desc()).values_list("pk", flat=True)[SEARCHED_ROWS:][:1]
        for pk in older:
            within = rows.filter(pk__gt=pk)
            vars(request)["porch_searched_rows"] = wording.number(SEARCHED_ROWS)
    ids = list(islice(wanted.ids(within), most + 1))
    # Not for "Select all": the jobs that the page showed may have gone, and these be others.
    if not ids and wanted.names_arguments and request.POST.get("select_across", "0") == "0":
        ids = list(islice(search.Search(text, mentions=True).ids(within), most + 1))
        vars(request)["porch_only_mentions"] = bool(ids)
    if len(ids) > most:
        vars(request)["porch_most_found"] = wording.number(most)
    # The narrowing stays, for an action to see under lock that a job's text is still there.
    return rows.filter(exact | (id_in(ids[:most]) & wanted.narrowing(rows)))
