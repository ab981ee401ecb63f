"""The list of schedules, with Pause, Resume and Run now."""

from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import BooleanField, ExpressionWrapper, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Left
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils.translation import gettext_lazy as _

from porch_django.admin import base, cells
from porch_django.db import dialects
from porch_django.models import Job, Schedule, State
from porch_django.monitoring import explanations, wording
from porch_django.monitoring.diagnosis import Diagnosis
from porch_django.monitoring.schedules import is_unknown, is_unknown_unstored
from porch_django.queue import middleware
from porch_django.queue.masking import Masked
from porch_django.queue.schedules import actions, reading, rows
from porch_django.queue.schedules.declarations import declared

_UNITS = ((86_400_000, _("%s d")), (3_600_000, _("%s h")), (60_000, _("%s min")))


class ScheduleAdmin(base.SinglePageAdmin):
    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        base.require(self.has_view_permission(request))
        if request.method == "POST":
            self._act(request)
            return HttpResponseRedirect(request.get_full_path())
        diagnosis, in_code = Diagnosis.take(), declared()
        search = request.GET.get("q", "").replace("\0", "").strip()[:190]
        stored = _stored(diagnosis).filter(Q(name__icontains=search) | Q(kind__icontains=search))
        page = Paginator(stored, self.list_per_page).get_page(request.GET.get("page"))
        unstored = _unstored(search) if page.number == 1 else []
        context = {
            "title": _("Schedules"),
            "may_change": base.may(request, "change_schedule"),
            "search": search,
            "page": page,
            "schedules": [
                self._row(one, diagnosis, one.name in in_code) for one in (*unstored, *page)
            ],
        }
        return self.render(request, "schedules", {**context, **(extra_context or {})})

    def _row(self, schedule: Any, diagnosis: Diagnosis, in_code: bool) -> dict[str, object]:
        head = getattr(schedule, "payload_head", None)
        payload = reading.declared_payload(schedule.name) if head is None else head
        state = getattr(schedule, "state", None)
        return {
            "stored": schedule,
            "name": wording.name_of(schedule.name),
            "kind": schedule.kind != schedule.name and wording.name_of(schedule.kind),
            "arguments": cells.code(wording.call(Masked(schedule.kind, payload))),
            "tenant": wording.shortened(middleware.scope_of(schedule.meta), 100),
            "every": schedule.every_ms and _interval(schedule.every_ms),
            "current": in_code or head is not None,
            "last": schedule.last_at and cells.when(schedule.last_at, diagnosis.now),
            "next": schedule.pk and cells.when(schedule.next_at, diagnosis.now),
            "unknown": (
                schedule.unknown if schedule.pk else is_unknown_unstored(diagnosis, schedule.kind)
            ),
            "state": state and State(state),
            "job_url": self.url("job_change", schedule.last_job_id or 0),
        }

    def _act(self, request: HttpRequest) -> None:
        base.require(base.may(request, "change_schedule"))
        action = next((one for one in ("run_now", "pause", "resume") if one in request.POST), "")
        scope, name = request.POST.get("scope", ""), request.POST.get(action, "")
        try:
            done = _apply(action, scope, name) if action and scope.isprintable() else None
        except (TypeError, ValueError) as error:
            messages.error(request, str(error))
            return
        if done:
            base.log(request, Schedule, name, done)
            messages.success(request, done)
        else:
            gone = _("The schedule %(name)s has been deleted, or is not in this code.")
            messages.error(request, gone % {"name": name[:190]})


def _apply(action: str, scope: str, name: str) -> str | None:
    """What was done, or None if there is no such schedule."""
    if action == "pause" and actions.pause(scope, name):
        return _("Paused %(name)s.") % {"name": name}
    if action == "resume" and actions.resume(scope, name):
        return _("Resumed %(name)s.") % {"name": name}
    if action == "run_now" and (ref := actions.run_now(scope, name)):
        return _("Enqueued %(name)s as job #%(id)d.") % {"name": name, "id": ref.id}
    return None


def _stored(diagnosis: Diagnosis) -> QuerySet[Any]:
    last_job = Job.objects.filter(pk=OuterRef("last_job_id"), kind=OuterRef("kind"))
    schedules = rows.stored(dialects.current()).defer("payload").order_by("scope", "name")
    return schedules.annotate(
        payload_head=Left("payload", explanations.HEAD_CHARS),
        state=Subquery(last_job.values("state")),
        unknown=ExpressionWrapper(is_unknown(diagnosis), BooleanField()),
    )


def _unstored(search: str) -> list[Schedule]:
    in_code = declared()
    named = rows.stored(dialects.current()).filter(scope="", name__in=in_code)
    names = in_code.keys() - set(named.values_list("name", flat=True))
    found = (rows.unstored(name, in_code[name]) for name in sorted(names))
    return [one for one in found if search.lower() in f"{one.name}\0{one.kind}".lower()]


def _interval(ms: int) -> str:
    """Exact, in the largest unit that divides it."""
    for size, text in _UNITS:
        if ms % size == 0:
            return text % (ms // size)
    return _("%s s") % f"{ms / 1000:.13g}"
