"""The list of batches, and each batch's page."""

from typing import Any

from django.contrib import messages
from django.contrib.admin.models import CHANGE, DELETION
from django.core.paginator import Paginator
from django.db.models import Q, QuerySet
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from porch_django.admin import base, cells, filters
from porch_django.admin.batches.summaries import Summary
from porch_django.db import dialects
from porch_django.models import Batch, BatchState, Job, State
from porch_django.monitoring import explanations, wording
from porch_django.monitoring.diagnosis import all_jobs
from porch_django.monitoring.explanations import Explanation
from porch_django.queue.batches import handle, members

_MEMBERS_SHOWN = 10  # Of each state.


class BatchAdmin(base.ReadOnlyAdmin):
    def get_queryset(self, request: HttpRequest) -> QuerySet[Batch]:
        return Batch.objects.using(dialects.alias())

    def get_object(self, request: HttpRequest, object_id: str, from_field: Any = None) -> Any:
        known = handle.Batch.get(object_id)
        return known and self.get_queryset(request).filter(pk=known.id).first()

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        base.require(self.has_view_permission(request) and request.method != "POST")
        search, state = request.GET.get("q", "").strip(), request.GET.get("state", "").lower()
        batches = self.get_queryset(request).defer("on_success", "on_failure")
        if "\0" in search + state:  # PostgreSQL refuses a NUL.
            batches = batches.none()
        if search:
            by_id = handle.Batch.get(search)
            batches = batches.filter(Q(pk=by_id.id) if by_id else Q(name__icontains=search))
        if state:
            batches = batches.filter(state=state)
        paginator = Paginator(batches.order_by("-created_at", "pk"), self.list_per_page)
        page = paginator.get_page(request.GET.get("page"))
        context = {
            "title": _("Batches"),
            "search": search,
            "state": state,
            "states": BatchState.choices,
            "page": page,
            "summaries": Summary.of(list(page)),
        }
        return self._render_live(request, "list", {**context, **(extra_context or {})})

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        base.require(self.has_view_permission(request))
        batch = self.get_object(request, object_id)
        if not (summary := batch and next(iter(Summary.of([batch])), None)):
            if _is_refresh(request):
                raise Http404
            messages.info(request, _("That batch is no longer kept."))
            return HttpResponseRedirect(self.url("batch_changelist"))
        if request.method == "POST":
            act = self._discard if request.POST.get("action") == "discard" else self._retry
            return act(request, summary) or HttpResponseRedirect(self.url("batch_change", batch.pk))
        # A job's arguments and errors are only for those who may see jobs.
        sees_jobs = base.may(request, "view_job", "change_job")
        related = all_jobs().filter(pk__in=[pk for *_, pk in summary.related_jobs if pk])
        context = {
            "title": batch.name,
            "original": batch.name,
            "summary": summary,
            "may_retry": base.may(request, "change_batch"),
            "may_discard": base.may(request, "delete_batch"),
            "sees_jobs": sees_jobs,
            "unfinished": set(related.values_list("pk", flat=True)),
            "members": self._some_members(request, summary) if sees_jobs else [],
        }
        return self._render_live(request, "detail", {**context, **(extra_context or {})})

    def _render_live(self, request: HttpRequest, name: str, context: Any) -> HttpResponse:
        # A refresh gets only the live part: a whole page would use up another tab's messages.
        return self.render(request, f"batch/{name}{'_live' * _is_refresh(request)}", context)

    def _some_members(self, request: HttpRequest, summary: Summary) -> list[dict[str, object]]:
        rows: list[Job] = []
        for state in (State.FAILED, State.RUNNING, State.WAITING):
            # Asked for no order, a database reads only these from the batch's index.
            some = members.of(summary.batch.pk).filter(state=state).values_list("pk", flat=True)
            jobs = all_jobs().filter(pk__in=list(some[:_MEMBERS_SHOWN]), state=state)
            rows += explanations.examined(jobs, filters.diagnosis_of(request)).order_by("pk")
        return [
            {
                "job": one,
                "badge": cells.status_badge(one),
                "arguments": cells.code(one.call),
                "error": cells.error_line(one.last_failure),
            }
            for one in map(Explanation.of, rows)
        ]

    def _retry(self, request: HttpRequest, summary: Summary) -> HttpResponse | None:
        base.require(request.POST.get("action") == "retry" and base.may(request, "change_batch"))
        if count := members.retry_failed(summary.batch.pk):
            text = ngettext("Retried %s failed member.", "Retried %s failed members.", count)
            _announce(request, summary.batch, text % wording.number(count), CHANGE)
        else:
            messages.warning(request, _("Nothing changed. The batch has no failed member."))
        return None

    def _discard(self, request: HttpRequest, summary: Summary) -> HttpResponse | None:
        base.require(base.may(request, "delete_batch"))
        if summary.is_open and not request.POST.get("asked"):
            context = {"title": _("Are you sure?"), "original": summary.batch.name}
            return self.render(request, "batch/discard", {**context, "summary": summary})
        if members.discard(summary.batch.pk):
            _announce(request, summary.batch, _("Discarded the batch."), DELETION)
        else:
            messages.warning(
                request, _("Nothing changed. The batch has succeeded, or was discarded already.")
            )
        return None


def _is_refresh(request: HttpRequest) -> bool:
    return "Porch-Refresh" in request.headers


def _announce(request: HttpRequest, batch: Batch, text: str, flag: int) -> None:
    messages.success(request, text)
    base.log(request, Batch, batch.name, text, pk=batch.pk, flag=flag)
