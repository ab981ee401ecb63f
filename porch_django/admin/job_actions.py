"""The four things that an operator can do to jobs, from any page."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django.contrib import messages
from django.contrib.admin.models import CHANGE, DELETION
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _
from django.utils.translation import ngettext_lazy

from porch_django.admin import base
from porch_django.models import Job, State
from porch_django.queue import wording
from porch_django.queue.transitions import actions

_IDS_LOGGED = 100


@dataclass(frozen=True, slots=True)
class Action:
    name: str
    label: Any
    change: Callable[[QuerySet[Job]], int]
    states: tuple[State, ...]
    done: Any
    refusal: Any
    permission: str = "change_job"

    def perform(self, request: HttpRequest, jobs: QuerySet[Job], scope: str = "") -> None:
        """Change the jobs, log it and tell the user. `scope` says how they were chosen."""
        base.require(base.may(request, self.permission))
        eligible = jobs.filter(state__in=self.states).order_by("-pk")
        named = list(eligible.values_list("pk", "kind")[:_IDS_LOGGED])
        if not (count := self.change(jobs)):
            messages.warning(request, self.refusal)
            return
        numbers = {"count": count, "number": wording.number(count)}
        messages.success(request, done := self.done % numbers)
        flag = DELETION if self is DISCARD else CHANGE
        ids = " ".join(f"#{pk}" for pk, kind in named) + (" …" if count > len(named) else "")
        message = " ".join(filter(None, [done, scope, ids]))
        if count == len(named) == 1:
            pk, kind = named[0]
            base.log(request, Job, f"{wording.name_of(kind)} #{pk}", message, pk=pk, flag=flag)
        else:
            base.log(request, Job, done, message, flag=flag)


RETRY = Action(
    "retry",
    _("Retry"),
    actions.retry,
    (State.FAILED, State.WAITING),
    ngettext_lazy("Retried %(number)s job.", "Retried %(number)s jobs.", "count"),
    _("Nothing changed. Only a failed or waiting job can be retried."),
)
RUN_NOW = Action(
    "run_now",
    _("Run now"),
    actions.run_now,
    (State.WAITING,),
    ngettext_lazy("Made %(number)s job due now.", "Made %(number)s jobs due now.", "count"),
    _("Nothing changed. Only a waiting job can be run now. Retry a failed one."),
)
CANCEL = Action(
    "cancel",
    _("Cancel job"),
    actions.cancel,
    (State.RUNNING,),
    ngettext_lazy("Asked %(number)s job to stop.", "Asked %(number)s jobs to stop.", "count"),
    _("Nothing changed. Only a running job can be cancelled. Discard any other."),
)
DISCARD = Action(
    "discard",
    _("Discard"),
    actions.discard,
    (State.FAILED, State.WAITING),
    ngettext_lazy("Discarded %(number)s job.", "Discarded %(number)s jobs.", "count"),
    _("Nothing changed. Only a failed or waiting job can be discarded. Cancel a running one."),
    permission="delete_job",
)
BY_NAME = {action.name: action for action in (RETRY, RUN_NOW, CANCEL, DISCARD)}


def offered(request: HttpRequest, job: Job, now: int) -> list[Action]:
    """Those that the user may take and that would change something."""
    waiting = job.state == State.WAITING
    pointless = {
        "retry": waiting and not (job.attempts or job.crashes),
        "run_now": isinstance(job.not_before, int) and job.not_before <= now,
        "cancel": job.cancelled,
    }
    return [
        action
        for action in BY_NAME.values()
        if job.state in action.states
        and not pointless.get(action.name)
        and base.may(request, action.permission)
    ]
