"""The list of cron schedules."""

from typing import Any

from django.contrib import messages
from django.db.models import OuterRef, Subquery
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils.translation import gettext_lazy as _

from porch_django.admin import base, cells
from porch_django.db import dialects
from porch_django.models import Job, Schedule, State
from porch_django.monitoring import wording
from porch_django.queue.schedules import actions, declarations

_MISSED_AFTER_MS = 60_000


class ScheduleAdmin(base.SinglePageAdmin):
    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        base.require(self.has_view_permission(request))
        if request.method == "POST":
            self._run_now(request, request.POST.get("run_now", ""))
            return HttpResponseRedirect(request.get_full_path())
        db, declared = dialects.current(), declarations.declared()
        now = db.now()
        last_job = Job.objects.filter(pk=OuterRef("last_job_id"), kind=OuterRef("kind"))
        stored = Schedule.objects.using(db.alias).annotate(state=Subquery(last_job.values("state")))
        # A schedule has no row until a runner has started with it.
        rows: dict[str, dict[str, object]] = {kind: {} for kind in declared}
        for schedule in stored:
            rows[schedule.kind] = {
                "cron": schedule.cron,
                "tz": schedule.tz,
                "last": schedule.last_at and cells.when(schedule.last_at, now),
                "next": cells.when(schedule.next_at, now),
                "missed": now - schedule.next_at > _MISSED_AFTER_MS,
                "fault": schedule.fault,
                "state": schedule.state and State(schedule.state),
                "job_url": self.url("job_change", schedule.last_job_id or 0),
            }
        context = {
            "title": _("Schedules"),
            "may_run": base.may(request, "change_schedule"),
            "schedules": [
                {"kind": kind, "name": wording.name_of(kind), "declared": kind in declared, **row}
                for kind, row in sorted(rows.items())
            ],
        }
        return self.render(request, "schedules", {**context, **(extra_context or {})})

    def _run_now(self, request: HttpRequest, kind: str) -> None:
        base.require(base.may(request, "change_schedule"))
        if kind not in declarations.declared() or not (ref := actions.run_now("", kind)):
            messages.error(request, f"No handler in this code has the schedule {kind!r}.")
            return
        done = _("Enqueued %(kind)s as job #%(id)d.") % {"kind": kind, "id": ref.id}
        base.log(request, Schedule, kind, done)
        messages.success(request, done)
