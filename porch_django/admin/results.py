"""Kept results, to read only."""

from typing import Any

from django.contrib import admin, messages
from django.db.models import BigIntegerField, Q, QuerySet, Value
from django.db.models.functions import Left
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils.html import format_html
from django.utils.translation import gettext_lazy as _

from porch_django.admin import base, cells, filters, search_box
from porch_django.db import dialects
from porch_django.models import KeptResult
from porch_django.monitoring import explanations, search, wording
from porch_django.queue import masking
from porch_django.queue.codec import payloads
from porch_django.queue.masking import Masked


class ResultAdmin(base.ReadOnlyAdmin):
    actions = None
    list_display = ["job", "outcome"]
    list_display_links = None
    list_filter = ["status", filters.QueueFilter, filters.KindFilter, search_box.DepthFilter]
    search_fields = ["kind"]  # Shows the box. `get_search_results` does the work.
    search_help_text = _("By result id, kind, arguments or error.")

    def get_queryset(self, request: HttpRequest) -> QuerySet[KeptResult]:
        db = dialects.current()
        results = KeptResult.objects.using(db.alias).defer("payload", "value")
        return results.annotate(
            payload_head=Left("payload", explanations.HEAD_CHARS),
            value_head=Left("value", explanations.HEAD_CHARS),
            seen_at=Value(db.now(), BigIntegerField()),
        )

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[KeptResult], search_term: str
    ) -> tuple[QuerySet[KeptResult], bool]:
        if not (text := search_term.strip()):
            return queryset, False
        if (exact := queryset.filter(result_id=text)).exists():
            return exact, False
        return search_box.matches(request, queryset, text, Q()), False

    @admin.display(description=_("job"))
    def job(self, result: Any) -> str:
        return format_html(
            '<a class="porch-name" href="{}">{}</a>{}<span class="porch-aside">{}</span>',
            self.url("keptresult_change", result.pk),
            cells.breakable(wording.name_of(result.kind)),
            cells.code(wording.call(Masked(result.kind, result.payload_head))),
            result.queue,
        )

    @admin.display(description=_("outcome"))
    def outcome(self, result: Any) -> str:
        if result.status == "failed":
            detail = cells.error_line(explanations.last_failure(result, result.payload_head))
        elif result.status == "discarded":
            detail = format_html('<span class="porch-aside">{}</span>', result.note or "")
        else:
            text = result.note or _returned(result.value_head)
            job = explanations.masked_in_full(result, result.payload_head) if text else None
            detail = cells.code(wording.shortened(job.scrub(text), 100)) if job else ""
        finished = cells.when(result.finished_at, result.seen_at)
        return format_html("{} {}{}", _badge(result), finished, detail)

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        base.require(self.has_view_permission(request) and request.method != "POST")
        db = dialects.current()
        result = KeptResult.objects.using(db.alias).filter(pk=search.job_id(object_id) or 0).first()
        if result is None:
            messages.info(request, _("That result is no longer kept."))
            return HttpResponseRedirect(self.url("keptresult_changelist"))
        now, name = db.now(), wording.name_of(result.kind)
        job = Masked(result.kind, result.payload)
        returned = job.scrub(_returned(result.value, indent=2))
        # A discard can come long after the last run.
        started = None if result.status == "discarded" else result.started_at
        context = {
            "title": name,
            "original": name,
            "result": result,
            "badge": _badge(result),
            "value": wording.shortened(returned, cells.VALUE_CHARS),
            "note": job.scrub(result.note or ""),
            "arguments": cells.Arguments.of(job),
            "meta": cells.meta(job, result.meta),
            "attempts": cells.attempts(job.failures(result.errors), now),
            "enqueued": cells.when(result.enqueued_at, now),
            "finished": cells.when(result.finished_at, now),
            "took": started and wording.run_time(result.finished_at - started),
        }
        return self.render(request, "result", {**context, **(extra_context or {})})


def _badge(result: KeptResult) -> str:
    tone = {"failed": "bad", "discarded": "paused"}.get(result.status, "good")
    return cells.badge(result.get_status_display().capitalize(), tone)


def _returned(stored: str | None, indent: int | None = None) -> str:
    try:
        value = payloads.decode_value(stored) if stored else None
        return "" if value is None else wording.value(masking.masked(value), indent)
    except (ValueError, RecursionError):
        return masking.masked_text(stored or "")
