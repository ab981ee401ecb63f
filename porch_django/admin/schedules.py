"""The list of schedules, with Pause, Resume and Run now."""

from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils.html import format_html
from django.utils.text import capfirst
from django.utils.translation import gettext_lazy as _

from porch_django.admin import base, cells
from porch_django.models import Schedule, State
from porch_django.monitoring import previews, schedule_list, wording
from porch_django.monitoring.diagnosis import Diagnosis
from porch_django.monitoring.schedules import is_unknown_unstored
from porch_django.queue.masking import Masked
from porch_django.queue.schedules import actions, reading
from porch_django.queue.schedules.declarations import declared

_UNITS = ((86_400_000, _("%s d")), (3_600_000, _("%s h")), (60_000, _("%s min")))


class ScheduleAdmin(base.SinglePageAdmin):
    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        base.require(self.has_view_permission(request))
        if request.method == "POST":
            return self._act(request)
        diagnosis, in_code = Diagnosis.take(), declared()
        search = request.GET.get("q", "").replace("\0", "").strip()[:190]
        show = next((one for one in schedule_list.FILTERS if one == request.GET.get("show")), "")
        stored = schedule_list.stored(diagnosis, search, show)
        page = Paginator(stored, self.list_per_page).get_page(request.GET.get("page"))
        unstored = schedule_list.unstored(diagnosis, search, show) if page.number == 1 else []
        context = {
            "title": _("Schedules"),
            "may_change": base.may(request, "change_schedule"),
            "search": search,
            "show": show,
            "page": page,
            "schedules": [
                self._row(request, one, diagnosis, one.name in in_code)
                for one in (*unstored, *page)
            ],
        }
        return self.render(request, "schedules", {**context, **(extra_context or {})})

    def _row(
        self, request: HttpRequest, schedule: Any, diagnosis: Diagnosis, in_code: bool
    ) -> dict[str, object]:
        head = getattr(schedule, "payload_head", None)
        payload = reading.declared_payload(schedule.name) if head is None else head
        job = Masked(schedule.kind, payload)
        return {
            "stored": schedule,
            "name": wording.name_of(schedule.name),
            "kind": schedule.kind != schedule.name and wording.name_of(schedule.kind),
            "arguments": cells.code(previews.call(schedule.kind, payload)),
            "tenant": schedule_list.tenant(schedule.meta),
            "every": schedule.every_ms and _interval(schedule.every_ms),
            "current": in_code or head is not None,
            "last": schedule.last_at and cells.when(schedule.last_at, diagnosis.now),
            "ending": self._ending(request, schedule, job) if schedule.last_job_id else "",
            "next": schedule.pk and cells.when(schedule.next_at, diagnosis.now),
            "unknown": (
                schedule.unknown if schedule.pk else is_unknown_unstored(diagnosis, schedule.kind)
            ),
        }

    def _ending(self, request: HttpRequest, schedule: Any, job: Masked) -> str:
        """How its last run ended, or where that stands."""
        if reason := schedule.last_discard_reason:
            why = wording.shortened(job.scrub(reason), 160)
            badge = cells.badge(_("Discarded"), "paused")
            return format_html('{}<span class="porch-aside">{}</span>', badge, why)
        if schedule.state is None:
            return cells.badge(_("Succeeded"), "good")
        if schedule.state == State.WAITING and schedule.attempts:
            badge = cells.badge(_("Retrying"), "paused")
        else:
            tone = "bad" if schedule.state == State.FAILED else "running"
            badge = cells.badge(capfirst(State(schedule.state).label), tone)
        url = self._job_url(request, schedule.last_job_id)
        return format_html('<a href="{}">{}</a>', url, badge) if url else badge

    def _job_url(self, request: HttpRequest, job_id: int) -> str:
        return self.url("job_change", job_id) if base.may(request, "view_job", "change_job") else ""

    def _act(self, request: HttpRequest) -> HttpResponse:
        base.require(base.may(request, "change_schedule"))
        action = next((one for one in ("run_now", "pause", "resume") if one in request.POST), "")
        scope, name = request.POST.get("scope", ""), request.POST.get(action, "")
        try:
            beside = int(request.POST.get("beside", 0))
            if action and scope.isprintable() and (done := _apply(action, scope, name, beside)):
                base.log(request, Schedule, schedule_list.label(scope, name), done)
                messages.success(request, done)
            else:
                gone = _("The schedule %(name)s has been deleted, or is not in this code.")
                messages.error(request, gone % {"name": name[:190]})
        except actions.Overlap as overlap:
            return self._ask(request, scope, name, overlap.job_id)
        except (TypeError, ValueError) as error:
            messages.error(request, str(error))
        return HttpResponseRedirect(request.get_full_path())

    def _ask(self, request: HttpRequest, scope: str, name: str, job_id: int) -> HttpResponse:
        context = {
            "title": _("Run it a second time?"),
            "original": schedule_list.label(scope, name),
            "job_id": str(job_id),
            "job_url": self._job_url(request, job_id),
            "fields": [("run_now", name), ("scope", scope), ("beside", str(job_id))],
        }
        return self.render(request, "run_again", context)


def _apply(action: str, scope: str, name: str, beside: int) -> str | None:
    """What was done, or None if there is no such schedule."""
    if action == "pause" and actions.pause(scope, name):
        return _("Paused %(name)s.") % {"name": schedule_list.label(scope, name)}
    if action == "resume" and actions.resume(scope, name):
        return _("Resumed %(name)s.") % {"name": schedule_list.label(scope, name)}
    if action == "run_now" and (ref := actions.run_now(scope, name, beside=beside)):
        facts = {"name": schedule_list.label(scope, name), "id": ref.id}
        return _("Enqueued %(name)s as job #%(id)d.") % facts
    return None


def _interval(ms: int) -> str:
    """Exact, in the largest unit that divides it."""
    for size, text in _UNITS:
        if ms % size == 0:
            return text % (ms // size)
    return _("%s s") % f"{ms / 1000:.13g}"
