"""The part of a job's page about its steps and batches."""

from typing import Any

from django.core.paginator import Paginator
from django.http import HttpRequest
from django.utils.html import format_html
from django.utils.translation import gettext as _

from porch_django.admin import base, cells
from porch_django.db import dialects
from porch_django.models import Batch
from porch_django.models.step import StepType
from porch_django.monitoring import explanations, search, steps
from porch_django.monitoring.diagnosis import Diagnosis
from porch_django.monitoring.explanations import Explanation
from porch_django.queue.masking import Masked

STEPS_A_PAGE = 100


class JobSteps:
    def __init__(self, admin: base.PorchAdmin, request: HttpRequest, diagnosis: Diagnosis) -> None:
        self._admin, self._request, self._diagnosis = admin, request, diagnosis

    def context(self, explanation: Explanation, masked: Masked) -> dict[str, Any]:
        job, awaited = explanation.job, explanation.wait and explanation.wait.batch_id
        page = self._page(job.pk) if job.has_steps else []
        shown = [steps.Shown.of(step, masked) for step in page]
        named = {job.batch_id, job.callback_of, awaited, *(step.batch_id for step in shown)}
        links = self._links({one for one in named if one}, masked)
        return {
            "steps_page": page,
            "steps": [self._row(step, links) for step in shown],
            "member_of": links.get(job.batch_id),
            "callback_of": links.get(job.callback_of),
            "awaited": links.get(awaited),
            "holdups": self._holdups(awaited) if awaited else [],
        }

    def _page(self, job_id: int) -> Any:
        """The latest steps unless the address says otherwise. `?step=` asks for one, whole."""
        rows = steps.stored(job_id)
        if pk := search.job_id(self._request.GET.get("step", "")):
            rows = steps.stored(job_id, cells.WHOLE_CHARS).filter(pk=pk)
        paginator = Paginator(rows, STEPS_A_PAGE)
        return paginator.get_page(self._request.GET.get("steps", paginator.num_pages))

    def _row(self, step: steps.Shown, links: dict[Any, str]) -> dict[str, object]:
        now, remark = self._diagnosis.now, step.remark
        if step.batch_id:
            remark = links.get(step.batch_id, _("The batch is no longer kept."))
        elif step.until:
            ends = _("It ends {}.") if step.until > now else _("It ended {}.")
            remark = format_html(ends, cells.when(step.until, now))
        return {
            "shown": step,
            "type": dict(StepType.choices).get(step.type, step.type),
            "badge": cells.badge(*((_("Done"), "good") if step.done else (_("Begun"), "running"))),
            "remark": remark,
            "when": cells.when(step.stored_at, now),
        }

    def _links(self, batch_ids: set[str], masked: Masked) -> dict[Any, str]:
        """To each batch's page or, for a user who may not see that, to its members."""
        site = self._admin.admin_site
        has_page = site.is_registered(Batch) and base.may(
            self._request, "view_batch", "change_batch"
        )
        batches = Batch.objects.using(dialects.alias()).filter(pk__in=batch_ids)
        return {
            pk: format_html(
                '<a href="{}">{}</a>',
                self._admin.url("batch_change", pk) if has_page else self._members(pk),
                masked.scrub(name) or pk,
            )
            for pk, name in batches.values_list("pk", "name")
        }

    def _members(self, batch_id: str, **filters: str) -> str:
        return self._admin.url("job_changelist", batch=batch_id, **filters)

    def _holdups(self, batch_id: str) -> list[dict[str, object]]:
        found: list[dict[str, object]] = []
        for one, jobs in steps.holdups(batch_id, self._diagnosis):
            rows = explanations.examined(jobs, self._diagnosis).order_by("-pk")
            members = list(map(Explanation.of, rows))
            stuck = {"stuck": "yes"} if any(member.stuck for member in members) else {}
            listed = [
                (self._admin.url("job_change", member.job.pk), cells.status_badge(member), member)
                for member in members
            ]
            found.append({"members": listed, "url": self._members(one, **stuck)})
        return found
