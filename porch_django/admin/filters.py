"""Filters for the lists. None reads the whole table to offer its choices."""

from typing import Any

from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from porch_django.db import dialects
from porch_django.monitoring import search, wording
from porch_django.monitoring.diagnosis import STUCK, Diagnosis, Status, in_queues
from porch_django.monitoring.explanations import LABELS
from porch_django.queue.definitions import registry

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
        return queryset.filter(self.matching(name, queryset.model.objects.using(queryset.db)))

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
