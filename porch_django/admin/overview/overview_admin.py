"""The first page to open: is anything wrong, why, and what to press."""

from collections import Counter
from typing import Any

from django.contrib import messages
from django.db import models
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils.translation import gettext_lazy as _

from porch_django.admin import base, cells
from porch_django.admin.jobs import job_actions
from porch_django.admin.overview.chart import Chart
from porch_django.models import Heartbeat, Pause, State
from porch_django.monitoring import counts, explanations, search, stalls, throughput, wording
from porch_django.monitoring.diagnosis import Diagnosis, Status, all_jobs, in_queues
from porch_django.monitoring.schedules import StuckSchedules
from porch_django.queue.definitions import names
from porch_django.queue.lifecycle import actions
from porch_django.support.internals import admin_pages

_LANES_SHOWN = 5
_KINDS_SHOWN = 50


class Overview(models.Model):
    """The admin lists only models. This one has no table, and only puts the page in the menu."""

    class Meta(admin_pages.unlisted_model_meta()):  # type: ignore[misc]
        app_label = "porch"
        managed = False
        verbose_name = verbose_name_plural = _("overview")

    def __str__(self) -> str:
        return "overview"


admin_pages.join_app(Overview)


class OverviewAdmin(base.SinglePageAdmin):
    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return base.may(request, "view_job", "change_job")

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        base.require(self.has_view_permission(request))
        if request.method == "POST":
            self._act(request)
            return HttpResponseRedirect(request.get_full_path())
        refreshing = "Porch-Refresh" in request.headers
        found = counts.take(quick=not refreshing)
        now = found.diagnosis.now
        kinds = throughput.kinds(now - throughput.DAY_MS)
        context = {
            "title": _("Overview"),
            "jobs_url": self.url("job_changelist"),
            "may_pause": base.may(request, "change_pause"),
            "may_retry": base.may(request, job_actions.RETRY.permission),
            "updated": cells.local(now, "H:i:s"),
            "stalls": [stalls.explain(runner) for runner in found.diagnosis.stalled],
            "schedules": StuckSchedules.take(found.diagnosis),
            "schedules_url": self.url("schedule_changelist"),
            "may_see_schedules": base.may(request, "view_schedule", "change_schedule"),
            "stuck_count": found.stuck_count,
            "causes": [
                _cause(cause, lanes, found.diagnosis) for cause, lanes in found.stuck.items()
            ],
            "queues": [_queue(queue, found.diagnosis) for queue in found.queues],
            "scheduled_counted": found.scheduled_counted,
            "any_live": any(not runner.stopping for runner in found.diagnosis.live),
            "runners": [_runner(runner, found) for runner in found.diagnosis.runners],
            "charts": [
                (_("Last hour"), Chart.of(throughput.periods(now, throughput.HOUR_MS, 60))),
                (_("Last day"), Chart.of(throughput.periods(now, throughput.DAY_MS, 48))),
            ],
            "kinds": [_kind(times) for times in kinds[:_KINDS_SHOWN]],
            "more_kinds": len(kinds[_KINDS_SHOWN:]),
        }
        # A refresh gets only the live part: a whole page would use up another tab's messages.
        template = "overview/live" if refreshing else "overview"
        return self.render(request, template, {**context, **(extra_context or {})})

    def _act(self, request: HttpRequest) -> None:
        verb, queue = request.POST.get("action"), request.POST.get("queue", "")
        base.require(base.may(request, "change_job" if verb == "retry" else "change_pause"))
        try:
            if verb == "retry":
                _retry_failed(request, queue, request.POST.get("kind", ""))
            elif verb == "pause":
                _announce(request, queue, actions.pause(queue), _("The queue “%s” is paused."))
            elif verb == "resume":
                _announce(request, queue, actions.resume(queue), _("The queue “%s” is running."))
        except ValueError as error:
            messages.error(request, str(error))


def _retry_failed(request: HttpRequest, queue: str, kind: str) -> None:
    lane = in_queues([names.check(queue, "queue name")])
    lane &= search.of_kind(names.check(kind, "kind"), all_jobs())
    jobs = all_jobs().filter(lane, state=State.FAILED)
    job_actions.RETRY.perform(request, jobs, f"state=failed&queue={queue}&kind={kind}")


def _announce(request: HttpRequest, queue: str, changed: bool, text: Any) -> None:
    queue = queue.strip().lower()
    if changed:
        base.log(request, Pause, queue, text % queue)
    messages.add_message(request, messages.SUCCESS if changed else messages.INFO, text % queue)


def _cause(
    cause: Status, lanes: Counter[tuple[str, str]], diagnosis: Diagnosis
) -> dict[str, object]:
    return {
        "name": cause.value,
        "label": explanations.LABELS[cause],
        "meaning": explanations.MEANINGS[cause],
        "advice": explanations.advice(cause, diagnosis),
        "count": lanes.total(),
        "lanes": [
            {"queue": queue, "kind": kind, "name": wording.name_of(kind), "count": count}
            for (queue, kind), count in lanes.most_common(_LANES_SHOWN)
        ],
        "more": max(len(lanes) - _LANES_SHOWN, 0),
    }


def _queue(queue: counts.QueueCounts, diagnosis: Diagnosis) -> dict[str, object]:
    return {
        "name": queue.name,
        "paused": queue.paused,
        "catching_up": queue.name in diagnosis.catching_up and queue.jobs["due"],
        "counts": [(s, explanations.LABELS[Status(s)], queue.jobs[s]) for s in counts.STAGES],
        "wait": queue.longest_wait_ms is not None and wording.age(queue.longest_wait_ms),
    }


def _runner(runner: Heartbeat, found: counts.Overview) -> dict[str, object]:
    diagnosis = found.diagnosis
    health = diagnosis.health_of(runner)
    label, tone = {
        "live": (_("Live"), "good"),
        "stopping": (_("Stopping"), "paused"),
        "stalled": (_("Stalled"), "bad"),
        "gone": (_("Gone"), "bad"),
    }[health]
    return {
        "row": runner,
        "badge": cells.badge(label, tone),
        "heartbeat": cells.when(min(runner.beat_at, diagnosis.now), diagnosis.now),
        "started": cells.when(runner.started_at, diagnosis.now),
        "kinds": sorted(map(wording.name_of, runner.kinds)),
        "claims": [(wording.name_of(k), n) for k, n in found.claims[runner.pk].most_common()],
    }


def _kind(times: throughput.KindTimes) -> dict[str, object]:
    return {
        "name": wording.name_of(times.kind),
        "times": times,
        "mean": wording.run_time(times.mean_ms),
        "longest": wording.run_time(times.longest_ms),
    }
