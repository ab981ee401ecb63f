"""The list of jobs, and each job's page."""

from typing import Any

from django.contrib import admin, messages
from django.contrib.admin.helpers import ACTION_CHECKBOX_NAME
from django.core.exceptions import PermissionDenied
from django.core.signing import BadSignature
from django.db.models import QuerySet, Value
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect, QueryDict
from django.utils.html import format_html
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from porch_django.admin import base, cells, filters, search_box
from porch_django.admin.batches.batch_filter import BatchFilter
from porch_django.admin.jobs import job_actions
from porch_django.admin.jobs.job_actions import CANCEL, DISCARD, RETRY, RUN_NOW
from porch_django.admin.jobs.job_steps import JobSteps
from porch_django.models import Job, State
from porch_django.monitoring import explanations, search, wording
from porch_django.monitoring.diagnosis import all_jobs
from porch_django.monitoring.explanations import Explanation
from porch_django.queue.lifecycle import actions
from porch_django.queue.masking import Masked

_NAMED_BEFORE_DISCARDING = 10


class JobAdmin(base.ReadOnlyAdmin):
    actions = ["retry", "run_now", "cancel", "discard"]
    list_display = ["job", "status"]
    list_display_links = None
    list_filter = [
        filters.StuckFilter,
        filters.StateFilter,
        filters.QueueFilter,
        filters.KindFilter,
        BatchFilter,
        search_box.DepthFilter,
    ]
    search_fields = ["kind"]  # Shows the box. `get_search_results` does the work.
    search_help_text = _("Paste anything from a job's page. “#12” finds only that job.")

    def has_act_permission(self, request: HttpRequest) -> bool:
        return base.may(request, RETRY.permission)

    def has_discard_permission(self, request: HttpRequest) -> bool:
        return base.may(request, DISCARD.permission)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Job]:
        jobs = explanations.examined(all_jobs(), filters.diagnosis_of(request))
        return jobs.annotate(list_query=Value(self.get_preserved_filters(request)))

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[Job], search_term: str
    ) -> tuple[QuerySet[Job], bool]:
        if not (text := search_term.strip()):
            return queryset, False
        pk = search.job_id(text)
        if pk is not None and text.startswith("#"):
            return queryset.filter(pk=pk), False
        return search_box.matches(request, queryset, text, search.by_job_name(text)), False

    # Columns

    @admin.display(description=_("job"))
    def job(self, job: Any) -> str:
        explanation = Explanation.of(job)
        return format_html(
            '<a class="porch-name" href="{}">{}</a>{}<span class="porch-aside">{} · {}</span>',
            f"{self.url('job_change', job.pk)}?{job.list_query}".rstrip("?"),
            cells.breakable(explanation.name),
            cells.code(explanation.call),
            job.queue,
            format_html(gettext("enqueued {}"), cells.when(job.enqueued_at, explanation.now)),
        )

    @admin.display(description=_("status"))
    def status(self, job: Job) -> str:
        explanation = Explanation.of(job)
        return format_html(
            "{} {}{}{}",
            cells.status_badge(explanation),
            explanation.reason,
            cells.error_line(explanation.last_failure),
            format_html('<span class="porch-aside">{}</span>', explanation.advice),
        )

    # Actions

    @admin.action(description=_("Retry selected jobs"), permissions=["act"])
    def retry(self, request: HttpRequest, jobs: QuerySet[Job]) -> None:
        RETRY.perform(request, jobs, request.GET.urlencode())

    @admin.action(description=_("Run selected jobs now"), permissions=["act"])
    def run_now(self, request: HttpRequest, jobs: QuerySet[Job]) -> None:
        RUN_NOW.perform(request, jobs, request.GET.urlencode())

    @admin.action(description=_("Cancel selected running jobs"), permissions=["act"])
    def cancel(self, request: HttpRequest, jobs: QuerySet[Job]) -> None:
        CANCEL.perform(request, jobs, request.GET.urlencode())

    @admin.action(description=_("Discard selected jobs"), permissions=["discard"])
    def discard(self, request: HttpRequest, jobs: QuerySet[Job]) -> HttpResponse | None:
        if answer := request.POST.get("asked"):
            try:
                confirmed = job_actions.unsign_listing(answer)
            except BadSignature:
                messages.error(request, _("That question is out of date. Choose the jobs again."))
            else:
                DISCARD.perform(request, jobs, request.GET.urlencode(), confirmed)
            return None
        asked = actions.listing(jobs, DISCARD.states)
        if not (count := sum(map(len, asked.values()))):
            messages.warning(request, DISCARD.refusal)
            return None
        newest = jobs.filter(job_actions.newest(asked, _NAMED_BEFORE_DISCARDING))
        named = [Explanation.of(job) for job in newest.order_by("-pk")[:_NAMED_BEFORE_DISCARDING]]
        repeated = ("action", "select_across", ACTION_CHECKBOX_NAME)
        fields = [(name, value) for name in repeated for value in request.POST.getlist(name)]
        context = {
            "title": _("Are you sure?"),
            "original": DISCARD.label,
            "count": count,
            "named": [(one.name, cells.code(one.call)) for one in named],
            "more": count - len(named),
            "fields": [*fields, ("asked", job_actions.sign_listing(asked))],
        }
        return self.render(request, "discard", context)

    # One job

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        base.require(self.has_view_permission(request))
        diagnosis = filters.diagnosis_of(request)
        one = all_jobs().filter(pk=search.job_id(object_id) or 0)
        jobs = explanations.examined(one, diagnosis, cells.WHOLE_CHARS)
        kept_filters = QueryDict(request.GET.get("_changelist_filters", "")).urlencode()
        to_list = HttpResponseRedirect(f"{self.url('job_changelist')}?{kept_filters}".rstrip("?"))
        if request.method == "POST":
            return self._act(request, jobs) or to_list
        if (job := jobs.first()) is None:
            messages.info(request, _("That job is gone: it succeeded, or was discarded."))
            return to_list
        explanation, now = Explanation.of(job), diagnosis.now
        masked = Masked(job.kind, explanation.payload)
        runner = next((r for r in diagnosis.runners if r.pk == job.runner_id), None)
        context = {
            "title": explanation.name,
            "original": explanation.name,
            "job": job,
            "explanation": explanation,
            "badge": cells.status_badge(explanation),
            "offered": job_actions.offered(request, explanation),
            "arguments": cells.Arguments.of(masked, whole="whole" in request.GET),
            "meta": cells.meta(masked, job.meta),
            "deadline": job.state == State.WAITING
            and job.expires_at
            and cells.when(job.expires_at, now),
            "timeout": job.timeout_ms and wording.run_time(job.timeout_ms),
            "attempts": cells.attempts(masked.failures(job.errors), now),
            "mended": explanation.last_failure is None,
            "failed_attempts": explanations.failed_attempts(job),
            **JobSteps(self, request, diagnosis).context(explanation, masked),
            "enqueued": cells.when(job.enqueued_at, now),
            "started": job.started_at and cells.when(job.started_at, now),
            "runner": runner,
            "progress": runner and runner.progress_of(job),
            "heartbeat": runner and cells.when(min(runner.beat_at, now), now),
        }
        return self.render(request, "job", {**context, **(extra_context or {})})

    def _act(self, request: HttpRequest, jobs: QuerySet[Job]) -> HttpResponse | None:
        action = job_actions.BY_NAME.get(request.POST.get("action", ""))
        if action is None or not base.may(request, action.permission):
            raise PermissionDenied
        if action is DISCARD:
            return self.discard(request, jobs)
        action.perform(request, jobs)
        return None
