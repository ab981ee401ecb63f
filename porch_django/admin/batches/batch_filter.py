from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from porch_django.queue.batches.handle import Batch


class BatchFilter(admin.SimpleListFilter):
    """Narrows the list of jobs to a batch's members. It shows only once a link has chosen one."""

    title = _("batch")
    parameter_name = "batch"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        value = self.value()
        return [] if value is None else [(value, f"{value.strip()[:8]}…")]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        batch = Batch.get(self.value())
        return queryset.filter(batch_id=batch.id) if batch else queryset.none()
