"""Filters for the lists. None reads the whole table to offer its choices."""

from itertools import islice
from typing import Any

from django.contrib import admin, messages
from django.db.models import F, Q, QuerySet
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from porch_django.db import dialects
from porch_django.db.expressions import id_in
from porch_django.models import Job
from porch_django.monitoring import search, wording
from porch_django.monitoring.diagnosis import STUCK, Diagnosis, Status, in_queues
from porch_django.monitoring.explanations import LABELS
from porch_django.queue.definitions import registry

SEARCHED_ROWS = 20_000
MOST_FOUND = 50_000  # Their ids go into each query about them.
_SAMPLED_ROWS = 2000

Choices = list[tuple[str, Any]]


def diagnosis_of(request: HttpRequest) -> Diagnosis:
    """One for the request, so that a page's filters and rows agree."""
    if "porch_diagnosis" not in vars(request):
        vars(request)["porch_diagnosis"] = Diagnosis.take()
    diagnosis: Diagnosis = vars(request)["porch_diagnosis"]
    return diagnosis


class StuckFilter(admin.SimpleListFilter):
    title = _("stuck cause")
    parameter_name = "stuck"

    def lookups(self, request: HttpRequest, model_admin: Any) -> Choices:
        return [("yes", _("Stuck, for any cause")), *((s.value, LABELS[s]) for s in STUCK)]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        if not (value := (self.value() or "").strip().lower()):
            return queryset
        if value == "yes":
            return queryset.filter(diagnosis_of(request).is_stuck())
        if value in STUCK:
            return queryset.filter(diagnosis_of(request).conditions()[Status(value)])
        return queryset.none()


class StateFilter(admin.SimpleListFilter):
    title = _("state")
    parameter_name = "state"

    def lookups(self, request: HttpRequest, model_admin: Any) -> Choices:
        return [
            ("waiting", _("Waiting, for any reason")),
            ("due", LABELS[Status.DUE]),
            ("scheduled", LABELS[Status.SCHEDULED]),
            ("held", LABELS[Status.HELD]),
            ("running", LABELS[Status.RUNNING]),
            ("failed", LABELS[Status.FAILED]),
        ]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        if not (value := (self.value() or "").strip().lower()):
            return queryset
        stage = diagnosis_of(request).stages().get(value)
        return queryset.filter(stage) if stage else queryset.none()


class _NameFilter(admin.SimpleListFilter):
    """Offers the names that this code knows and those of the newest rows. Any other works too."""

    parameter_name: str

    def known(self) -> set[str]:
        raise NotImplementedError

    def lookups(self, request: HttpRequest, model_admin: Any) -> Choices:
        newest = model_admin.model.objects.using(dialects.alias()).order_by("-pk")
        found = {*newest.values_list(self.parameter_name, flat=True)[:_SAMPLED_ROWS], *self.known()}
        # Django drops a filter that has no choices, and would then list every row.
        named = (n for n in {*found, self.value()} if n is not None)
        return sorted(((n, wording.name_of(n) or "“”") for n in named), key=lambda c: c[1].lower())

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        if (typed := self.value()) is None:
            return queryset
        name = typed.strip() or typed  # Plain SQL can store a blank name.
        if not name.isprintable():  # PostgreSQL refuses a NUL.
            return queryset.none()
        named = self.matching(name, queryset.model.objects.using(queryset.db))
        if queryset.model is Job:
            staged = request.GET.keys() & {StateFilter.parameter_name, StuckFilter.parameter_name}
            named = dialects.current().by_name(named, alone=not staged)
        return queryset.filter(named)

    def matching(self, name: str, rows: QuerySet[Any]) -> Q:
        raise NotImplementedError


class QueueFilter(_NameFilter):
    title = _("queue")
    parameter_name = "queue"

    def known(self) -> set[str]:
        return {definition.options.queue for definition in registry.known().values()}

    def matching(self, name: str, rows: QuerySet[Any]) -> Q:
        return in_queues([name])


class KindFilter(_NameFilter):
    title = _("kind")
    parameter_name = "kind"

    def known(self) -> set[str]:
        return {definition.kind for definition in registry.known().values()}

    def matching(self, name: str, rows: QuerySet[Any]) -> Q:
        return search.of_kind(name, rows)


class DepthFilter(admin.SimpleListFilter):
    """Only claims its parameter, for the functions below. Pages link to it when it matters."""

    title = parameter_name = "depth"

    def lookups(self, request: HttpRequest, model_admin: Any) -> Choices:
        return []

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset


def wants_full_count(request: HttpRequest) -> bool:
    """Not the same wish as a search of every row, which changes what an action takes."""
    return request.GET.get(DepthFilter.parameter_name) in ("count", "all")


def searched(request: HttpRequest, rows: QuerySet[Any], text: str, exact: Q) -> QuerySet[Any]:
    """Rows that hold the text, or match `exact`. No index helps, so the newest come first."""
    try:
        wanted = search.Search(text)
    except ValueError as error:
        messages.error(request, str(error))
        return rows.none()
    within = rows
    if request.GET.get(DepthFilter.parameter_name) != "all":
        # With filters, ordering by a sum keeps the planner in the index.
        key = F("pk") if request.GET.keys() <= {"q", "p"} else F("pk") + 0
        older = rows.order_by(key.desc()).values_list("pk", flat=True)[SEARCHED_ROWS:][:1]
        for pk in older:
            within = rows.filter(pk__gt=pk)
            vars(request)["porch_searched_rows"] = wording.number(SEARCHED_ROWS)
    ids = list(islice(wanted.ids(within), MOST_FOUND + 1))
    if len(ids) > MOST_FOUND:
        vars(request)["porch_most_found"] = wording.number(MOST_FOUND)
    # The narrowing stays, for an action to see under lock that a job's text is still there.
    return rows.filter(exact | (id_in(ids[:MOST_FOUND]) & wanted.narrowing()))
