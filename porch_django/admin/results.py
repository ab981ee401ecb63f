"""Kept results, to read only."""

from typing import Any

from django.contrib import admin, messages
from django.db.models import BigIntegerField, Exists, OuterRef, Q, QuerySet, Subquery, Value
from django.db.models.functions import Left
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils.html import format_html
from django.utils.translation import gettext_lazy as _

from porch_django.admin import base, cells, filters, search_box
from porch_django.db import dialects
from porch_django.models import Job, KeptResult, State
from porch_django.monitoring import explanations, previews, search, wording
from porch_django.queue.masking import Masked


class ResultAdmin(base.ReadOnlyAdmin):
    actions = None
    list_display = ["job", "outcome"]
    list_display_links = None
    list_filter = ["status", filters.QueueFilter, filters.KindFilter, search_box.DepthFilter]
    search_fields = ["kind"]  # Shows the box. `get_search_results` does the work.
    search_help_text = _("Paste anything from a result's page.")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        db = dialects.current()
        results = KeptResult.objects.using(db.alias).defer("payload", "value")
        listed = results.annotate(
            payload_head=Left("payload", previews.HEAD_CHARS),
            value_head=Left("value", previews.HEAD_CHARS),
            seen_at=Value(db.now(), BigIntegerField()),
        )
        return _with_jobs(listed)

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[KeptResult], search_term: str
    ) -> tuple[QuerySet[KeptResult], bool]:
        if not (text := search_term.strip()):
            return queryset, False
        if (exact := queryset.filter(search.by_result_id(text))).exists():
            return exact, False
        return search_box.matches(request, queryset, text, Q()), False

    @admin.display(description=_("job"))
    def job(self, result: Any) -> str:
        return format_html(
            '<a class="porch-name" href="{}">{}</a>{}<span class="porch-aside">{}</span>',
            self.url("keptresult_change", result.pk),
            cells.breakable(wording.name_of(result.kind)),
            cells.code(previews.call(result.kind, result.payload_head)),
            result.queue,
        )

    @admin.display(description=_("outcome"))
    def outcome(self, result: Any) -> str:
        if result.status == "failed":
            detail = cells.error_line(explanations.last_failure(result, result.payload_head))
        elif result.status == "discarded":
            detail = format_html('<span class="porch-aside">{}</span>', result.note or "")
        else:
            text = result.note or previews.returned(result.value_head or "null")
            job = explanations.masked_in_full(result, result.payload_head)
            detail = cells.code(wording.shortened(job.scrub(text), 100)) if job else ""
        finished = cells.when(result.finished_at, result.seen_at)
        return format_html("{} {}{}", _badge(result), finished, detail)

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        base.require(self.has_view_permission(request) and request.method != "POST")
        db = dialects.current()
        results = _with_jobs(KeptResult.objects.using(db.alias))
        result = results.filter(pk=search.job_id(object_id) or 0).first()
        if result is None:
            messages.info(request, _("That result is no longer kept."))
            return HttpResponseRedirect(self.url("keptresult_changelist"))
        now, name = db.now(), wording.name_of(result.kind)
        job = Masked(result.kind, result.payload)
        returned = job.scrub(wording.returned(result.value or "null", indent=2))
        succeeded, sees_jobs = (
            result.status == "succeeded",
            base.may(request, "view_job", "change_job"),
        )
        # A discard can come long after the last run.
        started = None if result.status == "discarded" else result.started_at
        context = {
            "title": name,
            "original": name,
            "result": result,
            "badge": _badge(result),
            "value": succeeded and wording.shortened(returned, cells.WHOLE_CHARS),
            "note": job.scrub(result.note or ""),
            "arguments": cells.Arguments.of(job, whole="whole" in request.GET),
            "meta": cells.meta(job, result.meta),
            "attempts": cells.attempts(job.failures(result.errors), now),
            "mended": succeeded,
            "failed_attempts": explanations.failed_attempts(result),
            "job_url": sees_jobs and result.job_id and self.url("job_change", result.job_id),
            "enqueued": cells.when(result.enqueued_at, now),
            "finished": cells.when(result.finished_at, now),
            "took": started and wording.run_time(result.finished_at - started),
        }
        return self.render(request, "result", {**context, **(extra_context or {})})


def _with_jobs(results: QuerySet[KeptResult]) -> QuerySet[Any]:
    """A failed job keeps its row, and its result stays as it is while a retry waits or runs."""
    job = Job.objects.filter(result_id=OuterRef("result_id"))
    return results.annotate(
        job_id=Subquery(job.values("pk")[:1]), retried=Exists(job.exclude(state=State.FAILED))
    )


def _badge(result: Any) -> str:
    if result.retried:
        return cells.badge(_("Failed, and retried"), "running")
    tone = {"failed": "bad", "discarded": "paused"}.get(result.status, "good")
    return cells.badge(result.get_status_display().capitalize(), tone)
